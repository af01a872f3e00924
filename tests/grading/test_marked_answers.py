"""A box is accepted for its own value, in any spelling, and for no value of a part of it."""

import math
import random
import re
from dataclasses import dataclass

import pytest

from mathsim_utils import grade

# For each operator: its function, a spelling for the gold, and spellings for the reply. In those,
# A and B are operands, a and b are operands that get brackets unless atomic, and _ is any spacing.
OPERATORS = {
    "add": (lambda a, b: a + b, "(A) + (B)", ["A_+_b"]),
    "subtract": (lambda a, b: a - b, "(A) - (B)", ["A - b", r"A \,-\, b"]),
    "multiply": (lambda a, b: a * b, "(A) * (B)", [r"a_\cdot b", r"a_\times b", "a_×_b", "a_(B)"]),
    "divide": (
        lambda a, b: a / b,
        "(A) / (B)",
        [r"\frac{A}{B}", r"\dfrac_{_A_}_{_B_}", "a_/_b", r"a_\div b"],
    ),
    "negate": (lambda a, b: -a, "-(A)", ["-_a", "−_a"]),
    "square": (lambda a, b: a**2, "(A)^2", ["a^2", "a_^_{2}", "a²"]),
    "root": (lambda a, b: math.sqrt(a), r"\sqrt{A}", [r"\sqrt{A}", r"\sqrt_{_A_}", "√(A)"]),
}
BRACKETS = ["(%s)", r"\left(%s\right)", r"\left( %s \right)", r"\big(%s\big)"]
SPACES = ["", "", " ", r"\,", r"\ "]
PLACEHOLDER = re.compile(r"\\[a-z]+|[ABab_]")


@dataclass
class Expression:
    value: float
    gold: str
    latex: str
    parts: list


def generate_expression(rng, depth):
    """Return a random expression, with all of its sub-expressions in `parts`."""
    if depth == 0:
        number = rng.randint(2, 40)
        value, latex = rng.choice([(number, str(number))] * 5 + [(math.pi, r"\pi ")])
        return Expression(value, latex, latex, [])
    function, gold_template, templates = rng.choice(list(OPERATORS.values()))
    left, right = (
        generate_expression(rng, depth - 1),
        generate_expression(rng, rng.randrange(depth)),
    )
    if min(abs(left.value), abs(right.value)) < 1e-3 or (
        "sqrt" in gold_template and left.value < 0
    ):
        return generate_expression(rng, depth)

    def format_operand(operand):
        return rng.choice(BRACKETS) % operand.latex if operand.parts else operand.latex

    def fill(template, operands):
        """Replace each placeholder that is not inside a command's name."""
        return PLACEHOLDER.sub(lambda match: operands.get(match[0], lambda: match[0])(), template)

    gold = fill(gold_template, {"A": lambda: left.gold, "B": lambda: right.gold})
    latex = fill(
        rng.choice(templates),
        {
            "A": lambda: left.latex,
            "B": lambda: right.latex,
            "a": lambda: format_operand(left),
            "b": lambda: format_operand(right),
            "_": lambda: rng.choice(SPACES),
        },
    )
    parts = [left, *left.parts, *([right, *right.parts] if "B" in gold_template else [])]
    return Expression(function(left.value, right.value), gold, latex, parts)


@pytest.mark.parametrize("seed", range(3))
def test_grade_accepts_random_expression_for_its_value_and_no_subexpression(seed):
    rng = random.Random(seed)
    for _ in range(80):
        expression = generate_expression(rng, rng.randint(1, 3))
        response = rng.choice([r"So \boxed{%s}.", r"\boxed{ x = %s }", "<answer>%s</answer>"])
        response %= expression.latex
        assert grade(response, expression.gold).is_correct, response
        for part in expression.parts:
            if not math.isclose(part.value, expression.value):
                assert not grade(response, part.gold).is_correct, (response, part.gold)


@pytest.mark.parametrize(
    "template",
    [
        *(r"x%s", r"i %s", r"%s (x + 1)", r"%s \text{ apples} - y", r"|%s|", r"\lfloor %s \rfloor"),
        *(r"\sin %s", r"%s \pm 1", r"%s!!", r"[%s, \infty)", r"(%s, y)", r"%s \cup A", r"\neg %s"),
        *(r"- x - %s", r"%s \text{ is wrong}", r"%s \text{ if } n", r"%s ∈ S", r"%s + \ldots"),
    ],
)
@pytest.mark.parametrize("value", ["6", r"\sqrt{7}", r"\frac{3}{4}"])
def test_grade_rejects_box_with_unparsed_remainder(template, value):
    assert not grade(rf"\boxed{{{template % value}}}", value).is_correct


@pytest.mark.parametrize(
    ("content", "gold", "is_correct"),
    [
        (r"12 \text{ kg}\cdot\text{m}", "12", True),
        ("e", "e", True),
        ("26_{10}", "26", True),
        ("-e^2", "e^2", False),
        ("1 - e^{-100}", "1", False),
        # A dataset stores an irrational gold as a float.
        (r"(\sqrt{2} - 1)^8", repr(577 - 408 * math.sqrt(2)), True),
        ("1500", repr(math.sqrt(2250001)), False),
    ],
)
def test_grade_compares_whole_box_with_gold(content, gold, is_correct):
    assert grade(rf"\boxed{{{content}}}", gold).is_correct == is_correct
