"""Accuracy by label and by a `--group-by` column, over all graded problems."""

import pandas as pd

from mathsim_utils.evaluate.results import Score
from mathsim_utils.report.formatting import format_percent
from mathsim_utils.runs.run import Run
from mathsim_utils.runs.selection import Runs

Breakdown = dict[str, Score]  # the accuracy, by a column's value


def get_column_breakdowns(run: Run) -> dict[str, Breakdown]:
    """Return the accuracy by value of each `--group-by` column, by the column's name."""
    breakdowns: dict[str, Breakdown] = {}
    for score in run.scores:
        if score.experiment == "accuracy_by":
            breakdowns.setdefault(score.method, {})[score.metric] = score
    return breakdowns


def get_breakdowns(run: Run) -> dict[str, Breakdown]:
    """Return the accuracy by class, unless a column repeats it, and by each `--group-by` column.

    Classes are reported only if every one has a score. A result stores only its commonest labels,
    and the solving chapter plots those whatever their kind.
    """
    by_column = get_column_breakdowns(run)
    by_class = run.get_scores_by_method("accuracy_by_label", "accuracy")
    is_repeated = any(by_class.keys() <= breakdown.keys() for breakdown in by_column.values())
    is_complete = len(by_class) == run.manifest.n_kb > 1
    if run.manifest.label_kind != "classes" or not is_complete or is_repeated:
        return by_column
    return {"class": by_class} | by_column


def append_counts(breakdown: Breakdown) -> Breakdown:
    """Append the number of problems to each value's name, as in "Algebra (1,187)"."""
    return {f"{value} ({score.asked:,})": score for value, score in breakdown.items()}


def build_breakdown_tables(runs: Runs) -> dict[str, pd.DataFrame]:
    """Build a table of runs against values for each breakdown, with the longer side as rows."""
    cells: dict[str, dict[str, dict[str, str]]] = {}
    for name, run in runs.items():
        for column, breakdown in get_breakdowns(run).items():
            cells.setdefault(column, {})[name] = {
                value: format_percent(score) for value, score in append_counts(breakdown).items()
            }
    tables = {}
    for column, rows in cells.items():
        table = pd.DataFrame(list(rows.values()), index=list(rows)).fillna("")
        tables[column] = table if len(table) >= len(table.columns) else table.T
    return tables
