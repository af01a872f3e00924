"""Answers that are compared as text: words, times of day, option letters, numerals in a base."""

import re

MAX_WORDS = 4  # a longer gold is a sentence, which a right reply would word differently

_OPTION = re.compile(
    r"(?:(?i:option|choice) )?(?:\( ?(?P<enclosed>[A-Za-z]) ?\)|(?P<bare>[A-Z])(?:[).:]|$)"
    r"|(?<= )(?P<named>[a-z])$)(?: (?P<value>.*))?"
)
_NUMERAL = re.compile(r"(-?[\dA-Z]*\d[\dA-Z]*(?:\.[\dA-Z]+)?)(?:_\{?\(?(?:base)?(\d+)\)?\}?)?")
_TIME = re.compile(r"0?(\d\d?)(?: ?: ?(\d\d))? ?(?:([ap])\.? ?m\.?)?", re.I)
_SYNONYMS = {
    "no solution": r"no (?:real )?(?:solution|root)s?|none|empty set|\\emptyset",
    "does not exist": "dne|doesn't exist",
    "all real numbers": r"all reals|\\mathbb\{r\}",
}


def unwrap_text(latex: str) -> str:
    r"""Replace each `\text{...}` by its content."""
    return " ".join(re.sub(r"\\text\{([^{}]*)\}", r" \1 ", latex).split())


def is_text(latex: str) -> bool:
    """Return whether `latex` is words, where Math-Verify would read a product of variables."""
    text = unwrap_text(latex)
    if re.search(r"[\\^_{}=<>+*/]|\d[a-zA-Z]| - ", text):
        return False
    return bool(re.search(r"[a-zA-Z]{3}|^(?i:no)$|[^\W\d\x00-\u03ff]", text)) or (
        text != latex and bool(re.search("[a-zA-Z]{2}", text))
    )


def is_short(latex: str) -> bool:
    """Return whether a text has few wordings: a few words, or one with a number, as "June 20"."""
    text = unwrap_text(latex)
    return len(text.split()) <= (2 if re.search(r"\d", text) else MAX_WORDS)


def normalize_text(latex: str) -> str:
    """Return the words of `latex` in lower case, without an article or punctuation."""
    text = unwrap_text(latex).casefold()
    for phrase, synonyms in _SYNONYMS.items():
        if re.fullmatch(synonyms, text):
            return phrase
    text = re.sub(r"^(?:the|an?) |(?<=\d) ?(?:st|nd|rd|th)\b|[.,!](?!\d)|[\"']", "", text)
    return " ".join(re.sub(r"(?<=[a-z])-(?=[a-z])", " ", text).split())


def parse_option(latex: str) -> tuple[str, str] | None:
    r"""Return the upper-case letter of an option such as `\text{(B) } 12`, and the rest."""
    if option := _OPTION.fullmatch(unwrap_text(latex)):
        letter = option["enclosed"] or option["bare"] or option["named"]
        return letter.upper(), option["value"] or ""
    return None


def parse_numeral(latex: str) -> tuple[str, str | None] | None:
    """Return the digits of a numeral such as `152A_{11}`, and its base if it states one."""
    numeral = _NUMERAL.fullmatch(unwrap_text(latex).replace(" ", ""))
    return (numeral[1], numeral[2]) if numeral else None


def is_time(latex: str) -> bool:
    """Return whether `latex` is a time of day with a.m. or p.m."""
    time = _TIME.fullmatch(unwrap_text(latex))
    return bool(time and time[3])


def is_same_time(gold_latex: str, answer_latex: str) -> bool:
    """Return whether two times are equal. Like a unit, the answer's a.m. or p.m. may be omitted."""
    gold, answer = (
        _TIME.fullmatch(unwrap_text(text).lower()) for text in (gold_latex, answer_latex)
    )
    if not (gold and answer):
        return False
    return gold.groups("00")[:2] == answer.groups("00")[:2] and answer[3] in (gold[3], None)
