"""The commands that run no notebook, and bad input to any."""

import json
import subprocess
import sys

import pytest

from mathsim_utils import load_dataset
from mathsim_utils.cli import main
from mathsim_utils.cli.arguments import build_parser
from mathsim_utils.data.split import draw_split
from tests.support.jsonl import write_jsonl


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --model ./no/such/model", "cannot find the model"),
        ("run --model .", "no config.json"),
        ("run --dataset nowhere", "there is no dataset"),
        ("run --dataset .", "no .pl files"),
        ("run --limit 0", "limit must be"),
        ("run --phases solve", "there is no phase"),
        ("run --preset none", "there is no preset"),
        ("run --endpoint localhost:1 --model m", "an endpoint is a URL"),
        ("run --endpoint http://user:secret@localhost/v1 --model m", "MATHSIM_API_KEY"),
        ("run --request max_tokens", "a JSON object"),
        ("run --request [1]", "a JSON object"),
        ('run --request {"top_p":1}', "needs --endpoint"),
        ('run --request {"stream":true}', "cannot set stream"),
        ("run --device cuda:9 --dtype float32", "there is no device"),
        ("run --revision no-such-branch", "at revision 'no-such-branch'"),
        ("run --examples 2 --arms nearest", "there is no arm"),
        ("run --force-answer --replies r.jsonl", "ask the model again"),
        ("run --replies missing.jsonl", "there is no file"),
        ("run --ask 5 --replies r.jsonl", "ask the model again"),
        ("run --samples 0", "samples must be"),
        ("run --temperature nan", "temperature must be"),
        ("run --reply-columns response=x", "needs --replies"),
        ("compare nowhere --out table", "there is no run in nowhere"),
        ("grade missing.jsonl", "there is no file"),
        ("solve missing.pl", "cannot read"),
        ("dataset builtin --export problems.csv", "JSON Lines"),
        ("similar x -k 0", "k must be"),
    ],
)
def test_main_reports_invalid_input_in_one_line(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(arguments.split()) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line and "secret" not in line and not list(tmp_path.iterdir())


def test_main_runs_the_commands_that_need_no_model(builtin, tmp_path, capsys):
    def run_command(*arguments):
        assert main(list(map(str, arguments))) == 0
        return capsys.readouterr().out

    counts = json.loads(
        run_command("dataset", "builtin", "--json", "--export", tmp_path / "all.jsonl")
    )
    assert (counts["problems"], counts["archetypes"], counts["skipped"]) == (2030, 290, [])
    assert load_dataset(tmp_path / "all.jsonl").problems == builtin.problems
    run_command("dataset", "builtin", "--export-beir", tmp_path / "beir", "--seed", 3)
    queries = [json.loads(line)["_id"] for line in (tmp_path / "beir/queries.jsonl").open()]
    assert queries == [builtin.problems[index].id for index in draw_split(builtin, 3).test]
    run_command("generate", tmp_path / "fresh.jsonl", "--seed", 7, "--size", 2)
    assert len(load_dataset(tmp_path / "fresh.jsonl").problems) == 2
    row = {"response": r"\boxed{25\%}", "gold": 0.25, "note": "kept"}
    graded = json.loads(run_command("grade", write_jsonl(tmp_path / "g.jsonl", [row])))
    assert graded == row | {"extracted": r"25\%", "is_correct": True, "outcome": "correct"}
    (tmp_path / "p.pl").write_text(builtin.problems[0].program)
    assert float(run_command("solve", tmp_path / "p.pl")) == pytest.approx(
        builtin.problems[0].value
    )


def test_cli_import_loads_no_heavy_library():
    program = (
        "import sys, mathsim_utils.cli; print({'numpy', 'torch', 'problog'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


@pytest.mark.parametrize(
    "arguments",
    [
        "run --revision a --revision b",
        "run --seed 0 --seed=1",
        "similar --file a --file b",
        "finetune --model a --model b",
    ],
)
def test_parser_rejects_a_repeated_single_value_flag(arguments, capsys):
    with pytest.raises(SystemExit):
        main(arguments.split())
    assert f"{arguments.split()[1]} takes one value" in capsys.readouterr().err


def test_parser_collects_repeatable_flags():
    parse = build_parser().parse_args
    for _ in range(2):
        assert parse(["run", "--model", "a", "--model", "b", "--seed", "1"]).model == ["a", "b"]
    assert parse(["finetune", "--dataset", "a", "--dataset", "b"]).dataset == ["a", "b"]


def test_dataset_prints_one_line_for_each_exclusion_reason(tmp_path, capsys):
    equations = ["1+1"] * 3 + ["5+5"] * 6 + ["GCD(4,6)", "LCM(1,2)"]
    rows = [
        {"text": f"Sum {index % 9}?", "answer": 2 if index < 3 else index + 20, "sum": equation}
        for index, equation in enumerate(equations)
    ]
    path = write_jsonl(tmp_path / "sums.jsonl", rows)
    assert main(["dataset", str(path), "--columns", "equation=sum"]) == 0
    counts, _, wrong, unreadable = capsys.readouterr().out.splitlines()
    assert "2 whose text repeats" in counts
    assert "unlabelled 4:" in wrong and wrong.endswith("(likewise 5, 6, 7 and 2 more)")
    assert "GCD" in unreadable and unreadable.endswith("(likewise 11)")
