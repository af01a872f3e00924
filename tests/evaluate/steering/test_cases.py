import pytest

from mathsim_utils.evaluate.steering.cases import split_last_operation
from mathsim_utils.symbolic.expressions import parse_expression


@pytest.mark.parametrize(
    ("equation", "expected"),
    [
        ("3 + 12", ("12", "+")),
        ("76.0 - 25.0", ("76", "-")),
        ("2 * 4.5", ("4.5", "*")),
        ("20 / 5", ("20", "/")),
        ("3 / 4", None),  # the smaller operand would reveal the operator
        ("2 * (9 - 4)", ("(9 - 4)", "*")),
        ("(8 + 4) / 3", ("(8 + 4)", "/")),
        ("20 - (3 + 5)", ("(20 - 5)", "-")),
        ("7 + 12 / 3", ("(12 / 3)", "+")),
        ("9 + 4 - 2", None),
        ("30 - 4 * 2", None),
        ("1 + 2 + 3 + 4", None),
        ("-2 * 3", None),
    ],
)
def test_split_last_operation_returns_the_text_before_an_unambiguous_operator(equation, expected):
    assert split_last_operation(parse_expression(equation)) == expected
