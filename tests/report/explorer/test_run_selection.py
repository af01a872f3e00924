"""Listing runs by name."""

import shutil

import pytest
from bs4 import BeautifulSoup

from mathsim_utils import MathsimError
from mathsim_utils.report.explorer import named_runs, open_run, show_runs
from tests.support.explorer import SOLVER_RUN
from tests.support.paths import FORMAT_1_DIRECTORY


def read_table(html):
    rows = BeautifulSoup(html, "html.parser")("tr")
    header, *body = ([cell.text for cell in row(["th", "td"])] for row in rows)
    return {row[0]: dict(zip(header, row, strict=True)) for row in body}


def test_open_run_says_when_it_opens_published_run(pop_html, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(MathsimError, match="there is no directory .*rusn"):
        open_run(out="rusn")
    assert open_run().name.startswith("published/") and "There is no directory" in pop_html()


def test_named_runs_starts_paths_in_project(user_runs, no_published_runs, tmp_path, monkeypatch):
    shutil.copytree(user_runs.directory, tmp_path / "runs" / "mine")
    (tmp_path / "notebooks").mkdir()
    monkeypatch.chdir(tmp_path / "notebooks")
    expected = named_runs(tmp_path / "runs")
    assert list(expected) == ["mine/thirds", "mine/evens", "mine/twice (2 samples)"]
    for path in ("runs", "runs/", "./runs", "runs/mine", "../runs/mine"):
        assert named_runs(path) == expected
    with pytest.raises(MathsimError, match=f"there is no directory {tmp_path}/runs/yours"):
        named_runs("runs/yours")


def test_show_runs_omits_recall_at_10_for_small_kb(pop_html):
    show_runs(FORMAT_1_DIRECTORY / "runs")
    table = read_table(pop_html())
    row = table["four/all-MiniLM-L6-v2"]
    assert row["Recall@10"] == "" and "%" in row["Recall@1"]
    assert "%" in table[SOLVER_RUN]["Recall@10"]


def test_show_runs_leads_with_whole_dataset(pop_html, user_runs, no_published_runs):
    show_runs(user_runs.directory)
    _, (title, accuracy), (test_title, _) = read_table(pop_html())["mine/thirds"].items()
    assert title == "Accuracy, all 40 problems" and accuracy.startswith("35.0%")
    assert test_title == f"Accuracy, test split of {len(user_runs.test_numbers)}"
