"""Publishing runs to a copy of the book."""

import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from mathsim_book.publishing import publish_runs
from mathsim_book.roles import load_role, load_roles
from mathsim_utils import MathsimError
from mathsim_utils.runs.manifest import Manifest
from mathsim_utils.runs.publishing import stage_run
from mathsim_utils.runs.run import Run
from mathsim_utils.runs.selection import select_runs
from mathsim_utils.runs.writer import store_result, write_manifest
from tests.support.paths import REPOSITORY_ROOT


@pytest.fixture
def book_directory(tmp_path):
    return shutil.copytree(
        REPOSITORY_ROOT / "book", tmp_path / "book", ignore=shutil.ignore_patterns("__pycache__")
    )


def read_files(directory, pattern="*"):
    return {
        path.relative_to(directory): path.read_bytes()
        for path in directory.rglob(pattern)
        if path.is_file()
    }


def copy_run(
    run, output_directory, name, result_names=None, model=None, edit_manifest=lambda manifest: None
):
    """Write a new run with the results of `run`, or with those in `result_names`."""
    manifest = json.loads(run.manifest.model_dump_json())
    edit_manifest(manifest)
    manifest["model"] = model or manifest["model"]
    if model:  # another model has embeddings of its own
        manifest["embeddings"]["identity"]["revision"] = name
    for role_name in run.manifest.sources:
        manifest[role_name]["name"] = manifest["model"]
    directory = write_manifest(
        output_directory / "nlp4plp" / name / f"seed0-{name}", Manifest(**manifest)
    )
    for result in result_names or run.results:
        store_result(directory, run.results[result])
    return Run(directory)


@pytest.mark.kernel
def test_publish_script_adds_runs_without_code_changes(book_directory, tmp_path):
    output_directory, original_files = tmp_path / "runs", read_files(book_directory, "*.py")
    server_identity = {
        "endpoint": "http://gpu7.example.org:8000/v1",
        "served_model": "/home/me/fifth",
    }
    copy_run(
        load_role("middle"),
        output_directory,
        "fifth",
        model="/home/me/fifth",
        edit_manifest=lambda manifest: manifest["replies"].update(identity=server_identity),
    )
    copy_run(
        load_role("middle"),
        output_directory,
        "again",
        edit_manifest=lambda manifest: manifest["replies"]["identity"].update(dtype="int8"),
    )
    for index, run in enumerate(load_roles("checkpoints").values()):
        copy_run(
            run,
            output_directory,
            f"second{index}",
            model=f"second/{index}",
            edit_manifest=lambda manifest: manifest["fine_tuning"].update(target="answer"),
        )
    process = subprocess.run(
        [sys.executable, book_directory / "publish.py", output_directory],
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    runs, previous_runs = (
        set(pd.read_csv(directory / "exports/scores.csv").query("dataset == 'nlp4plp'")["run"])
        for directory in (book_directory, REPOSITORY_ROOT / "book")
    )
    assert len(runs) == len(previous_runs) + 6
    assert {
        "fifth",
        "SmolLM2-360M-Instruct, int8",
        "SmolLM2-135M-Instruct, answer step 888",
    } <= runs
    assert (book_directory / "chapters/07_comparison.ipynb").read_text().count(
        "Across checkpoints"
    ) == 2
    assert read_files(book_directory, "*.py") == original_files and sorted(
        path.name for path in tmp_path.iterdir()
    ) == ["book", "runs"]
    assert [
        path
        for path, content in read_files(book_directory).items()
        if b"gpu7" in content or b"/home/me" in content
    ] == []


@pytest.mark.kernel
def test_publish_runs_leaves_book_unchanged_on_failure(book_directory, tmp_path, monkeypatch):
    def raise_claim_error(*args, **kwargs):
        raise MathsimError("a claim is no longer true")

    monkeypatch.setattr("mathsim_book.pages.execute_notebook", raise_claim_error)
    original_files = read_files(book_directory)
    with pytest.raises(MathsimError, match="no longer true"):
        publish_runs(
            [copy_run(load_role("middle"), tmp_path / "runs", "new", model="new").directory],
            book_directory,
        )
    assert read_files(book_directory) == original_files and sorted(
        path.name for path in tmp_path.iterdir()
    ) == [
        "book",
        "runs",
    ]


@pytest.mark.parametrize(
    "result_names", [["retrieval"], ["solving"]], ids=["retrieval alone", "no forced answers"]
)
def test_stage_run_keeps_published_results_with_partial_run(result_names, book_directory, tmp_path):
    published, count = load_role("large"), len(select_runs(book_directory / "published"))
    directory = stage_run(
        copy_run(published, tmp_path / "runs", "part", result_names), book_directory / "published"
    )
    assert {"solving", "forced", "structure"} < Run(directory).results.keys() and Run(
        directory
    ).scores == published.scores
    assert (
        directory.name == published.directory.name
        and len(select_runs(book_directory / "published")) == count
    )


def test_stage_run_rejects_regrading_that_drops_forced_answers(book_directory, tmp_path):
    run = copy_run(load_role("large"), tmp_path / "runs", "regraded", ["solving"])
    solving = run.results["solving"]
    regraded = solving.model_copy(update={"settings": solving.settings | {"grade": 99}})
    store_result(run.directory, regraded)
    with pytest.raises(MathsimError, match="would be lost"):
        stage_run(Run(run.directory), book_directory / "published")


def test_stage_run_merges_arms_without_copying_replies(book_directory, tmp_path):
    published = load_role("middle")
    result, table = published.results["examples"], published.get_table("examples")
    run = copy_run(published, tmp_path / "runs", "arm", ["retrieval"])
    rows = table[table["arm"] == "small_word_probe"].assign(arm="best")
    tables = {"examples": rows, "example_replies": rows[["arm", "id"]].assign(response="quoted")}
    store_result(run.directory, result.model_copy(update={"scores": [], "tables": tables}))
    staged = Run(stage_run(Run(run.directory), book_directory / "published"))
    arms = staged.summary["examples"]["arms"]
    assert arms.pop("best")["minus_small_word_probe"][0] == 0
    assert arms == published.summary["examples"]["arms"]
    assert staged.get_table("example_replies") is None
