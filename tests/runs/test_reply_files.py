"""A run stores each reply once, and adding a result does not read the others again."""

from pathlib import Path

import pandas as pd
import pytest

from mathsim_utils.evaluate.results import Result
from mathsim_utils.runs.manifest import Manifest
from mathsim_utils.runs.run import Run
from mathsim_utils.runs.writer import store_result, write_manifest
from tests.support.jsonl import read_jsonl

MANIFEST = Manifest(model="m", dataset="d", dataset_digest="0", seed=0, n_test=1, n_kb=0)


def build_rows(count):
    return [
        {
            "id": f"p{index}",
            "response": f"Reply number {index}.\n\u00e9",
            "finish": "stop",
            "tokens": index or None,
            "reasoning": None,
            "request": f"request {index}",
            "extracted": str(index),
        }
        for index in range(count)
    ]


def build_result(count, is_custom=False):
    tables = {"replies": pd.DataFrame(build_rows(count))}
    return Result(name="solving", reply_count=count, is_custom=is_custom, tables=tables)


@pytest.fixture
def directory(tmp_path):
    return write_manifest(tmp_path, MANIFEST)


def test_store_result_writes_each_reply_once(directory):
    for count in range(1, 21):
        store_result(directory, build_result(count))
    assert not any("Reply number" in path.read_text() for path in directory.glob("results/*/*"))
    assert sum(len(read_jsonl(path)) for path in directory.glob("replies/*")) == 20
    assert read_jsonl(directory / "replies.jsonl") == build_rows(20)
    run = Run(directory)
    for result in run.results_by_id.values():
        expected = pd.DataFrame(build_rows(result.reply_count))
        pd.testing.assert_frame_equal(result.tables["replies"], expected)
    assert run.load_replies()["request 7"].text == build_rows(8)[7]["response"]


def test_store_result_is_idempotent(directory):
    assert store_result(directory, build_result(3)) == store_result(directory, build_result(3))
    assert len(list(directory.glob("replies/*"))) == len(Run(directory).results_by_id) == 1


def test_store_result_does_not_reread_stored_tables(directory, monkeypatch):
    for count in (1, 2, 3, 3):
        store_result(directory, build_result(count))
    read_paths, open_path = [], Path.open

    def record_open(path, *arguments, **options):
        read_paths.append(path)
        return open_path(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", record_open)
    store_result(directory, Result(name="dataset"))
    assert read_paths and not [path for path in read_paths if path.suffix == ".jsonl"]


def test_load_replies_excludes_custom_results(directory):
    store_result(directory, build_result(3, is_custom=True))
    store_result(directory, build_result(1))
    assert list(Run(directory).load_replies()) == ["request 0"]
