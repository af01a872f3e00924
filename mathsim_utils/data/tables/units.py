"""The number in an answer that has a unit.

Units are listed, and not guessed, since a word after a number may change it: "2 million", "3 or
more". An answer with any other word keeps its text, and is graded as a symbolic answer.
"""

import re

from mathsim_utils.core.arithmetic import is_range, normalize_notation, parse_number

_MEASURES = (
    r"(?:kilo|centi|milli|deci)?(?:met(?:er|re)|gram|lit(?:er|re))|[kcdm]?m|[km]?g|gm|[mk]?l|ltr?"
    r"|[km]t|mtr|mile|mi|yard|yd|foot|feet|ft|inche?|in|acre|hectare|cc|gallon|gal|ounce|oz|pound|lb"
    r"|ton|tonne|km?ph|mph|mps|s|sec|second|min|minute|h|hr|hour|day|week|month|year|yr|old"
    r"|deg|degree|dollar|cent|euro|rupee|rs|paise|unit|square|sq|cubic|cu|per|men|women|people"
    r"|children"
)
_MEASURE = rf"(?:{_MEASURES})s?(?![a-z])[ ./]*"
# MathQA writes "cm 2", but the 2 of "5 feet 2" or "1 m 2 cm" is no power.
_POWER = r"(?:\^ ?\{?[23]\}?|(?:(?<=[a-z])|(?<=m ))[23](?! ?[a-z]))[ ./]*"
_PLURAL = r"(?<= )[a-z]{3,}s"  # as in "12 apples"
_CURRENCY = r"(?:rs|re|inr|usd)(?: ?\.)?|[€£₹¥]"
_NUMBER = r"(?P<number>[-+\d.\\(].*?(?<![a-z ]))"
_FORMS = [
    re.compile(form, re.I)
    for form in (
        rf"(?:{_CURRENCY}) ?{_NUMBER}(?: ?/ ?-)?(?P<unit>)",
        rf"{_NUMBER} \((?P<unit>[a-z%][a-z .'/-]*(?:\^?\{{?[23]\}}?)?| ?)\)",
        rf"{_NUMBER} ?(?P<unit>(?:{_MEASURE}(?:{_POWER})?)+|{_PLURAL}|[€£₹¥])",
    )
]
_VALUE_MODIFIER = re.compile(
    r"\b(?:(?:hundred|thousand|[mb]illion|trillion|ten|dozen|lakh|lac|crore)(?:th)?s?|halves|half"
    r"|(?:third|quarter|fourth|fifth|sixth|seventh|eighth|ninth|\w+(?:even|elf|teen|tie)th)s?"
    r"|plus|minus|less|loss"
    r"|more|or|and|not|negative|below|onwards|pi|squared|cubed|factorial|binary|base|[ap]\.?m)\b",
    re.I,
)
# In brackets these are part of what is counted: 9 (quarters), 123 (third graders), 5 (more pens).
_LABEL_WORD = re.compile(
    r"^quarters?$|\b(?:\w+th|third|quarter|half|ten|more|and)[- ](?!of\b)", re.I
)
MAX_CHARACTERS = 100


def _is_variable(unit: str, problem: str) -> bool:
    """Return whether `unit` is a variable, as m is where the problem has one after no number."""
    letters = re.findall("[a-z]", unit, re.I)
    if not 0 < len(letters) < 3:
        return False
    text = normalize_notation(problem)
    return all(re.search(rf"(?<![\w'’/.])(?<![\d/.] ){letter}\b", text) for letter in letters)


def _is_value_modifier(unit: str, is_bracketed: bool, problem: str) -> bool:
    """Return whether `unit` changes the value, as "dozen" does unless dozens are asked for."""
    words = _LABEL_WORD.sub("", unit) if is_bracketed else unit
    return any(
        not re.search(rf"(?i)\bhow many (?:more )?{word.removesuffix('s')}s?\b", problem)
        or word in ("more", "less")
        for word in _VALUE_MODIFIER.findall(words)
    )


def strip_gold_unit(answer: str, problem: str) -> str:
    """Return the number of "9 (plums)", "42 km" or "Rs. 230", and any other answer unchanged."""
    if len(answer) > MAX_CHARACTERS:
        return answer
    # Dollar and degree signs go here, which leaves "5 ( )" of "5 ($)".
    text = " ".join(normalize_notation(answer).split())
    for pattern in _FORMS:
        if not (match := pattern.fullmatch(text)):
            continue
        number, unit = match["number"], match["unit"]
        # A decimal comma is left for the rest of the column to settle.
        is_number = parse_number(number) or re.fullmatch(r"-?\d[\d.]*,\d+", number)
        is_scaled = "$" in answer and unit.lower() in ("m", "mm", "k", "b", "bn")
        is_changed = is_scaled or _is_value_modifier(unit, text.endswith(")"), problem)
        if is_number and not (is_changed or _is_variable(unit, problem) or is_range(number)):
            return number
    return answer
