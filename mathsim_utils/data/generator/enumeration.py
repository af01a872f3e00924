"""Exact answers by enumerating outcomes, which is fast enough to filter candidates for ProbLog."""

from collections import Counter
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import lru_cache
from itertools import product
from math import lcm, prod
from operator import eq, ge, gt, le, lt

from mathsim_utils.data.generator.structure import (
    AGGREGATES,
    AS_COUNT,
    CELLS,
    KINDS,
    PARITIES,
    Clause,
    Structure,
    Trait,
)

Items = tuple[str, ...]

MIN_PROBABILITY, MAX_PROBABILITY = Fraction(1, 500), Fraction(99, 100)
_COMPARE = {"exactly": eq, "atleast": ge, "atmost": le, "more_than": gt, "less_than": lt}


def _has_trait(item: str, trait: Trait) -> bool:
    if trait.test in PARITIES:
        return int(item) % 2 == PARITIES.index(trait.test)
    values = [item] if item.isdigit() else list(item)
    return any(value in trait.values for value in values) != (trait.test == "not")


def _evaluate_clause(clause: Clause, items: Items) -> bool:
    if clause.name in AGGREGATES:
        value = AGGREGATES[clause.name](map(int, items))
        if clause.test in PARITIES:
            return value % 2 == PARITIES.index(clause.test)
        return _COMPARE[AS_COUNT[clause.test]](value, clause.number)
    if not clause.trait:
        return len(set(items)) == (1 if clause.name == "all_same" else len(items))
    hits = [_has_trait(item, clause.trait) for item in items]
    if clause.name in _COMPARE:
        return _COMPARE[clause.name](sum(hits), clause.number)
    if clause.name == "nth":
        return hits[clause.number - 1]
    return {"all": all(hits), "some": any(hits), "none": not any(hits)}[clause.name]


def _count_items(structure: Structure, group: tuple[Fraction, ...]) -> Counter[str]:
    """Return how many items of `group` have each value, with shares scaled to integers."""
    if structure.is_numbered:
        return Counter(map(str, group))
    if structure.population == "tree":
        a, in_a, in_b = group
        group = (a * in_a, a * (1 - in_a), (1 - a) * in_b, (1 - a) * (1 - in_b))
    scale = lcm(*(amount.denominator for amount in group))
    values = CELLS if structure.has_two_attributes else KINDS
    return Counter({value: int(n * scale) for value, n in zip(values, group, strict=False)})


def _iter_draws(
    item_counts: Counter[str], size: int, with_replacement: bool = False
) -> Iterator[tuple[Items, int]]:
    """Yield each sequence of `size` values, with its count of equally likely outcomes."""
    for items in product(item_counts, repeat=size):
        taken_counts = (
            0 if with_replacement else items[:index].count(item) for index, item in enumerate(items)
        )
        if weight := prod(
            item_counts[item] - taken_count
            for item, taken_count in zip(items, taken_counts, strict=True)
        ):
            yield items, weight


def _iter_outcomes(structure: Structure) -> Iterator[tuple[tuple[Items, ...], int]]:
    """Yield the values of every draw in each outcome, with the outcome's weight."""
    item_counts, sizes = (
        [_count_items(structure, group) for group in structure.groups],
        structure.sizes,
    )
    if structure.scheme == "apart":
        for results in product(*map(_iter_draws, item_counts, sizes)):
            draws, weights = zip(*results, strict=True)
            yield (*draws, sum(draws, ())), prod(weights)
        return
    for first, weight in _iter_draws(item_counts[0], sizes[0], structure.scheme == "replaced"):
        if len(sizes) == 1:
            yield (first,), weight
            continue
        is_rest = structure.scheme == "rest"
        second_counts = (
            item_counts[0] - Counter(first) if is_rest else item_counts[1] + Counter(first)
        )
        yield from (
            ((first, second), weight * second_weight)
            for second, second_weight in _iter_draws(second_counts, sizes[1])
        )


@lru_cache(maxsize=256)
def _count_truth_values(structure: Structure) -> Counter[tuple[bool, ...]]:
    """Count the outcomes for each combination of the clauses' truth values."""
    counts: Counter[tuple[bool, ...]] = Counter()
    for draws, count in _iter_outcomes(structure):
        counts[
            tuple(_evaluate_clause(c, draws[c.draw]) != c.negated for c in structure.clauses)
        ] += count
    return counts


def _compute_probability(
    structure: Structure, clause_indices: Iterable[int], is_observed: bool = True
) -> Fraction:
    """Return the probability of the question reduced to the clauses at `clause_indices`."""
    combine, indices = any if structure.connective == "or" else all, list(clause_indices)
    counts = {
        truth: count
        for truth, count in _count_truth_values(structure).items()
        if truth[-1] or not (structure.observation and is_observed)
    }
    favourable = sum(
        count for truth, count in counts.items() if combine(truth[index] for index in indices)
    )
    return Fraction(favourable, sum(counts.values()) or 1)


def compute_answer(structure: Structure) -> Fraction:
    """Return the exact probability that the structure asks for."""
    return _compute_probability(structure, range(len(structure.question)))


def can_both_hold(structure: Structure) -> bool:
    """Return whether some outcome makes every clause true."""
    return any(map(all, _count_truth_values(structure)))


def is_nontrivial(structure: Structure) -> bool:
    """Return whether the answer is far from 0 and 1, and changes when any clause is removed."""
    clause_indices, value = set(range(len(structure.question))), compute_answer(structure)
    reduced_values = [
        _compute_probability(structure, clause_indices - {index}) for index in clause_indices
    ]
    if structure.observation:
        reduced_values.append(_compute_probability(structure, clause_indices, is_observed=False))
    return MIN_PROBABILITY <= value <= MAX_PROBABILITY and value not in reduced_values
