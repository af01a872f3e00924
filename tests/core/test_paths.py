"""The meaning of a relative path in a notebook."""

from pathlib import Path

import pytest

from mathsim_utils import load_run, start_study
from mathsim_utils.core.paths import resolve_notebook_input, resolve_notebook_path
from tests.support.jsonl import write_jsonl
from tests.support.synthetic_runs import build_problem_rows


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Create a project, and change to its `notebooks/` as JupyterLab does."""
    for directory in ("notebooks/both", "notebooks/local", "both", "runs", "gsm8k"):
        (tmp_path / "project" / directory).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project/notebooks")
    return tmp_path / "project"


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("./runs/", "runs"),
        ("new", "new"),
        ("both", "both"),
        (".", "."),
        ("local", "notebooks/local"),
        ("../runs", "runs"),
        ("../new", "new"),
    ],
)
def test_resolve_notebook_path_starts_in_project(project, path, expected):
    assert resolve_notebook_path(path) == project / expected
    assert resolve_notebook_path(project / expected) == project / expected


def test_resolve_notebook_input_keeps_names(project):
    assert resolve_notebook_input("both") == str(project / "both")
    for name in ("gsm8k", "openai-community/gpt2", ""):
        assert resolve_notebook_input(name) == name


def test_resolve_notebook_path_changes_nothing_elsewhere(project, monkeypatch):
    monkeypatch.chdir(project)
    assert resolve_notebook_path("new") == Path("new")
    assert resolve_notebook_input("./both") == "./both"


def test_start_study_stores_where_load_run_reads(project):
    rows = build_problem_rows(4)
    write_jsonl(project / "problems.jsonl", rows)
    write_jsonl(project / "replies.jsonl", [{"id": row["id"], "response": "1"} for row in rows])
    parameters = {"dataset": "problems.jsonl", "replies": "replies.jsonl", "out": "myruns"}
    assert project / "myruns" in start_study("solving", parameters).run.directory.parents
    assert len(load_run("myruns")) == 4
