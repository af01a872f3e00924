"""The stories of `generator_stories.toml`, and which structures each supports."""

from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache

from mathsim_utils.core.resources import read_toml
from mathsim_utils.data.generator.structure import LIKENESSES, Structure


@dataclass(frozen=True)
class Story:
    """A real-world setting. Any of its texts may hold a template's choices and slots."""

    name: str
    form: str  # urn, deck, device, trials, rivals or survey
    item: str
    intros: list[str] = field(default_factory=list)
    verbs: list[str] = field(default_factory=lambda: ["choose chosen choosing"])
    kinds: list[str] = field(default_factory=list)  # as `Kind.parse` takes them
    likeness: str = ""  # "be of the same colour"
    is_people: bool = False
    # Urns and decks
    container: str = ""  # with its preposition: "in a jar"
    holds: str = "[contain|hold]"
    adjectives: list[str] = field(default_factory=list)
    nouns: list[str] = field(default_factory=list)
    has_rare_kind: bool = False  # the first, which then goes to the smallest count
    takes_numbers: bool = False
    purposes: list[str] = field(default_factory=list)  # each implies that nothing is put back
    teams: list[str] = field(default_factory=list)  # so does each of these: "a committee of three"
    decks: dict[str, list[list[str]]] = field(default_factory=dict)
    # Devices
    parts: str = ""
    faces: list[int] = field(default_factory=list)  # how many it may have, if not any number
    # Trials, rivals and surveys
    rates: list[str] = field(default_factory=list)
    actions: list[str] = field(default_factory=list)
    statement_frames: list[str] = field(default_factory=list)
    gerund_frames: list[str] = field(default_factory=list)
    members: list[str] = field(default_factory=list)
    ranges: list[list[int]] = field(default_factory=list)  # the plausible percentages
    fixed_rates: list[str] = field(default_factory=list)  # the only rates, which the text omits

    def _is_plausible(self, rates: tuple[Fraction, ...]) -> bool:
        if self.fixed_rates:
            return str(rates[0]) in self.fixed_rates
        ranges = zip(rates, self.ranges, strict=False)
        return all(low <= 100 * rate <= high for rate, (low, high) in ranges)

    def supports(self, structure: Structure) -> bool:
        """Return whether `structure` can be rendered in this story."""
        population, scheme, group = structure.population, structure.scheme, structure.groups[0]
        names = {clause.name for clause in structure.clauses}
        if not (self.likeness or structure.is_numbered or names.isdisjoint(LIKENESSES)):
            return False
        is_binary = population == "shares" and len(group) == 2
        match self.form:
            case "urn" if structure.is_numbered:
                return self.takes_numbers
            case "urn":
                has_kinds = len(self.adjectives + self.nouns) >= len(group)
                return has_kinds and not structure.has_two_attributes and len(structure.groups) < 3
            case "deck":
                return " ".join(map(str, group)) in self.decks and len(structure.groups) == 1
            case "device":
                counts = {len(group) for group in structure.groups}
                sizes = structure.sizes[: len(structure.groups)]
                is_independent = scheme == "replaced" or max(sizes) == 1
                return (
                    structure.is_numbered and is_independent and counts <= set(self.faces or counts)
                )
            case "trials":
                return is_binary and scheme in ("once", "replaced") and self._is_plausible(group)
            case "rivals":
                return is_binary and scheme == "apart"
        if self.ranges:
            return population == "tree" and self._is_plausible(group)
        return population == "overlap"


@cache
def load_stories() -> list[Story]:
    """Return all stories. Variants of a name, such as "coins/several", count as one story."""
    return [
        Story(name.partition("/")[0], form, **fields)
        for form, entries in read_toml("generator_stories").items()
        for name, fields in entries.items()
    ]
