"""Replies in other languages than English.

The grader knows their answer statements, and a little Chinese. For the rest it knows only enough
to see when a number cannot be taken at face value.
"""

import re

from mathsim_utils.grading.word_lists import build_word_pattern

# What follows a number and changes it: a multiple, a fraction, or the rest of "1 in 6".
CHANGES_NUMBER = (
    rf"(?i: (?:{build_word_pattern('multiples')}|{build_word_pattern('fractions')})\b"
    rf"| ?{build_word_pattern('multiple_stems')}"
    r"| \d+ [千百]| (?:\w+ )?(?:sur|de cada|em cada|entre|sobre|zu|von|su|op|из|к)(?= \d)"
    r"| (?:de|en|em|van|av|af|z|na|dari)(?= \d))"
)
# What precedes a number and changes it: a sign, a denial, or a denominator in words.
CHANGES_NEXT_NUMBER = (
    r"(?i:\b(?:moins|menos|meno|eksi|negativ[oa]?|pas|nicht|минус|мінус|не)"
    r"|マイナス|마이너스|分[之の])"
)

_FOREIGN_WORD = re.compile(
    rf"(?<!['’])\b{build_word_pattern('foreign')}\b"
    r"|\b(?!caf|entr|r.sum|souffl|pi.at|jalape)[a-z]+[à-öø-ž][a-z]+\b"
    # Two letters of another script, since one alone may be a symbol. Chinese is read apart.
    r"|[\u0370-\u1dff\u3040-\u30ff\uac00-\ud7af]{2}"
)
_ENGLISH_WORD = re.compile(rf"\b{build_word_pattern('english')}\b", re.I)
_SHARED_WORD = re.compile(rf"\b{build_word_pattern('shared')}\b", re.I)


def is_foreign(sentence: str) -> bool:
    """Return whether a sentence is not English, so that the rules of grammar do not apply."""
    foreign_count = len(_FOREIGN_WORD.findall(sentence))
    english_count = len(_ENGLISH_WORD.findall(sentence))
    if foreign_count > english_count:
        return foreign_count > 1 or not re.search(r"(?i)\b(?:so|is|of|to|for)\b", sentence)
    words = re.findall(r"(?<![\\\w])[a-zA-ZÀ-ɏ]{2,}", sentence)
    has_accents = any(word.islower() and not word.isascii() for word in words)
    is_prose = len(words) > 3 and "=" not in sentence
    return not (english_count or _SHARED_WORD.search(sentence)) and (has_accents or is_prose)


_THOUSANDS_OR_DECIMAL = re.compile(r"(?<![\d.,])[1-9]\d{0,2}[.,]\d{3}(?![.,]?\d)")


def mask_ambiguous_numbers(text: str) -> str:
    """Mask numbers such as 18.000 in European text, where they may be decimals or thousands."""

    def mask_number(number: re.Match[str]) -> str:
        prefix = text[max(0, number.start() - 80) : number.start()]
        if len(prefix) == 80:
            prefix = prefix.partition(" ")[2]  # the end of a word may look foreign
        suffix = re.match(r".{0,40}\w{0,20}", text[number.start() : number.end() + 60])
        line = prefix.rpartition("\n")[2] + (suffix[0] if suffix else "")
        is_european = _FOREIGN_WORD.search(line) and not re.search("[\u3040-\ud7af]", line)
        # The subscript makes it a piece of a formula.
        return f"{number[0]}_" if is_european and is_foreign(line) else number[0]

    return _THOUSANDS_OR_DECIMAL.sub(mask_number, text)
