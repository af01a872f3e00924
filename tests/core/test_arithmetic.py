from fractions import Fraction

import pytest

from mathsim_utils.core.arithmetic import parse_number


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3/13", Fraction(3, 13)),
        (".27", Fraction(27, 100)),
        ("2.95E-05", Fraction(295, 10**7)),
        ("1-(5/6)^4", Fraction(671, 1296)),
        ("C(22,6)", 74613),
        ("10!", 3628800),
        ("12/51 * 39/50 * 3", Fraction(234, 425)),
        ("7.23*(10^-8)", Fraction(723, 10**10)),
        ("-2^2", -4),
        ("2^3^2", 512),
        ("1/2/4", Fraction(1, 8)),
    ],
)
def test_parse_number_evaluates_expression(text, value):
    assert parse_number(text).value == value


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os')",
        "9^9^9^9",
        "99999!",
        "(" * 999 + "1" + ")" * 999,
        "1e999999",
        "x=5",
        "3, 5",
    ],
)
def test_parse_number_returns_none_for_non_number(text):
    assert parse_number(text) is None
