"""The numbers in a text that `normalize_numbers` has rewritten, grouped into chains."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise

from mathsim_utils.core.arithmetic import Number, find_numbers, values_agree
from mathsim_utils.grading import unit_conversions
from mathsim_utils.grading.languages import CHANGES_NEXT_NUMBER, CHANGES_NUMBER
from mathsim_utils.grading.number_normalization import UNIT
from mathsim_utils.grading.word_lists import build_word_pattern


@dataclass(frozen=True)
class Answer:
    """A reply's numeric answer, with its text for display and its alternative values."""

    text: str
    number: Number | None  # None for a hedge, or for an answer that is no number
    face_value: Number | None = None  # the 25 of 25%, which answers "what percent?"
    converted: Number | None = None  # the 2 of "120 minutes, or 2 hours"
    is_bare: bool = False  # it has no percent sign, unit or noun


@dataclass(frozen=True)
class NumberSpan:
    """One number or expression in a text. `number` is None if it is part of something else."""

    text: str
    start: int
    end: int
    number: Number | None
    converted: Number | None = None


# Values that restate one another (1/4 = 25%), or are offered side by side (1/4 or 1/3).
Chain = list[NumberSpan]

ABOUT = build_word_pattern("about")
_FILLER = rf"(?:[ ,.(≈]|{ABOUT}\b)*"
_EQUALS = re.compile(rf"[ ,.()]*[=≈]{_FILLER}")
_RESTATEMENT = re.compile(
    rf"[ ,.()]*(?:which (?:is|equals|(?:simplifies|reduces|rounds) to)|i\.e\.|that is"
    rf"|equals|is {ABOUT})?{_FILLER}"
)
_MAYBE = "(?:maybe|perhaps|possibly|else)"
_ALTERNATIVE = re.compile(
    rf"(?: (?P<unit>[a-zA-Z]+)\b)??[ ,.()]*(?P<word>(?:or|and|to)\b(?: {_MAYBE})?|{_MAYBE}|;"
    rf"|(?:or|but) it (?:could|might|may)(?: also)? be){_FILLER}(?:[a-z] ?= ?)?"
)
_OPERATOR = re.compile(r"binom|C ?\(|[*+!^]")
_NOT_A_NOUN = re.compile(r"(?! ?%| (?!(?:of|or|and|which|since|because|as|is)\b)[a-zA-Z])")
_NOUN = re.compile(r" ([a-zA-Z]+)")
_LIST_CONTINUATION = re.compile(r" ?(?:$|[,)\]]|and\b|or\b)")
_SUBUNIT = re.compile(r" (?:hours?|hrs?|h|minutes?|mins?|feet|foot|ft|pounds?|lbs?|dollars?),? ")
_FUNCTION = r"(?:(?:arc)?(?:sin|cos|tan)h?|cot|log|ln|exp|erf|sqrt|mod|modulo)"
# Signs that a number is only a piece of a formula that cannot be evaluated, or is only a bound.
_JOINED_BEFORE = re.compile(
    rf"(?:\b(?:not|than|least|most|minus|{_FUNCTION}|root of|base|power(?: of)?|base \d of)"
    rf"|{CHANGES_NEXT_NUMBER}"
    r"|n't|[+*/^_{<>≤≥≠±]|[<>!]=|[\w)\]}|] ?-|\d:"
    r"|\\(?!frac|[rR]ightarrow|implies)[a-z]+|\w\(|_\w|_\{\w{1,3}\}) ?\(?$|\}$"
)
_SHORT_WORD = "of|or|in|to|is|as|at|by|on|so|if|it|we|he|be|do|go|up|no|an|my|me|us|de|et|en|y la"
_JOINED_AFTER = re.compile(
    r" (?:squared|cubed|(?:raised )?to the (?:\S+ )?power|factorial|[a-z] [b-z])\b"
    r"| times (?:the|its) (?!first|second|next|last|same|following)"
    # A term of a calculation, as in "5 boys + 8 girls" or "13 (pupils) - 8 (girls)".
    r"|(?: [a-z]+){0,2}(?: ?\([^()]{1,40}\) [-+*/]| [+*]| plus| minus) \d"
    r"| [a-z]*(?:four|fif|six|seven|eigh|nin|ten|eleven|twelf|teen|tie|hundred|thousand|illion)ths\b"
    rf"| {_FUNCTION}(?![a-z])(?! (?!base|theta|alpha|beta)[a-z]{{3}})|{CHANGES_NUMBER}"
    r"| ?- ?(?:[(\[|\\]|[B-HJ-ZΑ-ω]\b|[^\W\d]\w{0,9} ?[(\[_^])"
    rf"| (?:-|minus|plus|divided by|multiplied by) (?:{_FUNCTION}|pi\b|[b-zA-HJ-Z]\b"
    r"|the (?:number|probability|chance|sum|product|square|value)\b)"
    r"| ?(?:[+*^_{}<>≤≥±α-ωΓΔΘΛΠΣΦΨ]|\\(?!Omega|mu )|/(?! ?[a-z]{3}| ?(?:h|hr|kg|lb)\b)"
    r"|- ?[a-z]\b|,? ?or (?:more|less|fewer|greater|higher|lower)\b)|:\d"
    r"|(?!(?:st|nd|rd|th)\b)[a-zA-Z]|\((?![a-z]{3})"
    # A lone letter or two is a variable, unless it is a unit or a word.
    rf"| (?!(?:{UNIT}|{_SHORT_WORD}|[mgshlLNJWVKCF])\b|[aI] [a-z]{{2}}|i\.e)"
    r"(?:[a-z]{1,2}|[A-Z]|xyz|abc)\b(?!')"
)


# What links two terms of a calculation that have nouns, as in "7 crates x 9 melons".
_TERM_LINK = re.compile(r"(?: [a-z]+){1,2} (?:[-+*/x]|times|plus|minus|(?:divided|multiplied) by) ")
# The variable of x\sqrt{3} or "a \frac{1}{2}".
_COEFFICIENT = re.compile(rf"[a-zA-Z]$|(?<![\w'’])(?!(?:{_SHORT_WORD}|a) )[a-z]{{1,2}} $")


def _is_alternative(text: str, previous: NumberSpan, current: NumberSpan) -> bool:
    """Return whether two spans are offered side by side, as in "1/4 or 1/3"."""
    link = text[previous.end : current.start]
    if link.strip() == ",":
        return bool(_LIST_CONTINUATION.match(text, current.end))
    if link == " " and text.endswith("000", 0, previous.end) and text[current.start].isdigit():
        return True  # "2 million 500 thousand"
    if _SUBUNIT.fullmatch(link):  # in "2 hours 30 minutes" neither number is the answer
        return "," not in link and bool(_NOUN.match(text, current.end))
    if not (alternative := _ALTERNATIVE.fullmatch(link)):
        return False
    noun = _NOUN.match(text, current.end)
    is_conversion = (
        alternative["word"] == "or" and noun and noun[1][:3] != (alternative["unit"] or "")[:3]
    )
    return not (alternative["unit"] and (is_conversion or alternative["word"] in ("to", ";")))


def _continues_chain(text: str, previous: NumberSpan, current: NumberSpan) -> bool:
    """Return whether `current` restates or evaluates `previous`, or is an alternative to it."""
    link = text[previous.end : current.start]
    if len(link) >= 60:
        return False
    if _RESTATEMENT.fullmatch(link):
        # In "10 choose 3, which is 720", the reply's own evaluation is its answer.
        is_evaluated = re.search("which|equals", link) and _OPERATOR.search(previous.text)
        if is_evaluated or values_agree(previous.number, current.number):
            return True
    return bool(_EQUALS.fullmatch(link)) or _is_alternative(text, previous, current)


def _has_value(text: str, start: int, end: int, number: Number) -> bool:
    """Return whether a number stands for itself, and is no bound, range or part of a formula."""
    before = text[max(0, start - 12) : start]
    if text[start] == "-" and re.search(r"(?:\b[b-z] |[)\]}] ?)$", before):
        return False  # it is subtracted from a symbol
    if text[start] == "\\" and _COEFFICIENT.search(before):
        return False
    if number.value < 0 and re.fullmatch(r"[\d.,]+%?-[\d.,]+%?", text[start:end]):
        return False  # a range, such as 10-12
    return not (_JOINED_BEFORE.search(before) or _JOINED_AFTER.match(text, end))


def _find_spans(text: str) -> list[NumberSpan]:
    """Return the spans of `text`. A quantity that is restated in other units is one span."""
    numbers = [
        (start, end, number if number and _has_value(text, start, end, number) else None)
        for start, end, number in find_numbers(text)
    ]
    for index, (left, right) in enumerate(pairwise(numbers.copy())):
        if _TERM_LINK.fullmatch(text, left[1], right[0]):
            numbers[index : index + 2] = (*left[:2], None), (*right[:2], None)
    spans: list[NumberSpan] = []
    first = None
    for quantity in unit_conversions.find_quantities(text, numbers):
        relation = unit_conversions.compare_quantities(text, first, quantity) if first else None
        if not (first and relation):
            spans += [
                NumberSpan(text[part_start:end], part_start, end, value)
                for part_start, end, value in quantity.parts
            ]
            first = quantity
            continue
        _, end, number = quantity.parts[-1]
        converted = number if relation == "same" and len(quantity.parts) == 1 else None
        if relation == "rival" or len(first.parts) > 1:
            start = first.parts[0][0]
            spans[-len(first.parts) :] = [NumberSpan(text[start:end], start, end, converted)]
            first = None
        else:
            spans[-1] = replace(spans[-1], converted=converted or spans[-1].converted)
            first = replace(first, end=quantity.end)
    return spans


def find_chains(text: str) -> list[Chain]:
    """Group the spans of a normalized text into chains."""
    chains: list[Chain] = []
    for span in _find_spans(text):
        if chains and _continues_chain(text, chains[-1][-1], span):
            chains[-1].append(span)
        else:
            chains.append([span])
    return chains


def _get_face_value(span: NumberSpan) -> Number | None:
    """Return the 25 of 25%, or None if the span is no percentage."""
    number = span.number
    if number and span.text.rstrip(")").endswith("%"):
        return Number(number.value * 100, number.step and number.step * 100, number.digits)
    return None


def _is_tuple(text: str, chain: Chain) -> bool:
    """Return whether the chain is a bracketed list, such as (6, 6), whose values may be equal."""
    is_bracketed = text[: chain[0].start].rstrip().endswith(("(", "[", "{"))
    return is_bracketed and len(chain) > 1 and text[chain[0].end : chain[1].start].strip() == ","


def resolve_chain(text: str, chain: Chain) -> Answer:
    """Return the most exact value that agrees with the chain's last; none for alternatives."""
    if _is_tuple(text, chain):
        return Answer(text[chain[0].start : chain[-1].end], None)
    best, face_value = chain[-1], _get_face_value(chain[-1])
    for span, next_span in zip(chain[-2::-1], chain[:0:-1], strict=True):
        value, best_value = span.number, best.number
        if value and best_value and values_agree(value, best_value):
            best = span if (value.step or 0) < (best_value.step or 0) else best
            face_value = face_value or _get_face_value(span)
        elif _is_alternative(text, span, next_span):
            return Answer(text[chain[0].start : chain[-1].end], None)
        else:
            break
    is_bare = not face_value and bool(_NOT_A_NOUN.match(text, chain[-1].end))
    return Answer(best.text, best.number, face_value, chain[-1].converted, is_bare)
