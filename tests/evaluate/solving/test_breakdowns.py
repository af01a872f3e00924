"""Accuracy by label and by column."""

import pytest

from mathsim_utils import MathsimError, load_dataset, score_solving
from mathsim_utils.data.split import draw_split
from mathsim_utils.evaluate.solving import breakdowns
from mathsim_utils.evaluate.solving.breakdowns import score_accuracy_by, validate_group_columns
from tests.support.attempts import build_boxed_reply, get_scores, grade_dataset
from tests.support.jsonl import write_jsonl

# Subject, level, and the gold. Every reply is 4.
ROWS = [("algebra", 10, 4)] * 3 + [("algebra", 2, 5), ("geometry", 2, 4), ("geometry", None, 5)]
ROWS += [("geometry", 2, "10 to 12")]


@pytest.fixture(scope="module")
def split(tmp_path_factory):
    rows = [
        {"text": f"Problem {n}?", "subject": subject, "level": level, "answer": answer}
        for n, (subject, level, answer) in enumerate(ROWS)
    ]
    path = write_jsonl(tmp_path_factory.mktemp("subjects") / "subjects.jsonl", rows)
    return draw_split(load_dataset(path, "archetype=subject"), test_size=2)


@pytest.fixture(scope="module")
def attempts(split):
    return grade_dataset(split, [[build_boxed_reply(4)]] * len(ROWS))


def summarize(score):
    return score.value, score.asked, score.graded


def test_score_solving_scores_labels_over_all_graded_problems(attempts, split):
    result = score_solving(attempts, split)
    algebra, geometry = (
        get_scores(result, "accuracy_by_label", s) for s in ("algebra", "geometry")
    )
    assert summarize(algebra["accuracy"]) == summarize(algebra["constant_guess"]) == (0.75, 4, 4)
    assert summarize(geometry["accuracy"]) == (0.5, 3, 2)


def test_score_accuracy_by_groups_by_extra_and_mapped_columns(attempts, split):
    result = score_accuracy_by(attempts, split, ["level", "subject"])
    by_level = get_scores(result, "accuracy_by", "level")
    assert [(value, *summarize(score)) for value, score in by_level.items()] == [
        ("(blank)", 0, 1, 1),
        ("2", 0.5, 3, 2),
        ("10", 1, 3, 3),
    ]
    assert result.metadata["accuracy_by"]["subject"] == {"algebra": {"n": 4}, "geometry": {"n": 2}}


def test_validate_group_columns_rejects_missing_and_oversized_columns(split, monkeypatch):
    with pytest.raises(MathsimError, match="no column 'levels'.*level"):
        validate_group_columns(split.dataset, ["levels"])
    monkeypatch.setattr(breakdowns, "MAX_COLUMN_VALUES", 1)
    with pytest.raises(MathsimError, match="'level' has 2 distinct values"):
        validate_group_columns(split.dataset, ["level"])
