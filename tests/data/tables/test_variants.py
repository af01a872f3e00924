import pytest

from mathsim_utils import MathsimError, draw_splits, load_dataset
from mathsim_utils.data.datasets import export_dataset
from tests.support.jsonl import read_jsonl, write_jsonl
from tests.support.tables import LAYOUTS_3, load_problems, load_rows

ORIGINAL_AS_TEXT = LAYOUTS_3 / "variants_original_as_text.jsonl"


def get_links(dataset):
    return [(problem.id, problem.variant_of, problem.variation) for problem in dataset.problems]


def assert_export_keeps_links(dataset, directory):
    export_dataset(dataset, directory / "export.jsonl")
    exported = load_dataset(directory / "export.jsonl")
    assert exported.problems == dataset.problems and get_links(exported) == get_links(dataset)


def test_link_groups_does_not_match_groups_against_ids(tmp_path):
    columns = "text=question,group=group_id,variation=question_type"
    dataset = load_dataset(LAYOUTS_3 / "variants_by_group.jsonl", columns)
    assert get_links(dataset) == [
        ("0", None, "seed"),
        ("1", "0", "distractor"),
        ("2", None, "seed"),
        ("3", "2", "distractor"),
    ]
    assert_export_keeps_links(dataset, tmp_path)


def test_link_groups_accepts_groups_without_original(tmp_path):
    columns = "text=problem,id=problem_id+kind,group=problem_id,variation=kind"
    dataset = load_dataset(LAYOUTS_3 / "variants_no_original.jsonl", columns)
    assert [(dataset.get_group_id(p), p.variation) for p in dataset.problems] == [
        (group, kind) for group in ("group-1", "group-2") for kind in ("simple", "hard")
    ]
    assert_export_keeps_links(dataset, tmp_path)
    for split in draw_splits(dataset, 5, limit=2):
        assert len({dataset.get_group_id(problem) for problem in split.queries}) == 1


def test_link_groups_reads_pandas_floats_and_empty_groups(tmp_path):
    text = "text,answer,g,variation\na,1,7.0,Original\nb,2,7,\nc,3,,\n"
    problems = load_problems(tmp_path, text, columns="group=g")
    assert [(p.variant_of, p.variation) for p in problems[1:]] == [("1", "variant"), (None, None)]


def test_link_groups_rejects_second_original(tmp_path):
    rows = [{"answer": 1, "g": 1, "variation": kind} for kind in ("seed", "original")]
    with pytest.raises(MathsimError, match="line 2: the group '1' already has an original"):
        load_rows(tmp_path, rows, "group=g")


def test_link_groups_ignores_unnamed_group_column(tmp_path):
    assert not load_rows(tmp_path, [{"answer": 1, "group": "a"}] * 2).has_variants


def test_link_variants_suggests_group_for_unknown_ids():
    columns = "text=problem,id=problem_id+kind,variant_of=problem_id,variation=kind"
    with pytest.raises(MathsimError, match="no problem with that id.*group=NAME"):
        load_dataset(LAYOUTS_3 / "variants_no_original.jsonl", columns)


@pytest.mark.parametrize("columns", ["", "text=new_question,original_text=original_question,"])
def test_add_original_rows_reads_gsm_ic(tmp_path, columns):
    dataset = load_dataset(ORIGINAL_AS_TEXT, f"{columns}variation=label")
    assert get_links(dataset) == [
        ("1", "original-1", "in_topic"),
        ("2", "original-1", "out_topic"),
        ("original-1", None, None),
    ]
    original = dataset.by_id["original-1"]
    assert (original.text, original.value) == (
        read_jsonl(ORIGINAL_AS_TEXT)[0]["original_question"],
        24,
    )
    assert_export_keeps_links(dataset, tmp_path)


@pytest.mark.parametrize("answers", [[4], [4, 5]])
def test_add_original_rows_never_guesses_answer(tmp_path, answers):
    rows = [{"answer": answer, "source": "Add 1 and 2.", "sum": 3} for answer in answers]
    with pytest.raises(MathsimError, match="the original has no answer.*original_answer=NAME"):
        load_rows(tmp_path, rows, "original_text=source")
    dataset = load_rows(tmp_path, rows, "original_text=source,original_answer=sum")
    assert dataset.by_id["original-1"].value == 3


def test_add_original_rows_takes_answer_from_solution_and_label_from_variants(tmp_path):
    row = {"problem": "Double 3.", "solution": r"So \boxed{6}.", "topic": "doubling"}
    row |= {"original_problem": "Double 2.", "original_solution": r"So \boxed{4}."}
    columns = "text=problem,answer=solution,archetype=topic,original_text=original_problem"
    problems = load_dataset(write_jsonl(tmp_path / "p.jsonl", [row]), columns).problems
    assert [(p.value, p.archetype) for p in problems] == [(6, ("doubling",)), (4, ("doubling",))]


def test_add_original_rows_reuses_existing_row(tmp_path):
    rows = [{"text": "Add 1 and 2.", "answer": 3}, {"answer": 4, "source": "Add 1 and 2."}]
    dataset = load_rows(tmp_path, rows, "original_text=source")
    assert get_links(dataset) == [("1", None, None), ("2", "1", "variant")]


def test_add_original_rows_ignores_row_without_text(tmp_path):
    rows = [*read_jsonl(ORIGINAL_AS_TEXT), {"original_question": "Total", "answer": 48}]
    dataset = load_dataset(write_jsonl(tmp_path / "p.jsonl", rows))
    assert list(dataset.by_id) == ["1", "2", "original-1"] and dataset.skipped[0].id == "3"
