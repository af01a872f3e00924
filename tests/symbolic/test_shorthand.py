from mathsim_utils.symbolic.shorthand import from_shorthand, to_shorthand
from tests.support.brute_force import compute_probability

URN = """group(urn). given(exactly(3, urn, red)). given(exactly(4, urn, blue)).
property(colour, [red, blue]). take(urn, hand, 2). probability(all(hand, red))."""


def test_to_shorthand_uses_canonical_names():
    assert (
        to_shorthand(URN, "4 blue and 3 red")
        == "A: 4 blue; 3 red\ntake(A, B, 2)\nprobability(all(B, red))"
    )


def test_shorthand_round_trip_preserves_probability(builtin):
    for problem in builtin.problems[:150]:
        assert compute_probability(from_shorthand(to_shorthand(problem.program))) == problem.value
