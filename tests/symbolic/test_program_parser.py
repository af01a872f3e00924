import pytest

from mathsim_utils import MathsimError
from mathsim_utils.symbolic import solver
from mathsim_utils.symbolic.program_parser import get_program_archetype, parse_program

URN = """group(urn). given(exactly(3, urn, red)). given(exactly(4, urn, blue)).
property(colour, [red, blue]). take(urn, hand, 2). probability(all(hand, red))."""


@pytest.mark.parametrize(
    ("program", "archetype"),
    [
        (URN, ("all",)),
        ("property(k, [not, union, rest, sum]). probability(all(s, rest)).", ("all",)),
        ("probability(all(rest(s), not(a))).", ("all", "not", "rest")),
        ("probability(aggcmp(s, outcome(0), sum, >=, 7)).", (">=", "aggcmp", "outcome", "sum")),
        ("probability(aggcmp(s, outcome, max, is_odd)).", ("aggcmp", "is_odd", "max")),
        ("probability(some(s, cmp(>, 3))). % observe(x)", ("some",)),
        ("probability(exactly(1, s, a)).", ()),
    ],
)
def test_get_program_archetype_lists_used_predicates(program, archetype):
    assert get_program_archetype(program) == archetype


@pytest.mark.parametrize(
    "addition",
    [
        ":- use_module('other.py').",
        "group(a) :- consult('other.pl').",
        "consult('other.pl').",
        "probability(consult('other.pl')).",
        "observe(and(all(hand, red), not(use_module('other.py')))).",
        "probability(all(a, consult(other), b)).",
        "0.5::group(a).",
        "group(a); group(b).",
        "group(X).",
        "group(_).",
        "query(group(a)).",
        "group(" + "f(" * 500 + "a" + ")" * 501 + ".",
        "group(a",
        "7.",
    ],
)
def test_parse_program_accepts_only_ground_facts(addition):
    with pytest.raises(MathsimError):
        parse_program(f"{URN}\n{addition}")
    assert solver.solve_programs([f"{URN}\n{addition}"])[0].status == "refused"
