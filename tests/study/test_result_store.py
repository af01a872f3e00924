"""Which of a run's results are current, and which are custom."""

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor

from mathsim_utils import (
    Cosine,
    draw_splits,
    grade_replies,
    load_dataset,
    rank_partners,
    score_consistency,
    score_solving,
)
from mathsim_utils.core import cache
from mathsim_utils.experiments.registry import EXPERIMENTS
from mathsim_utils.runs.run import Run
from mathsim_utils.runs.selection import build_score_table, select_runs
from mathsim_utils.study.provenance import build_manifest
from mathsim_utils.study.study import Study
from tests.support.counting_task import store_retrieval, write_replies, write_vectors
from tests.support.jsonl import read_jsonl
from tests.support.notebooks import render_page_text
from tests.support.runs import run_solving_phase


def test_study_writes_nothing_until_it_stores(counting_parameters, counting_server):
    study = Study.from_parameters(counting_parameters | {"endpoint": counting_server.url})
    assert build_manifest(study.inputs).n_test == 27 and not counting_parameters["out"].exists()


@pytest.mark.slow
def test_store_keeps_a_custom_method_beside_the_default(small_dataset_path, tmp_path):
    problems = load_dataset(small_dataset_path).problems
    vectors = [
        [predicate in problem.archetype for predicate in ("take", "all", "nth")] + [1]
        for problem in problems
    ]
    ids = [problem.id for problem in problems]
    np.savez(tmp_path / "vectors.npz", ids=ids, vectors=np.array(vectors, float))
    parameters = {"dataset": small_dataset_path, "embeddings": tmp_path / "vectors.npz"}
    parameters |= {"out": tmp_path / "runs", "quick": True, "limit": 20}
    render_page_text("structure", parameters, tmp_path)
    [default_run] = select_runs(parameters["out"])
    render_page_text("structure", parameters | {"estimator": DummyRegressor()}, tmp_path)
    [run] = select_runs(parameters["out"])
    assert run.summary == default_run.summary
    [custom_directory] = run.directory.glob("results/structure-variant-*")
    assert f"Stored in {custom_directory}. It " in (tmp_path / "06_structure.ipynb").read_text()
    assert (custom_directory / "figures" / "structure.pdf").exists()
    scores = build_score_table({"mine": run}).query(
        "experiment == 'text_only' and method == 'probe' and metric == 'mrr'"
    )
    assert list(scores["variant"]) == ["", custom_directory.name] and scores["value"].nunique() == 2


def test_store_treats_other_test_problems_as_custom(counting_parameters, counting_server, tmp_path):
    sources = {"endpoint": counting_server.url, "embeddings": write_vectors(tmp_path / "v.jsonl")}
    study = Study.from_parameters(counting_parameters | sources | {"limit": 5})
    attempts = grade_replies(study.solver.solve(study.dataset.problems))
    study.store(score_solving(attempts, study.split))
    other_splits = draw_splits(study.dataset, 1, seed=7, limit=5)
    study.store("retrieval", rank_partners({"model": Cosine(study.states.vectors())}, other_splits))
    assert list(Run(study.results.directory).results) == ["problems"]


def test_store_keeps_the_more_complete_result_current(counting_parameters, counting_server):
    parameters = counting_parameters | {"endpoint": counting_server.url, "limit": 5}
    study = Study.from_parameters(parameters)
    attempts = grade_replies(study.solver.solve(study.select_problems_to_solve()))
    run_solving_phase(parameters | {"solve_all": True})
    study.store(score_solving(attempts, study.split))
    [run] = select_runs(parameters["out"])
    assert len(attempts) < len(read_jsonl(run.directory / "replies.jsonl")) == 30
    assert run.summary["provenance"]["settings"]["solve_all"] and run.summary["n_graded_all"] == 30


def test_new_grader_version_outdates_only_graded_results(
    counting_parameters, tmp_path, monkeypatch, capsys
):
    parameters = counting_parameters | {
        "replies": write_replies(tmp_path / "replies.jsonl"),
        "embeddings": write_vectors(tmp_path / "vectors.jsonl"),
    }
    study = Study.from_parameters(parameters)
    attempts = grade_replies(study.solver.solve(study.select_problems_to_solve()))
    study.store(score_consistency(attempts, study.split))
    previous_run = store_retrieval(parameters)
    assert (previous_run.directory / "pairs.jsonl").exists()

    monkeypatch.setitem(cache.VERSIONS, "grade", 99)
    run = run_solving_phase(parameters)
    assert run == previous_run and run.summary["solving"]["grader"] == 99
    assert list(run.results) == ["problems", "solving", "retrieval"]
    assert study.results.has_result(EXPERIMENTS["retrieval"])
    assert run.results_by_id.keys() > previous_run.results_by_id.keys()
    assert "results: consistency." in capsys.readouterr().err
    assert run.summary["kappa"] is None and not (run.directory / "pairs.jsonl").exists()
