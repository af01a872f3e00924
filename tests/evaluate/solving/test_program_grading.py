"""Grading replies that are programs."""

from fractions import Fraction

import pytest

from mathsim_utils.core.problems import Reply
from mathsim_utils.evaluate.solving.program_grading import grade_programs
from mathsim_utils.symbolic.shorthand import to_shorthand

PROGRAM = "A: 3 red; 4 blue\ntake(A, B, 2)\nprobability(all(B, red))"
WRONG_PROGRAM = PROGRAM.replace("all", "some")
URN = """group(urn). given(exactly(3, urn, red)). given(exactly(4, urn, blue)).
property(colour, [red, blue]). take(urn, hand, 2). probability(all(hand, red))."""


@pytest.mark.slow
def test_grade_programs_extracts_from_thinking_fences_and_prose():
    correct = [
        PROGRAM,
        f"<think>\n\n</think>\n{PROGRAM}",
        f"<think>Perhaps\n{WRONG_PROGRAM}\nNo.</think>\n\n{PROGRAM}",
        f"[THINK]{WRONG_PROGRAM}[/THINK]{PROGRAM}",
        f"```\n{PROGRAM}\n```",
        f"Here it is:\n```prolog\n{PROGRAM}\n```\nThis gives the answer (1/7).",
        f"```\n{WRONG_PROGRAM}\n```\nOr rather:\n~~~text\n{PROGRAM}\n~~~",
        f"**Program:** {PROGRAM}\n\nI hope that helps.",
        PROGRAM.replace("\n", ".\r\n") + ".",
    ]
    invalid = [f"<think>{PROGRAM}</think>", "It is 1/7.", "", PROGRAM.replace("take", "grab")]
    replies = [Reply(text, "stop") for text in (*correct, WRONG_PROGRAM, *invalid)] + [
        Reply(PROGRAM, "length")
    ]
    results = grade_programs(replies, [Fraction(1, 7)] * len(replies))
    assert [(grade.outcome, is_invalid) for grade, is_invalid in results] == [
        *[("correct", False)] * len(correct),
        ("wrong", False),
        *[("wrong", True)] * len(invalid),
        ("cut off", False),
    ]


def test_grade_programs_evaluates_with_problog():
    correct = to_shorthand(URN)
    replies = [correct, correct.replace("2)", "1)"), "1/7", ":- consult(x)"]
    inputs = [Reply(text, "stop") for text in replies] + [Reply(correct, "length")]
    grades, is_invalid = zip(*grade_programs(inputs, [Fraction(1, 7)] * 5), strict=True)
    assert [grade.outcome for grade in grades] == ["correct", "wrong", "wrong", "wrong", "cut off"]
    assert is_invalid == (False, False, True, True, False)
