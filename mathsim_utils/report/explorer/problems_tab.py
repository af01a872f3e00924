"""The tab that filters one run's problems and steps through them."""

from mathsim_utils.report.explorer.controls import ProblemBrowser
from mathsim_utils.report.explorer.run_view import RunView


def build_problems_tab(view: RunView) -> ProblemBrowser:
    """Build the tab, with a menu for each filter that applies to the run."""

    def get_outcomes(problem_id: str) -> set[str]:
        """Return the outcome of each sample, and "not solved" if no graded one is correct."""
        outcomes = {reply["outcome"] for reply in view.replies_by_id.get(problem_id, [])}
        return outcomes | {"not solved"} if view.get_solved_fraction(problem_id) == 0 else outcomes

    def get_partner_labels(problem_id: str) -> list[str]:
        if (is_retrieved := view.is_partner_retrieved(problem_id)) is None:
            return []
        return [view.cutoff_label if is_retrieved else f"not {view.cutoff_label}"]

    groups_by_title = {
        "Role": view.group_problem_ids(lambda problem_id: [view.get_role_label(problem_id)]),
        "Outcome": view.group_problem_ids(get_outcomes),
        "Partner": view.group_problem_ids(get_partner_labels),
        view.part_label.split()[0].capitalize(): view.ids_by_part,
    }
    unfiltered = {"all problems": list(view.rows_by_id)}
    filters = {title: unfiltered | groups for title, groups in groups_by_title.items() if groups}
    return ProblemBrowser(view, view.show, filters)
