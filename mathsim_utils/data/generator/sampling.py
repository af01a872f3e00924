"""Sampling structures, with a textbook's simple archetypes more frequent than complex ones.

A sampler has two random streams. `shape_rng` determines the archetype and `number_rng` the rest, so
the same shape seed with other numbers gives the same archetype.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from random import Random
from typing import NamedTuple

from mathsim_utils.data.generator.enumeration import is_nontrivial
from mathsim_utils.data.generator.structure import (
    AGGREGATES,
    COUNTS,
    KINDS,
    LIKENESSES,
    PARITIES,
    Clause,
    Structure,
    Trait,
)


class Setting(NamedTuple):
    """A kind of experiment, with its sampling weights in the main set and in the easy tier."""

    weight: float
    easy_weight: float
    population: str
    schemes: dict[str, float]
    totals: float = 0  # how often the total is stated
    story: str = ""  # the story that these numbers are made for


_URN_SCHEMES = {"once": 12, "replaced": 4, "rest": 1.5, "apart": 2, "transfer": 0.4}
SETTINGS = {
    "urn": Setting(30, 46, "counts", _URN_SCHEMES, 0.45),
    "cards": Setting(8, 3, "counts", {"once": 7, "replaced": 2, "rest": 0.6}, 0.6, "cards"),
    "coins": Setting(7, 10, "shares", {"replaced": 1}, story="coins"),
    "trials": Setting(19, 6, "shares", {"replaced": 1}),
    "shares": Setting(3, 5, "shares", {"replaced": 3, "apart": 1}),
    "rivals": Setting(3.5, 0, "shares", {"apart": 1}),
    "dice": Setting(13, 14, "numbers", {"replaced": 1}, 0.35, "dice"),
    "numbers": Setting(6, 12, "numbers", {"once": 5, "replaced": 3, "apart": 2}, 0.5),
    "tree": Setting(3, 0, "tree", {"once": 1}),
    "overlap": Setting(2.5, 0, "overlap", {"once": 1}, 0.6),
}
DECKS = ((13, 39), (4, 48), (12, 40), (26, 26), (4, 4, 44), (13, 13, 26), (13, 13, 13, 13))
_QUANTIFIERS = {"all": 5, "some": 4, "none": 3, "exactly": 8, "atleast": 3, "atmost": 2.5}
_QUANTIFIERS |= {"more_than": 1.7, "less_than": 1.5}
_TESTS = {"=:=": 5, ">=": 2.5, ">": 3, "<": 2.5, "=<": 1.5}
# The smallest draw for which each clause is not equivalent to a simpler one.
_MIN_DRAW_SIZES = {"all": 1, "atleast": 3, "more_than": 3, "less_than": 3}
_PERCENTS = (2, 4, 5, 8, 12, *range(10, 100, 5), *range(10, 100, 10))
_RATES = (
    *(Fraction(percent, 100) for percent in _PERCENTS if percent != 50),
    *map(Fraction, ("1/3", "2/3", "1/4", "1/4", "1/5", "1/3", "1/6")),
)


def _choose_weighted(rng: Random, weights: Mapping[str, float]) -> str:
    return rng.choices(list(weights), list(weights.values()))[0]


@dataclass
class _Sampler:
    """A sampler of one structure in the setting `name`."""

    name: str
    is_easy: bool
    shape_rng: Random
    number_rng: Random

    def __post_init__(self) -> None:
        self.setting = SETTINGS[self.name]
        self.is_numbered = self.setting.population == "numbers"
        self.scheme = _choose_weighted(self.shape_rng, self.setting.schemes)
        self.states_total = self.shape_rng.random() < self.setting.totals
        self.is_screening = (
            self.shape_rng.random() < 0.5
        )  # a rare condition, and a good test for it
        self.has_many_kinds = self.name in ("urn", "cards", "shares")
        self.is_single = self.is_easy and self.name != "coins"
        if self.is_single or self.name in ("tree", "overlap"):
            self.scheme, self.is_single = "once", True

    def sample_trait(self, name: str, is_alone: bool) -> Trait:
        """Sample a trait, except those with two readings: "all are not red", "two are red or blue"."""
        is_single_item = name == "nth" or self.is_single
        tests: dict[str, float] = {"is": 10}
        if self.is_numbered:
            can_repeat = is_single_item or self.scheme != "once"
            tests = {"is": 4 if can_repeat else 0, "is_even": 3, "is_odd": 3}
        if is_single_item:
            tests["not"] = 3 if self.is_single else 1
        elif name in ("some", "exactly") and self.has_many_kinds:
            tests["not"] = 0.5
        if (
            is_alone
            and (is_single_item or name == "none")
            and (self.has_many_kinds or self.is_numbered)
        ):
            tests["or"] = 3 if self.is_single else tests["is"] / 8
        return Trait(_choose_weighted(self.shape_rng, tests))

    def sample_clause(
        self, draw: int, is_alone: bool = False, is_condition: bool = False
    ) -> Clause:
        """Sample a clause about the draw with index `draw`, without its numbers."""
        names: dict[str, float] = {**_QUANTIFIERS, "all_same": 2.5}
        names["all_diff"] = 2 if self.has_many_kinds or self.is_numbered else 0.3
        names["nth"] = 0
        if self.scheme in ("once", "replaced"):
            names["nth"] = 2 if is_alone else 12
        if is_condition:
            names |= {"some": 14, "all": 0.5, "none": 1, "exactly": 3}
        if self.is_numbered:
            names = {name: weight / 2 for name, weight in names.items()}
            names |= {"sum": 26, "product": 2, "max": 4, "min": 4}
        if self.is_single:
            names = {"all": 1, "sum": 1 if self.is_numbered else 0}
        elif self.is_easy:
            names = dict.fromkeys(("all", "some", "none", "atmost", "exactly", "all_same"), 1)
            names |= {"all": 3, "some": 2, "none": 2}
        name = _choose_weighted(self.shape_rng, names)
        may_negate = self.shape_rng.random() < 0.12 and not (self.is_single or self.is_easy)
        if name in AGGREGATES:
            tests = _TESTS | dict.fromkeys(PARITIES, 1.5 if name in ("sum", "product") else 0)
            if self.is_single:
                tests |= dict.fromkeys(("=:=", *PARITIES), 0)
            test = _choose_weighted(self.shape_rng, tests)
            return Clause(name, draw, test=test, negated=may_negate and test == "=:=")
        if name in LIKENESSES:
            return Clause(name, draw, negated=may_negate and name == "all_same")
        negated = may_negate and name == "all" and is_alone
        return Clause(name, draw, self.sample_trait(name, is_alone), negated=negated)

    def sample_outline(self, group_count: int) -> tuple[list[Clause], str, Clause | None]:
        """Sample the question, its connective and the condition, all without numbers."""
        query_draw = {"rest": 1, "transfer": 1, "apart": group_count}.get(self.scheme, 0)
        forms = {"plain": 66, "given": 14, "and": 2.5, "or": 2.5, "each": 0, "counts": 0}
        if self.scheme in ("once", "replaced", "apart"):
            forms["each"] = 4 if self.is_numbered else 10
            forms["counts"] = 4 if self.has_many_kinds else 0
        if self.is_easy or self.scheme == "transfer":
            forms = {"plain": 1}
        form = _choose_weighted(self.shape_rng, forms)
        if form == "each":
            max_length = 2 if self.is_numbered else 3
            length = group_count if group_count > 1 else self.shape_rng.choice((2, 2, max_length))
            traits = [self.sample_trait("nth", False) for _ in range(length)]
            clauses = [
                Clause("all", index, trait)
                if group_count > 1
                else Clause("nth", 0, trait, index + 1)
                for index, trait in enumerate(traits)
            ]
            return clauses, "or" if length == 2 and self.shape_rng.random() < 0.15 else "and", None
        if form == "counts":
            return [Clause("exactly", query_draw, Trait("is"))] * 2, "and", None
        if form in ("and", "or"):
            first = 0 if self.scheme == "rest" else query_draw
            return [self.sample_clause(first), self.sample_clause(query_draw)], form, None
        question = self.sample_clause(query_draw, form == "plain")
        if form == "plain":
            return [question], "", None
        if self.scheme == "apart" and self.shape_rng.random() < 0.4:
            question = Clause("all", 0, self.sample_trait("nth", False))
        condition = self.sample_clause(
            0 if self.scheme == "rest" else query_draw, is_condition=True
        )
        if self.scheme == "rest" and self.shape_rng.random() < 0.6:
            condition = Clause("all", 0, Trait("is"))
        return [question], "", condition

    def sample_draw_sizes(self, clauses: list[Clause], group_count: int) -> tuple[int, ...]:
        """Sample each draw's size. They are small, since ProbLog's time grows quickly with them."""

        def sample_size(draw: int, max_size: int, min_size: int = 1) -> int:
            for clause in clauses:
                if clause.draw == draw:
                    required_size = _MIN_DRAW_SIZES.get(clause.name, 2)
                    min_size = max(
                        min_size,
                        required_size + 1 if clause.negated else required_size,
                        clause.number,
                    )
            return self.number_rng.randint(min(min_size, 3), max(min(min_size, 3), max_size))

        if self.is_single:
            return (1,)
        if self.is_easy:
            return (2,)
        if self.scheme == "transfer":
            return 1, sample_size(1, 1)
        if self.scheme == "rest":
            return sample_size(0, 2 if len(clauses) == 1 else 1), sample_size(1, 2)
        if self.scheme == "apart":
            extra = sample_size(group_count, 3 if self.name == "urn" else 2, 2) - 2
            second = 1 + extra if group_count == 2 and self.setting.population != "shares" else 1
            sizes = (1, second, 1)[:group_count]
            return (*sizes, sum(sizes))
        names = {clause.name for clause in clauses}
        if len(clauses) > 1 or not names <= set(_QUANTIFIERS):
            max_size = 2 if self.is_numbered else 3 if self.has_many_kinds else 4
            if self.name == "dice" and len(clauses) == 1 and self.number_rng.random() < 0.3:
                max_size += 1
            return (sample_size(0, 2 if names == {"nth"} and len(clauses) == 2 else max_size, 2),)
        max_size = {"coins": 8, "trials": 7, "dice": 4, "numbers": 3}.get(self.name, 4)
        if self.scheme == "once" and not self.is_numbered:
            max_size += 1
        return (sample_size(0, max_size, 2),)

    def sample_group(self, kind_count: int) -> tuple[Fraction, ...]:
        """Sample the counts, shares or numbers of one group of items."""
        rng = self.number_rng

        def sample_percentage(low: int, high: int, step: int = 5) -> Fraction:
            return Fraction(rng.randrange(low, high + 1, step), 100)

        match self.name:
            case "coins":
                return Fraction(1, 2), Fraction(1, 2)
            case "trials":
                return (rate := rng.choice(_RATES)), 1 - rate
            case "rivals":
                return (rate := rng.choice([r for r in _RATES if 0.2 <= r <= 0.9])), 1 - rate
            case "shares":
                cuts = [0, *sorted(rng.sample(range(10, 95, 5), min(kind_count, 3) - 1)), 100]
                return tuple(Fraction(b - a, 100) for a, b in zip(cuts, cuts[1:], strict=False))
            case "tree" if self.is_screening:
                return (
                    sample_percentage(1, 12, 1),
                    sample_percentage(80, 98, 2),
                    sample_percentage(2, 12, 1),
                )
            case "tree":
                return (
                    sample_percentage(25, 75),
                    sample_percentage(2, 30, 2),
                    sample_percentage(5, 30),
                )
            case "overlap" if not self.states_total:
                cells = [
                    sample_percentage(5, 30),
                    sample_percentage(10, 35),
                    sample_percentage(10, 30),
                ]
                return *cells, 1 - sum(cells, Fraction())
        return tuple(map(Fraction, self.sample_integers(kind_count)))

    def sample_integers(self, kind_count: int) -> list[int]:
        """Sample a group that is given by integers: counts, or the numbers on its items."""
        rng = self.number_rng
        match self.name:
            case "overlap":
                cells = [rng.randint(3, 18) for _ in range(3)]
                return [*cells, 5 - sum(cells) % 5 + rng.choice((5, 10, 15))]
            case "cards":
                return list(rng.choice([deck for deck in DECKS if len(deck) == kind_count]))
            case "dice":
                faces = rng.choice((6, 6, 6, 6, 4, 8)) if self.states_total else 6
                return list(range(1, faces + 1))
            case "numbers":
                max_count = 10 if self.is_single else 5 if self.scheme == "apart" else 6
                count = rng.randint(4, max_count)
                if rng.random() < 0.55:
                    return list(range(1, count + 1))
                numbers = rng.sample(range(1, 10), min(count, 5))
                if self.scheme != "once" and rng.random() < 0.3:
                    numbers.append(numbers[0])
                return sorted(numbers)
        max_count = 9 if self.is_easy or self.scheme == "apart" else rng.choice((7, 9, 12, 16))
        return [rng.randint(2, max_count) for _ in range(kind_count)]

    def fill_clause(self, clause: Clause, structure: Structure) -> Clause:
        """Sample the values and the number that `clause` lacks."""
        rng, size = self.number_rng, structure.sizes[clause.draw]
        items = [int(number) for group in structure.groups for number in group]
        if clause.trait and clause.trait.test not in PARITIES:
            values = (
                list(map(str, sorted(set(items))))
                if self.is_numbered
                else self.select_kinds(structure)
            )
            trait_values = rng.sample(values, 2 if clause.trait.test == "or" else 1)
            clause = replace(clause, trait=Trait(clause.trait.test, tuple(sorted(trait_values))))
        if clause.test in _TESTS:
            return replace(clause, number=AGGREGATES[clause.name](rng.choices(items, k=size)))
        if clause.name == "nth" and not clause.number:
            return replace(clause, number=rng.choice((1, rng.randint(1, size), size)))
        if clause.name in COUNTS:
            low = 2 if clause.name in ("atleast", "less_than") else 1
            high = size - 2 if clause.name == "more_than" else size - 1
            return replace(clause, number=rng.randint(low, max(low, high)))
        return clause

    def select_kinds(self, structure: Structure) -> list[str]:
        """Return the kinds of item that a question may name."""
        group = structure.groups[0]
        if self.name == "cards":
            # Where the counts differ, the last kind is the rest of the deck.
            return list(KINDS[: len(group) - 1 if len(set(group)) > 1 else len(group)])
        is_about_success = self.name in ("trials", "rivals") and not self.is_easy
        if is_about_success and self.number_rng.random() < 0.7:
            return ["a"]
        return list(KINDS[: len(group)])

    def sample_two_attribute_structure(self) -> Structure:
        """Sample a structure about one item that has two attributes."""
        population = self.setting.population
        skeleton = Structure(population, (self.sample_group(2),), self.states_total, "once", (1,))
        is_tree = population == "tree"
        if is_tree:
            form = _choose_weighted(self.shape_rng, {"given": 5.0, "plain": 2.5, "and": 2.0})
            traits = [Trait("is", (self.number_rng.choice(values),)) for values in ("aab", "xxxy")]
        else:
            form = _choose_weighted(self.shape_rng, {"given": 3.0, "or": 2.5, "and": 4.0})
            tests = [("not", "not")] if form == "and" else [("is", "is")] * 3
            if form != "or":
                tests.append(("is", "not"))
            values = self.number_rng.sample("ax", 2)
            traits = list(map(Trait, self.shape_rng.choice(tests), zip(values)))
        first, second = (Clause("all", 0, trait) for trait in traits)
        if form == "given":
            return replace(skeleton, question=(first,), observation=second)
        if form == "plain":
            return replace(skeleton, question=(second,))
        return replace(skeleton, question=(first, second), connective=form)

    def sample_structure(self) -> Structure:
        """Sample a complete structure, which may be invalid."""
        if self.name in ("tree", "overlap"):
            return self.sample_two_attribute_structure()
        group_count = 2 if self.scheme in ("apart", "transfer") else 1
        if self.name == "rivals" and self.shape_rng.random() < 0.5:
            group_count += 1
        question, connective, condition = self.sample_outline(group_count)
        clauses = [*question, *filter(None, [condition])]
        sizes = self.sample_draw_sizes(clauses, group_count)
        needs_three = any(c.trait and c.trait.test in ("or", "not") for c in clauses)
        kind_count = 3 if needs_three else self.number_rng.choice((2, 2, 3))
        if self.is_single and self.number_rng.random() < 0.2:
            kind_count += 1
        if self.name == "cards" and any(clause.name in LIKENESSES for clause in clauses):
            kind_count = 4
        groups = tuple(self.sample_group(kind_count) for _ in range(group_count))
        skeleton = Structure(self.setting.population, groups, self.states_total, self.scheme, sizes)
        return replace(
            skeleton,
            question=tuple(self.fill_clause(clause, skeleton) for clause in question),
            connective=connective,
            observation=condition and self.fill_clause(condition, skeleton),
        )


def is_valid_structure(structure: Structure) -> bool:
    """Return whether the experiment is possible, nontrivial, and quick for ProbLog to solve."""
    scheme, sizes, groups = structure.scheme, structure.sizes, structure.groups
    names = {clause.name for clause in structure.clauses}
    if scheme in ("once", "rest") and sum(sizes) > 1:
        if structure.population == "shares" or sum(sizes) > structure.count_items(groups[0]) - 2:
            return False
        if structure.is_numbered and len(set(groups[0])) < len(groups[0]):
            return False
        if names == {"nth", "all_diff"}:
            return False  # ProbLog's library has no rule for this pair without replacement
        is_elaborate = len(groups[0]) > 2 and (len(structure.clauses) > 1 or scheme == "rest")
        if sum(sizes) > (3 if is_elaborate else 5):
            return False
    is_long_sum = max(sizes) > 2 and not names.isdisjoint(AGGREGATES)
    if is_long_sum and len(groups[0]) > (6 if len(structure.clauses) == 1 else 4):
        return False
    for clause in structure.clauses:
        size = sizes[clause.draw]
        if clause.name in COUNTS and size < _MIN_DRAW_SIZES.get(clause.name, 2):
            return False
        if clause.trait == Trait("not", ("b",)) and len(groups[0]) == 2:
            return False  # "does not fail"
        if clause.name == "all_diff" and size > len(groups[0]):
            return False
    return len(set(groups)) == len(groups) and is_nontrivial(structure)


def draw_setting(rng: Random, is_easy: bool) -> str:
    """Draw the name of a setting by its weight."""
    weights = {name: s.easy_weight if is_easy else s.weight for name, s in SETTINGS.items()}
    return _choose_weighted(rng, weights)


def draw_structure(
    setting: str, is_easy: bool, shape_seed: int, number_rng: Random
) -> Structure | None:
    """Draw a structure whose archetype `shape_seed` fixes; return None if it is invalid."""
    structure = _Sampler(setting, is_easy, Random(shape_seed), number_rng).sample_structure()
    return structure if is_valid_structure(structure) else None
