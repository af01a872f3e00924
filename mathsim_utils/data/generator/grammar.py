"""English inflection, and numbers as words."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from os.path import commonprefix

from mathsim_utils.core.resources import read_toml

_WORDS = read_toml("generator_wordings")
NUMBERS, ORDINALS = _WORDS["counting"]["numbers"], _WORDS["counting"]["ordinals"]


def _add_s_suffix(word: str) -> str:
    if re.search("[^aeiou]y$", word):
        return word[:-1] + "ies"
    return word + ("es" if re.search("(s|x|ch|sh|go|do)$", word) else "s")


def make_plural(noun: str) -> str:
    """Return the plural of a noun phrase, such as "decks of cards"."""
    head, of, tail = noun.partition(" of ")
    *modifiers, last = head.split()
    return " ".join([*modifiers, _WORDS["plurals"].get(last) or _add_s_suffix(last)]) + of + tail


def conjugate(phrase: str, is_plural: bool) -> str:
    """Return the present tense of a phrase such as "be red" or "not land heads"."""
    verb, space, complement = phrase.partition(" ")
    if verb == "not":
        if complement.startswith("be "):
            return conjugate(f"be not {complement[3:]}", is_plural)
        return conjugate(f"do {phrase}", is_plural)
    singular, plural_form = {"be": ("is", "are"), "have": ("has", "have")}.get(
        verb, (_add_s_suffix(verb), verb)
    )
    return (plural_form if is_plural else singular) + space + complement


def join_series(parts: Sequence[object]) -> str:
    """Join `parts` as in "a, b and c"."""
    *first, last = map(str, parts)
    return f"{', '.join(first)} and {last}" if first else last


def format_repetitions(count: int, count_text: str) -> str:
    """Return "once", "twice", or `count_text` followed by "times"."""
    return {1: "once", 2: "twice"}.get(count, f"{count_text} times")


def format_sentence(text: str) -> str:
    """Correct the articles, spell out a leading number, capitalize, and add a full stop."""
    text = re.sub(r"\ba (?=(?!one\b|uni)[aeiou]|8|1[18]\b)", "an ", text)
    text = re.sub(r"\bboth of the (two|2) ", "both ", text)
    text = re.sub(r"\ball of the (?=(three|four|five|six|seven|eight|\d) )", "all ", text)
    text = re.sub(r"^(1?\d|20)(?= (?!per))", lambda digits: NUMBERS[int(digits[0])], text)
    if text[-1] not in ".?":
        text += "."
    return text[0].upper() + text[1:]


@dataclass(frozen=True)
class Kind:
    """What is true of an item, as a phrase for one and for several, and perhaps as a noun."""

    one: str  # "be a novel"
    many: str  # "be novels"
    noun: str = ""
    nouns: str = ""

    @classmethod
    def parse(cls, spec: str) -> "Kind":
        """Parse "phrase" or "phrase; noun". A slash precedes a plural phrase that differs."""
        phrase, _, noun = spec.partition("; ")
        one, _, many = phrase.partition("/")
        return cls(one, many or one, noun, noun and make_plural(noun))

    @property
    def does(self) -> str:
        """Return the phrase conjugated for one item."""
        return conjugate(self.one, False)

    @property
    def do(self) -> str:
        """Return the phrase conjugated for several items."""
        return conjugate(self.many, True)

    def to_negation(self) -> "Kind":
        """Return the kind of the items that are not of this kind."""
        return Kind(f"not {self.one}", f"not {self.many}")

    def to_disjunction(self, other: "Kind") -> "Kind":
        """Return "this or `other`", for one item only: "they are red or blue" has two readings."""
        words = other.one.split()
        shared = [word for word in commonprefix([self.one.split(), words]) if word != "a"]
        phrase = f"{self.one} or {' '.join(words[len(shared) :])}"
        return Kind(phrase, phrase, self.noun and f"{self.noun} or a {other.noun}")
