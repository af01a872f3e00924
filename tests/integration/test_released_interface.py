"""The Python names and the flags that the docs of earlier releases show."""

import inspect
import json

import pytest

import mathsim_utils
from mathsim_utils.cli import main
from tests.support.paths import FORMAT_1_DIRECTORY

FORMAT_3 = FORMAT_1_DIRECTORY.with_name("format-3")


def test_public_functions_keep_their_released_parameters():
    released_parameters = {
        "evaluate_retriever": ["retriever", "dataset", "annotated", "splits", "seed", "limit"],
        "grade": ["response", "gold", "finish"],
        "load_dataset": ["dataset", "columns"],
        "load_run": ["folder"],
        "similar": ["text", "dataset", "k", "model", "columns"],
        "solve": ["program", "seconds"],
    }
    assert {"MathsimError", *released_parameters} <= set(mathsim_utils.__all__)
    for name, arguments in released_parameters.items():
        signature = inspect.signature(getattr(mathsim_utils, name))
        assert list(signature.parameters)[: len(arguments)] == arguments


@pytest.mark.slow
def test_commands_without_a_model_keep_their_released_flags(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_command(command):
        assert main(command.split()) == 0
        return capsys.readouterr().out

    run_command("generate fresh.jsonl --seed 1 --size 12")
    counts = json.loads(run_command("dataset fresh.jsonl --json --audit --export copy.jsonl"))
    rows = [json.loads(line) for line in (tmp_path / "copy.jsonl").read_text().splitlines()]
    assert counts["problems"] == len(rows) == len(counts["audit"]["confirmed"])

    (tmp_path / "first.pl").write_text(rows[0]["program"])
    value = float(run_command("solve first.pl --seconds 30"))
    (tmp_path / "graded.csv").write_text(f"response,gold\nIt is {value}.,{rows[0]['answer']}\n")
    assert json.loads(run_command("grade graded.csv"))["is_correct"]

    table = run_command(
        f"compare {FORMAT_3}/runs/four {FORMAT_1_DIRECTORY}/runs/four --out compared"
    )
    assert table.count("SmolLM2-135M-Instruct") >= 2 and (tmp_path / "compared/table.tex").exists()
