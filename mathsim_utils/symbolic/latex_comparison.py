"""Equality of LaTeX formulas, by Math-Verify's grammar and comparison. Only the worker imports this.

`math_verify.parse` is not used: it searches a text for any part that parses, and passes plain
arithmetic to `parse_expr`, which calls `eval`. Here a formula is parsed whole or not at all.
"""

import re
from fractions import Fraction
from typing import Any

import sympy
from latex2sympy2_extended import NormalizationConfig, normalize_latex
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, _Latex2Sympy
from math_verify.grader import is_relation, sympy_expr_eq

# Math-Verify treats a difference as zero below this many digits; its default is 15.
PRECISION_DIGITS = 100

# Its option `units` is off, since it would drop a final variable such as the t of "4 t".
_NORMALIZATION = NormalizationConfig(basic_latex=False, malformed_operators=True, boxed="none")
# The grammar accepts these and drops part of them: the 8 of 52_8, a prime, a transpose, one side
# of an approximation or a membership. It also passes a number with commas to `sympify`.
_LOSSY_SYNTAX = re.compile(r"(?<![_^])\d ?_|['\"]|\^\{?T|\\(?:approx|in|variable|text)\b|\d,\d{3}")
# It would read the words of "2k for all integers k" as products of variables.
_WORD = re.compile(r"(?<![\\\w{])(?:[A-Za-z]?[a-z]{4}|(?:for|all|any|the|are|and|if|is|of|or)\b)")
# It adds an integer to a following rational, as in a mixed number, so that 2(3) would be 5.
_IMPLICIT_PRODUCT = re.compile(r"((?<![_^\d])\d+|\)) ?(?=\(|\\binom)")
_UNEVALUATED = (sympy.Integral, sympy.Derivative, sympy.Limit, sympy.Sum, sympy.Product)


class _ExactConverter(_Latex2Sympy):
    """Math-Verify's converter, with decimals as exact rationals."""

    def parse_number(self, text: str) -> Any:
        """Convert a literal without `sympify`, and without a float that would be rounded."""
        value = Fraction(text)
        return sympy.Rational(value.numerator, value.denominator)


def _parse_latex(latex: str) -> Any:
    """Parse a whole formula, with `i` as the imaginary unit. Raise if it does not parse."""
    if _LOSSY_SYNTAX.search(latex) or _WORD.search(latex):
        raise ValueError(f"the grammar would misread {latex!r}")
    latex = latex.replace("%", r"\cdot\frac{1}{100}").replace(r"\cr ", r"\\ ")
    latex = normalize_latex(latex, _NORMALIZATION)
    converter = _ExactConverter(
        convert_degrees=True, config=ConversionConfig(lowercase_symbols=False)
    )
    formula = converter.parse(_IMPLICIT_PRODUCT.sub(r"\1\\cdot ", latex))
    if isinstance(formula, sympy.Expr) and not formula.has(*_UNEVALUATED):
        return formula.xreplace({sympy.Symbol("i"): sympy.I})
    return formula


def is_parsable(latex: str) -> bool:
    """Return whether `latex` is an expression, a relation or a set."""
    return isinstance(_parse_latex(latex), sympy.Basic | sympy.MatrixBase)


def evaluate_constant(latex: str) -> str:
    r"""Return the value of a real constant such as `\ln 9` as a decimal string. Raise otherwise."""
    value = _parse_latex(latex).doit().evalf(30)
    if not (value.is_Float and 1e-300 < abs(value) < 1e300):
        raise ValueError(f"{latex!r} is not a real constant within the range of a float")
    return str(value)


def _describe_factors(expression: Any) -> tuple[Any, int]:
    """Return the magnitude of the constant factor, and the number of other factors."""
    constant, factor_count = sympy.Integer(1), 0
    for factor in sympy.Mul.make_args(expression):
        base, exponent = factor.as_base_exp()
        if not factor.free_symbols:
            constant *= factor.doit()
        else:
            factor_count += int(abs(exponent)) if exponent.is_Integer else 1
    return abs(constant), factor_count


def compare_formulas(gold_latex: str, answer_latex: str, must_be_factored: bool) -> bool:
    """Return whether two expressions are equal, or two relations are equivalent.

    With `must_be_factored`, the answer also needs the gold's constant and as many factors.
    """
    gold, answer = _parse_latex(gold_latex), _parse_latex(answer_latex)
    if is_relation(gold) and is_relation(answer):
        # Math-Verify takes two equations that have no solution for equivalent.
        if gold.free_symbols != answer.free_symbols or not gold.free_symbols:
            return False
    elif gold.is_Matrix and answer.is_Matrix:
        gold, answer = gold.doit(), answer.doit()
    elif not (isinstance(gold, sympy.Expr) and isinstance(answer, sympy.Expr)):
        return False  # it would reduce an equation to its right side, or a set to its element
    if answer.has(*_UNEVALUATED) and not gold.has(*_UNEVALUATED):
        return False  # the answer restates the problem
    if must_be_factored and isinstance(gold, sympy.Mul | sympy.Pow):
        gold_constant, gold_count = _describe_factors(gold)
        constant, factor_count = _describe_factors(answer)
        if constant != gold_constant or factor_count < gold_count:
            return False
    return bool(sympy_expr_eq(gold, answer, PRECISION_DIGITS, PRECISION_DIGITS))


def _build_real_set(formulas: list[Any], is_union: bool) -> Any:
    """Combine intervals or inequalities into one subset of the reals."""
    sets = [formula.as_set() if is_relation(formula) else formula.doit() for formula in formulas]
    if not all(isinstance(subset, sympy.Set) and subset is not sympy.EmptySet for subset in sets):
        raise ValueError("a part is not an interval or an inequality")
    # "x > 1, x < 3" is an intersection. In "x < 1, x > 3" that would be empty, so it is a union.
    intersection = sympy.Intersection(*sets)
    return sympy.Union(*sets) if is_union or intersection is sympy.EmptySet else intersection


def compare_real_sets(
    gold_latex: str, is_gold_union: bool, answer_latex: str, is_answer_union: bool
) -> bool:
    """Return whether two lists of intervals or inequalities, separated by ";", are the same set."""
    gold_parts = list(map(_parse_latex, gold_latex.split(";")))
    answer_parts = list(map(_parse_latex, answer_latex.split(";")))
    if len(set().union(*(part.free_symbols for part in gold_parts + answer_parts))) > 1:
        return False
    gold = _build_real_set(gold_parts, is_gold_union)
    answer = _build_real_set(answer_parts, is_answer_union)
    return bool(gold == answer or gold.symmetric_difference(answer).is_empty)
