"""Numbers and arithmetic as people and models write them, in plain text or LaTeX.

A small recursive-descent parser over exact fractions. Nothing is passed to `eval`, and every
operation is bounded, so a tower of powers is refused and not computed.
"""

import math
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

MAX_BITS = 40_000
MAX_DEPTH = 40
MAX_CHARACTERS = 2_000
TOLERANCE = 1e-6


# A bound on the relative error of one floating-point operation, with a margin of 32 ulp.
_FLOAT_EPSILON = Fraction(1, 2**48)


@dataclass(frozen=True)
class Number:
    """A parsed value, and how precisely it was written.

    Attributes:
        value: The value. An irrational term enters it as the nearest float.
        step: For a decimal or a percentage, the value of its last digit; None if it is exact.
        digits: The significant digits of a literal.
        float_error: A bound on the absolute error that irrational terms leave in `value`.
    """

    value: Fraction
    step: Fraction | None = None
    digits: int = 0
    float_error: Fraction = Fraction(0)

    def to_record(self) -> list[Any]:
        """Serialize for the cache, in hexadecimal: Python refuses to print a huge decimal."""
        fractions = self.value, self.step or Fraction(0), self.float_error
        return [self.digits, *([hex(f.numerator), hex(f.denominator)] for f in fractions)]

    @classmethod
    def from_record(cls, record: list[Any]) -> "Number":
        """Deserialize the result of `to_record`."""
        value, step, float_error = (Fraction(int(n, 16), int(d, 16)) for n, d in record[1:])
        return cls(value, step or None, record[0], float_error)

    def apply_percent(self) -> "Number":
        """Divide by 100. A whole number of percent may be a rounding, as a decimal may."""
        step = self.step or (Fraction(1) if self.digits else None)
        return Number(self.value / 100, step and step / 100, self.digits, self.float_error / 100)

    def is_rounding_of(self, exact: Fraction) -> bool:
        """Return whether this is `exact`, rounded to the digits shown."""
        # The slack covers an `exact` that has been through floating point and lies on a tie.
        slack = abs(exact) / 10**12
        return self.step is not None and abs(self.value - exact) <= self.step / 2 + slack

    def matches(self, gold: Fraction, tolerance: float = TOLERANCE) -> bool:
        """Return whether this is within a relative `tolerance` of `gold`, or is its rounding."""
        error, allowed = abs(self.value - gold), abs(gold) * Fraction(tolerance)
        if tolerance > TOLERANCE and error <= allowed:
            return True
        noise = abs(gold) / 10**12
        if gold.denominator == 1:
            # Roots and ProbLog's values come through floating point; typed digits do not.
            return error <= (0 if self.step else min(noise, Fraction(1, 10**6)))
        # A millionth of a large sum is more than a cent.
        is_close = error <= min(allowed, max(noise, Fraction(1, 200)))
        return is_close or (self.digits >= 2 and self.is_rounding_of(gold))


# Not NFKC, which would make 32 of 3² and 11/2 of 1½.
FULL_WIDTH = dict(zip("０１２３４５６７８９．／％＋－", "0123456789./%+-", strict=True))
# The Unicode decomposition of ½ is 1⁄2.
_FRACTIONS = {sign: unicodedata.normalize("NFKC", sign).replace("⁄", "") for sign in "½⅓⅔¼¾⅕⅙⅚⅛⅜"}
_SYMBOLS = {
    **FULL_WIDTH,
    **dict.fromkeys("−–", "-"),
    **dict.fromkeys("×·⋅", "*"),
    **dict.fromkeys("÷⁄", "/"),
    **dict.fromkeys("\u00a0\u202f\u2009", " "),
    **{sign: rf"\frac{digits} " for sign, digits in _FRACTIONS.items()},
    "π": r"\pi ",
    "√": r"\sqrt ",
    "…": "...",
}
_SYMBOL_TABLE = str.maketrans(_SYMBOLS)
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_STYLES = "text|textbf|textit|textrm|mathrm|mathbf|mathit|mathsf|mbox|boldsymbol|bm|operatorname"
_REWRITES = [
    (r"\{,\}|,\\!", ","),
    (r"(?<=\d)\\[,; ](?=\d{3}(?!\d))", ""),
    (r"\\(?:left|right|[bB]igg?[lr]?|displaystyle|bf|rm)(?![a-zA-Z])", ""),
    (r"\\(?:text)?color ?\{\w{1,20}\}", ""),
    (r"\\[,;:! ]|\\q?quad|\\\\|\\?\$|\\[()\[\]]|&", " "),
    (r"\\[dtcs]?frac|\\nicefrac", r"\\frac"),
    (r"\\[dt]binom", r"\\binom"),
    (r"\\(?:times|cdot)(?![a-zA-Z])", "*"),
    (r"\\div(?![a-zA-Z])", "/"),
    (r"(?<= )\\\*(?= )", "*"),  # escaped for Markdown
    (r"\\(?:approx|simeq|sim)(?![a-zA-Z])|[~≃≅]", "≈"),
    (r"\\[lc]?dots", "..."),
    (r"\\%|\bper ?cent\b", "%"),
    (r"\^\s?\{?\\circ\}?|°", " "),
    (r"(?<=[\d)])\*\*(?=[\d(]|-\d)", "^"),
    (r"\*\*|`", " "),
    (r"(?<=\d) ?x ?(?=10\^)", "*"),
    (r"(?<=\d) x (?=\d)", "*"),
    (r"\{\s*(\d+)\s*\\choose\s*(\d+)\s*\}", r"\\binom{\1}{\2}"),
    (r"\{\s*(\d+)\s*\\over\s*(\d+)\s*\}", r"\\frac{\1}{\2}"),
    (r"\\frac ?(\d) ?(\d)", r"\\frac{\1}{\2}"),
    (r"\\frac ?(\d)(?=\{)", r"\\frac{\1}"),
    (rf"\\(?:{_STYLES})\s*\{{((?:[^{{}}]|\{{[^{{}}]*\}})*)\}}", r" \1 "),
    (r"[^\S\n]+", " "),
]


def normalize_notation(text: str) -> str:
    """Remove typography, and rewrite operators in the few spellings that the parser accepts."""
    text = text.translate(_SYMBOL_TABLE)
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda m: f"^{{{m[0].translate(_SUPERSCRIPTS)}}}", text)
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    return text


_INTEGER = r"(?:[1-9]\d{0,2}(?:,\d{3})+(?!\d)|\d+)"
_LITERAL = re.compile(
    rf"(?=\.?\d)(?P<integer>{_INTEGER})?(?:\.(?P<decimals>\d+))?"
    r"(?:[eE](?P<power>[-+]?\d{1,3})(?!\d))?"
)
_REPEATING = re.compile(r"(\d*)\.(\d*)\\(?:overline|bar|dot) ?\{?(\d+)(?:(?<!\d\d)|\})\}?")
_MIXED = re.compile(r"(\d+)(?: ?\\frac ?\{ ?(\d+) ?\} ?\{ ?(\d+) ?\}| (\d+)/(\d+))")
_CHOOSE = re.compile(r"C ?\( ?(\d+) ?, ?(\d+) ?\)")
_JUXTAPOSED = re.compile(r" ?(?:\\frac|\\binom|\\sqrt|\\pi|e ?\^)|\(")
_BRACKETED_LITERAL = re.compile(r" \( ?-?[\d.,]+ ?%? ?\)")
_BRACKETS = {"(": ")", "{": "}", "[": "]"}


class _ParseError(Exception):
    """The text at the parser's index is no expression."""


def _check_size(value: Fraction, float_error: Fraction = Fraction(0)) -> Number:
    """Wrap a computed value, or raise OverflowError if it has more than `MAX_BITS` bits."""
    if value.numerator.bit_length() + value.denominator.bit_length() > MAX_BITS:
        raise OverflowError
    return Number(value, float_error=float_error)


def _convert_constant(value: float) -> Number:
    return Number(Fraction(value), float_error=Fraction(value) * _FLOAT_EPSILON)


def _to_small_natural(value: Fraction) -> int:
    if value.denominator != 1 or not 0 <= value <= 3_000:
        raise OverflowError
    return int(value)


def _compute_log2(value: Fraction) -> float:
    """Return log2 of the magnitude of a nonzero value, which may be beyond the range of a float."""
    return math.log2(abs(value.numerator)) - math.log2(value.denominator)


def _compute_float_power(base: Fraction, exponent: Fraction) -> Fraction:
    """Compute a power to float precision, without underflow or overflow."""
    base_bits = _compute_log2(base)
    result_bits = base_bits * exponent
    if abs(base_bits) < 1_000 and abs(result_bits) < 1_000:
        return Fraction(math.pow(base, exponent))
    if abs(result_bits) > MAX_BITS or base < 0:
        raise OverflowError
    return Fraction(2 ** (result_bits % 1)) * Fraction(2) ** math.floor(result_bits)


def _compute_power(base: Number, exponent: Number) -> Number:
    """Raise to a power: exactly for a rational base and an integer exponent, else as floats."""
    if not base.value:
        return Number(Fraction(math.pow(0, exponent.value)))
    relative_error = abs(exponent.value * base.float_error / base.value)
    base_bits = Fraction(abs(_compute_log2(base.value)))
    relative_error += base_bits * exponent.float_error
    if exponent.value.denominator != 1 or (base.float_error and base.value.denominator > 2**45):
        value = _compute_float_power(base.value, exponent.value)
        relative_error += (1 + abs(exponent.value) * (1 + base_bits)) * _FLOAT_EPSILON
    else:
        bit_count = base.value.numerator.bit_length() + base.value.denominator.bit_length()
        if abs(exponent.value) * bit_count > MAX_BITS * 2:
            raise OverflowError
        value = base.value ** int(exponent.value)
    return _check_size(value, abs(value) * relative_error)


def _multiply(number: Number, factor: Number) -> Number:
    """Multiply. A decimal times a power of ten keeps its digits, as in 7.23 * (10^-8)."""
    float_error = abs(number.value) * factor.float_error + abs(factor.value) * number.float_error
    product = _check_size(number.value * factor.value, float_error)
    if number.step and factor.value > 0:
        exponent = round(_compute_log2(factor.value) / math.log2(10))
        if exponent <= 0 and factor.value == Fraction(10) ** exponent:
            return Number(product.value, number.step * factor.value, number.digits)
    return product


def _divide(dividend: Number, divisor: Number) -> Number:
    quotient = dividend.value / divisor.value
    float_error = dividend.float_error + abs(quotient) * divisor.float_error
    return _check_size(quotient, float_error / abs(divisor.value))


def _compute_binomial(n: Fraction, k: Fraction) -> Number:
    if n.denominator != 1 or n > 10**9:
        raise OverflowError
    return _check_size(Fraction(math.comb(int(n), _to_small_natural(k))))


def values_agree(first: Number | None, second: Number | None) -> bool:
    """Return whether two values are equal to the last digit of the less precise one."""
    if not (first and second):
        return False
    difference = abs(first.value - second.value)
    step = max(first.step or 0, second.step or 0)
    return difference <= first.float_error + second.float_error or difference < step


class _Parser:
    """Parses the longest expression that starts at `index` of a normalized text."""

    def __init__(self, text: str, index: int) -> None:
        self.text, self.index, self.depth = text, index, 0

    def _get_next_index(self) -> int:
        return self.index + 1 if self.text.startswith(" ", self.index) else self.index

    def _consume(self, *symbols: str) -> str:
        """Advance past the first of `symbols` that comes next, and return it; else return ""."""
        start = self._get_next_index()
        for symbol in symbols:
            if self.text.startswith(symbol, start):
                self.index = start + len(symbol)
                return symbol
        return ""

    def _consume_match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.index):
            self.index = match.end()
        return match

    def parse_sum(self) -> Number:
        """Parse terms joined by + and -, up to the first that does not parse."""
        total, end = self._parse_product(), self.index
        with suppress(_ParseError):
            while sign := self._consume("+", "-"):
                term = self._parse_product()
                value = total.value - term.value if sign == "-" else total.value + term.value
                total, end = _check_size(value, total.float_error + term.float_error), self.index
        self.index = end
        return total

    def _parse_product(self) -> Number:
        total, end = self._parse_factor(), self.index
        with suppress(_ParseError):
            while True:
                if self._consume("/"):
                    total = _divide(total, self._parse_factor())
                elif self._consume("*") or _JUXTAPOSED.match(self.text, self.index):
                    total = _multiply(total, self._parse_factor())
                elif self.text.startswith(" (", self.index):
                    total = _multiply(total, self._parse_spaced_factor(total))
                else:
                    break
                end = self.index
        self.index = end
        return total

    def _parse_spaced_factor(self, previous: Number) -> Number:
        r"""Parse the brackets of `6 (\sqrt{3} - 1)`, unless they are a gloss on `previous`.

        A gloss restates the value, as in "35 (7 * 5)", or is a literal, as in "5 (20%)".
        """
        follows_bracket = self.text[self.index - 1] in ")}"
        is_literal = _BRACKETED_LITERAL.match(self.text, self.index)
        factor = self._parse_factor()
        if follows_bracket:
            is_gloss = values_agree(previous, factor) and previous.step != factor.step
        else:
            is_gloss = values_agree(previous, factor) or bool(is_literal)
        if is_gloss:
            raise _ParseError
        return factor

    def _parse_factor(self, is_exponent: bool = False) -> Number:
        self.depth += 1
        try:
            if self.depth > MAX_DEPTH:
                raise OverflowError
            if self._consume("-"):
                number = self._parse_factor(is_exponent)
                return replace(number, value=-number.value)
            number = self._parse_atom(allow_mixed=not is_exponent)
            if self.text.startswith("!", self.index) and number.value.denominator == 1:
                self.index += 1
                number = _check_size(Fraction(math.factorial(_to_small_natural(number.value))))
            if self._consume("^"):
                number = _compute_power(number, self._parse_factor(is_exponent=True))
            return number.apply_percent() if self._consume("%") else number
        finally:
            self.depth -= 1

    def _parse_atom(self, allow_mixed: bool) -> Number:
        """Parse a literal or a command. `allow_mixed` also accepts a mixed number such as 1 1/2."""
        self.index = self._get_next_index()
        if match := self._consume_match(_REPEATING):
            integer, decimals, cycle = match.groups()
            tail = Fraction(int(cycle), (10 ** len(cycle) - 1) * 10 ** len(decimals))
            return Number(Fraction(f"0{integer}.{decimals}0") + tail)
        if allow_mixed and (match := self._consume_match(_MIXED)):
            integer, numerator, denominator = filter(None, match.groups())
            return Number(int(integer) + Fraction(int(numerator), int(denominator)))
        if match := self._consume_match(_LITERAL):
            decimals = match["decimals"] or ""
            digits = (match["integer"] or "").replace(",", "") + decimals
            step = Fraction(10) ** (int(match["power"] or 0) - len(decimals))
            is_decimal = bool(decimals) or step < 1
            return Number(int(digits) * step, step if is_decimal else None, len(digits.lstrip("0")))
        if match := self._consume_match(_CHOOSE):
            return _compute_binomial(Fraction(match[1]), Fraction(match[2]))
        return self._parse_command()

    def _parse_command(self) -> Number:
        """Parse brackets, a constant, or a command with its arguments."""
        if opener := self._consume(*_BRACKETS):
            content = self.parse_sum()
            if not self._consume(_BRACKETS[opener]):
                raise _ParseError
            return content
        if self._consume(r"\frac"):
            return _divide(self._parse_argument(), self._parse_argument())
        if self._consume(r"\binom"):
            return _compute_binomial(self._parse_argument().value, self._parse_argument().value)
        if self._consume(r"\sqrt[", r"\sqrt ["):
            degree = self.parse_sum().value
            self._consume("]")
            return _compute_power(self._parse_argument(), Number(1 / degree))
        if self._consume(r"\sqrt", "sqrt"):
            return _compute_power(self._parse_argument(), Number(Fraction(1, 2)))
        if self._consume(r"\pi"):
            return _convert_constant(math.pi)
        next_character = self.text[self.index + 1 : self.index + 2]
        if self.text.startswith("e", self.index) and not next_character.isalpha():
            self.index += 1
            return _convert_constant(math.e)
        raise _ParseError

    def _parse_argument(self) -> Number:
        """Parse one argument of a LaTeX command, such as the numerator of a fraction."""
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise OverflowError
        number = self._parse_atom(allow_mixed=False)
        self.depth -= 1
        return number


_START = re.compile(
    r"(?<![\w.])-?(?:\.?\d|[(\[{]|C ?\(|sqrt|e ?\^)|-?\\(?:frac|binom|sqrt|pi)|(?<=\.\.)\d"
)


def find_numbers(text: str) -> Iterator[tuple[int, int, Number | None]]:
    """Yield the start, end and value of each expression in a normalized text.

    The value is None where it is undefined or too large.
    """
    index = 0
    while match := _START.search(text, index, MAX_CHARACTERS):
        parser = _Parser(text[:MAX_CHARACTERS], match.start())
        try:
            number = parser.parse_sum()
        except _ParseError:
            index = match.start() + 1
            continue
        except (ArithmeticError, ValueError):
            # What follows may be the inside of the same expression, so nothing more is parsed.
            yield match.start(), len(text), None
            return
        index = parser.index
        yield match.start(), index, number


def parse_number(text: str) -> Number | None:
    """Return the value of a text that is one number or arithmetic expression, and nothing else."""
    if len(text) > MAX_CHARACTERS:
        return None
    text = normalize_notation(text).strip().removeprefix("+")
    parser = _Parser(text, 0)
    try:
        number = parser.parse_sum()
    except (_ParseError, ArithmeticError, ValueError):
        return None
    return number if parser.index == len(text) else None


_RANGE = re.compile(r"([\d.,/% ]*[\d%]) *--? *(\.?\d[\d.,/% ]*)")


def is_range(text: str) -> bool:
    """Return whether an answer reads like "10-12" or "0.2-0.3". "1 - 1/36" is a subtraction."""
    if len(text) > 100 or not (match := _RANGE.fullmatch(normalize_notation(text).strip())):
        return False
    low, high = (parse_number(end.replace("%", "")) for end in match.groups())
    if not (low and high):
        return True
    has_integer_ends = low.value.denominator == high.value.denominator == 1
    return low.value < high.value or (has_integer_ends and "%" not in text)


def is_pair(text: str) -> bool:
    """Return whether an answer is a pair or a vector that parses as a number: (1,200), [3 -2]."""
    pair = r"[(\[] ?-?[\d.]+(?:,\d+)+ ?[)\]]|\[ ?-?[\d.]+(?: -[\d.]+)+ ?\]"
    return len(text) < 100 and bool(re.fullmatch(pair, normalize_notation(text).strip()))
