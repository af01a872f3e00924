"""Rendering the templates of `generator_wordings.toml`.

In a template, `[a|b]` is a choice and `$slot` is substituted. A template with an empty slot is
not eligible; `${slot_}`, with the underscore, may be empty.
"""

import re
from collections.abc import Sequence
from fractions import Fraction
from random import Random
from string import Template
from typing import TypeVar

from mathsim_utils.core.resources import read_toml
from mathsim_utils.data.generator.grammar import NUMBERS

T = TypeVar("T")

_CHOICE = re.compile(r"\[([^][]*)\]")
_PARTS = {2: "half", 3: "third", 4: "quarter", 5: "fifth", 6: "sixth", 10: "tenth"}


class TemplateRenderer:
    """A renderer whose choices depend on the seed and a topic, and never on earlier choices.

    Two structures rendered with one seed thus differ in words only where their mathematics does.
    """

    def __init__(self, seed: str) -> None:
        self.seed = seed
        self.tables = read_toml("generator_wordings")
        self.names: list[str] = self.tables["names"]["she"] + self.tables["names"]["he"]
        self.slots: dict[str, str] = {}

    def create_rng(self, topic: str) -> Random:
        """Return a new random generator for this seed and `topic`."""
        return Random(f"{self.seed} {topic}")

    def draw_boolean(self, topic: str, probability: float) -> bool:
        """Return True with the given probability, and always the same for one `topic`."""
        return self.create_rng(topic).random() < probability

    def choose_option(self, topic: str, options: Sequence[T]) -> T:
        """Return one of `options`, at the same relative index for one `topic`."""
        return options[int(self.create_rng(topic).random() * len(options))]

    def fill(self, template: str, **slots: str) -> str:
        """Resolve the template's choices, and substitute its slots."""
        while choice := _CHOICE.search(template):
            options = choice[1].split("|")
            # By stems, so that "[toss|flip]" and "[tosses|flips]" fall the same way.
            option_text = self.choose_option(" ".join(option[:3] for option in options), options)
            template = template[: choice.start()] + option_text + template[choice.end() :]
        return Template(template).safe_substitute(self.slots | slots)

    def render_one_of(self, topic: str, templates: Sequence[str], /, **slots: str) -> str:
        """Render one of the `templates` whose slots are all filled, or return "" if there is none."""
        all_slots = self.slots | slots
        eligible = [
            template
            for template in templates
            if all(
                all_slots.get(n) or n.endswith("_") for n in Template(template).get_identifiers()
            )
        ]
        return self.fill(self.choose_option(topic, eligible), **slots) if eligible else ""

    def render(self, path: str, topic: str = "", /, **slots: str) -> str:
        """Render a template of the entry at `path`, such as "test.atleast".

        All entries of a table share one topic, so that opposites come out in matching words.
        """
        table, entry = path.split(".")
        return self.render_one_of(f"{table} {topic}", self.tables[table][entry], **slots)

    def format_number(self, value: int | Fraction, topic: str = "small") -> str:
        """Return `value` in digits or, if it is small, perhaps in words."""
        in_words = self.draw_boolean(topic, 0.7 if topic == "small" else 0.3)
        return NUMBERS[int(value)] if in_words and value < len(NUMBERS) else str(value)

    def _should_use_hundredths(
        self, values: Sequence[Fraction], topic: str, probability: float
    ) -> bool:
        is_exact = all(100 % value.denominator == 0 for value in values)
        has_large_denominator = any(value.denominator > 10 for value in values)
        return is_exact and (has_large_denominator or self.draw_boolean(topic, probability))

    def format_shares(self, values: Sequence[Fraction]) -> list[str]:
        """Return `values` as shares, such as "40%" or "two fifths"."""
        if self._should_use_hundredths(values, "percent", 0.8):
            return [f"{value * 100}{self.fill('[%|%|%| percent]')}" for value in values]
        parts = (
            f"{NUMBERS[v.numerator]} {_PARTS[v.denominator]}{'s' if v.numerator > 1 else ''}"
            for v in values
        )
        return [part.replace("one half", "half") for part in parts]

    def format_probabilities(self, values: Sequence[Fraction]) -> list[str]:
        """Return `values` as decimals or as fractions."""
        if self._should_use_hundredths(values, "decimal", 0.7):
            return [str(float(value)) for value in values]
        return list(map(str, values))
