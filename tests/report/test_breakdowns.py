"""Accuracy by class and by a `--group-by` column."""

from mathsim_utils.evaluate.solving.breakdowns import score_accuracy_by
from mathsim_utils.report.breakdowns import build_breakdown_tables, get_breakdowns
from mathsim_utils.report.chapters import solving
from mathsim_utils.report.numeric_tables import build_numeric_table
from mathsim_utils.report.terminal import format_terminal_report


def test_get_breakdowns_reaches_every_report_with_all_graded_problems(store_run, capture_html):
    stored = store_run(["correct", "wrong", "correct", "correct"] * 6, 4, limit=5, group_by="level")
    run = stored.study.store(score_accuracy_by(stored.attempts, stored.study.split, ["level"]))
    tables = build_breakdown_tables({"mine": run})
    values = {
        column: {row: cell.split()[0] for row, cell in table["mine"].items()}
        for column, table in tables.items()
    }
    assert values == {
        "class": {"k0 (6)": "100.0%", "k1 (6)": "0.0%", "k2 (6)": "100.0%", "k3 (6)": "100.0%"},
        "level": {"L0 (12)": "100.0%", "L1 (12)": "50.0%"},
    }
    chapter = capture_html((solving.show_accuracy_by_label, run))
    assert "k1 (6) 0.0%" in chapter.img["alt"]
    for text in (format_terminal_report([run]), chapter.text):
        assert "L1 (12) 50.0%" in " ".join(text.split())
    assert build_numeric_table({"mine": run}).loc[0, "accuracy_by/level/L1"] == 0.5


def test_get_breakdowns_omits_an_incomplete_list_of_classes(store_run):
    assert get_breakdowns(store_run(["correct"] * 60, 30).run) == {}
