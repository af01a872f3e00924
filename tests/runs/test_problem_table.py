"""`load_run`."""

import pytest

from mathsim_utils import MathsimError, load_run
from tests.support.counting_task import ROWS, write_replies
from tests.support.jsonl import write_jsonl
from tests.support.runs import run_solving_phase


def test_load_run_returns_every_graded_problem_with_user_columns(counting_parameters, tmp_path):
    rows = [row | {"level": index, "outcome": "?"} for index, row in enumerate(ROWS)]
    write_jsonl(counting_parameters["dataset"], rows)
    replies = write_replies(tmp_path / "replies.jsonl")
    run_solving_phase(counting_parameters | {"replies": replies, "limit": 5})
    table = load_run(counting_parameters["out"], role="all")
    assert table["role"].value_counts().to_dict() == {"other": 22, "test": 5, "kb": 3}
    assert list(table["level"]) == list(table["answer"]) == [int(key) - 1 for key in table.index]
    assert list(table["is_correct"]) == list(table["level"] % 2 == 0)
    assert set(table["outcome_own"]) == {"?"}
    test_ids = list(table.query("role == 'test'").index)
    assert list(load_run(counting_parameters["out"]).index) == test_ids


def test_load_run_rejects_unknown_role(tmp_path):
    with pytest.raises(MathsimError, match="no role 'al'; choose from"):
        load_run(tmp_path, role="al")
