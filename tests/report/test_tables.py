"""Tables with a row for each run."""

import pandas as pd
import pytest

from mathsim_utils.report import tables
from mathsim_utils.report.findings import format_finding
from mathsim_utils.report.numeric_tables import build_numeric_table
from mathsim_utils.report.plots.runs import plot_runs
from mathsim_utils.runs.selection import (
    PUBLISHED,
    build_score_table,
    group_comparable_runs,
    label_runs,
    select_runs,
)
from tests.support.jsonl import write_jsonl
from tests.support.paths import DATA_DIRECTORY
from tests.support.runs import run_solving_phase

# It has no frequency baseline, and selected its layer behind an earlier leakage filter.
OLDER_RUN = DATA_DIRECTORY / "stored_runs/gpt2-on-builtin"


@pytest.fixture(scope="module")
def published_groups():
    return group_comparable_runs(select_runs(PUBLISHED))


def test_build_main_table_gives_a_partly_graded_run_its_baseline(store_run):
    complete = store_run(["wrong"] * 40, model="complete").run
    partial = store_run(["failed"] * 6 + ["wrong"] * 34, model="partial").run
    runs = label_runs([complete, partial])
    guesses = tables.build_main_table(runs)["Accuracy, all 40 problems"].filter(like="baseline")
    assert [cell.split()[0] for cell in guesses] == [f"{6 / 40:.1%}", f"{5 / 34:.1%}"]
    assert guesses.index[1].endswith("on the problems of partial")
    for run, cell in zip(runs.values(), guesses, strict=True):
        assert f"{cell} for always answering" in format_finding(run, "solving")
    assert not plot_runs(runs).legends  # no single line is the baseline of both


def test_build_main_table_omits_an_undefined_frequency_baseline():
    [group] = group_comparable_runs(select_runs(OLDER_RUN))
    assert "baseline: frequency" not in tables.build_main_table(group).index
    assert build_numeric_table(group)["frequency"].isna().all()


def test_build_difference_rows_pairs_both_accuracies_and_both_kappas(store_run):
    """In `blocks` an archetype decides the verdict, and in `mixed` it tells nothing."""
    mixed = store_run((["correct"] * 8 + ["wrong"] * 8) * 3, 8, model="mixed").run
    blocks = store_run((["correct"] * 6 + ["wrong"] * 2) * 6, 8, model="blocks").run
    row = tables.build_difference_rows(label_runs([mixed, blocks])).loc["blocks minus mixed"]
    expected = {
        title: format(scale * (blocks.summary[key] - mixed.summary[key]), precision)
        for title, key, scale, precision in (
            ("Accuracy, all 48 problems", "accuracy_all", 100, ".1f"),
            ("Accuracy, test split of 40", "accuracy", 100, ".1f"),
            ("All-pairs kappa", "kappa_all", 1, ".2f"),
            ("Partner kappa", "kappa", 1, ".2f"),
        )
    }
    assert {title: cell.split()[0] for title, cell in row.items()} == expected
    assert (expected["Accuracy, all 48 problems"], expected["All-pairs kappa"]) == ("25.0", "1.20")


@pytest.mark.slow
def test_build_numeric_table_agrees_with_the_summaries(published_groups):
    for group in published_groups:
        key_columns = ["run", "experiment", "method", "metric", "splits"]
        scores = build_score_table(group).set_index(key_columns)
        assert scores.index.is_unique and scores["value"].notna().all()
        numbers = build_numeric_table(group).set_index("model")
        for name, run in group.items():
            for key in ("accuracy", "inconsistency", "kappa", "recall_at_10"):
                cell, expected = numbers.loc[name, key], run.summary[key]
                assert pd.isna(cell) if expected is None else cell == expected
            if solving := run.summary.get("solving"):
                accuracy = solving["outcomes"]["correct"] / solving["graded"]
                assert accuracy == pytest.approx(run.summary["accuracy"])


@pytest.mark.slow
def test_build_layer_table_includes_only_runs_with_the_same_splits(published_groups):
    group = max(published_groups, key=len)
    table = tables.build_layer_table(group, 10)
    assert "SmolLM2-135M-Instruct, program step 888" in set(group) - set(table.index)
    assert tables.build_layer_table(label_runs(select_runs(OLDER_RUN)), 10).empty
    assert table.loc["baseline: chance", "Default embedding"] == f"{10 / 301:.1%}"
    scores = group["all-MiniLM-L6-v2"].summary["chosen_setting"]["scores"]["chosen setting"]
    cell = table.loc["all-MiniLM-L6-v2", "Chosen layer"]
    assert cell.startswith(f"{scores['recall_at_10'][0]:.1%}")


@pytest.mark.slow
def test_describe_unequal_conditions_names_different_token_limits(make_tiny_model, tmp_path):
    dataset = write_jsonl(tmp_path / "d.jsonl", [{"text": "What is 1?", "answer": 1}])
    parameters = {"model": make_tiny_model("llama"), "dataset": dataset, "out": tmp_path}
    runs = label_runs(run_solving_phase(parameters | {"max_new_tokens": limit}) for limit in (2, 3))
    assert list(runs) == ["llama-0, 2 tokens", "llama-0, 3 tokens"]
    assert tables.describe_unequal_conditions(runs).startswith(
        "The token budgets differ: 2 for llama-0, 2 tokens"
    )
