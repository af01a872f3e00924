"""The files that `mathsim compare` writes, and those that a book offers for download."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from mathsim_utils.core.files import save_csv, write_atomically
from mathsim_utils.report import exports, tables
from mathsim_utils.report.breakdowns import build_breakdown_tables
from mathsim_utils.report.comparison import select_runs_with_accuracy_and_recall
from mathsim_utils.report.numeric_tables import build_difference_table, build_numeric_table
from mathsim_utils.report.plots.runs import plot_accuracy_against_recall, plot_runs, plot_training
from mathsim_utils.runs.selection import (
    Runs,
    build_score_table,
    group_comparable_runs,
    group_revision_series,
)

BOOK_EXPORTS = ("table1.csv", "table1.md", "table1.tex", "differences.csv", "scores.csv")
COMPARE_EXPORTS = ("table.csv", "table.md", "table.tex", "figure.pdf")
# The pairs grow quadratically, so a larger group is compared with its first run only.
MAX_RUNS_FOR_ALL_PAIRS = 20
_MAX_RUNS_NAMING_REFERENCE = 8  # with more runs, only the caption names the subtracted run


class CaptionedTable(NamedTuple):
    """A table of formatted scores, with its caption and its LaTeX label."""

    table: pd.DataFrame
    caption: str
    label: str


def _build_main_table(runs: Runs, label: str) -> CaptionedTable:
    table = tables.build_main_table(runs)
    splits = "; ".join(map(tables.format_split_title, group_comparable_runs(runs.values())))
    notes = tables.describe_main_table(table, runs)
    return CaptionedTable(
        table, f"Results on {splits}. Brackets hold 95% intervals. {notes}", label
    )


def _build_difference_table(runs: Runs, differences: tables.Differences) -> CaptionedTable:
    table, reference = tables.build_difference_rows(runs, differences), next(iter(runs))
    if len(runs) > _MAX_RUNS_NAMING_REFERENCE:
        table = table.rename(index=lambda name: name.removesuffix(f" minus {reference}"))
    caption = (
        f"Each run minus {reference}, on the problems that both graded, with 95% intervals. A "
        f"rate's difference is in percentage points. {tables.describe_grading(runs)}"
    )
    return CaptionedTable(table, caption, "tab:mathsim-differences")


def _write_tables(captioned_tables: Sequence[CaptionedTable], path: Path) -> None:
    """Write the tables that are not empty to `path` with the suffixes `.md` and `.tex`."""
    markdown, latex = [], []
    for table, caption, label in captioned_tables:
        if not table.empty:
            markdown += [
                exports.render_markdown_table(table),
                f"{exports.escape_markdown(caption)}\n",
            ]
            latex.append(exports.render_latex_table(table, caption, label))
    write_atomically(path.with_suffix(".md"), "\n".join(markdown))
    write_atomically(path.with_suffix(".tex"), "\n".join(latex))


def export_comparison(runs: Runs, directory: Path) -> list[CaptionedTable]:
    """Write the `COMPARE_EXPORTS` to `directory`, and return the tables that are not empty.

    Each paired difference is from the first run.
    """
    exports.check_overwrite(directory / COMPARE_EXPORTS[0], COMPARE_EXPORTS[1:])
    differences = tables.compute_differences(runs)
    numbers = build_numeric_table(runs)
    if differences:
        numbers = numbers.merge(build_difference_table(differences), how="left", on="model")
    save_csv(numbers.dropna(axis=1, how="all"), directory / "table.csv")

    captioned_tables = [
        _build_main_table(runs, "tab:mathsim"),
        _build_difference_table(runs, differences),
    ]
    labelled_runs = tables.label_with_split(runs)
    for number, (column, table) in enumerate(build_breakdown_tables(labelled_runs).items(), 1):
        caption = (
            f"Accuracy by {column}, over all graded problems. Parentheses hold the number of "
            f"problems, and brackets 95% intervals. {tables.describe_grading(runs)}"
        )
        captioned_tables.append(CaptionedTable(table, caption, f"tab:mathsim-by-{number}"))
    _write_tables(captioned_tables, directory / "table")

    measured_count = sum(bool(run.scores) for run in runs.values())
    series = [series for series in group_revision_series(runs) if len(series) == measured_count]
    figure = plot_training(series[0]) if series else plot_runs(labelled_runs)
    exports.save_pdf(figure, directory / "figure.pdf")
    return [entry for entry in captioned_tables if not entry.table.empty]


def _save_concatenated(parts: Sequence[pd.DataFrame], columns: list[str], path: Path) -> None:
    """Save the rows of all `parts` as one CSV file, or only the header `columns` if there are none."""
    rows = [row for part in parts for row in part.to_dict("records")]
    save_csv(pd.DataFrame(rows, columns=None if rows else columns), path)


def _build_group_differences(group: Runs) -> pd.DataFrame:
    pairs = None
    if len(group) <= MAX_RUNS_FOR_ALL_PAIRS:
        pairs = [(second, first) for first, second in combinations(group, 2)]
    table = build_difference_table(tables.compute_differences(group, pairs))
    return table.assign(split=tables.format_split_name(group))


def export_groups(groups: Sequence[Runs], directory: Path) -> None:
    """Write the `BOOK_EXPORTS` for groups of comparable runs, and plot accuracy against recall."""
    exports.check_overwrite(directory / BOOK_EXPORTS[0], BOOK_EXPORTS[1:])
    for name, build_table, columns in (
        ("table1.csv", build_numeric_table, ["model", "dataset", "dataset_digest", "seed"]),
        ("differences.csv", _build_group_differences, ["model", "minus"]),
        ("scores.csv", build_score_table, ["run"]),
    ):
        _save_concatenated([build_table(group) for group in groups], columns, directory / name)
    main_tables = [
        _build_main_table(group, f"tab:mathsim-{number}") for number, group in enumerate(groups, 1)
    ]
    _write_tables(main_tables, directory / "table1")
    for stale_path in directory.glob("accuracy-against-recall-*-seed*-n*.pdf"):
        stale_path.unlink()
    for group in filter(select_runs_with_accuracy_and_recall, groups):
        manifest = next(iter(group.values())).manifest
        name = f"{manifest.dataset_digest[:8]}-seed{manifest.seed}-n{manifest.n_test}"
        figure = plot_accuracy_against_recall(group)
        exports.save_pdf(figure, directory / f"accuracy-against-recall-{name}.pdf")
