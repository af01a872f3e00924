import pytest

from mathsim_utils import MathsimError, load_dataset
from tests.support.jsonl import read_jsonl, write_jsonl
from tests.support.paths import require_shared_data
from tests.support.tables import LAYOUTS_1, LAYOUTS_3, load_layout, load_problems, load_rows


def test_load_dataset_requires_labels_in_all_rows_or_none(tmp_path):
    (path := tmp_path / "p.csv").write_text("text,answer,kind,empty\na,1,x,\nb,2,,\n")
    assert not load_dataset(path).has_labels and len(load_dataset(path).problems) == 2
    labelled = load_dataset(path, "archetype=kind")
    assert labelled.has_labels and "nor a class" in labelled.skipped[0].reason
    with pytest.raises(MathsimError, match="no label in the column 'empty'"):
        load_dataset(path, "archetype=empty")


def test_load_dataset_merges_label_spellings(tmp_path):
    problems = load_problems(
        tmp_path, "text,answer,archetype\na\xa0b,1,Dice\nc,1,dice.\nd,1,cards\n"
    )
    assert [problem.archetype for problem in problems] == [("Dice",), ("Dice",), ("cards",)]
    assert problems[0].text == "a b"


def test_load_dataset_follows_dotted_paths():
    path, answer = LAYOUTS_1 / "verl.jsonl", "answer=reward_model.ground_truth"
    assert load_dataset(path, f"text=prompt.0.content,{answer}").texts[0].startswith("A potter")
    with pytest.raises(MathsimError, match="a list.*prompt.0.content"):
        load_dataset(path, f"text=prompt,{answer}")
    with pytest.raises(MathsimError, match="no column 'extra_info.text'.*'extra_info.question'"):
        load_dataset(path, f"text=extra_info.text,{answer}")


def test_load_dataset_keeps_solutions_out_of_digest(tmp_path):
    for name in ("gsm8k.jsonl", "verl.jsonl"):
        assert (
            load_layout(name).problems[0].solution
            == read_jsonl(LAYOUTS_1 / "gsm8k.jsonl")[0]["answer"]
        )
    assert (
        load_layout("math.jsonl").problems[0].solution
        == read_jsonl(LAYOUTS_1 / "math.jsonl")[0]["solution"]
    )
    assert (
        load_layout("aqua.jsonl").problems[0].solution
        == read_jsonl(LAYOUTS_1 / "aqua.jsonl")[0]["rationale"]
    )
    assert "work it out" in load_layout("mathqa.json").problems[0].solution
    rows = [{"answer": "\\boxed{2}", "steps": "1 + 1"}]
    minimal, with_solution = load_rows(tmp_path, rows), load_rows(tmp_path, rows, "solution=steps")
    assert (minimal.problems[0].solution, with_solution.problems[0].solution) == (None, "1 + 1")
    assert minimal.digest == with_solution.digest and "solution" not in minimal.problems[0].as_row()


def test_load_dataset_rejects_column_without_equations(tmp_path):
    path = write_jsonl(tmp_path / "p.jsonl", [{"text": "a", "answer": 4}])
    with pytest.raises(MathsimError, match="no usable equation in the column 'answer'"):
        load_dataset(path, "equation=answer")


def test_load_dataset_labels_svamp_by_equation(capsys):
    dataset = load_dataset(
        require_shared_data("SVAMP.json"), "text=Body+Question,equation=Equation"
    )
    assert (len(dataset.by_archetype), len(dataset.unlabelled)) == (19, 2)
    assert not capsys.readouterr().err
    load_dataset(require_shared_data("SVAMP.json"), "text=Body+Question,archetype=Equation")
    assert "762 of 1,000 labelled problems are alone" in capsys.readouterr().err


def test_load_dataset_numbers_rows_with_id_row():
    path = LAYOUTS_3 / "some_ids_missing.jsonl"
    with pytest.raises(MathsimError, match="line 1: the id is empty.*--columns id=row"):
        load_dataset(path, "text=question")
    problems = load_dataset(path, "text=question,id=row").problems
    assert [(problem.id, problem.value) for problem in problems] == [("1", 13), ("2", 7), ("3", 12)]


def test_load_dataset_labels_steps_with_decimal_commas_or_other_digits():
    dataset = load_dataset(LAYOUTS_3 / "steps_other_scripts.jsonl", "text=question,equation=answer")
    assert [(p.archetype[0], p.answer) for p in dataset.problems] == [
        ("n * n", answer) for answer in ("10", "18", "15")
    ]


@pytest.mark.parametrize("columns", ["archetype=a,equation=b", "group=a,variant_of=b"])
def test_parse_problem_columns_rejects_exclusive_fields(tmp_path, columns):
    with pytest.raises(MathsimError, match="names both"):
        load_rows(tmp_path, [{"answer": 1, "a": 1, "b": 1}], columns)
