"""What the problem's text requests of its answer: which quantity, and in which form."""

import re

from mathsim_utils.core.arithmetic import normalize_notation

_PERCENT = r"(?:per ?cent(?:age)?\b(?! points?)|\\?%)"
_ASKS = r"\b(?:what|how|find|calculate|compute|determine|estimate|express|give|write|state|round)\b"
_ASKS_FOR_PERCENTAGE = re.compile(
    rf"\b(?:what|how many|how much) {_PERCENT}"
    r"|\b(?:what(?:'s| is| was| (?:will|would) be)|find|calculate|compute|determine|estimate)"
    rf" (?:the|his|her|their) (?:(?:total|overall|expected|approximate) )?{_PERCENT}"
    rf"|(?:{_ASKS}|\banswer\b)(?:[^.?]|\.\d){{0,200}}?"
    r"\b(?:as an?|in|nearest(?: whole| tenth of an?| hundredth of an?)?)"
    rf" {_PERCENT}(?= ?(?:[,.?)]|$)| form| terms| rounded| to\b)",
    re.I,
)
_COUNTED = re.compile(
    r"\b(?:how many|the number of) (?:more |fewer |total )?([a-z]{3,}?)(?:i?e?s)?\b(?! and | or )"
)
# The words that may follow the answer to other questions than "how many?".
_MEASURES = {
    r"how much\b[^.?]*\b(?:spen[dt]|cost|pay|paid|earn|money|charge|owe|save)|what[^.?]* (?:cost|price)": (
        "dollar|cent|euro|rupee"
    ),
    "how (?:long|much time|old)": "second|minute|hour|day|week|month|year",
    "how far": "mile|km|kilomet|met|feet|yard",
}
_ORDER = re.compile(
    r"(?i)\b(?:(?:in|de)creasing|(?:a|de)scending|in that|in this) order\b|\bin order from\b"
    r"|\b(?:least|smallest|greatest|largest) to\b|\brespectively\W*$"
)
_TUPLE = re.compile(r"(?i)\b(?:ordered|coordinates|point|pair|triple|vertex|center)\b")
_INTERVAL = re.compile(r"(?i)\b(?:interval|range|domain|inequalit)")
_FACTORING = re.compile(
    r"(?:^|[.:$]\s+|\b(?:[Cc]ompletely|[Ff]ully|and) )[Ff]actor(?:i[sz]e)?\b|\bfactored\b"
    r"|\bas (?:a|the) product of\b"
)
_EXPANSION = re.compile(r"(?i)\b(?:expand|expanded form)\b")
_REWRITING = re.compile(r"(?i)\b(?:expand|multiply|simplify|evaluate|compute|calculate)\b")
_UNIT_NAMES = {"m": r"met(?:er|re)s?", "h": "hours?", "s": "seconds?"}


def is_percentage_requested(problem: str) -> bool:
    """Return whether the problem asks for a percentage, and does not merely state one."""
    return bool(_ASKS_FOR_PERCENTAGE.search(problem))


def is_order_requested(problem: str) -> bool:
    """Return whether the problem prescribes the order of a list of answers."""
    return bool(_ORDER.search(problem))


def is_tuple_requested(problem: str) -> bool:
    """Return whether the problem asks for a tuple, so that a bare list may stand for one."""
    return bool(_TUPLE.search(problem)) and not _INTERVAL.search(problem)


def is_factoring_requested(problem: str) -> bool:
    """Return whether the problem asks to factor, so that an equal sum is no answer."""
    return bool(_FACTORING.search(problem))


def is_expansion_requested(problem: str) -> bool:
    """Return whether the problem asks to expand, so that an equal product is no answer."""
    return bool(_EXPANSION.search(problem))


def is_rewriting_requested(problem: str) -> bool:
    """Return whether the problem asks to rewrite a formula, so that a copy of it is no answer."""
    return bool(_REWRITING.search(problem))


def has_noun(suffix: str) -> bool:
    """Return whether `suffix`, the text after a value, names what the value counts."""
    return bool(re.match(r"[^\w.\n]*(?:[a-z]+ )?[a-z]{2,}s\b", suffix))


def matches_requested_quantity(problem: str, suffix: str) -> bool:
    """Return whether `suffix`, the text after a value, names what the question asks for."""
    question = re.split(r"[.?!]\s+(?=\S)", problem.lower())[-1]
    nouns = _COUNTED.findall(question)[:1]
    nouns = nouns or [words for pattern, words in _MEASURES.items() if re.search(pattern, question)]
    return any(re.match(rf"\W*(?:(?!and|or)[a-z]+ )?(?:{noun})", suffix) for noun in nouns)


def rewrite_problem_terms(reply: str, problem: str) -> str:
    """Reword the problem's own terms where they would parse as confidence, a formula or a variable."""
    if re.search(r"(?i)(?<!your )confidence (?:level|coefficient)|level of confidence", problem):
        reply = re.sub("(?i)confidence", "coverage", reply)
    if re.search(r"(?i)how many times|\bfactor\b|\bratio\b", problem):
        reply = re.sub(" times (?=the |its )", " times as much as ", reply)
    if re.search(r"\d[gLmhs]\b", reply) and (letters := _get_unit_letters(problem)):
        reply = re.sub(rf"(?<=\d)(?=[{letters}]\b(?! ?[-+]))", " ", reply)
    return reply


def is_scale_requested(scale: str, problem: str) -> bool:
    """Return whether "7 dozen" or "7 million" may answer the problem with 7."""
    if scale == "dozen" and not problem:
        return True
    return bool(re.search(rf"(?i)\b(?:how many|number of|in) {scale}s?\b", problem))


def _get_unit_letters(problem: str) -> str:
    """Return the letters that are units after a number, as in "48g", and not variables."""
    letters = ["g", "L"]
    for letter, name in _UNIT_NAMES.items():
        if re.search(rf"\b{name}\b|\d {letter}\b", problem):
            letters.append(letter)
    if "$" in problem:
        problem = normalize_notation(problem)
    variables = re.findall(r"(?<![\w'’/.])(?<![\d/.] )[a-zA-Z]\b", problem)
    return "".join(letter for letter in letters if letter not in variables)
