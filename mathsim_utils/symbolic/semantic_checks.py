"""Checks for programs that parse and are invalid, for which ProbLog would still give a number."""

from collections.abc import Iterator, Sequence

from problog.logic import Term

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.symbolic.program_parser import get_functor_name, iter_subterms

_ITEM_CONSTRAINTS = (
    "all",
    "some",
    "none",
    "exactly",
    "atleast",
    "atmost",
    "more_than",
    "less_than",
    "nth",
)
_TESTS = ("is_even", "is_odd", "is_prime", "is_vowel", "is_consonant")
_ATTRIBUTE_CONSTRAINTS = ("all_same", "all_diff", "aggcmp")


def _iter_list_members(list_term: Term) -> Iterator[Term]:
    while list_term.functor == ".":
        member, list_term = list_term.args
        yield member


def _iter_operands(term: Term) -> Iterator[Term]:
    """Yield the terms that `and`, `or` and `not` join, recursively."""
    if get_functor_name(term) in ("and", "or", "not") and term.arity:
        for argument in term.args:
            yield from _iter_operands(argument)
    else:
        yield term


def _parse_integer(term: Term) -> int | None:
    return int(str(term)) if str(term).isdigit() else None


class _Program:
    """A program's declarations, indexed by name."""

    def __init__(self, statements: Sequence[Term]) -> None:
        def get_arguments(*names: str) -> list[tuple[Term, ...]]:
            return [s.args for s in dict.fromkeys(statements) if s.functor in names]

        self.properties = {
            str(name): [*_iter_list_members(values)] for name, values in get_arguments("property")
        }
        self.values = {str(value) for values in self.properties.values() for value in values}
        self.givens = [
            given.args for [given] in get_arguments("given") if given.signature == "exactly/3"
        ]
        self.takes = get_arguments("take")
        self.draws = {
            str(draw): (source, n) for source, draw, n in get_arguments("take", "take_wr")
        }
        self.sizes = {str(name): _parse_integer(size) for name, size in get_arguments("size")}
        self.unions = {
            str(name): [*_iter_list_members(parts)] for name, parts in get_arguments("union")
        }
        self.sets = {str(args[0]) for args in get_arguments("group", "super_group")}
        self.sets |= {*self.draws, *self.sizes, *self.unions, *(str(g[1]) for g in self.givens)}
        self.sets |= {str(args[1]) for args in get_arguments("choose_group")}
        self.constraints = [
            c for [query] in get_arguments("probability", "observe") for c in _iter_operands(query)
        ]

    def get_size(self, group: Term, depth: int = 0) -> int | None:
        """Return the size of a set, or None where the program does not determine it directly."""
        name = str(group)
        if depth > 50 or name in self.sizes:
            return self.sizes.get(name)
        if name in self.draws:
            return _parse_integer(self.draws[name][1])
        if group.signature == "rest/1" and (draw := self.draws.get(str(group.args[0]))):
            source_size, draw_size = self.get_size(draw[0], depth + 1), _parse_integer(draw[1])
            is_taken = (draw[0], group.args[0], draw[1]) in self.takes
            return source_size - draw_size if source_size and draw_size and is_taken else None
        if name in self.unions:
            counts = [self.get_size(part, depth + 1) for part in self.unions[name]]
        else:
            group_givens = [given for given in self.givens if given[1] == group]
            is_partition = len(self.properties) == 1 and all(
                str(g[2]) in self.values for g in group_givens
            )
            counts = [_parse_integer(given[0]) for given in group_givens] if is_partition else []
        return sum(filter(None, counts)) if counts and None not in counts else None

    def iter_errors(self) -> Iterator[str]:
        """Yield a message for each undeclared name and each impossible draw."""
        item_constraints = [c for c in self.constraints if get_functor_name(c) in _ITEM_CONSTRAINTS]
        attribute_constraints = [
            c for c in self.constraints if get_functor_name(c) in _ATTRIBUTE_CONSTRAINTS
        ]
        for trait in [c.args[-1] for c in item_constraints] + [given[2] for given in self.givens]:
            for value in _iter_operands(trait):
                is_test = (
                    value.arity
                    or get_functor_name(value) in _TESTS
                    or _parse_integer(value) is not None
                )
                if not is_test and str(value) not in self.values:
                    yield f"the value {value} is in no property(...) statement; check its spelling"
        for constraint in attribute_constraints:
            if str(constraint.args[1]) not in self.properties:
                yield f"the attribute {constraint.args[1]} has no property(...) statement"
        used_sets = [c.args[-2] for c in item_constraints] + [
            c.args[0] for c in attribute_constraints
        ]
        for group in used_sets + [source for source, _ in self.draws.values()]:
            if not any(str(term) in self.sets for term in iter_subterms(group)):
                yield f"the set {group} is never declared or drawn; check its spelling"
        for source, _, count in self.takes:
            if (size := self.get_size(source)) is not None and (_parse_integer(count) or 0) > size:
                yield f"it takes {count} from {source}, which holds {size}, without replacement"
        for position, group, _ in (
            c.args for c in item_constraints if get_functor_name(c) == "nth"
        ):
            if (size := self.get_size(group)) is not None and (
                _parse_integer(position) or 0
            ) > size:
                yield f"it asks about item {position} of {group}, which holds {size}"


def check_semantics(statements: Sequence[Term]) -> None:
    """Raise MathsimError for the first semantic error in a parsed program."""
    if message := next(_Program(statements).iter_errors(), None):
        raise MathsimError(f"the program is invalid: {message[:200]}")
