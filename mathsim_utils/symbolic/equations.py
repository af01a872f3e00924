"""The one calculation that an equation or a worked solution states.

She sells <<16-3-4=9>>9 eggs, for $<<9*2=18>>18.    gives    (16 - 3 - 4) * 2
"""

import re
from dataclasses import dataclass
from fractions import Fraction

from mathsim_utils.core.arithmetic import Number, parse_number
from mathsim_utils.core.errors import MathsimError
from mathsim_utils.symbolic.expressions import NUMBER, Expression, parse_expression, parse_literal

MAX_SOLUTION_CHARACTERS = 20_000
MAX_STEPS = 100

_STEP = re.compile(r"<<([^<>]*)>>")


@dataclass
class Step:
    """One `<<expression=result>>` annotation of a solution."""

    expression: Expression  # with the earlier steps substituted
    result: Fraction  # as the solution states it, which may be rounded
    is_used: bool = False  # by a later step


def _matches_result(value: Fraction, result: Number) -> bool:
    return result.is_rounding_of(value) or abs(value - result.value) <= abs(value) / 10**6


def parse_steps(solution: str, problem: str = "") -> list[Step]:
    """Parse the `<<expression=result>>` steps of a solution that calculate something.

    A number that is an earlier result stands for that step. Once the step has been used, the
    number stands for itself if the problem or an earlier step also gives it outright.
    """
    annotations = _STEP.findall(solution)
    if len(annotations) > MAX_STEPS:
        raise MathsimError(f"the solution has more than {MAX_STEPS} steps")
    input_values = {
        parse_literal(number) for number in NUMBER.findall(problem) if len(number) < 100
    }
    steps: list[Step] = []

    def resolve_operand(value: Fraction) -> Expression:
        matching_steps = [step for step in steps if step.result == value]
        unused_steps = [step for step in matching_steps if not step.is_used]
        if unused_steps or (matching_steps and value not in input_values):
            step = (unused_steps or matching_steps)[-1]
            step.is_used = True
            return step.expression
        input_values.add(value)
        return Expression(value)

    for text in annotations:
        calculation, _, result = text.partition("=")
        standalone = parse_expression(calculation)
        if standalone.number_count == 1:  # a step such as <<5=5>> only restates a number
            continue
        number = parse_number(result) if result.strip() else Number(standalone.value)
        if number is None:
            raise MathsimError(f"the step {text[:60]!r} does not end in a number")
        steps.append(Step(parse_expression(calculation, resolve_operand), number.value))
    return steps


def _strip_result(equation: str) -> str:
    """Return the side of "x = 7 + 2" or "7 + 2 = 9" that calculates."""
    sides = equation.split("=")
    calculations = [
        side for side in sides if not re.fullmatch(r"-?[$\d.,]+|[A-Za-z?]", side.strip())
    ]
    return calculations[0] if len(calculations) == 1 else equation


def parse_calculation(source: str, problem: str = "", answer: str = "") -> Expression:
    """Parse an expression, or a solution with `<<...>>` steps, as one expression.

    Raises:
        MathsimError: If it does not parse, or its value differs from a numeric `answer`.
    """
    if not source.strip():
        raise MathsimError("no equation is stated")
    if len(source) > MAX_SOLUTION_CHARACTERS:
        raise MathsimError(f"the equation is longer than {MAX_SOLUTION_CHARACTERS:,} characters")
    gold = parse_number(answer)
    if "<<" in source or "####" in source:
        if not (steps := parse_steps(source, problem)):
            raise MathsimError("the solution has no <<...>> step that calculates")
        if gold and not _matches_result(steps[-1].result, gold):
            raise MathsimError(f"the last <<...>> step does not give the answer {answer[:40]}")
        return steps[-1].expression
    expression = parse_expression(_strip_result(source))
    if expression.number_count == 1:
        raise MathsimError("the equation is one number, with no operation")
    if gold and not _matches_result(expression.value, gold):
        raise MathsimError(f"the expression does not give the answer {answer[:40]}")
    return expression
