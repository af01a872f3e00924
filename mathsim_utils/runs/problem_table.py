"""A stored run as one table, with a row for each problem."""

import json
from pathlib import Path

import pandas as pd

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.paths import resolve_notebook_path
from mathsim_utils.runs.layout import SUMMARY_FILE
from mathsim_utils.runs.migration import LAST_SUMMARY_FORMAT
from mathsim_utils.runs.run import Run
from mathsim_utils.runs.selection import get_modification_time, require_runs

ROLES = ("test", "kb", "retelling", "other", "all")


def _select_problems(run: Run, role: str) -> pd.DataFrame:
    """Return the columns `id` and `role` of the test problems and the graded ones that have `role`."""
    problems, grades = run.get_table("problems"), run.get_table("grades")
    rank_tables = [run.get_table("ranks"), run.get_table("probe_ranks")]
    role_tables = [table[["id", "role"]] for table in (problems, grades) if table is not None]
    role_tables += [table[["id"]].assign(role="test") for table in rank_tables if table is not None]
    if not role_tables:
        raise MathsimError(f"the run in {run.directory} has no results yet")
    roles = pd.concat(role_tables).drop_duplicates("id")  # an id's first row decides its role
    is_graded = roles["id"].isin([] if grades is None else grades["id"])
    roles = roles[(roles["role"] == "test") | is_graded]
    return roles if role == "all" else roles[roles["role"] == role]


def _join_tables(run: Run, frame: pd.DataFrame) -> pd.DataFrame:
    """Add the columns of the run's problems, replies, grades and ranks to `frame`."""
    problem_tables = [run.get_table("problems"), run.get_table("other_problems")]
    tables = [pd.concat(problem_tables)] if problem_tables[0] is not None else []
    tables += map(run.get_table, ("replies", "grades", "ranks", "probe_ranks"))
    for table in tables:
        if table is not None and len(table):
            keys = [key for key in ("id", "sample") if key in frame and key in table]
            new_columns = [column for column in table if column not in frame]
            frame = frame.merge(table[keys + new_columns], how="left", on=keys)
    if "own_columns" in frame:
        user_columns = pd.DataFrame(list(frame.pop("own_columns")))
        frame = frame.join(user_columns.rename(columns={name: f"{name}_own" for name in frame}))
    return frame


def load_run(folder: str | Path = "runs", role: str = "test") -> pd.DataFrame:
    """Load a run as a table of its problems, with their replies, grades and ranks.

    A damaged result is omitted, with a warning that names its file.

    Args:
        folder: A run's directory, or a directory of runs, of which the latest is loaded.
        role: Which problems to include. "all" is the test problems and every other graded one, and
            adds the column `role`. The other values are "test", "kb", "retelling" and "other".

    Returns:
        A DataFrame indexed by `id`, with a row for each problem or, with several samples, for each
        problem and `sample`. Its `attrs["summary"]` is the content of `summary.json`.

    Raises:
        MathsimError: If `role` is unknown, or `folder` holds no run with results.
    """
    if role not in ROLES:
        raise MathsimError(f"there is no role {role!r}; choose from {', '.join(ROLES)}")
    run = max(require_runs(resolve_notebook_path(folder)), key=get_modification_time)
    frame = _join_tables(run, _select_problems(run, role))
    if "is_correct" in frame:
        frame = frame.astype({"is_correct": "boolean"})
    hidden_columns = ["request"] if role == "all" else ["request", "role"]
    frame = frame.drop(columns=hidden_columns, errors="ignore").set_index("id")
    summary = run.summary
    if (
        run.manifest.format <= LAST_SUMMARY_FORMAT
    ):  # there the file is the original, and not derived
        summary = json.loads((run.directory / SUMMARY_FILE).read_bytes())
    frame.attrs = {"summary": summary}
    return frame
