"""Which runs are compared, under which labels, and which one is said to be ahead."""

import numpy as np
import pytest

from mathsim_utils.report.accuracy_recall_tables import build_correlation_table
from mathsim_utils.report.comparison import describe_leaders, select_runs_with_accuracy_and_recall
from mathsim_utils.report.plots.runs import plot_runs
from mathsim_utils.runs.differences import compute_run_differences
from mathsim_utils.runs.selection import (
    append_published_runs,
    group_comparable_runs,
    label_runs,
    select_runs,
)
from mathsim_utils.study.study import Study


def test_group_comparable_runs_separates_splits(store_run, tmp_path):
    first = store_run(["correct"] * 3 + ["failed"], model="first").run
    second = store_run(["correct", "wrong", "wrong", "correct"], model="second").run
    reseeded = store_run(["correct"] * 4, model="other", seed=1).run
    limited = store_run(["correct"] * 4, model="other", limit=3).run
    groups = [list(group) for group in group_comparable_runs(select_runs(tmp_path / "runs"))]
    assert sorted(groups) == [["first", "second"], ["other"], ["other"]]
    assert compute_run_differences(first, second)["accuracy"].value == pytest.approx(2 / 3)
    assert "accuracy" not in compute_run_differences(first, reseeded)
    assert list(label_runs([reseeded, limited])) == ["other, seed 1", "other, seed 0"]


def test_describe_leaders_reports_a_tie(store_run):
    first = store_run(["correct", "wrong"] * 2, model="a").run
    second = store_run(["wrong", "correct"] * 2, model="b").run
    expected = "a and b tie for the highest accuracy on all 4 problems, 50.0%."
    assert describe_leaders(label_runs([first, second])) == expected
    assert describe_leaders(label_runs([first])) == ""


def test_describe_leaders_names_no_winner_against_a_paired_difference_of_zero(store_run):
    partial = store_run(["correct"] * 2 + ["failed"] * 6, model="partial").run
    complete = store_run(["correct"] * 4 + ["wrong"] * 4, model="complete").run
    text = describe_leaders(label_runs([complete, partial]))
    assert text.startswith("partial is not shown to be ahead of complete")
    assert "paired difference: 0.0" in text and "(2 of 8 graded)" in text


def test_describe_leaders_needs_a_lead_over_every_run(store_run):
    """`best` is ahead of the runner-up, but shares only two problems with the last run."""
    outcomes = {
        "best": ["correct"] * 39 + ["wrong"],
        "second": ["correct"] * 24 + ["wrong"] * 16,
        "last": ["failed"] * 38 + ["correct", "wrong"],
    }
    runs = [store_run(outcomes[name], model=name).run for name in outcomes]
    assert describe_leaders(label_runs(runs[:2])).startswith("best has the highest accuracy")
    assert describe_leaders(label_runs(runs)).startswith("best is not shown to be ahead of last")


@pytest.mark.parametrize("source", [pytest.param("model", marks=pytest.mark.slow), "file"])
def test_collect_metrics_credits_a_shared_embedder_to_no_solver(source, store_run, request):
    parameters = {"vectors": np.eye(3)[np.arange(24) % 3]}
    if source == "model":
        parameters = {"embeddings_model": request.getfixturevalue("make_tiny_model")("llama")}
    runs = label_runs(
        store_run(["correct", outcome] * 12, 3, model=outcome, **parameters).run
        for outcome in ("correct", "wrong")
    )
    assert describe_leaders(runs).startswith("correct has the highest accuracy")
    assert "Recall" not in describe_leaders(runs)
    assert select_runs_with_accuracy_and_recall(runs) == {}
    assert build_correlation_table(runs).empty
    rows = [label.get_text() for label in plot_runs(runs).axes[0].get_yticklabels()]
    embedder = "llama-0" if source == "model" else "the embeddings of correct and wrong"
    assert [" ".join(row.split()) for row in rows] == ["correct", "wrong", embedder]


def test_plot_runs_draws_kappa_beside_chance(store_run):
    run = store_run(["correct", "correct", "wrong"] * 8, 6).run
    kappa_axes = plot_runs({"mine": run}).axes[1]
    [chance] = [line for line in kappa_axes.lines if line.get_label() == "chance"]
    assert kappa_axes.get_xlabel().startswith("All-pairs kappa")
    assert list(chance.get_xdata()) == [0, 0] and kappa_axes.get_xlim()[0] < 0
    assert list(kappa_axes.containers[0].lines[0].get_xdata()) == [1]


@pytest.mark.slow
def test_label_runs_marks_a_published_run(quick_run):
    mine, published = label_runs(append_published_runs([quick_run]))
    assert mine == "mine" and published.endswith(", published")


def test_label_runs_numbers_the_versions_of_a_file_by_age(store_run):
    old = store_run(["wrong"] * 6, file_name="old.jsonl").run
    new = store_run(["correct"] * 6, file_name="new.jsonl").run
    edited = store_run(["correct", "wrong"] * 3, file_name="new.jsonl").run
    expected = {
        "mine, replies from old.jsonl": old,
        "mine, replies from new.jsonl, version 1 of its replies": new,
        "mine, replies from new.jsonl, version 2 of its replies": edited,
    }
    assert label_runs([old, new, edited]) == label_runs([edited, new, old]) == expected


@pytest.mark.slow
def test_label_runs_numbers_prompts_that_start_alike(store_run, make_tiny_model, tmp_path):
    dataset = store_run(["correct"] * 6).study.settings.dataset
    parameters = {"dataset": dataset, "model": make_tiny_model("llama"), "out": tmp_path}
    prompts = [f"Think long and hard about it, and then answer {end}: {{problem}}" for end in "AB"]
    runs = [Study.from_parameters(parameters | {"prompt": prompt}).run for prompt in prompts]
    assert list(label_runs(runs)) == ["llama-0, prompt 1", "llama-0, prompt 2"]
