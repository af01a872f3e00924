import json

import numpy as np
import pandas as pd
import pytest

from mathsim_utils import MathsimError, load_dataset
from mathsim_utils.data.datasets import export_dataset
from tests.support.jsonl import read_jsonl
from tests.support.tables import (
    LAYOUTS_3,
    load_rows,
)


@pytest.mark.parametrize(
    ("answer", "value"),
    [
        ("#### Step 1\nSo \\boxed{4}.", 4),
        ("So $\\boxed 7$.", 7),
        ("\\fbox{7}", 7),
        ("\\boxed{\\frac12}, that is \\boxed{0.5}", 0.5),
        ("So \\boxed{15\\mbox{ cm}^2}", 15),
        ("So \\boxed{\\$1,\\!250}", 1250),
        ("1 1/2 (cups)", 1.5),
        ("25 (%)", 25),
        ("12 marbles", 12),
        ("4 km/h", 4),
        ("5m", 5),
        ("\\boxed{864 \\mbox{ inches}^2}", 864),
        ("36 cm 2", 36),
        ("8 m3/s", 8),
        ("€3.50", 3.5),
        (["12"], 12),
        ("['\\\\frac{1}{4}']", 0.25),
    ],
)
def test_read_gold_answers_extracts_number(tmp_path, answer, value):
    assert load_rows(tmp_path, [{"answer": answer}]).problems[0].value == value


NON_NUMERIC_ANSWERS = [
    *("2 million", "3 (thousand)", "2 lakhs", "3 fourths", "$5 m", "4 or more", "5 less"),
    *("2 hours 30 minutes", "10-12 days", "3:4", "10 am", "3:30 (p.m.)", "5x", "2 ab", "4 sin x"),
    *("7 r 2", "3 (boys) 4 (girls)", "(1,200)", "[1,100]", "[3 -2]", "['1', '2']", "2 m + 3"),
    *("1 m 2 cm", "5 days 3", "2 hours 2 minutes", "3 sixteenths", "101 (base 2)"),
]


@pytest.mark.parametrize(
    "answer",
    [
        *NON_NUMERIC_ANSWERS,
        [1, 200],
        "\\boxed{2} or \\boxed{3}",
        "\\boxed{2}, no, \\boxed{3",
        "\\boxed{(1,200)}",
    ],
)
def test_read_gold_answers_keeps_non_numeric_gold_as_text(tmp_path, answer):
    dataset = load_rows(tmp_path, [{"answer": answer}])
    export_dataset(dataset, tmp_path / "export.jsonl")
    assert dataset.problems[0].value is None
    assert load_dataset(tmp_path / "export.jsonl").problems == dataset.problems


def test_strip_gold_unit_keeps_variables(tmp_path):
    row = {"text": "Simplify $2m + 3m$ in terms of $m$.", "answer": "It is \\boxed{5m}."}
    assert load_rows(tmp_path, [row]).problems[0].value is None


@pytest.mark.parametrize(
    ("answer", "text", "value"),
    [
        ("9 (quarters)", "What is left?", 9),
        ("123 (third graders)", "Who came?", 123),
        ("4 (ten-dollar bills)", "What is left?", 4),
        ("30 (boys and girls)", "Who came?", 30),
        ("5 (dozen)", "How many dozens of eggs are laid?", 5),
        ("9 quarters", "How many quarters has she?", 9),
        ("5 (dozen)", "How many eggs are laid?", None),
        ("3 (ten thousands)", "What is left?", None),
        ("2 (thirds)", "What share is left?", None),
        ("4 (or more)", "How many more are needed?", None),
        ("Add 8 and 6. The answer is: 14", "What is left?", 14),
        ("The answer is 14 or 15.", "What is left?", None),
    ],
)
def test_strip_gold_unit_keeps_value_modifiers(tmp_path, answer, text, value):
    assert load_rows(tmp_path, [{"text": text, "answer": answer}]).problems[0].value == value


@pytest.mark.parametrize(
    ("options", "value"),
    [
        ({"options": "a ) 1 , b ) 33 1 / 2 , c ) 3"}, 33.5),
        ({"options": "a ) a ) 1 , b ) b ) 25 sq . m , c ) c ) 3"}, 25),
        ({"options": "(A) 1 (B) Rs.2,500/- (C) 3"}, 2500),
        ({"options": ["B)B)7", "A)A)1"]}, 7),
        ({"choices": [1, 2.5]}, 2.5),
        ({"choices": {"label": ["A", "B"], "text": ["1", "50 %"]}}, 0.5),
        ({"options": {"A": "1", "B": "9"}}, 9),
        ({"A": 1, "B": 8}, 8),
        ({"options": ["A)90,60", "B)120,180"]}, None),
        ({"options": "a ) 1 , b ) 2 , b ) 3"}, "refused"),
        *[
            ({"options": ["A)1", f"B){text}"]}, None)
            for text in ["10 - 12", "e", *NON_NUMERIC_ANSWERS]
        ],
    ],
    ids=str,
)
def test_read_gold_answers_resolves_option_letter(tmp_path, options, value):
    if value == "refused":
        with pytest.raises(MathsimError, match="line 1: .* multiple-choice letters"):
            load_rows(tmp_path, [{"answer": "B"} | options])
    else:
        assert load_rows(tmp_path, [{"answer": "B"} | options]).problems[0].value == value


def test_read_gold_answers_never_reads_letter_or_index_as_number(tmp_path, capsys):
    with pytest.raises(MathsimError, match="line 1: .*'answer' are multiple-choice letters"):
        load_rows(tmp_path, [{"answer": "e"}, {"answer": "e"}])
    mixed = load_rows(tmp_path, [{"answer": answer} for answer in ("4", "b", "e", "(e)")])
    assert [p.value for p in mixed.problems] == [4, None, None, None]
    assert "line 3, line 4" in capsys.readouterr().err
    with pytest.raises(MathsimError, match="line 1: .* an option's position"):
        load_rows(tmp_path, [{"answer": 1, "choices": ["10", "20"]}])
    assert load_rows(tmp_path, [{"answer": 1, "choices": ["1", "20"]}]).problems[0].value == 1
    euler = load_rows(tmp_path, [{"answer": "e"}, {"answer": "1/2"}]).problems[0]
    assert float(euler.value) == pytest.approx(np.e)


@pytest.mark.parametrize("suffix", [".json", ".csv"])
def test_unwrap_single_item_reads_mawps(tmp_path, suffix):
    rows = [
        {"iIndex": 7, "sQuestion": "56 rows of 9?", "lEquations": ["56*9=x"], "lSolutions": [504]},
        {
            "iIndex": 8,
            "sQuestion": "Share?",
            "lEquations": ["X=(64.0/3.0)"],
            "lSolutions": ["21.3333"],
        },
        {"iIndex": 9, "sQuestion": "Both?", "lEquations": ["x=2+1", "y=x+1"], "lSolutions": [3, 4]},
    ]
    path = tmp_path / f"mawps{suffix}"
    path.write_text(json.dumps(rows) if suffix == ".json" else pd.DataFrame(rows).to_csv())
    dataset = load_dataset(path, "id=iIndex,text=sQuestion,answer=lSolutions,equation=lEquations")
    assert [(p.id, p.answer, p.archetype[:1]) for p in dataset.problems] == [
        ("7", "504", ("n * n",)),
        ("8", "21.3333", ("n / n",)),
        ("9", "[3, 4]", ()),
    ]


def test_read_gold_answers_keeps_letter_whose_options_are_in_text(tmp_path, capsys):
    rows = [{"text": "Which is prime? (A) 4 (B) 5 (C) 6", "answer": letter} for letter in "BC"]
    assert [problem.answer for problem in load_rows(tmp_path, rows).problems] == ["B", "C"]
    assert not capsys.readouterr().err


def test_read_gold_answers_keeps_symbolic_golds_unchanged(tmp_path):
    golds = [row["gold"] for row in read_jsonl(LAYOUTS_3 / "symbolic_golds.jsonl")]
    dataset = load_rows(tmp_path, [{"answer": gold} for gold in golds])
    assert [problem.answer for problem in dataset.problems] == golds
