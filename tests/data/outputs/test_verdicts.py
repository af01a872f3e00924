import json

import pandas as pd
import pytest

from mathsim_utils import MathsimError
from mathsim_utils.core.problems import Reply
from mathsim_utils.data.outputs.loaders import read_replies
from mathsim_utils.data.outputs.verdicts import parse_verdict
from tests.support.jsonl import read_jsonl, write_jsonl
from tests.support.tables import LAYOUTS_1, load_layout


@pytest.fixture
def read_log(tmp_path):
    def read(rows, reply_columns="correct=ok", model=None):
        path = write_jsonl(tmp_path / "log.jsonl", rows)
        return read_replies(path, load_layout("problems.jsonl"), reply_columns, model)

    return read


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (
            [True, 1, 1.0, "TRUE", " true ", "1.0", "1,00", "yes", "Y", "100%", "C", "WAHR"],
            "correct",
        ),
        ([False, 0, 0.0, "FALSE", "0.0", "0,0", "no", "0 %", "Incorrect", "I", "FAUX"], "wrong"),
        ([None, float("nan"), "", " ", "NaN", "null", "None", "#N/A", "<NA>"], "ungraded"),
    ],
)
def test_parse_verdict_accepts_common_spellings(cells, expected):
    assert {parse_verdict(cell, "row 2") for cell in cells} == {expected}


@pytest.mark.parametrize(
    "cell", [0.5, 2, -1, 10, "0.05", "1.01", "1%", "P", "failed", "error", "?", "[True]", {"a": 1}]
)
def test_parse_verdict_rejects_ambiguous_values(cell):
    with pytest.raises(MathsimError, match="row 2: the verdict .* is neither true nor false"):
        parse_verdict(cell, "row 2")


@pytest.mark.parametrize("suffix", ["csv", "json", "parquet", "xlsx"])
def test_read_replies_reads_verdicts_without_responses(tmp_path, suffix):
    frame = pd.DataFrame({"id": ["p1", "p2", "p3"], "OK": [True, False, None]})
    getattr(frame, f"to_{suffix.replace('xlsx', 'excel')}")(path := tmp_path / f"log.{suffix}")
    assert read_replies(path, load_layout("problems.jsonl"), "correct=ok") == {
        "p1": [Reply("", None, verdict="correct")],
        "p2": [Reply("", None, verdict="wrong")],
        "p3": [Reply("", None, verdict="ungraded")],
    }


def test_read_replies_never_detects_verdict_column(read_log):
    rows = [{"id": "p1", "response": "4", "correct": True}]
    assert read_log(rows, None) == {"p1": [Reply("4", None)]}
    assert read_log(rows, "correct=correct") == {"p1": [Reply("4", None, verdict="correct")]}
    with pytest.raises(MathsimError, match="no column 'response'.*correct=NAME"):
        read_log([{"id": "p1", "correct": True}], None)


@pytest.mark.parametrize(
    ("row", "reply_columns"),
    [
        ({"ok": [True, None, 0]}, "correct=ok"),
        ({"response": ["a", "b", "c"], "ok": [True, None, 0]}, "correct=ok"),
        ({"runs": [{"ok": 1}, {}, {"ok": 0}]}, "correct=runs.*.ok"),
    ],
)
def test_read_replies_reads_verdict_for_each_sample(read_log, row, reply_columns):
    replies = read_log([{"id": "p1"} | row], reply_columns)["p1"]
    assert [reply.verdict for reply in replies] == ["correct", "ungraded", "wrong"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"response": ["a", "b"], "ok": True}, "2 replies and 1 verdicts"),
        ({"ok": None}, "no verdict in the column 'ok'"),
        ({"ok": 0.5}, "line 1: the verdict '0.5'"),
    ],
)
def test_read_replies_rejects_unusable_verdicts(read_log, row, message):
    with pytest.raises(MathsimError, match=message):
        read_log([{"id": "p1"} | row])


def test_read_replies_rejects_lm_eval_filters_that_disagree(read_log):
    first = read_jsonl(LAYOUTS_1 / "lm_eval_samples.jsonl")[0]
    rows = [first | {"filter": "strict", "ok": 0.0}, first | {"filter": "flexible", "ok": 1.0}]
    with pytest.raises(MathsimError, match="another verdict in line 1.*model=filter"):
        read_log(rows)
    assert read_log(rows, "correct=ok,model=filter", "flexible")["p1"][0].verdict == "correct"


def test_reply_record_omits_absent_verdict():
    assert json.dumps(Reply("4", "stop").to_record()) == '{"text": "4", "finish": "stop"}'
    reply = Reply("", None, verdict="wrong")
    assert Reply.from_record(reply.to_record()) == reply
