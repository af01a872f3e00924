"""Logs of several models, and logs that are also the dataset."""

from random import Random

import pytest

from mathsim_utils import MathsimError, draw_splits, load_dataset
from mathsim_utils.data.outputs import reply_log
from mathsim_utils.data.outputs.loaders import (
    compute_replies_digest,
    list_reply_models,
    read_replies,
)
from mathsim_utils.data.statistics import count_duplicates, get_column_value
from tests.support.jsonl import write_jsonl
from tests.support.paths import require_shared_data

REPLY_COLUMNS = "correct=ok,model=model"


def build_rows(model, modulus):
    """Return a model's verdicts on 40 problems; it solves the multiples of `modulus`."""
    return [
        {"model": model, "size": modulus, "id": n, "template": n % 4, "ok": n % modulus == 0}
        for n in range(40)
    ]


@pytest.fixture
def load_log(tmp_path):
    """Return a function that writes a log, and loads it as the dataset and one model's replies."""

    def load(rows, model, columns="archetype=template", reply_columns=REPLY_COLUMNS):
        path = write_jsonl(tmp_path / "log.jsonl", rows)
        dataset = load_dataset(path, columns, replies=path, reply_columns=reply_columns)
        return dataset, read_replies(path, dataset, reply_columns, model)

    return load


def get_solved_ids(replies):
    return {key for key, (reply,) in replies.items() if reply.verdict == "correct"}


def test_load_dataset_merges_log_rows_and_drops_reply_columns(load_log):
    dataset, replies = load_log(build_rows("a", 2) + build_rows("b", 20), "b")
    assert [problem.id for problem in dataset.problems] == [str(n) for n in range(40)]
    assert dataset.by_id["5"].extra_columns == {"template": 1}
    assert get_column_value(dataset.by_id["5"], "Template") == "1"
    assert get_solved_ids(replies) == {"0", "20"}
    assert not dataset.has_texts and not dataset.has_answers


def test_problems_without_texts_are_no_duplicates_and_have_no_pool(load_log):
    dataset, _ = load_log(build_rows("a", 2), None)
    assert not any(count_duplicates(dataset).values())
    [split] = draw_splits(dataset, 1, test_size=5)
    assert (len(split.kb), len(split.test), split.pool) == (4, 5, [])


def test_compute_replies_digest_ignores_other_models_and_row_order(load_log):
    dataset, replies = load_log(build_rows("a", 2), "a")
    for seed in range(5):
        rows = Random(seed).sample(build_rows("a", 2) + build_rows("b", 3), 80)
        larger_dataset, same_replies = load_log(rows, "a")
        assert larger_dataset.digest == dataset.digest
        assert compute_replies_digest(same_replies) == compute_replies_digest(replies)
        assert compute_replies_digest(load_log(rows, "b")[1]) != compute_replies_digest(replies)


def test_compute_replies_digest_is_stable(load_log):
    assert compute_replies_digest(load_log(build_rows("a", 2), "a")[1]).startswith(
        "46fd6cff42de00cd"
    )


def test_load_reply_log_parses_file_once_for_all_models(tmp_path, monkeypatch):
    path, paths_read = (
        write_jsonl(tmp_path / "l.jsonl", build_rows("b", 2) + build_rows("a", 3)),
        [],
    )

    def record_and_read(path, required, read_table=reply_log.read_table):
        paths_read.append(path)
        return read_table(path, required)

    monkeypatch.setattr(reply_log, "read_table", record_and_read)
    assert list_reply_models(path, "correct=ok") == []
    assert list_reply_models(path, REPLY_COLUMNS) == ["b", "a"]
    for model in "ab":
        dataset = load_dataset(path, replies=path, reply_columns=REPLY_COLUMNS)
        assert len(read_replies(path, dataset, REPLY_COLUMNS, model)) == 40
    assert paths_read == [path]
    write_jsonl(path, build_rows("c", 2) + build_rows("a", 3))
    assert list_reply_models(path, REPLY_COLUMNS) == ["c", "a"]


def test_read_replies_joins_log_by_ids_of_several_columns(load_log, tmp_path):
    rows = [
        {"model": model, "id": 1, "source": 7, "variation": kind, "ok": kind == model}
        for model in ("original", "reworded")
        for kind in ("reworded", "original")
    ]
    dataset, replies = load_log(rows, "reworded", "id=source+variation,group=source")
    assert dataset.by_id["7-reworded"].variant_of == "7-original"
    assert get_solved_ids(replies) == {"7-reworded"}
    other_log = write_jsonl(tmp_path / "other.jsonl", rows[:2])
    replies = read_replies(other_log, dataset, "correct=ok,id=source+variation")
    assert get_solved_ids(replies) == {"7-original"}


def test_load_dataset_matches_log_without_ids_by_text(load_log):
    rows = [
        {"model": model, "q": text, "answer": 1, "response": f"{model} {text}"}
        for model, texts in [("a", "xyx"), ("b", "yxx")]
        for text in texts
    ]
    dataset, replies = load_log(rows, "b", "text=q", "model=model")
    assert dataset.texts == ["x", "y", "x"]
    assert [replies[problem.id][0].text for problem in dataset.problems] == ["b x", "b y", "b x"]


def test_load_dataset_drops_answer_column_that_varies_by_model(load_log):
    rows = [{"model": model, "id": 1, "answer": model, "ok": 1} for model in "12"]
    assert not load_log(rows, "1", None)[0].has_answers


@pytest.mark.parametrize(
    ("change", "model", "reply_columns", "message"),
    [
        (
            {"template": 9},
            "a",
            REPLY_COLUMNS,
            "line 41: the id '0' has '9' in the column 'template', but '0' in line 1",
        ),
        ({"model": ""}, "a", REPLY_COLUMNS, "line 41: the model is empty"),
        ({"model": "a"}, "a", REPLY_COLUMNS, "line 41: duplicate id '0'.*sample=row"),
        ({}, "c", REPLY_COLUMNS, "has no model 'c'; give --model one of a, b"),
        ({}, None, REPLY_COLUMNS, "holds 2 models"),
        ({}, "a", "correct=ok", "duplicate id '0'.*--reply-columns model=model"),
    ],
)
def test_read_replies_rejects_inconsistent_log(load_log, change, model, reply_columns, message):
    rows = [*build_rows("a", 2), build_rows("b", 2)[0] | change]
    with pytest.raises(MathsimError, match=message):
        load_log(rows, model, reply_columns=reply_columns)


def test_load_dataset_rejects_log_without_ids_or_texts(load_log):
    with pytest.raises(MathsimError, match="neither ids nor texts"):
        load_log([{"model": model, "ok": 1} for model in "ab"], "a", None)


def test_load_dataset_merges_repeated_ids_only_in_log(tmp_path):
    path = write_jsonl(tmp_path / "p.jsonl", [{"id": 1, "text": "a", "answer": 1}] * 2)
    with pytest.raises(MathsimError, match="duplicate id '1'"):
        load_dataset(path)


@pytest.mark.slow
def test_read_replies_gives_published_math_accuracy():
    path, reply_columns = (
        require_shared_data("math_deepseekmath_instruct.jsonl.gz"),
        "correct=source_verdict",
    )
    dataset = load_dataset(path, replies=path, reply_columns=reply_columns)
    assert (len(dataset.problems), len(dataset.by_archetype)) == (5000, 7)
    assert len(get_solved_ids(read_replies(path, dataset, reply_columns))) == 2341


def test_load_dataset_ignores_differences_of_typing_between_log_rows(load_log):
    rows = [
        {"model": model, "id": number, "g": group, "variation": kind, "ok": 1}
        for model, number, group, kind in [
            ("a", 1, "11", "Original."),
            ("a", 2, "１１", "reworded"),
            ("b", 1, "11", "original"),
        ]
    ]
    dataset, _ = load_log(rows, "a", "group=g")
    assert [problem.variant_of for problem in dataset.problems] == [None, "1"]
