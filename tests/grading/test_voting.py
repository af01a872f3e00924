import pytest

from mathsim_utils import grade
from mathsim_utils.grading.voting import group_equal_answers


@pytest.mark.parametrize(
    ("gold", "answers", "expected_sizes"),
    [
        ("2", ["0.33", "1/3", "2/6", "1/4", "x"], [3, 1]),
        ("2", ["1999/2000", "2000/2001"], [1, 1]),
        ("x", ["x(x+3)", "x^2+3x", "x^2+3", "x"], [2, 1, 1]),
        ("(0, 0)", ["(1, 2)", "(2, 1)", "(1.0, 4/2)", ""], [2, 1]),
    ],
)
def test_group_equal_answers_merges_equal_wrong_answers(gold, answers, expected_sizes):
    grades = [grade(rf"\boxed{{{answer}}}", gold) for answer in answers]
    assert list(map(len, group_equal_answers(grades))) == expected_sizes
