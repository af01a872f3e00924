import pytest

from mathsim_utils import MathsimError, solve
from mathsim_utils.symbolic.program_parser import parse_program
from mathsim_utils.symbolic.semantic_checks import check_semantics

URN = """group(urn). given(exactly(3, urn, red)). given(exactly(4, urn, blue)).
property(colour, [red, blue]). take(urn, hand, 2). probability(all(hand, red))."""


@pytest.mark.parametrize(
    ("original", "replacement", "message"),
    [
        ("all(hand, red)", "all(hand, rde)", "value rde"),
        ("all(hand, red)", "not(some(hand, or(blue, not(rde))))", "value rde"),
        ("4, urn, blue", "4, urn, bleu", "value bleu"),
        ("all(hand, red)", "all(hnad, red)", "set hnad"),
        ("take(urn", "take(unr", "set unr"),
        ("all(hand, red)", "all_same(hand, color)", "attribute color"),
        ("hand, 2)", "hand, 8)", "takes 8 from urn, which holds 7"),
        (
            "hand, 2)",
            "hand, 2). take(rest(hand), more, 6)",
            "takes 6 from rest.hand., which holds 5",
        ),
        ("hand, 2)", "hand, 2). take(hand, more, 3)", "takes 3 from hand, which holds 2"),
        ("all(hand, red)", "nth(3, hand, red)", "item 3 of hand"),
    ],
)
def test_solve_rejects_invalid_program(original, replacement, message):
    with pytest.raises(MathsimError, match=message):
        solve(URN.replace(original, replacement))


@pytest.mark.slow
def test_check_semantics_accepts_valid_programs(nlp4plp, builtin):
    assert solve(URN.replace("take(urn, hand, 2)", "take_wr(urn, hand, 8)")) == pytest.approx(
        (3 / 7) ** 8
    )
    refused = []
    for problem in (*nlp4plp.problems, *builtin.problems[:300]):
        try:
            check_semantics(parse_program(problem.program))
        except MathsimError:
            refused.append(problem.id)
    assert refused == ["m287"]  # which asks about a value that it never declares
