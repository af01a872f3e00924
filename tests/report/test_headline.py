"""Which accuracy and which kappa a run's reports lead with."""

import pytest

from mathsim_utils.report import headline, tables
from mathsim_utils.report.findings import format_finding
from mathsim_utils.report.plots.runs import plot_runs
from mathsim_utils.report.terminal import format_terminal_report
from mathsim_utils.runs.selection import PUBLISHED, select_runs


def get_scopes(run):
    return [accuracy.scope for accuracy in headline.get_accuracies(run)]


def test_get_accuracies_leads_everywhere_with_the_whole_dataset(store_run):
    """Only the 10 problems of the KB are failed, so the test split has 100%."""
    kb = store_run(["correct"] * 40, 10, model="first").study.split.kb
    run = store_run(["wrong" if index in kb else "correct" for index in range(40)], 10).run
    lines = [" ".join(line.split()) for line in format_terminal_report([run]).splitlines()]
    assert lines[2].startswith("Accuracy, all 40 problems 75.0%")
    assert lines[4].startswith("Accuracy, test split of 30 100.0%")
    finding = format_finding(run, "solving")
    assert "Accuracy on all 40 problems is 75.0%" in finding
    assert "On the test split of 30 it is 100.0%" in finding
    row = tables.build_main_table({"mine": run}).loc["mine"]
    assert list(row.index[:2]) == ["Accuracy, all 40 problems", "Accuracy, test split of 30"]
    assert [cell.split()[0] for cell in row[:2]] == ["75.0%", "100.0%"]
    assert plot_runs({"mine": run}).get_label().startswith("Accuracy, all 40 problems: mine 75.0%")


@pytest.mark.parametrize(
    ("missing_count", "expected"),
    [(2, ["all 40 problems", "test split of 20"]), (3, ["test split of 20"])],
)
def test_get_accuracies_needs_nearly_every_problem(store_run, missing_count, expected):
    split = store_run(["correct"] * 40, 4, model="first", test_size=20).study.split
    missing = sorted(set(range(40)) - {*split.test, *split.kb})[:missing_count]
    outcomes = [None if index in missing else "correct" for index in range(40)]
    run = store_run(outcomes, 4, test_size=20).run
    assert get_scopes(run) == expected
    assert (f"({40 - missing_count} of 40 graded)" in format_finding(run, "solving")) == (
        len(expected) == 2
    )


def test_get_accuracies_reports_a_test_split_that_is_the_dataset_once(store_run):
    assert get_scopes(store_run(["correct"] * 6).run) == ["all 6 problems"]


def test_get_accuracies_labels_a_run_on_the_test_split_alone():
    run = next(run for run in select_runs(PUBLISHED / "nlp4plp") if run.label == "SmolLM3-3B")
    assert get_scopes(run) == ["test split of 375"]


def test_describe_unparsable_golds_counts_them_beside_every_accuracy(store_run):
    test_indices = store_run(["correct"] * 20, 2, model="first").study.split.test
    run = store_run(["correct"] * 20, 2, unparsable=test_indices[:2]).run
    note = "The gold answer of 2 problems cannot be parsed (2 in the test split)"
    table = tables.build_main_table({"mine": run})
    for text in (
        format_terminal_report([run]),
        format_finding(run, "solving"),
        table.to_string() + tables.describe_main_table(table, {"mine": run}),
    ):
        assert "(18 of 20 graded)" in text and "(16 of 18 graded)" in text and note in text


def test_leads_with_all_pairs_only_where_that_kappa_has_more_pairs(store_run):
    outcomes = ["correct", "wrong"] * 5 + ["wrong", "correct"]
    triples, pairs = (store_run(outcomes, count).run for count in (4, 6))
    assert headline.leads_with_all_pairs(triples) and not headline.leads_with_all_pairs(pairs)
    assert format_finding(triples, "consistency").startswith("All-pairs kappa is")
    assert format_finding(pairs, "consistency").startswith("Partner kappa is")
    titles = tables.build_main_table({"mine": triples}).filter(like="kappa").columns
    assert list(titles) == ["All-pairs kappa", "Partner kappa"]
