"""The comparison chapter. Each function takes the groups of runs that share a split."""

from collections.abc import Callable, Sequence

import pandas as pd

from mathsim_utils.report import tables
from mathsim_utils.report.breakdowns import build_breakdown_tables
from mathsim_utils.report.comparison import select_runs_with_accuracy_and_recall
from mathsim_utils.report.custom_methods import build_custom_method_tables
from mathsim_utils.report.display import omit_section, show_figure, show_table
from mathsim_utils.report.plots.runs import plot_accuracy_against_recall, plot_training
from mathsim_utils.runs.details import SolvingDetails
from mathsim_utils.runs.selection import Runs, group_revision_series


def _show_section(entries: Sequence[tuple[Runs, pd.DataFrame, str]]) -> None:
    """Display each table that is not empty, with its caption and its group's split."""
    entries = [(group, table, caption) for group, table, caption in entries if not table.empty]
    for group, table, caption in entries:
        show_table(table, f"On {tables.format_split_title(group)}. {caption}".strip())
    if not entries:
        omit_section("no run has the results for it")


def show_tables(
    groups: Sequence[Runs], build_table: Callable[[Runs], pd.DataFrame], caption: str
) -> None:
    """Display the table that `build_table` gives for each group, or omit the section."""
    _show_section([(group, build_table(group), caption) for group in groups])


def show_main_tables(groups: Sequence[Runs]) -> None:
    """Display each group's accuracy, consistency and recall, with the notes that they need."""
    entries = []
    for group in groups:
        table = tables.build_main_table(group)
        entries.append((group, table, tables.describe_main_table(table, group)))
    _show_section(entries)


def show_breakdowns(groups: Sequence[Runs]) -> None:
    """Display the accuracy by class and by each `--group-by` column."""
    _show_section(
        [
            (group, table, f"Accuracy by {column}. {tables.describe_grading(group)}")
            for group in groups
            for column, table in build_breakdown_tables(group).items()
        ]
    )


def show_custom_methods(groups: Sequence[Runs]) -> None:
    """Display each run's custom methods beside the default ones."""
    _show_section(
        [
            (group, table, f"The run of {name}. {caption}")
            for group in groups
            for name, run in group.items()
            for caption, table in build_custom_method_tables(run).items()
        ]
    )


def show_outcomes(groups: Sequence[Runs]) -> None:
    """Display the outcome counts of the runs that our grader graded. A log's verdicts have none."""

    def build_table(group: Runs) -> pd.DataFrame:
        sources = {name: SolvingDetails.from_run(run).verdict_source for name, run in group.items()}
        return tables.build_outcome_table(
            {name: run for name, run in group.items() if sources[name] == "grader"}
        )

    show_tables(groups, build_table, "The outcomes of the replies to the test problems.")


def show_revision_series(groups: Sequence[Runs]) -> None:
    """Plot the scores along each series of revisions of one model."""
    series = [revisions for group in groups for revisions in group_revision_series(group)]
    for revisions in series:
        caption = f"Each revision's scores. On {tables.format_split_title(revisions)}."
        show_figure(plot_training(revisions), caption)
    if not series:
        omit_section("no two runs are revisions of one model")


def show_accuracy_against_recall(groups: Sequence[Runs]) -> None:
    """Plot recall against accuracy for each group in which several models have both."""
    groups = [group for group in groups if len(select_runs_with_accuracy_and_recall(group)) > 1]
    for group in groups:
        split = tables.format_split_title(group)
        caption = f"Each run's accuracy, and the recall of its default embedding. On {split}."
        show_figure(plot_accuracy_against_recall(group), caption)
    if not groups:
        omit_section("no two models both solve and embed the same problems")
