"""`score_solving` with symbolic golds, unparsable golds and a log's own verdicts."""

import pytest

from mathsim_utils import MathsimError, score_solving
from mathsim_utils.core.problems import Dataset, Problem
from mathsim_utils.data.split import draw_split
from tests.support.attempts import build_boxed_reply, build_verdict, get_scores, grade_dataset

UNPARSABLE = "#DIV/0!"


def build_split(answers, **options):
    problems = (Problem(f"p{n}", f"Problem {n}?", answer, ()) for n, answer in enumerate(answers))
    return draw_split(Dataset("problems", tuple(problems)), **options)


def test_score_solving_grades_symbolic_golds_and_counts_unparsable_ones():
    split = build_split(["(1,2)", "(1,2)", "east", "4", UNPARSABLE])
    replies = [[build_boxed_reply(answer)] for answer in ("(1, 2)", "(2,1)", "east", 4, 4)]
    result = score_solving(grade_dataset(split, replies), split)
    for score in map(get_scores(result, "solving").get, ("accuracy", "accuracy_all")):
        assert (score.value, score.asked, score.graded) == (0.75, 5, 4)
    assert get_scores(result, "solving", "constant_guess")["accuracy_all"].value == 0.5
    assert get_scores(result, "solving")["minus_guess_all"].value == 0.25
    counts = result.metadata["solving"]
    assert (counts["guess_all"], counts["not_numeric_all"], counts["no_value"]) == ("(1,2)", 1, 0)
    assert counts["n_problems"] == 5 and counts["verdicts"] == "grader"


def test_score_solving_counts_only_the_unparsable_golds_of_a_partial_run():
    split = build_split(["4", UNPARSABLE] * 6, test_size=5)
    attempts = grade_dataset(split, [[build_boxed_reply(4)]] * 12, solve_all=False)
    result = score_solving(attempts, split)
    score = get_scores(result, "solving")["accuracy_all"]
    assert (score.asked, score.graded) == (5, sum(p.answer == "4" for p in split.queries))
    assert score.graded < 5 and result.metadata["solving"]["not_numeric_all"] == 6


@pytest.mark.parametrize(
    ("answers", "expected"),
    [(["(1,2)", r"\left(1, 2\right)", "(3,4)"], 1), (["(1,2)", "(3,4)", "(3, 4)"], 0)],
)
def test_score_solving_takes_a_majority_vote_of_symbolic_answers(answers, expected):
    split = build_split(["(1,2)"])
    result = score_solving(grade_dataset(split, [[*map(build_boxed_reply, answers)]]), split)
    assert get_scores(result, "solving")["majority"].value == expected


def test_score_solving_stores_a_gold_beyond_the_float_range():
    gold = f"{7**400}/{3**700}"
    split = build_split([gold, f"{7**900}/{3**100}"])
    result = score_solving(grade_dataset(split, [[build_boxed_reply(1)]] * 2), split)
    assert result.tables["grades"]["gold"][0] == gold
    assert get_scores(result, "solving", "constant_guess")["accuracy"].value == 0.5


def test_score_solving_leaves_an_empty_verdict_ungraded():
    split = build_split([""] * 5)
    verdicts = [[build_verdict(verdict)] for verdict in (True, True, True, False, None)]
    result = score_solving(grade_dataset(split, verdicts), split)
    scores, counts = get_scores(result, "solving"), result.metadata["solving"]
    assert (scores["accuracy_all"].value, scores["accuracy_all"].graded) == (0.75, 4)
    assert (counts["verdicts"], counts["empty_verdicts"], counts["not_numeric"]) == ("log", 1, 0)
    assert counts["outcomes"]["ungraded"] == 1 and sum(counts["outcomes"].values()) == 5
    assert counts["guess"] is None and scores["minus_guess"].value is None
    assert "grader_agreement" not in scores and "grader_disagreements" not in result.tables
    with pytest.raises(MathsimError, match="every verdict is empty"):
        grade_dataset(split, [[build_verdict(None)]] * 5)


def test_score_solving_compares_the_grader_with_a_logs_verdicts():
    split = build_split(["4", "4", "4", "4", UNPARSABLE, "4"])
    rows = [(True, 4), (False, 5), (True, 5), (False, 4), (True, 4), (None, 4)]
    replies = [[build_verdict(verdict, rf"\boxed{{{answer}}}")] for verdict, answer in rows]
    result = score_solving(grade_dataset(split, replies), split)
    scores = get_scores(result, "solving")
    assert (scores["accuracy_all"].value, scores["accuracy_all"].graded) == (0.6, 5)
    assert (scores["grader_agreement"].value, scores["grader_agreement"].graded) == (0.5, 4)
    assert result.tables["grader_disagreements"].to_numpy().tolist() == [
        ["p2", 0, "correct", "wrong", "4", "5"],
        ["p3", 0, "wrong", "correct", "4", "4"],
    ]


def test_score_solving_takes_no_majority_vote_of_verdicts_without_texts():
    split = build_split([""])
    attempts = grade_dataset(split, [[*map(build_verdict, (True, False, False))]])
    scores = get_scores(score_solving(attempts, split), "solving")
    assert scores["pass_at_n"].value == 1 and scores["majority"].value is None


def test_score_solving_rejects_attempts_from_another_dataset():
    attempts = grade_dataset(build_split(["4", "5"]), [[build_boxed_reply(4)]] * 2)
    with pytest.raises(MathsimError, match="different datasets.*p1"):
        score_solving(attempts, build_split(["4", "6"]))
