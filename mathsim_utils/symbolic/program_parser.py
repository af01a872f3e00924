"""The parser for programs in the NLP4PLP language, and their archetypes."""

from collections.abc import Iterator
from functools import lru_cache

from problog.errors import ProbLogError
from problog.logic import Constant, Term
from problog.program import PrologString

from mathsim_utils.core.errors import MathsimError, get_first_line
from mathsim_utils.core.problems import Archetype

PREDICATES = (
    *("size", "outcome", "take_wr", "rest", "union", "observe"),
    *("all", "some", "none", "atleast", "atmost", "more_than", "less_than", "nth"),
    *("all_same", "all_diff", "and", "or", "not"),
    *("aggcmp", "sum", "max", "min", "=:=", ">=", ">", "<", "is_even", "is_odd"),
)
MAX_PROGRAM_CHARACTERS = 100_000
MAX_DEPTH = 100

_STATEMENTS = {
    *("group/1", "size/2", "given/1", "property/2", "take/3", "take_wr/3", "union/2"),
    *("observe/1", "probability/1", "super_group/1", "choose_group/2"),
}
_CONNECTIVES = {"and/2", "or/2", "not/1"}
_CONSTRAINTS = {
    *("all/2", "some/2", "none/2", "exactly/3", "atleast/3", "atmost/3", "more_than/3"),
    *("less_than/3", "nth/3", "all_same/2", "all_diff/2", "aggcmp/4", "aggcmp/5", "chosen/2"),
}


def get_functor_name(term: Term) -> str:
    """Return the functor, without the quotes that the parser puts around operators."""
    return str(term.functor).strip("'")


def iter_subterms(term: Term) -> Iterator[Term]:
    """Yield the term and all of its subterms, left to right."""
    pending = [(term, 0)]
    while pending:
        term, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise MathsimError(f"the program nests deeper than {MAX_DEPTH} levels")
        if not isinstance(term, Term) or term.is_var():
            raise MathsimError("the program has a variable; only ground facts are allowed")
        yield term
        # A list is a chain of pairs, so its length is no nesting.
        step = 0 if term.functor == "." else 1
        pending.extend((argument, depth + step) for argument in reversed(term.args))


def _check_constraint(term: Term) -> None:
    """Refuse anything but constraints, since ProbLog calls what a query or an observation holds."""
    signature = f"{get_functor_name(term)}/{term.arity}"
    if signature in _CONNECTIVES:
        for argument in term.args:
            _check_constraint(argument)
    elif signature not in _CONSTRAINTS:
        raise MathsimError(f"{signature[:60]} is not a constraint of the problem language")


def _check_statement(statement: Term) -> None:
    if type(statement) not in (Term, Constant) or statement.probability is not None:
        raise MathsimError(
            "the program has a rule, a directive or a weighted fact; only ground facts are allowed"
        )
    if statement.signature not in _STATEMENTS:
        raise MathsimError(f"{statement.signature[:60]} is not a statement of the problem language")
    if any(term.probability is not None for term in iter_subterms(statement)):
        raise MathsimError("the program has a weighted term; only ground facts are allowed")
    if statement.functor in ("probability", "observe"):
        _check_constraint(statement.args[0])


def parse_program(program: str) -> list[Term]:
    """Return a program's statements. Raise MathsimError for anything but ground facts."""
    if len(program) > MAX_PROGRAM_CHARACTERS:
        raise MathsimError(f"the program is longer than {MAX_PROGRAM_CHARACTERS:,} characters")
    try:
        statements = list(PrologString(program + "\n"))
    except RecursionError as error:
        raise MathsimError(f"the program nests deeper than {MAX_DEPTH} levels") from error
    except ProbLogError as error:
        raise MathsimError(f"the program does not parse: {get_first_line(error)}") from error
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        # ProbLog's parser fails in these ways on some malformed input.
        raise MathsimError("the program does not parse") from error
    for statement in statements:
        _check_statement(statement)
    if not any(statement.functor == "probability" for statement in statements):
        raise MathsimError("the program asks no question: it has no probability(...) statement")
    return statements


def _iter_used_names(statement: Term) -> Iterator[str]:
    is_declaration = statement.functor in ("property", "given")
    for term in iter_subterms(statement):
        name = get_functor_name(term)
        if term.arity or (name in ("is_even", "is_odd") and not is_declaration):
            yield name
        if name == "aggcmp":
            yield from map(get_functor_name, term.args[2:4])


@lru_cache(maxsize=4096)
def get_program_archetype(program: str) -> Archetype:
    """Return the predicates that the program uses, out of the paper's 29, in sorted order."""
    used = {name for statement in parse_program(program) for name in _iter_used_names(statement)}
    return tuple(sorted(used.intersection(PREDICATES)))


def normalize_program(source: str) -> str:
    """Remove comment lines, blank lines and the spaces around lines."""
    lines = (line.strip() for line in source.splitlines())
    return "\n".join(line for line in lines if line and not line.startswith("%"))
