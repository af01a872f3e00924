"""Programs as a model is taught to write them: with canonical names, and short.

The corpus names its sets by token positions, which no model could guess; here they are A, B, C in
order of use, and the attributes K, L, M. A group and what is given of it take one line:

    A size 12: 5 red; 7 blue
    take(A, B, 2)
    probability(all(B, red))

An entry is `5 red`, `1/4 of red`, `1/4 of and(tall, red) if tall`, or `1..6` for one of each number.
Where no `property` line stands, the entries' values are those of one attribute, K.
"""

import re
from collections.abc import Iterator
from functools import partial

from problog.logic import Term, term2list

from mathsim_utils.symbolic.program_parser import get_functor_name, iter_subterms, parse_program

# Which arguments name a set, and which an attribute.
_SETS = {
    **dict.fromkeys(("group", "size", "rest", "all", "some", "none", "aggcmp", "union"), (0,)),
    **dict.fromkeys(("all_same", "all_diff", "v", "one_each"), (0,)),
    **dict.fromkeys(("exactly", "atleast", "atmost", "more_than", "less_than", "nth", "rel"), (1,)),
    **dict.fromkeys(("take", "take_wr"), (0, 1)),
}
_ATTRIBUTES = {"property": 0, "all_same": 1, "all_diff": 1, "aggcmp": 1, "one_each": 1}
_ORDER = {"take": 1, "take_wr": 1, "union": 1, "observe": 2, "probability": 3}
_SET_NAMES, _ATTRIBUTE_NAMES = "ABCDEFGHIJ", "KLMNOPQRST"

_GROUP = re.compile(r"([A-J]\d*)(?: size (\S+))?:(.*)")
_ENTRY = re.compile(r"(\S+) (of )?(.+?)(?: if (.+))?")
_RANGE = re.compile(r"(\d{1,4})\.\.(\d{1,4})")


class _Writer:
    """Formats terms, and names each set and attribute at its first use."""

    def __init__(self) -> None:
        self.names: dict[str, dict[str, str]] = {_SET_NAMES: {}, _ATTRIBUTE_NAMES: {}}

    def get_name(self, term: Term, letters: str = _SET_NAMES) -> str:
        """Return the canonical name of a set, or of an attribute for those `letters`."""
        if get_functor_name(term) == "rest" and term.arity:
            return self.format_term(term)
        names = self.names[letters]
        cycle, index = divmod(len(names), len(letters))
        return names.setdefault(str(term), f"{letters[index]}{cycle or ''}")

    def format_term(self, term: Term) -> str:
        """Format a term with canonical names."""
        name = get_functor_name(term)
        if name == ".":
            return f"[{', '.join(map(self.format_term, term2list(term, deep=False)))}]"
        if not (term.arity and name.isidentifier()):
            return str(term)
        arguments = []
        for index, argument in enumerate(term.args):
            if index in _SETS.get(name, ()):
                arguments.append(self.get_name(argument))
            elif index == _ATTRIBUTES.get(name):
                arguments.append(self.get_name(argument, _ATTRIBUTE_NAMES))
            elif name == "union":
                arguments.append(
                    f"[{', '.join(map(self.get_name, term2list(argument, deep=False)))}]"
                )
            else:
                arguments.append(self.format_term(argument))
        return f"{name}({', '.join(arguments)})"

    def get_sort_key(self, statement: Term) -> tuple[int, float]:
        """Order draws by the sets that they draw from, and never before those."""
        stage, set_names = _ORDER.get(statement.functor, 0), list(self.names[_SET_NAMES])
        if stage != 1:
            return stage, 0
        sources = statement.args[1 if statement.functor == "union" else 0]
        parts = term2list(sources, deep=False) if get_functor_name(sources) == "." else [sources]
        sets = [str(part.args[0] if part.signature == "rest/1" else part) for part in parts]
        return stage, max(
            set_names.index(name) if name in set_names else len(set_names) for name in sets
        )

    def format_entry(self, given: Term) -> str:
        """Format an `exactly` term as a group's entry, such as `5 red`."""
        amount, _, value = given.args
        if get_functor_name(amount) != "rel":
            return f"{str(amount).replace(' ', '')} {self.format_term(value)}"
        condition = f" if {self.format_term(amount.args[2])}" if amount.arity == 3 else ""
        return f"{str(amount.args[0]).replace(' ', '')} of {self.format_term(value)}{condition}"


def _is_entry(statement: Term) -> bool:
    """Return whether a statement can be written as an entry on its group's line."""
    if statement.functor != "given" or statement.args[0].signature != "exactly/3":
        return False
    amount, group, _ = statement.args[0].args
    return get_functor_name(group) != "rest" and (
        get_functor_name(amount) != "rel" or amount.args[1] == group
    )


def _get_value_sort_key(text: str, value: Term) -> tuple[float, int]:
    """Order numbers by value and words as in `text`, so that a model can learn the order."""
    words = [str(term) for term in iter_subterms(value) if not term.arity]
    if words[-1].isdigit():
        return -1, int(words[-1])
    offsets = [text.lower().find(word) % (len(text) + 1) for word in words]
    return max(offsets), min(offsets)


def _format_entries(entries: list[str]) -> str:
    """Join entries, or format one of each consecutive number as a range such as `1..6`."""
    numbers = [int(match[1]) for entry in entries if (match := re.fullmatch(r"1 (\d{1,4})", entry))]
    is_run = numbers and numbers == list(range(numbers[0], numbers[0] + len(entries)))
    if is_run and len(entries) > 2:
        return f"{numbers[0]}..{numbers[-1]}"
    return "; ".join(entries)


def to_shorthand(program: str, text: str = "") -> str:
    """Convert a program to shorthand, with values in the order in which `text` has them."""
    statements, writer = list(dict.fromkeys(parse_program(program))), _Writer()
    givens = [statement.args[0] for statement in statements if _is_entry(statement)]
    groups = list(dict.fromkeys(given.args[1] for given in givens))
    sizes = {s.args[0]: str(s.args[1]).replace(" ", "") for s in statements if s.functor == "size"}
    order = partial(_get_value_sort_key, text)
    lines = []
    for group in groups:
        head = writer.get_name(group) + (f" size {sizes[group]}" if group in sizes else "")
        group_givens = sorted(
            (g for g in givens if g.args[1] == group), key=lambda g: order(g.args[2])
        )
        lines.append(
            f"{head}: {_format_entries([writer.format_entry(given) for given in group_givens])}"
        )
    properties = [
        s for s in statements if s.functor == "property" and get_functor_name(s.args[1]) == "."
    ]
    property_values = [sorted(term2list(s.args[1], deep=False), key=order) for s in properties]
    if len(property_values) == 1 and set(property_values[0]) == {given.args[2] for given in givens}:
        writer.get_name(properties[0].args[0], _ATTRIBUTE_NAMES)
    else:
        for statement, values in zip(properties, property_values, strict=True):
            attribute = writer.get_name(statement.args[0], _ATTRIBUTE_NAMES)
            lines.append(f"property({attribute}, [{', '.join(map(writer.format_term, values))}])")
    draws = [s for s in statements if _ORDER.get(s.functor) == 1]
    drawn = {draw.args[0 if draw.functor == "union" else 1] for draw in draws}
    statements = [s for s in statements if not (_is_entry(s) or s in properties)]
    while statements:
        statement = min(statements, key=writer.get_sort_key)
        statements.remove(statement)
        subject = statement.args[0]
        is_implied = statement.functor in ("group", "size") and subject in groups
        is_redundant = statement.functor == "group" and (
            subject in drawn or get_functor_name(subject) == "rest"
        )
        if not (is_implied or is_redundant):
            lines.append(writer.format_term(statement))
    return "\n".join(lines)


def _expand_entries(group: str, entries: str) -> Iterator[tuple[str, str]]:
    """Yield each entry's value and statement. A malformed entry is left for the parser to refuse."""
    for entry in filter(None, map(str.strip, entries.split(";"))):
        if numbers := _RANGE.fullmatch(entry):
            for number in range(int(numbers[1]), int(numbers[2]) + 1):
                yield str(number), f"given(exactly(1, {group}, {number}))"
        elif match := _ENTRY.fullmatch(entry):
            amount, is_fraction, value, condition = match.groups()
            if is_fraction:
                amount = f"rel({', '.join(filter(None, (amount, group, condition)))})"
            yield value, f"given(exactly({amount}, {group}, {value}))"
        else:
            yield entry, entry


def from_shorthand(shorthand: str) -> str:
    """Convert shorthand back to a program, without validating it."""
    statements: list[str] = []
    values: dict[str, None] = {}
    for line in filter(None, map(str.strip, shorthand.splitlines())):
        if not (match := _GROUP.fullmatch(line)):
            statements.append(line)
            continue
        group, size, entries = match.groups()
        statements.append(f"group({group})")
        if size:
            statements.append(f"size({group}, {size})")
        for value, statement in _expand_entries(group, entries):
            values[value] = None
            statements.append(statement)
    if not any(statement.startswith("property(") for statement in statements):
        statements.append(f"property(K, [{', '.join(values)}])")
    program = "\n".join(f"{statement}." for statement in statements)
    return re.sub(r"\b[A-T]\d*\b", lambda name: f"the_{name[0].lower()}", program)
