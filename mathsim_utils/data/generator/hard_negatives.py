"""Hard negatives: one small change to a structure that alters its archetype and its answer."""

from collections.abc import Iterator
from dataclasses import replace

from mathsim_utils.data.generator.enumeration import compute_answer
from mathsim_utils.data.generator.sampling import is_valid_structure
from mathsim_utils.data.generator.structure import Clause, Structure

_PAIRS = (
    *(("atleast", "atmost"), ("more_than", "less_than"), ("some", "none"), ("max", "min")),
    *(("all_same", "all_diff"), (">=", "=<"), (">", "<"), ("is_even", "is_odd")),
)
_OPPOSITES = dict(_PAIRS) | {second: first for first, second in _PAIRS}
_OPPOSITES |= {"exactly": "atmost", "all": "none", "=:=": ">="}


def _iter_clause_changes(clause: Clause, size: int) -> Iterator[tuple[str, Clause]]:
    """Yield the name and the result of each minimal change to `clause`."""
    if clause.negated:
        yield "denial", replace(clause, negated=False)
        return
    if clause.name in _OPPOSITES and size > 1:
        yield "quantity", replace(clause, name=_OPPOSITES[clause.name])
    if clause.test in _OPPOSITES:
        yield "comparison", replace(clause, test=_OPPOSITES[clause.test])
    if clause.trait and (size == 1 or clause.name == "nth"):
        test = (_OPPOSITES | {"is": "not", "not": "is"}).get(clause.trait.test)
        if test:
            yield "trait", replace(clause, trait=replace(clause.trait, test=test))


def _iter_structure_changes(structure: Structure) -> Iterator[tuple[str, Structure]]:
    """Yield the name and the result of each minimal change to `structure`."""
    question, condition = structure.question, structure.observation
    if structure.scheme in ("once", "replaced") and structure.sizes[0] > 1:
        scheme = "once" if structure.scheme == "replaced" else "replaced"
        yield "replacement", replace(structure, scheme=scheme)
    if condition:
        is_condition_first = condition.name == "nth" or condition.draw < question[0].draw
        clauses = (condition, *question) if is_condition_first else (*question, condition)
        yield "condition", replace(structure, question=clauses, connective="and", observation=None)
    elif structure.connective == "or":
        yield "connective", replace(structure, connective="and")
    elif len(question) == 2 and not structure.has_two_attributes:
        yield "connective", replace(structure, connective="or")
    elif not structure.has_two_attributes:
        for change, clause in _iter_clause_changes(question[0], structure.sizes[question[0].draw]):
            yield change, replace(structure, question=(clause, *question[1:]))


def _simplify_clause(clause: Clause) -> Clause:
    """Rewrite "at least one" as `some` and "fewer than one" as `none`, as the text would read."""
    name = {"atleast": "some", "less_than": "none"}.get(clause.name)
    return replace(clause, name=name, number=0) if name and clause.number == 1 else clause


def build_hard_negatives(structure: Structure) -> dict[str, Structure]:
    """Return each hard negative of `structure`, keyed by the name of its change."""
    return {
        change: replace(changed, question=tuple(map(_simplify_clause, changed.question)))
        for change, changed in _iter_structure_changes(structure)
        if is_valid_structure(changed) and compute_answer(changed) != compute_answer(structure)
    }
