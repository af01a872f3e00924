"""Units, and one quantity stated in two of them, as in "90 minutes, or 1 hour and 30 minutes"."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from mathsim_utils.core.arithmetic import Number
from mathsim_utils.grading.number_normalization import SCALE
from mathsim_utils.grading.word_lists import UNITS, build_word_pattern

_SIZES = {
    spelling: (dimension, Fraction(size))
    for dimension, units in UNITS.items()
    for spellings, size in units.items()
    for spelling in spellings.split()
}
_MONTH = _SIZES["month"][1]
_WORD = re.compile(r" ?([a-zA-Z]+|¢)(?!/| per\b)")
_PART_SEPARATOR = re.compile(r",? (?:and )?")
_RESTATEMENT = re.compile(
    r"(?: (?!and\b|or\b)[a-z]+){0,2}? ?(?=[,(=≈]|(?:or|which|that|i\.e)\b)[ ,(=≈]*"
    r"(?:(?P<or>or)|which (?:is|equals)|that is|i\.e\.)?[ ,]*(?:equal to|equivalent(?:ly| to))? ?"
    r"(?P<about>approximately|about|roughly|around|nearly)? ?"
)
_TRAILING_UNIT = re.compile(
    r"(.*[\w)}%]) ?\\text\{([a-zA-Z ./]+)\}(?: ?\^\{?[23]\}?)?"
    rf"|(?=.*\d)(.*[\d)}}]) ((?:[a-z]{{3,}} ?)+|{build_word_pattern('unit_symbols')})(?:\^[23])?"
)
_CHANGES_VALUE = re.compile(
    rf"(?i)\b(?:{SCALE}|(?:not|or|and|more|less|least|most|squared|cubed|[ap]\.? ?m|[b-fi-kn-rt-z]"
    r"|is|are|if|for|when|where|otherwise|xyz|abc|[a-z]+ths|thirds|halves)\b)"
)

NumberMatch = tuple[int, int, Number | None]  # as `find_numbers` gives it


@dataclass(frozen=True)
class Quantity:
    """A number with its unit, or several that add up, as in "2 hours 30 minutes"."""

    parts: Sequence[NumberMatch]
    end: int  # of the last unit
    dimension: str | None = None
    amount: Fraction = Fraction(0)
    unit: Fraction = Fraction(0)  # the size of the last unit

    @property
    def precision(self) -> Fraction:
        """The size of the last digit in the dimension's base unit, or 0 if it is exact."""
        number = self.parts[-1][2]
        return number.step * self.unit if number and number.step else Fraction(0)


def split_unit(latex: str) -> tuple[str, str]:
    r"""Split a normalized element such as `15\text{ cm}^2` into its value and its unit.

    The unit is "" if there is none, or if the words change the value, as "million" does.
    """
    match = _TRAILING_UNIT.fullmatch(latex)
    if not match or _CHANGES_VALUE.search(unit := (match[2] or match[4]).strip(" .")):
        return latex, ""
    return (match[1] or match[3]).strip(), unit


def _get_unit_size(word: str) -> tuple[str, Fraction] | None:
    """Return the dimension and the size of a unit's name, in the singular or the plural."""
    name = word.lower()
    return _SIZES.get(name) or _SIZES.get(name.removesuffix("s") if len(name) > 2 else "")


def have_different_units(first: str, second: str) -> bool:
    """Return whether two elements end in units that are both known and differ, as m and cm do."""
    sizes = {_get_unit_size(split_unit(latex)[1].rpartition(" ")[2]) for latex in (first, second)}
    return len(sizes) == 2 and None not in sizes


def find_quantities(text: str, numbers: Sequence[NumberMatch]) -> list[Quantity]:
    """Pair each number with its unit, and join parts such as "2 hours 30 minutes"."""
    quantities: list[Quantity] = []
    for number_match in numbers:
        start, end, number = number_match
        word = _WORD.match(text, end)
        measure = _get_unit_size(word[1]) if word else None
        if not (number and word and measure):
            quantities.append(Quantity([number_match], end))
            continue
        dimension, unit = measure
        parts, amount = [number_match], number.value * unit
        if quantities and (previous := quantities[-1]).dimension == dimension:
            is_remainder = (
                abs(amount) < previous.unit and previous.parts[-1][2] and not previous.precision
            )
            if is_remainder and _PART_SEPARATOR.fullmatch(text, previous.end, start):
                parts, amount = [*previous.parts, number_match], amount + quantities.pop().amount
        quantities.append(Quantity(parts, word.end(), dimension, amount, unit))
    return quantities


def _assume_dollars(quantity: Quantity, other: Quantity) -> Quantity:
    """Read a bare number beside cents as dollars, since normalization drops the dollar sign."""
    number = quantity.parts[0][2]
    if quantity.dimension or not number or (other.dimension, other.unit) != ("money", 1):
        return quantity
    return Quantity(quantity.parts, quantity.end, "money", number.value * 100, Fraction(100))


def compare_quantities(text: str, first: Quantity, second: Quantity) -> str | None:
    """Return how `second` relates to `first`: "same", "roughly", "rival", or None if unrelated."""
    first, second = _assume_dollars(first, second), _assume_dollars(second, first)
    is_one_unit = first.unit == second.unit and len(first.parts) == len(second.parts)
    if not first.dimension or first.dimension != second.dimension or is_one_unit:
        return None
    if not (link := _RESTATEMENT.fullmatch(text, first.end, second.parts[0][0])):
        return None
    error = abs(first.amount - second.amount)
    if error <= max(first.precision, second.precision) / 2:
        return "same"
    if error < max(first.precision, second.precision):
        return "roughly"
    if error < second.unit and (link["about"] or second.unit < first.unit):
        return "roughly"
    # A month has no one length.
    if first.dimension == "time" and first.amount >= _MONTH * 9 / 10 and error < first.amount / 11:
        return "roughly" if min(first.unit, second.unit) < _MONTH else "rival"
    return "rival" if link["or"] else None
