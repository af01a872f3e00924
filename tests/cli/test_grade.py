import json

import pytest

from mathsim_utils import grade, load_dataset
from mathsim_utils.backends.base import Request
from mathsim_utils.cli import main
from mathsim_utils.core.problems import Reply
from mathsim_utils.evaluate.solving.attempts import Attempt, grade_replies
from tests.support.jsonl import write_jsonl


def test_grade_command_uses_problem_and_skips_unparsable_golds(tmp_path, capsys):
    other_golds = ["Tuesday", "10-12", "(1,200)", "1/2/2025", "#N/A", None]
    rows = [
        {"question": "What percent are red?", "response": "60", "gold": 0.6},
        {"question": "How likely is red?", "response": "60", "gold": 0.6},
        {"question": "How heavy is it?", "response": "48", "gold": "6 * 8 = 48\n#### 48 kg"},
        *({"question": "When?", "response": "-2", "gold": gold} for gold in other_golds),
    ]
    main(["grade", str(write_jsonl(tmp_path / "replies.jsonl", rows))])
    captured = capsys.readouterr()
    verdicts = [json.loads(line)["is_correct"] for line in captured.out.splitlines()]
    assert verdicts == [True, False, True, False, None, False, None, None, None]
    assert "4 of 9 rows are not graded" in captured.err


@pytest.mark.parametrize(
    ("answer", "gold", "is_correct"),
    [
        ("64/3", "21.3333", True),
        ("64/3", 21.3333, True),
        ("64/3", "21.33 (cups)", True),
        ("64/3", "Divide.\n#### 21.33", True),
        ("21.333333", "21.33", True),
        ("1/3", "33.33%", True),
        ("64/3", "21.3", False),
        ("64/3", "21.34", False),
        ("12.254", "12.25", False),
        ("3001/3", "1000.0", False),
        ("100001/100", "1000.0", False),
    ],
)
def test_grade_command_function_and_run_parse_gold_identically(
    answer, gold, is_correct, tmp_path, capsys
):
    response = f"The answer is {answer}."
    assert grade(response, gold).is_correct == is_correct
    path = str(
        write_jsonl(tmp_path / "g.jsonl", [{"text": "What?", "response": response, "gold": gold}])
    )
    main(["grade", path])
    assert json.loads(capsys.readouterr().out)["is_correct"] == is_correct
    [problem] = load_dataset(path, "answer=gold").problems
    [attempt] = grade_replies([Attempt(problem, "test", Request([], 1), Reply(response, "stop"))])
    assert attempt.is_correct == is_correct


def test_grade_command_reads_e_among_numbers_as_euler(tmp_path, capsys):
    rows = [{"response": r"\boxed{2.718}", "gold": gold} for gold in ("e", "3")]
    assert main(["grade", str(write_jsonl(tmp_path / "g.jsonl", rows))]) == 0
    verdicts = [json.loads(line)["is_correct"] for line in capsys.readouterr().out.splitlines()]
    assert verdicts == [True, False]


@pytest.mark.parametrize(
    ("gold", "response", "is_correct"),
    [("(2, -5)", "(2,-5)", True), ("2,5", "2.5", False), ("B", r"\text{(B)}", True)],
)
def test_grade_command_grades_symbolic_gold(gold, response, is_correct, tmp_path, capsys):
    rows = [{"gold": gold, "response": rf"\boxed{{{response}}}"}]
    assert main(["grade", str(write_jsonl(tmp_path / "replies.jsonl", rows))]) == 0
    assert json.loads(capsys.readouterr().out)["is_correct"] == is_correct
