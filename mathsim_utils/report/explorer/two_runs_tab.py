"""The tab that lists where two runs disagree, and shows their replies side by side."""

from itertools import zip_longest

import ipywidgets as widgets
import pandas as pd

from mathsim_utils.report import tables
from mathsim_utils.report.display import show_cards, show_paragraph, show_table
from mathsim_utils.report.explorer.controls import (
    ProblemBrowser,
    capture_into,
    create_input,
    create_row,
    observe_value,
)
from mathsim_utils.report.explorer.run_selection import find_comparable_runs
from mathsim_utils.report.explorer.run_view import IdsByGroup, RunView
from mathsim_utils.runs.selection import Runs, label_runs


def group_disagreements(views_by_label: dict[str, RunView]) -> IdsByGroup:
    """Group the problems of two runs by which run solves each, or retrieves its partner."""
    (first_label, first), (second_label, second) = views_by_label.items()
    ids = pd.Index(
        [problem_id for problem_id in first.rows_by_id if problem_id in second.rows_by_id]
    )
    solved = [ids.map(view.get_solved_fraction).astype(float) for view in (first, second)]
    retrieved = [ids.map(view.is_partner_retrieved).astype(float) for view in (first, second)]
    solved_difference, retrieved_difference = solved[0] - solved[1], retrieved[0] - retrieved[1]
    masks = {}
    if solved_difference.notna().any():
        is_binary = all(fractions.dropna().isin([0, 1]).all() for fractions in solved)
        template = "only {} solves it" if is_binary else "{} solves it more often"
        masks[template.format("one of the two")] = abs(solved_difference) > 0
        masks[template.format(first_label)] = solved_difference > 0
        masks[template.format(second_label)] = solved_difference < 0
    if retrieved_difference.notna().any():
        masks[f"only {first_label} has the partner {first.cutoff_label}"] = retrieved_difference > 0
        masks[f"only {second_label} has the partner {first.cutoff_label}"] = (
            retrieved_difference < 0
        )
    groups = {name: list(ids[mask]) for name, mask in masks.items()}
    return groups | {"all problems that both have": list(ids)}


def _show_differences(runs: Runs) -> None:
    """Display the first run's scores minus the second's."""
    first_label, second_label = runs
    differences = tables.compute_differences(runs, [(first_label, second_label)])
    table = tables.build_difference_rows(runs, differences)
    if table.empty:
        show_paragraph("The two runs have no score in common.")
    else:
        show_table(table, "Paired differences. Those of accuracy and recall are in points.")
    show_paragraph(tables.describe_grading(runs), tables.describe_unequal_conditions(runs))


class TwoRunsTab(widgets.VBox):
    """A comparison of the run in `view` with any of `runs` that has the same split."""

    def __init__(self, view: RunView, runs: Runs) -> None:
        self.view, self.differences = view, widgets.Output()
        with capture_into(self.differences):
            self.comparable_runs = find_comparable_runs(view, runs)
        self.run_menu = create_input(
            widgets.Dropdown, "Other run", options=list(self.comparable_runs)
        )
        super().__init__([self.differences])
        observe_value(self.run_menu, self._open_selected_run)
        if self.comparable_runs:
            self._open_selected_run()

    def _open_selected_run(self) -> None:
        name = self.run_menu.value
        other_view = RunView(name, self.comparable_runs[name], may_download=False)
        runs = label_runs([self.view.run, other_view.run])
        self.views_by_label = dict(zip(runs, (self.view, other_view), strict=True))
        with capture_into(self.differences):
            _show_differences(runs)
        filters = {"Show": group_disagreements(self.views_by_label)}
        self.browser = ProblemBrowser(self.view, self._show_problem, filters)
        self.children = [create_row(self.run_menu), self.differences, self.browser]

    def _show_problem(self, problem_id: str) -> None:
        show_cards([self.view.build_problem_card(self.view.get_role_label(problem_id), problem_id)])
        columns, rank_sentences = [], []
        for label, view in self.views_by_label.items():
            columns.append(
                view.build_reply_cards(label, problem_id) or [(label, "No reply to it.")]
            )
            if rank := view.rows_by_id[problem_id].get("rank"):
                kb_size = view.run.manifest.n_kb
                rank_sentences.append(f"{label} ranks the partner {rank:.0f} of {kb_size}.")
        if any(view.replies_by_id for view in self.views_by_label.values()):
            for cards in zip_longest(*columns, fillvalue=("", "")):
                show_cards(cards)
        show_paragraph(*rank_sentences)
        if partner_id := self.view.get_partner_id(problem_id):
            show_cards([self.view.build_problem_card("Its partner", partner_id)])
