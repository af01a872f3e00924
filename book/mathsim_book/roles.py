"""Loading the published runs by the roles that `runs.toml` gives them."""

import tomllib
from pathlib import Path

import pandas as pd

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.runs.differences import build_per_problem_table
from mathsim_utils.runs.run import Run
from mathsim_utils.runs.selection import label_runs, require_runs

BOOK_DIRECTORY = Path(__file__).resolve().parents[1]
SOLVER_ROLES = ("encoder_decoder", "small", "middle", "large", "solver")


def _read_roles() -> dict[str, str | list[str]]:
    return tomllib.loads((BOOK_DIRECTORY / "runs.toml").read_text(encoding="utf-8"))


def _get_run_directories(role: str) -> list[Path]:
    paths = _read_roles()[role]
    paths = [paths] if isinstance(paths, str) else paths
    return [BOOK_DIRECTORY / "published" / path for path in paths]


def load_role(role: str) -> Run:
    """Return the one run that has `role`."""
    [run] = require_runs(*_get_run_directories(role))
    return run


def load_roles(*roles: str) -> dict[str, Run]:
    """Return all runs that have any of `roles`, by label and in the order of the arguments."""
    directories = [directory for role in roles for directory in _get_run_directories(role)]
    return label_runs(require_runs(*directories))


def load_solving_run(role: str) -> Run:
    """Return the run with a solver's accuracy and consistency.

    That is the run of `ROLE_solving` where `runs.toml` has one, and otherwise that of `role`.
    """
    run = load_role(role)
    if f"{role}_solving" not in _read_roles():
        return run
    solving_run = load_role(f"{role}_solving")
    if (solving_run.label, solving_run.manifest.split_key) != (run.label, run.manifest.split_key):
        raise MathsimError(
            f"{role}_solving in runs.toml must have the model and the split of {role}"
        )
    return solving_run


def load_solving_runs() -> dict[str, Run]:
    """Return the solving run of each pretrained solver, by the model's label."""
    return {run.label: run for run in map(load_solving_run, SOLVER_ROLES)}


def build_solver_tables() -> dict[str, pd.DataFrame]:
    """Return each pretrained solver's per-problem table, with `solved` from its solving run."""
    solving_runs = load_solving_runs()
    return {
        label: build_per_problem_table(run).assign(
            solved=build_per_problem_table(solving_runs[label])["solved"]
        )
        for label, run in load_roles(*SOLVER_ROLES).items()
    }
