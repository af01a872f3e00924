"""Arithmetic expressions in a canonical form, with their numbers masked.

    16 - (3 + 4)  and  20 - 5 - 1  are both  n - n - n

Python's parser gives the syntax tree. Nothing is compiled or passed to `eval`.
"""

import ast
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.problems import Archetype

MAX_CHARACTERS = 1_000
MAX_OPERATIONS = 100

NUMBER = re.compile(r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d*)?%?|\.\d+%?", re.ASCII)
_OPERATORS = str.maketrans("−–×x·÷[]", "--***/()", "$€£")


@dataclass(frozen=True)
class Expression:
    """A number, or a flat sum or product whose operands are sorted by their masked form."""

    value: Fraction
    kind: str = "number"  # or "sum" or "product"
    operands: tuple["Expression", ...] = ()  # those that are added or multiplied
    inverses: tuple["Expression", ...] = ()  # those that are subtracted or divided by
    masked: str = "n"
    number_count: int = 1
    depth: int = 0


def parse_literal(number: str) -> Fraction:
    """Return the value of a match of `NUMBER`."""
    value = Fraction(number.replace(",", "").removesuffix("%"))
    return value / 100 if number.endswith("%") else value


def _format_masked(kind: str, operands: list[Expression], inverses: list[Expression]) -> str:
    """Format a sum or a product with n in place of each number."""

    def format_operand(expression: Expression) -> str:
        return f"({expression.masked})" if expression.kind == "sum" else expression.masked

    operator, inverse = (" + ", " - ") if kind == "sum" else (" * ", " / ")
    return inverse.join(
        [operator.join(map(format_operand, operands)), *map(format_operand, inverses)]
    ).strip()


def _combine(kind: str, terms: Iterable[tuple[Expression, bool]]) -> Expression:
    """Build the sum or product of `terms`, each with whether it is subtracted or divided by."""
    operands: list[Expression] = []
    inverses: list[Expression] = []
    for term, is_inverse in terms:
        same_side, opposite_side = (inverses, operands) if is_inverse else (operands, inverses)
        if term.kind == kind:
            same_side.extend(term.operands)
            opposite_side.extend(term.inverses)
        else:
            same_side.append(term)
    if len(operands) == 1 and not inverses:
        return operands[0]
    number_count = sum(term.number_count for term in operands + inverses)
    if number_count > MAX_OPERATIONS + 1:
        raise MathsimError(f"the calculation has more than {MAX_OPERATIONS} operations")
    for side in (operands, inverses):
        side.sort(key=lambda term: (-term.number_count, term.masked))
    if kind == "sum":
        value = Fraction(sum(t.value for t in operands) - sum(t.value for t in inverses))
    elif divisor := math.prod(term.value for term in inverses):
        value = Fraction(math.prod(term.value for term in operands), divisor)
    else:
        raise MathsimError("the expression divides by zero")
    depth = 1 + max(term.depth for term in operands + inverses)
    masked = _format_masked(kind, operands, inverses)
    return Expression(value, kind, tuple(operands), tuple(inverses), masked, number_count, depth)


def parse_expression(
    text: str, resolve_operand: Callable[[Fraction], Expression] = Expression
) -> Expression:
    """Parse numbers, + - * / and brackets. `resolve_operand` gives each number's expression."""
    if len(text) > MAX_CHARACTERS:
        raise MathsimError(f"the expression is longer than {MAX_CHARACTERS:,} characters")
    parse_error = MathsimError(
        f"{text.strip()[:60]!r} is not an expression of numbers, + - * / and brackets"
    )
    normalized = " ".join(text.translate(_OPERATORS).split())
    normalized = re.sub(r"(?<=[\d)]) ?\(", "*(", normalized)  # as in 2(3+4)
    source = NUMBER.sub(" n ", normalized).strip()
    if "n" in normalized or not re.fullmatch(r"[-+*/() n]+", source):
        raise parse_error
    if len(re.findall(r"[-+*/]", source)) > MAX_OPERATIONS:
        raise MathsimError(f"the calculation has more than {MAX_OPERATIONS} operations")
    values = map(parse_literal, NUMBER.findall(normalized))

    def convert_node(node: ast.expr) -> Expression:
        match node:
            case ast.Name():
                return resolve_operand(next(values))
            case ast.UnaryOp(ast.UAdd(), inner):
                return convert_node(inner)
            case ast.UnaryOp(ast.USub(), inner):
                return _combine("sum", [(convert_node(inner), True)])
            case ast.BinOp(left, ast.Add() | ast.Sub() as operator, right):
                is_inverse = isinstance(operator, ast.Sub)
                return _combine(
                    "sum", [(convert_node(left), False), (convert_node(right), is_inverse)]
                )
            case ast.BinOp(left, ast.Mult() | ast.Div() | ast.FloorDiv() as operator, right):
                is_inverse = not isinstance(operator, ast.Mult)
                return _build_product(convert_node(left), convert_node(right), is_inverse)
        raise parse_error

    try:
        return convert_node(ast.parse(source, mode="eval").body)
    except (SyntaxError, MemoryError) as error:  # the parser reports deep nesting in both ways
        raise parse_error from error


def _build_product(left: Expression, right: Expression, is_division: bool) -> Expression:
    """Build a product with its factors' minus signs outside, so that -2 * 3 + 10 is 10 - 2 * 3."""
    factors, minus_count = [], 0
    for factor in (left, right):
        if not factor.operands and len(factor.inverses) == 1:
            factor, minus_count = factor.inverses[0], minus_count + 1
        factors.append(factor)
    product = _combine("product", [(factors[0], False), (factors[1], is_division)])
    return _combine("sum", [(product, minus_count == 1)])


def _iter_operations(expression: Expression) -> Iterator[str]:
    names = (
        ("addition", "subtraction") if expression.kind == "sum" else ("multiplication", "division")
    )
    yield from (names[0] for _ in expression.operands[1:])
    yield from (names[1] for _ in expression.inverses)
    for term in expression.operands + expression.inverses:
        yield from _iter_operations(term)


def get_expression_archetype(expression: Expression) -> Archetype:
    """Return the masked expression, and then its parts, which related archetypes share.

    A count is given as thresholds, so that near counts have most of their parts in common.
    """
    counts = Counter(_iter_operations(expression))
    count_ranges = [(name, 1, min(count, 4)) for name, count in counts.items()]
    count_ranges += [
        ("operation", 2, min(counts.total(), 8)),
        ("level", 2, min(expression.depth, 4)),
    ]
    parts = [f"ends in a {expression.kind}"]
    for name, min_count, max_count in count_ranges:
        for count in range(min_count, max_count + 1):
            parts.append(name if count == 1 else f"at least {count} {name}s")
    return (expression.masked, *sorted(parts))
