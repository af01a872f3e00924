"""Which phases `mathsim run` executes, and what repeated commands add to a run."""

import pytest

from mathsim_utils.execution import pipeline
from mathsim_utils.runs.selection import select_runs
from mathsim_utils.study.study import Study
from tests.support.counting_task import DISSIMILAR_ROWS, ROWS, write_replies, write_vectors
from tests.support.jsonl import read_jsonl, write_jsonl
from tests.support.runs import run_solving_phase

pytestmark = pytest.mark.slow


def test_run_with_fewer_triplets_keeps_the_larger_result(
    counting_parameters, counting_server, run_without_kernel, tmp_path
):
    parameters = counting_parameters | {"endpoint": counting_server.url, "phases": "recognition"}
    vectors = write_vectors(tmp_path / "vectors.jsonl")
    expected = run_without_kernel(parameters, ask=6, embeddings=vectors)["recognition"]
    assert expected["embedding"][0] == 1 and expected["probe"] is None
    assert run_without_kernel(parameters, ask=3)["recognition"] == expected
    [run] = select_runs(parameters["out"])
    results = [result for result in run.results_by_id.values() if result.name == "recognition"]
    assert [result.reply_count for result in results] == [12, 6]
    assert len(read_jsonl(run.directory / "triplet_replies.jsonl")) == 24
    assert "(6 triplets)" in run.notebooks[0].read_text()
    assert "(3 triplets)" in next(run.directory.glob("notebooks/other/*")).read_text()


def test_run_stops_if_a_file_changes_between_phases(
    counting_parameters, run_without_kernel, tmp_path, monkeypatch, capsys
):
    path, execute_notebook = write_replies(tmp_path / "replies.jsonl"), pipeline.execute_notebook

    def execute_and_replace_file(*arguments):
        execute_notebook(*arguments)
        write_replies(path, model_index=1)

    monkeypatch.setattr(pipeline, "execute_notebook", execute_and_replace_file)
    with pytest.raises(AssertionError):
        run_without_kernel(counting_parameters, replies=path, phases="dataset,solving")
    assert "a file has changed since the run" in capsys.readouterr().err.splitlines()[-1]
    [run] = select_runs(counting_parameters["out"])
    assert [path.stem for path in run.notebooks] == ["01_dataset"] and "solving" not in run.results


def test_run_stores_the_reason_for_each_skipped_phase(
    counting_parameters, run_without_kernel, tmp_path
):
    rows = [row | {"text": f"w{index} v{index}"} for index, row in enumerate(ROWS)]
    write_jsonl(counting_parameters["dataset"], rows)
    parameters = counting_parameters | {"phases": "structure"}
    parameters["replies"] = write_replies(tmp_path / "replies.jsonl")
    assert "no embeddings" in run_without_kernel(parameters)["skipped_phases"]["structure"]
    parameters["embeddings"] = write_vectors(tmp_path / "vectors.jsonl")
    assert "--test-size" in run_without_kernel(parameters)["skipped_phases"]["structure"]
    summary = run_without_kernel(parameters, test_size=5)
    assert (summary["n_test"], summary["skipped_phases"]) == (5, {})
    assert summary["structure"]["text only"]["probe"]["recall_at_1"][0] == 1
    assert len(select_runs(parameters["out"])) == 2


def test_run_gains_phases_and_arms_without_the_cache(
    counting_parameters, counting_server, run_without_kernel, tmp_path, monkeypatch
):
    def run_with_new_cache(cache_name, **flags):
        monkeypatch.setenv("MATHSIM_CACHE", str(tmp_path / cache_name))
        counting_server.prompts.clear()
        return run_without_kernel(parameters, **flags)

    write_jsonl(counting_parameters["dataset"], DISSIMILAR_ROWS)
    parameters = counting_parameters | {"endpoint": counting_server.url, "test_size": 6}
    accuracy = run_solving_phase(parameters).summary["accuracy"]
    embeddings = {"embeddings_endpoint": counting_server.url}
    summary = run_with_new_cache("first", phases="consistency,retrieval", **embeddings)
    assert counting_server.prompts == []
    assert (summary["accuracy"], summary["n_pairs"]) == (accuracy, 6)
    run_with_new_cache("second", phases="examples", examples=1, arms="model", **embeddings)
    summary = run_with_new_cache("third", phases="examples", examples=1, arms="model,random")
    assert list(summary["examples"]["arms"]) == ["random", "model"]
    assert 0 < len(counting_server.prompts) <= 6
    assert summary["recall_at_10"] == 1 and summary["provenance"]["sources"]["embeddings"]
    [run] = select_runs(parameters["out"])
    assert not any(result.is_custom for result in run.journal)
    for change in (embeddings | {"embeddings_model": "other"}, {"max_new_tokens": 9}):
        assert Study.from_parameters(parameters | change).results.directory != run.directory


def test_run_repeats_a_stored_phase_only_if_requested_or_damaged(
    counting_parameters, run_without_kernel, tmp_path
):
    parameters = counting_parameters | {"embeddings": write_vectors(tmp_path / "vectors.jsonl")}
    write_jsonl(parameters["dataset"], [row | {"archetype": None} for row in ROWS])

    def executes_embeddings(**flags):
        run_without_kernel(parameters, **flags)
        return "embeddings" in run_without_kernel.executed_phases

    assert executes_embeddings() and not executes_embeddings()
    assert executes_embeddings(phases="embeddings")
    next(parameters["out"].glob("*/*/*/results/embeddings-*/result.json")).unlink()
    assert executes_embeddings()
