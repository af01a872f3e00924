import json
from random import Random

import pandas as pd
import pytest

from mathsim_utils import MathsimError, load_dataset
from mathsim_utils.core.problems import Reply
from mathsim_utils.data.outputs.loaders import read_embeddings, read_replies
from mathsim_utils.data.outputs.replies import read_single_reply
from mathsim_utils.data.tables.cells import Row
from mathsim_utils.grading.grader import grade
from tests.support.jsonl import read_jsonl, write_jsonl
from tests.support.tables import EXPECTED_1, EXPECTED_2, LAYOUTS_1, LAYOUTS_2, load_layout

EXPECTED_ERRORS = {"inspect_log.eval": "inspect log dump"}
REPLY_COLUMNS = {"nemo_skills_output.jsonl": "response=generation"}


@pytest.fixture(scope="module")
def layout_problems():
    return load_layout("problems.jsonl")


@pytest.fixture(scope="module")
def saved_problems():
    return load_dataset(LAYOUTS_2 / "problems.jsonl")


@pytest.fixture
def read_reply_rows(tmp_path, saved_problems):
    def read(rows, columns=None, dataset=saved_problems):
        return read_replies(write_jsonl(tmp_path / "r.jsonl", rows), dataset, columns)

    return read


def get_reply_texts(replies):
    return {key: [reply.text for reply in samples] for key, samples in replies.items()}


def load_numbered_texts(tmp_path, texts):
    return load_dataset(
        write_jsonl(tmp_path / "p.jsonl", [{"text": t, "answer": 1} for t in texts])
    )


@pytest.mark.parametrize("name", EXPECTED_1["outputs"])
def test_loaders_read_published_layouts(name, layout_problems):
    expected = EXPECTED_1["outputs"][name]
    if expected["by_id"] is None:
        with pytest.raises(MathsimError, match="row 2: values were lost"):
            read_embeddings(LAYOUTS_1 / name, layout_problems)
    elif expected["kind"] == "embeddings":
        vectors_by_id = read_embeddings(LAYOUTS_1 / name, layout_problems)
        assert {key: vector.tolist() for key, vector in vectors_by_id.items()} == expected["by_id"]
    else:
        replies = read_replies(LAYOUTS_1 / name, layout_problems)
        assert set(replies) == set(expected["by_id"])
        for problem in layout_problems.problems:
            (reply,), row = replies[problem.id], expected["by_id"][problem.id]
            assert reply.text == (row["response"] or "")
            assert reply.finish == {"error": "failed"}.get(row["finish"], row["finish"])
            assert grade(reply.text, problem.value, reply.finish).outcome == row["outcome"]


@pytest.mark.parametrize("name", EXPECTED_2["outputs"])
def test_loaders_read_saved_files(name, saved_problems):
    expected = EXPECTED_2["outputs"][name]
    if name in EXPECTED_ERRORS:
        with pytest.raises(MathsimError, match=EXPECTED_ERRORS[name]):
            read_replies(LAYOUTS_2 / name, saved_problems)
        return
    if expected["kind"] == "embeddings":
        vectors_by_id = read_embeddings(LAYOUTS_2 / name, saved_problems)
        assert {key: vector.tolist() for key, vector in vectors_by_id.items()} == expected["by_id"]
        return
    replies = read_replies(LAYOUTS_2 / name, saved_problems, REPLY_COLUMNS.get(name))
    samples = expected.get("samples_by_id") or {k: [row] for k, row in expected["by_id"].items()}
    assert set(replies) == set(samples)
    for problem in saved_problems.problems:
        for reply, row in zip(replies[problem.id], samples[problem.id], strict=True):
            assert reply.text == (row["response"] or "")
            if "finish" in row:
                assert reply.finish == {"error": "failed"}.get(row["finish"], row["finish"])
            assert grade(reply.text, problem.value, reply.finish).outcome == row["outcome"]


@pytest.mark.parametrize(
    "name",
    ["anthropic_batch.jsonl", "gemini_batch.jsonl", "inspect_log.json", "ollama_generate.jsonl"],
)
def test_read_replies_separates_reasoning(name, saved_problems):
    assert read_replies(LAYOUTS_2 / name, saved_problems)["p1"][0].reasoning.startswith(
        "Perhaps the answer"
    )


@pytest.mark.parametrize(
    ("cells", "reply"),
    [
        ({"response": "4", "finish": "eos"}, Reply("4", "stop")),
        ({"response": "4", "finish_reason": "MAX_TOKENS"}, Reply("4", "length")),
        ({"response": None, "finish": "stop"}, Reply("", "failed")),
        ({"response": float("nan")}, Reply("", "failed")),
        ({"response": None, "finish": "length", "reasoning": "4"}, Reply("", "length", None, "4")),
        ({"response": "4 4 4", "finish_reason": "repetition"}, Reply("4 4 4", "loop")),
        (
            {"response": None, "finish": "repetition", "reasoning": "4"},
            Reply("", "loop", None, "4"),
        ),
        ({"response": "4", "reasoning_content": "5?"}, Reply("4", None, None, "5?")),
    ],
)
def test_read_single_reply_maps_finish_and_reasoning(cells, reply):
    assert read_single_reply(Row("here", cells)) == reply


def test_read_replies_replaces_failed_batch_request_with_retry(tmp_path, layout_problems):
    message = {"content": None, "reasoning_content": "18?"}
    output = [
        {"type": "reasoning", "summary": [{"text": "40 rows"}]},
        {"type": "message", "content": [{"type": "output_text", "text": "1400"}]},
    ]
    responses = [
        ("p1", 200, {"choices": [{"message": message, "finish_reason": "length"}]}),
        ("p2", 500, {"error": {"message": "busy"}}),
        ("p2", 200, {"output": output, "status": "completed", "usage": {"output_tokens": 9}}),
        ("p3", 400, {"error": {"message": "too long"}}),
    ]
    rows = [{"custom_id": i, "response": {"status_code": s, "body": b}} for i, s, b in responses]
    assert read_replies(write_jsonl(tmp_path / "r.jsonl", rows), layout_problems) == {
        "p1": [Reply("", "length", None, "18?")],
        "p2": [Reply("1400", "stop", 9, "40 rows")],
        "p3": [Reply("", "failed")],
    }
    with pytest.raises(MathsimError, match="duplicate id 'p1'"):
        read_replies(write_jsonl(tmp_path / "r.jsonl", rows + rows), layout_problems)
    with pytest.raises(MathsimError, match="holds no reply"):
        read_replies(LAYOUTS_1 / "openai_batch_embeddings.jsonl", layout_problems)


@pytest.mark.parametrize("name", ["gsm8k.jsonl", "gsm_symbolic.jsonl", "asdiv.csv"])
@pytest.mark.parametrize("step", [1, -1])
def test_join_lm_eval_ignores_row_order(tmp_path, name, step):
    dataset = load_layout(name)
    docs = (
        read_jsonl(LAYOUTS_1 / name)
        if "json" in name
        else pd.read_csv(LAYOUTS_1 / name).to_dict("records")
    )
    pairs = list(zip(docs, dataset.problems, strict=True))[::step]
    log = [{"doc_id": n, "doc": doc, "resps": [[p.text]]} for n, (doc, p) in enumerate(pairs)]
    replies = read_replies(write_jsonl(tmp_path / "log.jsonl", log), dataset)
    assert {i: reply.text for i, (reply,) in replies.items()} == {p.id: p.text for _, p in pairs}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"doc": {"id": "p1", "text": "Another?"}, "arguments": None}, "another text.*p1"),
        ({"resps": [[["-1.5", "False"]]]}, "no written reply"),
    ],
)
def test_join_lm_eval_rejects_mismatched_log(tmp_path, layout_problems, change, message):
    first = read_jsonl(LAYOUTS_1 / "lm_eval_samples.jsonl")[0]
    with pytest.raises(MathsimError, match=message):
        read_replies(write_jsonl(tmp_path / "log.jsonl", [first | change]), layout_problems)
    with pytest.raises(MathsimError, match="line 2: doc_id 0 has another reply"):
        read_replies(
            write_jsonl(tmp_path / "log.jsonl", [first, first | {"resps": [["5"]]}]),
            layout_problems,
        )


def test_read_replies_follows_wildcard_paths(read_reply_rows, saved_problems):
    with pytest.raises(MathsimError, match="no column 'response'.*'generation'.*--reply-columns"):
        read_replies(LAYOUTS_2 / "nemo_skills_output.jsonl", saved_problems)
    outputs = [{"text": "4", "why": "stop"}, {"text": "5", "why": "length"}]
    rows = [{"meta": {"uid": "p1"}, "outputs": outputs}]
    assert read_reply_rows(rows, "id=meta.uid,response=outputs.*.text,finish=outputs.*.why") == {
        "p1": [Reply("4", "stop"), Reply("5", "length")]
    }
    rows = [{"id": "p1", "text": ["4", None], "finish": ["length", "error"]}]
    assert read_reply_rows(rows, "response=text") == {
        "p1": [Reply("4", "length"), Reply("", "failed")]
    }


@pytest.mark.parametrize(
    ("row", "columns", "message"),
    [
        ({"id": "p1", "response": "4"}, "reply=response", "FIELD is one of id, response"),
        ({"id": "p1", "response": "4"}, "finish=why", "no column 'why'"),
        ({"id": "p1", "out": [{"text": "4"}]}, "response=out.*.txet", "holds no reply"),
        ({"id": "p1", "response": ""}, None, "holds no reply"),
        ({"id": "p1", "response": {"text": "4"}}, None, "not one text.*--reply-columns"),
        ({"id": "p1", "response": [{"role": "user", "content": "4"}]}, None, "not one text"),
        ({"id": "p1", "response": "['4', '5']"}, None, "printed list"),
        ({"uid": "p1", "response": "4"}, None, "no column 'id'.*--reply-columns id="),
        ({"text": "Another problem?", "response": "4"}, None, "neither the ids nor the texts"),
    ],
)
def test_read_replies_rejects_rows_without_reply(read_reply_rows, row, columns, message):
    with pytest.raises(MathsimError, match=message):
        read_reply_rows([row], columns)


def test_read_replies_requires_sample_numbers_for_repeated_ids(read_reply_rows):
    rows = [{"id": "p1", "sample": n, "response": str(n)} for n in range(12)]
    in_order = {"p1": [str(n) for n in range(12)]}
    assert get_reply_texts(read_reply_rows(Random(0).sample(rows, 12))) == in_order
    with pytest.raises(MathsimError, match="line 13: duplicate id 'p1' and sample 0.* line 1"):
        read_reply_rows([*rows, rows[0]])
    minimal = [{"id": "p1", "response": row["response"]} for row in rows]
    with pytest.raises(MathsimError, match="line 13: .*no sample number"):
        read_reply_rows([*rows, minimal[0]])
    with pytest.raises(MathsimError, match="line 2: duplicate id 'p1'.*sample=row"):
        read_reply_rows(minimal)
    assert get_reply_texts(read_reply_rows(minimal, "sample=row")) == in_order


def test_read_replies_repeats_failed_request_for_each_sample(read_reply_rows):
    first = json.loads((LAYOUTS_2 / "openai_batch_n3.jsonl").read_text().splitlines()[0])
    failed = {"custom_id": "p2", "response": None, "error": {"code": "batch_expired"}}
    assert read_reply_rows([first, failed])["p2"] == [Reply("", "failed")] * 3


def test_read_replies_rejects_zero_based_ids(read_reply_rows, tmp_path):
    dataset = load_numbered_texts(tmp_path, ["One?", "Two?", "Three?"])
    rows = [{"id": n, "q": text, "response": text} for n, text in enumerate(dataset.texts)]
    with pytest.raises(MathsimError, match="count from 0.*--reply-columns text="):
        read_reply_rows(rows, None, dataset)
    joined = get_reply_texts(read_reply_rows(rows, "text=q", dataset))
    assert joined == {"1": ["One?"], "2": ["Two?"], "3": ["Three?"]}


def test_match_prompts_to_ids_selects_last_problem(read_reply_rows, tmp_path):
    dataset = load_numbered_texts(
        tmp_path, ["Add 1 and 2.", "Twice? Add 1 and 2.", "Halve 8.", "Halve 8."]
    )
    rows = [
        {"text": f"Q: Halve 8.\nA: 4\nQ: {problem.text}\nA:", "response": problem.id}
        for problem in dataset.problems
    ]
    assert get_reply_texts(read_reply_rows(rows, None, dataset)) == {key: [key] for key in "1234"}
