"""Measuring a study in this process, without a kernel, figures or executed notebooks.

For a model whose replies come from a file, those cost many times more than the measurements. The
notebooks still define what is measured: their cells are executed, except those that only display.
"""

import json
import logging
from collections.abc import Sequence
from functools import cache
from types import CodeType
from typing import Any

from mathsim_utils.execution.pipeline import NOTEBOOK_DIRECTORY, plan_phases
from mathsim_utils.experiments.experiment import Experiment
from mathsim_utils.runs.run import Run
from mathsim_utils.study.study import STUDY_PARAMETER, Study

_DISPLAY_TAG, _PARAMETERS_TAG = "remove-input", "parameters"


@cache
def _compile_cells(notebook: str) -> list[tuple[CodeType, bool]]:
    """Compile a notebook's measuring cells, each with whether it is the cell of parameters."""
    path = NOTEBOOK_DIRECTORY / f"{notebook}.ipynb"
    compiled_cells = []
    for cell in json.loads(path.read_bytes())["cells"]:
        tags = cell["metadata"].get("tags", [])
        if cell["cell_type"] == "code" and _DISPLAY_TAG not in tags:
            code = compile("".join(cell["source"]), path, "exec")
            compiled_cells.append((code, _PARAMETERS_TAG in tags))
    return compiled_cells


def measure_phases(study: Study, requested_phases: Sequence[Experiment] = ()) -> Run:
    """Store the results of `requested_phases`, or of all phases that apply, and return the run."""
    study.displays_results = False
    for phase in plan_phases(study, requested_phases, logging.DEBUG):
        namespace: dict[str, Any] = {STUDY_PARAMETER: study}
        for code, is_parameter_cell in _compile_cells(phase.notebook):
            exec(code, namespace)  # the project's own notebook, which holds no user data
            if is_parameter_cell:
                namespace |= study.settings.non_default_parameters
    return Run(study.results.directory)
