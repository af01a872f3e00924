import datetime
import json
from fractions import Fraction

import openpyxl
import pandas as pd
import pytest

from mathsim_utils import MathsimError, load_dataset
from mathsim_utils.data.datasets import export_dataset
from tests.support.jsonl import read_jsonl
from tests.support.tables import (
    LAYOUTS_3,
    load_problems,
    load_rows,
)


@pytest.mark.parametrize(("typed", "value"), [("３²", 9), ("1½", 1.5), ("－１／４", -0.25)])
def test_read_answer_column_normalizes_typography(tmp_path, typed, value):
    assert load_problems(tmp_path, f"text,answer,archetype\nt,{typed},a\n")[0].value == value


def test_read_answer_column_rejects_date_cells(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["text", "answer", "archetype"])
    workbook.active.append(["Half?", datetime.datetime(2026, 1, 2), "a"])
    workbook.save(tmp_path / "p.xlsx")
    with pytest.raises(MathsimError, match="row 2: .* is a date"):
        load_dataset(tmp_path / "p.xlsx")


def test_read_answer_column_keeps_large_integers_exact(tmp_path):
    row = {"text": "t", "answer": 10**20 + 1, "archetype": "a"}
    assert load_problems(tmp_path, json.dumps([row]), "p.json")[0].value == Fraction(10**20 + 1)


def test_read_answer_column_reads_decimal_comma_before_unit(tmp_path):
    (path := tmp_path / "p.csv").write_text("text;answer\na;3,75 (kg)\nb;0,125 (kg)\n")
    assert [p.value for p in load_dataset(path).problems] == [3.75, 0.125]
    path.write_text("text;answer\na;1,250 (kg)\n")
    with pytest.raises(MathsimError, match="decimal or a number of thousands"):
        load_dataset(path)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("two_roots.jsonl", ["2,5", "12,18", "-3,4", "0, 6", "9", "x+6", "1,8"]),
        ("thousands_beside_roots.jsonl", ["0, 6", "240000", "2.375", "0.25", "9"]),
    ],
)
def test_read_answer_column_does_not_let_one_cell_decide(tmp_path, name, expected):
    dataset = load_dataset(LAYOUTS_3 / name)
    assert [problem.answer for problem in dataset.problems] == expected
    export_dataset(dataset, tmp_path / "export.jsonl")
    assert load_dataset(tmp_path / "export.jsonl").problems == dataset.problems


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["0,5", "2,5", "12,75", "7"], [0.5, 2.5, 12.75, 7]),
        (["0,5", "12,5", "2,5", "3,75", "1,5"], [0.5, 12.5, 2.5, 3.75, 1.5]),
        (["0,25", "0,5", "0,75", "x+1"], [0.25, 0.5, 0.75, None]),
        (["0,6", "240,000", "2,125"], [None, 240_000, 2_125]),
        (["0,0625", "0.5", "0.25"], [0.0625, 0.5, 0.25]),
        (["2,5", "9"], [None, 9]),
    ],
)
def test_read_answer_column_follows_majority_of_cells(tmp_path, cells, expected):
    dataset = load_rows(tmp_path, [{"answer": cell} for cell in cells])
    assert [problem.value for problem in dataset.problems] == expected


def test_read_answer_column_rejects_pairs_that_could_be_decimals(tmp_path):
    rows = read_jsonl(LAYOUTS_3 / "two_roots.jsonl")
    with pytest.raises(MathsimError, match="row 2: the answer '2,5' could be a decimal or two"):
        load_problems(tmp_path, pd.DataFrame(rows).to_csv(index=False))
    with pytest.raises(MathsimError, match="line 1: the answer '2,5' could be a decimal or two"):
        load_rows(tmp_path, [row for row in rows if row["answer"] != "x+6"])
