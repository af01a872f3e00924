"""Running one study's phases, each as its notebook."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import nullcontext

from mathsim_utils.core.errors import format_truncated_list
from mathsim_utils.core.paths import PROJECT_DIRECTORY
from mathsim_utils.evaluate.results import Result
from mathsim_utils.evaluate.retrieval.projection import compile_umap_in_background
from mathsim_utils.execution.notebook_runner import Kernel, execute_notebook
from mathsim_utils.experiments.experiment import Experiment
from mathsim_utils.experiments.registry import EXPERIMENTS, PHASES
from mathsim_utils.runs.run import Run
from mathsim_utils.runs.writer import store_notebook, store_result
from mathsim_utils.study.provenance import build_manifest
from mathsim_utils.study.study import RUN_DIRECTORY_PARAMETER, Study

logger = logging.getLogger(__name__)

NOTEBOOK_DIRECTORY = PROJECT_DIRECTORY / "notebooks"


def _is_complete(phase: Experiment, study: Study) -> bool:
    """Return whether the run has the phase's notebook and result, and those that flags enable."""
    if phase.notebook not in [path.stem for path in study.run.notebooks]:
        return False
    enabled_experiments = [
        experiment
        for experiment in EXPERIMENTS.values()
        if experiment.notebook == phase.notebook
        and experiment.enabled_by
        and experiment.is_enabled(study.inputs)
    ]
    return all(map(study.results.has_result, [phase, *enabled_experiments]))


def plan_phases(
    study: Study, requested_phases: Sequence[Experiment], log_level: int = logging.INFO
) -> list[Experiment]:
    """Return the phases to execute, and store the reason for each one that cannot run.

    A requested phase is executed even if its result is stored. `log_level` is that of the message
    about each other phase.
    """
    _log_input_warnings(study)
    inputs, planned_phases = study.inputs, []
    default_phases = [
        phase
        for phase in PHASES.values()
        if phase.is_enabled(inputs) and phase.runs_by_default(inputs)
    ]
    for phase in requested_phases or default_phases:
        if not requested_phases and phase.runs_once and _is_complete(phase, study):
            logger.log(log_level, f"Keeping {phase.name}: the run already has it.")
        elif reason := phase.get_skip_reason(inputs):
            logger.log(log_level, f"Skipping {phase.name}: {reason}.")
            store_result(study.results.directory, Result(name=phase.name, skipped=reason))
        else:
            planned_phases.append(phase)
    return planned_phases


def _estimate_remaining_minutes(
    phases: Sequence[Experiment], completed_count: int, elapsed_seconds: float
) -> int:
    completed_duration = sum(phase.relative_duration for phase in phases[:completed_count])
    remaining_duration = sum(phase.relative_duration for phase in phases[completed_count:])
    return max(1, round(remaining_duration * elapsed_seconds / completed_duration / 60))


def _log_input_warnings(study: Study) -> None:
    manifest = build_manifest(study.inputs)
    if manifest.unknown_ids:
        ids = format_truncated_list(manifest.unknown_ids)
        logger.warning(f"Ids unknown to {manifest.dataset}, and so not used: {ids}")
    if manifest.trained_past_filter:
        logger.warning(
            f"{manifest.model} was trained on {manifest.trained_past_filter} problems that the "
            "leakage filter removes, so its scores may be too high."
        )


def _execute_phase(phase: Experiment, study: Study, kernel: Kernel | None) -> None:
    """Execute the phase's notebook in `kernel`, and store the executed copy in the run."""
    directory, name = study.results.directory, f"{phase.notebook}.ipynb"
    parameters = study.settings.non_default_parameters | {RUN_DIRECTORY_PARAMETER: str(directory)}
    if backend := study.inputs.local_backend:
        # With these resolved, a notebook that finds its work in the cache does not import torch.
        parameters |= {"device": backend.device, "dtype": backend.dtype}
    executed_path = directory / "notebooks" / f"executed-{threading.get_native_id()}-{name}"
    execute_notebook(NOTEBOOK_DIRECTORY / name, executed_path, parameters, kernel)
    store_notebook(directory, executed_path, name)


def run_phases(
    study: Study, requested_phases: Sequence[Experiment] = (), kernel: Kernel | None = None
) -> Run:
    """Execute `requested_phases`, or by default all phases that apply, and return the run."""
    phases, start_time = plan_phases(study, requested_phases), time.monotonic()
    # A quick run would otherwise wait for UMAP's compilation after the model has generated.
    draws_map_later = study.settings.quick and EXPERIMENTS["embeddings"] in phases[1:]
    with compile_umap_in_background() if draws_map_later else nullcontext():
        for index, phase in enumerate(phases):
            progress = f"{index + 1} of {len(phases)}"
            if index and study.settings.quick:
                minutes = _estimate_remaining_minutes(phases, index, time.monotonic() - start_time)
                progress += f"; roughly {minutes} min to go"
            logger.info(f"{study.settings.checkpoint}: {phase.name} ({progress})")
            _execute_phase(phase, study, kernel)
    return Run(study.results.directory)
