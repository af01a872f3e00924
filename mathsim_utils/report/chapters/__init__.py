"""The output of each notebook: a module for each phase, with a function for each section."""

from mathsim_utils.report.custom_methods import build_custom_method_tables
from mathsim_utils.report.display import show_paragraph, show_table
from mathsim_utils.report.findings import format_finding
from mathsim_utils.runs.run import Run


def show_finding(run: Run, *result_names: str) -> None:
    """Display the finding of each named result, and its custom methods beside the default ones."""
    for name in result_names:
        show_paragraph(format_finding(run, name))
    for caption, table in build_custom_method_tables(run, result_names).items():
        show_table(table, caption)
