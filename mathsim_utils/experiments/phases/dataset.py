"""The phase `dataset`, and the copy of the problems that every run stores."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from mathsim_utils.core import cache
from mathsim_utils.core.problems import Problem
from mathsim_utils.data.split import Split
from mathsim_utils.evaluate.results import Result
from mathsim_utils.experiments.experiment import Experiment
from mathsim_utils.experiments.inputs import ExperimentInputs
from mathsim_utils.symbolic.audit import audit_answers


def _build_rows(problems: Iterable[Problem], role: str) -> list[dict[str, Any]]:
    return [
        problem.as_row() | {"role": role, "own_columns": problem.extra_columns}
        for problem in problems
    ]


def tabulate_problems(split: Split) -> Result:
    """Build the tables `problems`, of the test set and the KB, and `other_problems`, of the rest."""
    other_indices = np.setdiff1d(range(len(split.dataset.problems)), [*split.test, *split.kb])
    rows = {
        "problems": _build_rows(split.queries, "test")
        + _build_rows(split.problems(split.kb), "kb"),
        "other_problems": _build_rows(split.problems(other_indices), "other"),
    }
    tables = {name: pd.DataFrame(table_rows, dtype=object) for name, table_rows in rows.items()}
    return Result(name="problems", tables=tables)


def describe_dataset(split: Split) -> Result:
    """Count the dataset's problems and archetypes, and list the problems that it excludes."""
    dataset = split.dataset
    metadata = {
        "problems": len(dataset.problems),
        "archetypes": len(split.kb),
        "skipped": [problem.to_record() for problem in dataset.skipped],
        "unlabelled": [problem.to_record() for problem in dataset.unlabelled],
        "audit": audit_answers(dataset.problems)["verdict"].value_counts().to_dict(),
    }
    return Result(name="dataset", metadata=metadata)


def compute_extra_columns_digest(inputs: ExperimentInputs) -> str:
    """Compute a digest of the user's other columns, which the dataset's digest does not cover."""
    problems = inputs.dataset.problems
    return cache.compute_digest([repr(problem.extra_columns) for problem in problems])


PROBLEMS = Experiment(
    name="problems",
    notebook="01_dataset",
    scorer=tabulate_problems,
    digests={"own_columns": compute_extra_columns_digest},
    internal_tables=("other_problems",),
    is_publishable=False,
)
DATASET = Experiment(name="dataset", notebook="01_dataset", scorer=describe_dataset)

EXPERIMENTS = (PROBLEMS, DATASET)
