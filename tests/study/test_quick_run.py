"""A quick run is a sample of the full run, and is never mistaken for it."""

import pytest

from mathsim_utils import Cosine, grade_replies, load_dataset, rank_partners, score_consistency
from mathsim_utils.core.settings import SENTENCE_MODEL
from mathsim_utils.data.generator.problem_ids import is_easy
from mathsim_utils.data.quick_subset import SUBSET_TEST_SIZE, describe_sample, sample_split
from mathsim_utils.data.split import draw_split
from mathsim_utils.report.book.index_pages import render_index_page
from mathsim_utils.report.tables import format_split_title
from mathsim_utils.report.terminal import format_terminal_report
from mathsim_utils.runs.selection import group_comparable_runs, label_runs
from mathsim_utils.study.inputs import find_unknown_ids
from mathsim_utils.study.study import Study
from tests.support.jsonl import write_jsonl
from tests.support.runs import run_solving_phase


def test_sample_split_prefers_easy_problems():
    full_split = draw_split(load_dataset("builtin-2"))
    sample = sample_split(full_split)
    assert (
        sample.problems(sample.test)
        == [*filter(is_easy, full_split.problems(full_split.test))][:SUBSET_TEST_SIZE]
    )
    assert set(sample.problems(sample.kb)) <= set(full_split.problems(full_split.kb))
    assert "64 are from the dataset's easy tier" in describe_sample(sample)


@pytest.mark.parametrize("labels", [{"archetype": "one"}, {}])
def test_quick_run_is_never_compared_with_a_full_run(tmp_path, labels):
    rows = [{"id": n, "text": f"What is w{n}?", "answer": n} | labels for n in range(9)]
    replies = [{"id": n, "response": rf"\boxed{{{n}}}"} for n in range(9)]
    parameters = {"dataset": write_jsonl(tmp_path / "own.jsonl", rows), "out": tmp_path}
    parameters["replies"] = write_jsonl(tmp_path / "replies.jsonl", replies)
    runs = [run_solving_phase(parameters | {"quick": quick}) for quick in (False, True)]
    full, sample = group_comparable_runs(runs)
    assert "a quick run" in format_split_title(sample) and "quick" not in format_split_title(full)
    page = render_index_page(label_runs(runs))
    assert page.count("mathsim run --dataset") == 1


def test_quick_run_accepts_replies_outside_the_sample(small_dataset_path, tmp_path):
    rows = [{"id": p.id, "response": p.answer} for p in load_dataset(small_dataset_path).problems]
    replies = write_jsonl(tmp_path / "r.jsonl", rows)
    study = Study.from_parameters(
        {"dataset": small_dataset_path, "replies": replies, "quick": True}
    )
    assert (
        find_unknown_ids(study.inputs) == []
        and len(study.split.test) == SUBSET_TEST_SIZE
        and len(study.inputs.draw_splits(20)) == 1
    )


@pytest.mark.real_model
def test_worked_solutions_are_embedded_only_in_a_full_run(small_dataset_path, tmp_path):
    problems = load_dataset(small_dataset_path).problems
    rows = [{"id": p.id, "response": " ".join(p.archetype)} for p in problems]
    parameters = {
        "dataset": small_dataset_path,
        "out": tmp_path,
        "embeddings_model": SENTENCE_MODEL,
    }
    parameters["replies"] = write_jsonl(tmp_path / "replies.jsonl", rows)
    solutions_by_quick = {}
    for quick in (False, True):
        run_solving_phase(parameters | {"quick": quick})
        solutions_by_quick[quick] = Study.from_parameters(
            parameters | {"quick": quick}
        ).inputs.worked_solutions
    assert solutions_by_quick[True] is None
    split, solutions = solutions_by_quick[False]
    texts = Study.from_parameters(parameters).states.vectors()
    ranks = rank_partners({"solution": Cosine(solutions), "text": Cosine(texts)}, [split])
    max_ranks = ranks.groupby("method")["rank"].max()
    # Each reply spells its archetype, so it is the same text as its partner's.
    assert max_ranks["solution"] == 1 < max_ranks["text"]


def test_terminal_report_omits_unsolved_generated_variants(tmp_path):
    rows = [{"id": p.id, "response": "0.5"} for p in load_dataset("builtin-2").problems]
    replies = write_jsonl(tmp_path / "replies.jsonl", rows)
    study = Study.from_parameters({"replies": replies, "quick": True, "out": tmp_path})
    attempts = grade_replies(study.solver.solve(study.select_problems_to_solve()))
    run = study.store(score_consistency(attempts, study.split))
    assert run.get_scores_by_method("variant_pairs", "inconsistency")
    assert "no reply" not in format_terminal_report([run])
