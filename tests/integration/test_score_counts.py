"""Every reported score states the problems that it rests on."""

import pandas as pd
import pytest

from mathsim_utils import load_run
from mathsim_utils.cli import main
from mathsim_utils.report.plots.runs import plot_runs
from mathsim_utils.report.terminal import format_terminal_report
from mathsim_utils.study.inputs import load_inputs
from tests.support.counting_task import ROWS, write_replies
from tests.support.jsonl import write_jsonl
from tests.support.runs import run_solving_phase


def compare_runs(directory, output_directory):
    assert main(["compare", str(directory), "--out", str(output_directory)]) == 0
    markdown = (output_directory / "table.md").read_text().replace("\\", "")
    return markdown, pd.read_csv(output_directory / "table.csv")


@pytest.mark.slow
def test_accuracy_is_reported_with_the_graded_count(counting_parameters, counting_server, tmp_path):
    counting_server.rejects = lambda number, body: number % 2
    parameters = counting_parameters | {"endpoint": counting_server.url, "limit": 20}
    run = run_solving_phase(parameters)
    graded_count = sum(index % 2 == 0 for index in load_inputs(parameters).split.test)
    assert (run.summary["accuracy"], run.summary["n_graded"]) == (1, graded_count)
    markdown, table = compare_runs(run.directory, tmp_path)
    [tick_label] = plot_runs({"m": run}).axes[0].get_yticklabels()
    for text in (markdown, format_terminal_report([run]), tick_label.get_text().replace("\n", " ")):
        assert f"({graded_count} of 20 graded)" in text
    assert f"({graded_count} of 20" in (tmp_path / "table.tex").read_text()
    assert table.loc[0, ["n_test", "n_graded"]].tolist() == [20, graded_count]


@pytest.mark.slow
def test_compare_labels_nested_runs_by_their_differences(counting_parameters, tmp_path):
    parameters = counting_parameters | {"replies": write_replies(tmp_path / "replies.jsonl")}
    run_solving_phase(parameters)
    parameters["out"] = tmp_path / "runs/a/b/c/d"
    run_solving_phase(parameters | {"limit": 12})
    write_jsonl(parameters["dataset"], [*ROWS[:-1], ROWS[-1] | {"text": "Edited"}])
    run_solving_phase(parameters)
    markdown, table = compare_runs(tmp_path / "runs", tmp_path)
    main_table = markdown.split("\n\n")[0]
    rows = [line for line in main_table.splitlines() if line.startswith("| mine")]
    assert len(rows) == 3 and sum("12 test problems" in row for row in rows) == 1
    for digest in table.query("n_test == 27")["dataset_digest"]:
        assert sum(f"version {digest[:6]}" in row for row in rows) == 1
    assert list(table["n_graded_all"]) == [30] * 3


def test_pass_at_n_counts_only_problems_with_every_sample(counting_parameters, counting_server):
    counting_server.model_index = 1
    counting_server.rejects = lambda number, body: number % 3 == 0 and body["seed"] % 2
    run = run_solving_phase(counting_parameters | {"endpoint": counting_server.url, "samples": 4})
    complete_count = (load_run(run.directory).groupby("id")["is_correct"].count() == 4).sum()
    score = run.get_score("solving", "model", "pass_at_n")
    assert (score.value, score.asked, score.graded) == (1, 27, complete_count)
    assert complete_count < 27
    [line] = [line for line in format_terminal_report([run]).splitlines() if "pass@4" in line]
    assert f"({complete_count} of 27 graded)" in line
