"""The tab that shows one run's scores."""

import ipywidgets as widgets

from mathsim_utils.report.breakdowns import build_breakdown_tables
from mathsim_utils.report.custom_methods import build_custom_method_tables
from mathsim_utils.report.display import show_table
from mathsim_utils.report.explorer.controls import capture_into
from mathsim_utils.report.tables import build_main_table, describe_main_table
from mathsim_utils.runs.run import Run


def build_scores_tab(run: Run) -> widgets.Output:
    """Build the tab with the main table, the custom methods and the accuracy by group."""
    output, runs = widgets.Output(), {run.label: run}
    with capture_into(output):
        if not (main_table := build_main_table(runs)).empty:
            show_table(main_table, f"The main scores. {describe_main_table(main_table, runs)}")
        for caption, table in build_custom_method_tables(run).items():
            show_table(table, caption)
        for column, table in build_breakdown_tables(runs).items():
            show_table(table, f"Accuracy by {column}.")
    return output
