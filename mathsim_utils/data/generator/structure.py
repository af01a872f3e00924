"""The mathematics of a problem, with no story, and the program that states it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from math import prod

KINDS = "abcd"
Aggregate = Callable[[Iterable[int]], int]
AGGREGATES: dict[str, Aggregate] = {"sum": sum, "product": prod, "max": max, "min": min}
COUNTS = ("exactly", "atleast", "atmost", "more_than", "less_than")
# An aggregate's comparison, by the name that it has for a count.
AS_COUNT = dict(zip(("=:=", ">=", "=<", ">", "<"), COUNTS, strict=True))
PARITIES = ("is_even", "is_odd")
LIKENESSES = ("all_same", "all_diff")
# An item with two attributes is a or b, and x or y.
CELLS = ("ax", "ay", "bx", "by")


@dataclass(frozen=True)
class Trait:
    """A property of one item: "is", "not" or "or" with values, or a parity."""

    test: str
    values: tuple[str, ...] = ()

    def format_term(self) -> str:
        """Return the trait as a term of the probability language."""
        names = ", ".join(self.values)
        if self.test == "is":
            return names
        return f"{self.test}({names})" if names else self.test


@dataclass(frozen=True)
class Clause:
    """A statement about one draw."""

    name: str  # a quantifier, a count, an aggregate, a likeness or "nth"
    draw: int = 0  # which of the structure's draws
    trait: Trait | None = None
    number: int = 0  # the count, the position, or what an aggregate is compared with
    test: str = ""  # an aggregate's comparison or parity
    negated: bool = False

    def format_term(self, attribute: str) -> str:
        """Return the clause as a term of the probability language."""
        target = f"d{self.draw + 1}"
        if self.trait:
            arguments = f"{self.number}, {target}" if self.number else target
            term = f"{self.name}({arguments}, {self.trait.format_term()})"
        elif self.name in AGGREGATES:
            test = f"{self.test}, {self.number}" if self.number else self.test
            term = f"aggcmp({target}, {attribute}, {self.name}, {test})"
        else:
            term = f"{self.name}({target}, {attribute})"
        return f"not({term})" if self.negated else term


@dataclass(frozen=True)
class Structure:
    """An experiment and a question. `population` defines `groups`, and `scheme` defines `sizes`.

    counts, shares   how many items, or what part of them, are of each kind
    numbers          the number on each item
    tree             the share of a, that of x within a, and that of x within b
    overlap          how many items, or what part of them, are in each of `CELLS`

    once, replaced   one draw, without or with replacement
    rest             a draw, and a second from what is left
    apart            a draw from each group, and last all these draws together
    transfer         a draw from the first group, which joins the second, and a draw from that
    """

    population: str
    groups: tuple[tuple[Fraction, ...], ...]
    states_total: bool
    scheme: str
    sizes: tuple[int, ...]
    question: tuple[Clause, ...] = ()
    connective: str = ""  # "and" or "or", between the question's clauses
    observation: Clause | None = None

    @property
    def clauses(self) -> tuple[Clause, ...]:
        """Return the question's clauses, followed by the observation if there is one."""
        return (*self.question, *filter(None, [self.observation]))

    @property
    def is_numbered(self) -> bool:
        """Return whether the items bear numbers."""
        return self.population == "numbers"

    @property
    def has_two_attributes(self) -> bool:
        """Return whether each item has two attributes."""
        return self.population in ("tree", "overlap")

    @property
    def is_ordered(self) -> bool:
        """Return whether any clause refers to a position within a draw."""
        return any(clause.name == "nth" for clause in self.clauses)

    def count_items(self, group: tuple[Fraction, ...]) -> int:
        """Return the number of items in `group`."""
        return len(group) if self.is_numbered else int(sum(group))

    def _list_amounts(self, name: str, group: tuple[Fraction, ...]) -> list[tuple[object, object]]:
        """Return each amount that the program states, with the value that it counts."""

        def format_amount(value: Fraction, within: str = "") -> object:
            return f"rel({value}, {name}{within})" if value < 1 else value

        if self.is_numbered:
            return [(group.count(number), number) for number in sorted(set(group))]
        if self.population == "tree":
            share, in_a, in_b = group
            branches = [
                (format_amount(in_a, ", a"), "and(a, x)"),
                (format_amount(in_b, ", b"), "and(b, x)"),
            ]
            return [(format_amount(share), "a"), (format_amount(1 - share), "b"), *branches]
        if self.population == "overlap":
            ax, ay, bx, _ = group
            return [
                (format_amount(ax + ay), "a"),
                (format_amount(ax + bx), "x"),
                (format_amount(ax), "and(a, x)"),
            ]
        return list(zip(map(format_amount, group), KINDS, strict=False))

    def _format_draws(self) -> list[str]:
        """Return the program's `take` and `union` facts."""
        sizes, last = self.sizes, len(self.groups)
        if self.scheme == "apart":
            takes = [
                f"take(g{index}, d{index}, {size})" for index, size in enumerate(sizes[:last], 1)
            ]
            union = f"union(d{last + 1}, [{', '.join(f'd{index + 1}' for index in range(last))}])"
            if any(clause.draw == last for clause in self.clauses):
                takes.append(union)
            return takes
        facts = [f"{'take_wr' if self.scheme == 'replaced' else 'take'}(g1, d1, {sizes[0]})"]
        if self.scheme == "rest":
            facts.append(f"take(rest(d1), d2, {sizes[1]})")
        if self.scheme == "transfer":
            facts += ["union(g3, [d1, g2])", f"take(g3, d2, {sizes[1]})"]
        return facts

    def to_program(self) -> str:
        """Return the structure as a program of the probability language."""
        if self.is_numbered:
            numbers = sorted({number for group in self.groups for number in group})
            attribute, values = "outcome(0)", ", ".join(map(str, numbers))
        else:
            kinds = 2 if self.has_two_attributes else len(self.groups[0])
            attribute, values = "kind", ", ".join(KINDS[:kinds])
        facts = [f"property({attribute}, [{values}])"]
        if self.has_two_attributes:
            facts.append("property(mark, [x, y])")
        for index, group in enumerate(self.groups, 1):
            name = f"g{index}"
            facts.append(f"group({name})")
            if self.states_total:
                facts.append(f"size({name}, {self.count_items(group)})")
            facts += [
                f"given(exactly({n}, {name}, {value}))"
                for n, value in self._list_amounts(name, group)
            ]
        facts += self._format_draws()
        if self.observation:
            facts.append(f"observe({self.observation.format_term(attribute)})")
        *leading_terms, query = (clause.format_term(attribute) for clause in self.question)
        for term in reversed(leading_terms):
            query = f"{self.connective}({term}, {query})"
        return "\n".join(f"{fact}." for fact in (*facts, f"probability({query})"))
