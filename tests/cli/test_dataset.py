import json

import pytest

from mathsim_utils.cli import main
from tests.support.tables import LAYOUTS_2


def run_failing_command(capsys, *arguments):
    assert main(list(map(str, arguments))) != 0
    return capsys.readouterr().err


@pytest.mark.parametrize("name", ["out.jsonl", "queries.jsonl"])
def test_dataset_export_never_overwrites_or_writes_partially(tmp_path, capsys, name):
    command = [
        "dataset",
        str(LAYOUTS_2 / "problems.jsonl"),
        "--export",
        str(tmp_path / "out.jsonl"),
    ]
    command += ["--export-beir", str(tmp_path)]
    (existing_file := tmp_path / name).write_text("my work")
    assert f"would overwrite {existing_file}" in run_failing_command(capsys, *command)
    assert list(tmp_path.iterdir()) == [existing_file] and existing_file.read_text() == "my work"
    existing_file.unlink()
    assert main(command) == main(command) == 0


@pytest.mark.parametrize(
    ("name", "text"), [("bank.txt", 'One, "two?\nThree?\n'), ("bank.csv", "text\nOne?\nThree?\n")]
)
def test_dataset_reads_bank_and_its_export(tmp_path, capsys, name, text):
    (tmp_path / name).write_text(text)
    for source in (name, "export.jsonl"):
        main(["dataset", str(tmp_path / source), "--json", "--export", f"{tmp_path}/export.jsonl"])
        output = capsys.readouterr()
        assert json.loads(output.out)["problems"] == 2 and "but not run" in output.err


def test_dataset_reports_unreadable_answer(tmp_path, capsys):
    (tmp_path / "p.csv").write_text("text,answer\nHalf?,2-Jan\n")
    assert "is a date" in run_failing_command(capsys, "dataset", tmp_path / "p.csv")


def test_dataset_reads_reply_log_and_lists_its_models(tmp_path, capsys):
    (path := tmp_path / "log.csv").write_text("model,id,ok\na,1,yes\na,2,no\nb,1,no\nb,2,\n")
    main(["dataset", str(path), "--reply-columns", "correct=ok,model=model", "--json"])
    summary = json.loads(capsys.readouterr().out)
    assert (summary["problems"], summary["repeats"], summary["models"]) == (2, 0, ["a", "b"])


@pytest.mark.slow
def test_dataset_lists_golds_that_cannot_be_graded(tmp_path, capsys):
    (path := tmp_path / "p.csv").write_text("text,answer\na,1\nb,east\nc,\\frac{1}{\n")
    main(["dataset", str(path), "--json"])
    summary = json.loads(capsys.readouterr().out)
    assert (summary["not_numeric"], summary["not_gradable"]) == (2, ["3"])
