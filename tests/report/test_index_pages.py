"""The first page of a user's book, and that of each run."""

import re

import pytest

from mathsim_utils.evaluate.results import Result
from mathsim_utils.experiments.registry import PHASES
from mathsim_utils.report.book.index_pages import (
    get_page_directory,
    render_index_page,
    render_run_page,
)
from mathsim_utils.report.terminal import format_terminal_report
from mathsim_utils.runs.selection import label_runs, select_runs
from tests.support.notebooks import render_page_text


@pytest.fixture(autouse=True)
def skip_rasterizing(monkeypatch):
    monkeypatch.setattr("mathsim_utils.report.plots.figures.render_png", lambda figure: b"")


def render_text(runs):
    return render_index_page(runs).replace("\\", "")


def test_render_index_page_opens_a_quick_run_with_the_story(quick_run):
    text = render_text({"mine": quick_run})
    title, finding, figure, *_ = text.split("\n\n")
    assert title == "# Your results" and "the embedding of mine follows the story" in finding
    assert "<figure>" in figure and "easy tier" in figure and text.count("<img") == 1
    frequency = f"{quick_run.get_recall('frequency', 'text_only').value:.1%}"
    assert re.search(rf"for the probe;.* {frequency} \S+ \S+ for frequency", text)
    terminal = format_terminal_report([quick_run])
    assert re.search(rf"by a probe.*\n.*\n +baseline: frequency +{frequency}", terminal)
    assert "Skipped" not in text and "SmolLM2" not in text


def test_render_index_page_explains_a_quick_runs_terms_figure_and_next_command(quick_run):
    text = render_text({"mine": quick_run})
    for term in ("story", "archetype", "partner", "Recall@k", "probe", "frequency", "Kappa"):
        assert f"**{term}**" in text
    assert "its bar a 95% interval" in text and "15 minutes to two hours" in text
    assert "Change `--model`" in text and "mathsim run --dataset builtin-2\n```" in text


def test_render_index_page_does_not_suggest_another_model_for_a_replies_file(store_run):
    text = render_text({"mine": store_run(["correct", "wrong"] * 6, quick=True).run})
    assert "makes the full run" in text and "Change `--model`" not in text


def test_render_index_page_compares_models_and_lists_skipped_phases(store_run, tmp_path):
    first = store_run(["correct", "wrong"] * 12, 3, model="first").run
    study = store_run(["correct"] * 24, 3, model="second").study
    reason = PHASES["retrieval"].get_skip_reason(study.inputs)
    second = study.store(Result(name="retrieval", skipped=reason))
    text = render_text(label_runs([first, second]))
    headline = text.split("\n\n")[1]
    assert headline.startswith("second has the highest accuracy on all 24 problems, 100.0%")
    assert "ahead of first (paired difference: 50.0" in headline
    assert re.search("<th>first</th>.*<th>second</th>", text) and text.count("<img") == 1
    assert "**Skipped retrieval:** there are no embeddings of second; give --embeddings" in text
    assert "**Skipped retrieval and structure:** not run" in text
    assert f"mathsim compare {tmp_path / 'runs/own'} --out paper" in text


def test_render_index_page_mentions_no_unmeasured_metric(store_run, tmp_path):
    runs = label_runs(
        store_run(["correct", outcome] * 6, model=outcome).run for outcome in ("correct", "wrong")
    )
    text = render_page_text("comparison", {"out": tmp_path / "runs"}, tmp_path)
    assert "wrong minus correct -50.0" in text
    text += (tmp_path / "runs/comparison/table1.md").read_text() + render_text(runs)
    assert not re.search("archetype|recall|embedding|kappa", text, re.IGNORECASE)


def test_get_page_directory_separates_runs_with_one_directory_name(store_run, tmp_path):
    store_run(["correct"] * 6, out=tmp_path / "runs/a")
    study = store_run(["correct"] * 6, out=tmp_path / "runs/b").study
    study.store("dataset", study.split)
    runs = label_runs(select_runs(tmp_path / "runs"))
    first, second = runs.values()
    assert first.directory.name == second.directory.name
    assert list(runs) == ["mine, run 1", "mine, run 2"]
    links = re.findall(r"\]\((seed.*)/index.md\)", render_index_page(runs))
    assert links == [get_page_directory(run, runs) for run in (first, second)]
    assert len(set(links)) == 2 and "/runs/b/" in render_run_page("mine", second)
