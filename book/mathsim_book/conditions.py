"""The conditions under which each pretrained solver's accuracy was measured."""

from collections.abc import Mapping
from typing import NamedTuple

from mathsim_utils.runs.run import Run
from mathsim_utils.runs.selection import get_grader_version, get_max_new_tokens

SMALLER_BUDGET_MARK = "*"


class Conditions(NamedTuple):
    """What differs between the solvers' runs, besides the model."""

    max_new_tokens: int
    cut_off_rate: float  # the fraction of test replies that were stopped before their answer
    grader_version: int
    has_smaller_budget: bool  # than another solver's

    def mark_label(self, label: str) -> str:
        """Return `label`, with a mark if the solver's accuracy is not comparable with the others'."""
        return label + SMALLER_BUDGET_MARK * self.has_smaller_budget


def get_conditions(solving_runs: Mapping[str, Run]) -> dict[str, Conditions]:
    """Return the conditions of each run, under its key."""
    largest_budget, conditions = max(map(get_max_new_tokens, solving_runs.values())), {}
    for label, run in solving_runs.items():
        outcomes, budget = (
            run.results["solving"].metadata["solving"]["outcomes"],
            get_max_new_tokens(run),
        )
        cut_off_rate = outcomes["cut off"] / sum(outcomes.values())
        conditions[label] = Conditions(
            budget, cut_off_rate, get_grader_version(run), budget < largest_budget
        )
    return conditions


def describe_mark(conditions: Mapping[str, Conditions]) -> str:
    """Return a caption's sentence that explains the mark, or "" if no solver has it."""
    if not any(solver.has_smaller_budget for solver in conditions.values()):
        return ""
    return (
        f"A model marked {SMALLER_BUDGET_MARK} had a smaller token budget, so its accuracy may be "
        "understated."
    )


def describe_conditions(conditions: Mapping[str, Conditions]) -> str:
    """Return a caption's sentences that give every solver's conditions."""
    descriptions = (
        f"{solver.mark_label(label.removesuffix('-Instruct'))} {solver.max_new_tokens:,}, "
        f"{solver.cut_off_rate:.0%}, v{solver.grader_version}"
        for label, solver in conditions.items()
    )
    return (
        f"{describe_mark(conditions)} Token budget, replies cut off and grader version: "
        f"{'; '.join(descriptions)}."
    ).strip()
