from fractions import Fraction

import pandas as pd
import pytest

from mathsim_utils import MathsimError, load_dataset
from mathsim_utils.data.datasets import export_dataset
from tests.support.jsonl import read_jsonl, write_jsonl
from tests.support.tables import EXPECTED_1, EXPECTED_2, LAYOUTS_1, LAYOUTS_2, load_layout

EXPECTED_ERRORS = {"mgsm_no_header.tsv": "no header"}


def test_first_layout_directory_has_expected_values():
    names = {*EXPECTED_1["problems"], *EXPECTED_1["outputs"]}
    assert len(names) == 17 and names == {file.name for file in LAYOUTS_1.iterdir()} - {
        "expected.json"
    }


def test_second_layout_directory_has_expected_values():
    names = {*EXPECTED_2["problems"], *EXPECTED_2["outputs"], "expected.json"}
    assert names == {file.name for file in LAYOUTS_2.iterdir()}


@pytest.mark.parametrize("name", EXPECTED_1["problems"])
def test_load_dataset_reads_published_layouts(name, tmp_path):
    dataset, expected = load_layout(name), EXPECTED_1["problems"][name]
    problems = dataset.problems
    assert [p.value for p in problems] == [a and Fraction(a) for a in expected["answers"]]
    labels = [(label,) for label in expected["labels"] or []] or [()] * len(problems)
    assert [p.archetype for p in problems] == labels
    assert dataset.has_labels == bool(expected["labels"]) and not dataset.skipped
    ids = [p.id for p in problems]
    assert ids == expected.get("ids", ids) and len(set(ids)) == len(ids)
    export_dataset(dataset, tmp_path / "export.jsonl")
    assert load_dataset(tmp_path / "export.jsonl").problems == problems


@pytest.mark.parametrize("name", EXPECTED_2["problems"])
def test_load_dataset_reads_saved_files(name):
    if name in EXPECTED_ERRORS:
        with pytest.raises(MathsimError, match=EXPECTED_ERRORS[name]):
            load_dataset(LAYOUTS_2 / name)
        return
    expected = EXPECTED_2["problems"][name]
    rows = zip(*(expected[key] for key in ("ids", "texts", "answers", "labels")), strict=True)
    assert [
        (p.id, p.text, p.value, p.archetype) for p in load_dataset(LAYOUTS_2 / name).problems
    ] == [(key, text, Fraction(answer), (label,)) for key, text, answer, label in rows]


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("gsm8k.jsonl", "text=question,equation=answer"),
        ("math.jsonl", "text=problem,answer=solution,archetype=type"),
    ],
)
@pytest.mark.parametrize("suffix", ["json", "csv"])
def test_find_layout_equals_explicit_columns(tmp_path, name, columns, suffix):
    frame = pd.DataFrame(read_jsonl(LAYOUTS_1 / name)).rename(columns=str.title)
    getattr(frame, f"to_{suffix}")(path := tmp_path / f"p.{suffix}")
    assert load_dataset(path).digest == load_dataset(LAYOUTS_1 / name, columns).digest


def test_find_layout_yields_to_named_columns():
    dataset = load_dataset(LAYOUTS_1 / "math.jsonl", "archetype=level")
    assert all(label.startswith("Level") for (label,) in dataset.by_archetype)


def test_find_layout_does_not_take_question_alone_for_the_text(tmp_path):
    rows = [{"Body": "Al has 2 and 3 pens.", "Question": "How many?", "Answer": 5, "Type": "Sum"}]
    with pytest.raises(MathsimError, match="no column 'text'.*text=Body\\+Question"):
        load_dataset(write_jsonl(tmp_path / "p.jsonl", rows))


@pytest.mark.parametrize("columns", [None, "text=question,group=group_id,variation=question_type"])
def test_find_layout_reads_solving_rows_of_mathcheck(tmp_path, capsys, columns):
    rows = [
        {
            "task_type": task,
            "question_type": kind,
            "group_id": "0",
            "question": kind,
            "answer": gold,
        }
        for kind in ("seed_question", "distractor_insertion_question")
        for task, gold in [("solving", 18.0), ("outcome_judging", "Correct")]
    ]
    problems = load_dataset(write_jsonl(tmp_path / "p.jsonl", rows), columns).problems
    assert [(p.id, p.value, p.variant_of) for p in problems] == [("1", 18, None), ("3", 18, "1")]
    assert "MathCheck: 2 rows are left out" in capsys.readouterr().err


def test_find_layout_reads_putnam_axiom(tmp_path):
    rows = [
        {"year": year, "id": "A1", "problem": f"Double {n}.", "solution": rf"So \boxed{{{2 * n}}}."}
        | {"variation": n, "isOriginal": n == 0, "type": "constant"}
        for year in ("1985", "1986")
        for n in range(2)
    ]
    problems = load_dataset(write_jsonl(tmp_path / "p.jsonl", rows)).problems
    assert [(p.id, p.value, p.variant_of, p.variation) for p in problems[2:]] == [
        ("1986-A1-0", 0, None, "original"),
        ("1986-A1-1", 2, "1986-A1-0", "instance"),
    ]
