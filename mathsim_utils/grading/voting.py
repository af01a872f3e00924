"""The tallies of a majority vote over the samples of one problem."""

from collections.abc import Iterable

from mathsim_utils.grading.answer_structure import parse_structure
from mathsim_utils.grading.grader import Grade
from mathsim_utils.grading.numeric_comparison import matches_gold
from mathsim_utils.grading.symbolic_comparison import compare_answers


def _have_equal_answers(first: Grade, other: Grade) -> bool:
    if first.number and other.number:
        return matches_gold(other.number, first.number)
    first_node, other_node = (parse_structure(grade.expression or "") for grade in (first, other))
    return bool(first_node and other_node and compare_answers(first_node, other_node))


def group_equal_answers(grades: Iterable[Grade]) -> list[list[Grade]]:
    """Group the grades whose answers are equal, without sight of the gold.

    A reply without an answer is in no group. A rounded decimal joins the exact value that it
    rounds, so 0.33 votes with 1/3, and `x(x+3)` votes with `x^2+3x`.
    """
    votes = [grade for grade in grades if grade.number or grade.expression]
    votes.sort(key=lambda grade: (grade.number and grade.number.step) or 0)
    groups: list[list[Grade]] = []
    for vote in votes:
        if group := next((group for group in groups if _have_equal_answers(group[0], vote)), None):
            group.append(vote)
        else:
            groups.append([vote])
    return groups
