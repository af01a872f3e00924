"""Several samples for each problem, and runs on entire benchmarks."""

import json

import pytest

from mathsim_utils import MathsimError, load_run
from mathsim_utils.report.terminal import format_terminal_report
from mathsim_utils.runs.selection import label_runs, select_runs
from mathsim_utils.study.study import Study
from tests.support.jsonl import write_jsonl
from tests.support.mock_api import build_completion_response, serve_mock_api
from tests.support.notebooks import render_page_text
from tests.support.paths import DATA_DIRECTORY, require_shared_data
from tests.support.runs import run_solving_phase

LAYOUTS = DATA_DIRECTORY / "layouts_2"


@pytest.fixture
def parameters(tmp_path):
    rows = [
        {"id": n, "text": f"What is {n}?", "answer": n, "archetype": f"k{n % 2}"}
        for n in range(1, 9)
    ]
    return {"dataset": write_jsonl(tmp_path / "own.jsonl", rows), "out": tmp_path / "runs"}


@pytest.mark.parametrize("name", ["lm_eval_repeats", "openai_batch_n3", "samples_long"])
def test_score_solving_grades_every_sample_in_a_file(name, tmp_path):
    """Of the 18 replies 8 are right, and none of the first six."""
    parameters = {
        "dataset": LAYOUTS / "problems.jsonl",
        "replies": LAYOUTS / f"{name}.jsonl",
        "out": tmp_path,
    }
    summary = run_solving_phase(parameters).summary
    assert (summary["accuracy_all"], summary["n_graded_all"]) == (pytest.approx(8 / 18), 6)
    frame = load_run(tmp_path)
    assert summary["samples"]["n"] == 3 and len(frame) == 3 * summary["n_test"]
    assert summary["accuracy"] == pytest.approx(frame["is_correct"].mean())
    assert run_solving_phase(parameters | {"samples": 1}).summary["accuracy_all"] == 0
    with pytest.raises(MathsimError, match="fewer than 4 samples.*--samples 3"):
        Study.from_parameters(parameters | {"samples": 4})


@pytest.mark.parametrize(
    ("answers", "mean", "pass_at_n", "majority"),
    [
        (["1/3", "0.33", "2", "2", "33.3\\%"], 3 / 5, 1, 1),  # roundings vote together
        (["1/3", "2", "2", "5", "7"], 1 / 5, 1, 0),
        (["1/3", "1/3", "2", "2", "7"], 2 / 5, 1, 1 / 2),  # a tie
        (["1/3", "x", "x", "x", "x"], 1 / 5, 1, 1),  # a reply without a value casts no vote
        (["2", "2", "2", "2", "2"], 0, 0, 0),
    ],
)
def test_score_solving_computes_accuracy_pass_at_n_and_majority(
    answers, mean, pass_at_n, majority, tmp_path
):
    dataset = write_jsonl(
        tmp_path / "d.jsonl", [{"id": "a", "text": "How likely?", "answer": "1/3"}]
    )
    rows = [{"id": "a", "sample": n, "response": rf"\boxed{{{a}}}"} for n, a in enumerate(answers)]
    parameters = {
        "dataset": dataset,
        "replies": write_jsonl(tmp_path / "r.jsonl", rows),
        "out": tmp_path,
    }
    summary = run_solving_phase(parameters).summary
    actual = (
        summary["accuracy"],
        summary["samples"]["pass_at_n"][0],
        summary["samples"]["majority"][0],
    )
    assert actual == pytest.approx((mean, pass_at_n, majority))


@pytest.mark.slow
def test_run_adds_samples_without_the_cache_and_reports_the_temperature(
    parameters, tmp_path, empty_cache, monkeypatch
):
    sampling_options = []

    def handle_request(request, key):
        sampling_options.append((request["temperature"], request["seed"]))
        number = request["messages"][-1]["content"].split()[-1].rstrip("?")
        return build_completion_response(rf"\boxed{{{number if request['seed'] % 2 else 0}}}")

    with serve_mock_api(handle_request) as url:
        parameters |= {"model": "m", "endpoint": url}
        run_solving_phase(parameters | {"samples": 2})
        monkeypatch.setenv("MATHSIM_CACHE", str(tmp_path / "another machine"))
        assert len(set(sampling_options)) == len(sampling_options) == 16 and {
            temperature for temperature, _ in sampling_options
        } == {0.7}
        text = render_page_text("consistency", parameters | {"samples": 3}, tmp_path)
        text += render_page_text("solving", parameters | {"samples": 3}, tmp_path)
    assert len(sampling_options) == 24 and "greedy" not in text
    assert "sampled at temperature 0.7" in text and "pass@3" in text
    runs = label_runs(select_runs(parameters["out"]))
    assert set(runs) == {"m (3 samples)"}
    solving = [
        result
        for result in runs["m (3 samples)"].results_by_id.values()
        if result.name == "solving"
    ]
    assert [result.metadata["samples"]["n"] for result in solving] == [2, 3]
    summary = runs["m (3 samples)"].summary
    settings = summary["provenance"]["settings"]
    assert (settings["temperature"], settings["decoding"], summary["provenance"]["seed"]) == (
        0.7,
        "sampled",
        0,
    )
    accuracies = runs["m (3 samples)"].get_table("grades").groupby("id")["is_correct"].mean()
    assert summary["disagreement"]["same_problem"][0] == pytest.approx(
        2 / 3 * accuracies.between(0.1, 0.9).mean()
    )


@pytest.mark.slow
def test_solve_samples_reproducibly_with_local_weights(
    parameters, make_tiny_model, empty_cache, tmp_path, monkeypatch
):
    parameters |= {
        "model": make_tiny_model("llama"),
        "dtype": "float32",
        "max_new_tokens": 6,
        "samples": 2,
        "limit": 2,
    }
    study = Study.from_parameters(parameters)
    texts = [attempt.reply.text for attempt in study.solver.solve(study.split.queries)]
    assert len(set(texts)) == len(texts)
    monkeypatch.setenv("MATHSIM_CACHE", str(tmp_path / "another machine"))
    assert [attempt.reply.text for attempt in study.solver.solve(study.split.queries)] == texts


def test_solve_all_grades_every_problem_with_a_parsable_gold(tmp_path, empty_cache):
    rows = [
        {"text": f"What is {n} plus 1?", "answer": f"<<{n}+1={n + 1}>>\n#### {n + 1}"}
        for n in range(9)
    ]
    rows += [
        {"text": "What is 50 plus 1?", "answer": "#### 51"},
        {"text": "Which way?", "answer": "#### 10 to 12"},
    ]
    parameters = {
        "dataset": write_jsonl(tmp_path / "d.jsonl", rows),
        "columns": "equation=answer",
        "limit": 2,
    }
    with serve_mock_api(lambda request, key: build_completion_response(r"\boxed{51}")) as url:
        parameters |= {"model": "m", "endpoint": url, "out": tmp_path}
        assert run_solving_phase(parameters).summary["n_graded_all"] == 3
        run_solving_phase(parameters | {"solve_all": True})
        run = run_solving_phase(parameters)  # the run keeps what it has solved
    summary = run.summary
    assert (summary["accuracy"], summary["n_graded"]) == (0, 2)
    assert (summary["accuracy_all"], summary["n_graded_all"]) == (0.1, 10)
    assert (
        "gold answer of 1 problem cannot be parsed" in format_terminal_report([run])
        and len(select_runs(tmp_path)) == 1
    )


@pytest.mark.slow
def test_accuracy_all_counts_every_gsm8k_problem(tmp_path):
    rows = [*map(json.loads, require_shared_data("gsm8k/test.jsonl").open())]
    replies = [{"id": n, "response": row["answer"]} for n, row in enumerate(rows, 1)]
    parameters = {
        "dataset": require_shared_data("gsm8k/test.jsonl"),
        "columns": "text=question,equation=answer",
    }
    parameters |= {"replies": write_jsonl(tmp_path / "r.jsonl", replies), "out": tmp_path}
    summary = run_solving_phase(parameters).summary
    assert (summary["accuracy_all"], summary["n_graded_all"], summary["n_graded"]) == (1, 1319, 375)
