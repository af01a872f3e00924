"""Which run a command adds to. No sequence of commands mixes two models, or loses a result."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from mathsim_utils import MathsimError
from mathsim_utils.experiments.registry import EXPERIMENTS
from mathsim_utils.runs.run import Run
from mathsim_utils.runs.selection import label_runs, select_runs
from mathsim_utils.study.study import Study
from tests.support.counting_task import (
    store_recognition,
    store_retrieval,
    write_replies,
    write_vectors,
)
from tests.support.runs import run_solving_phase


@pytest.mark.parametrize(("model_index", "run_count"), [(0, 1), (1, 2)])
def test_open_run_separates_swapped_weights(
    counting_parameters, counting_server, model_index, run_count
):
    store_retrieval(counting_parameters | {"embeddings_endpoint": counting_server.url})
    counting_server.model_index = model_index
    summary = run_solving_phase(counting_parameters | {"endpoint": counting_server.url}).summary
    assert len(select_runs(counting_parameters["out"])) == run_count
    assert (summary["recall_at_10"] is None) == (run_count == 2)


def test_open_run_rejects_vectors_that_match_two_runs(counting_parameters, tmp_path):
    paths = [write_replies(tmp_path / f"replies-{index}.jsonl", index) for index in (0, 1)]
    runs = [run_solving_phase(counting_parameters | {"replies": path}) for path in paths]
    parameters = counting_parameters | {"embeddings": write_vectors(tmp_path / "vectors.jsonl")}
    with pytest.raises(MathsimError, match="could belong to any of .* repeat its command"):
        store_retrieval(parameters)
    assert store_retrieval(parameters | {"replies": paths[0]}) == runs[0] != runs[1]


def test_open_run_separates_prompts(counting_parameters, counting_server):
    parameters = counting_parameters | {"endpoint": counting_server.url, "limit": 2}
    run_solving_phase(parameters)
    counting_server.prompts.clear()
    prompt = r"Be brief, use \boxed{}: {problem}"
    summary = run_solving_phase(parameters | {"prompt": prompt}).summary
    assert summary["provenance"]["prompt"]["prompt"] == prompt
    prefixes = {text.partition("Count")[0] for text in counting_server.prompts}
    assert prefixes == {r"Be brief, use \boxed{}: "}
    runs = label_runs(select_runs(parameters["out"]))
    assert len(runs) == 2 and f"mine, “{prompt}”" in runs


def test_open_run_ignores_the_dataset_name(counting_parameters, tmp_path):
    dataset_copy = shutil.copy(counting_parameters["dataset"], tmp_path / "copy.jsonl")
    parameters = counting_parameters | {"replies": write_replies(tmp_path / "replies.jsonl")}
    assert run_solving_phase(parameters) == run_solving_phase(
        parameters | {"dataset": dataset_copy}
    )
    shutil.copytree(parameters["out"] / "counting", parameters["out"] / "copy")
    assert len(select_runs(parameters["out"])) == 1
    with pytest.raises(MathsimError, match="needs another dataset"):
        Study.from_parameters(parameters | {"transfer": dataset_copy})


def find_model_indices(run):
    """Return the models whose replies or vectors any stored result of `run` rests on."""
    indices = set()
    for result in run.results_by_id.values():
        for name in result.tables.keys() & EXPERIMENTS[result.name].reply_tables:
            responses = result.tables[name]["response"]
            indices |= set(responses.str.extract(r"Model (\d)")[0].dropna().astype(int))
        for score in result.scores:
            if score.method == "model" and score.metric == "recall_at_1":
                indices.add(1 - score.value)
            if score.method == "model" and score.experiment == "recognition":
                indices.add(int(score.value < 1))
    return indices


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_concurrent_commands_never_lose_results_or_mix_models(
    seed, counting_parameters, counting_server, tmp_path, monkeypatch
):
    random, parameters = Random(seed), counting_parameters | {"limit": 8}
    file_sources = [
        {
            "model": "filed",
            "replies": write_replies(tmp_path / f"replies-{index}.jsonl", index),
            "embeddings": write_vectors(tmp_path / f"vectors-{index}.jsonl", index),
        }
        for index in (0, 1)
    ]
    chat, embeddings = (
        {"endpoint": counting_server.url},
        {"embeddings_endpoint": counting_server.url},
    )

    def draw_command():
        servers, files = random.choice([chat, chat | embeddings]), random.choice(file_sources)
        options = random.choice([{}, {"solve_all": True}, {"samples": 2}, {"samples": 3}])
        return random.choice(
            [
                (run_solving_phase, servers | options),
                (run_solving_phase, servers | options),
                (store_recognition, servers | {"ask": random.choice([2, 6])}),
                (store_retrieval, random.choice([embeddings, chat | embeddings])),
                (run_solving_phase, files | {"embeddings": None}),
                (store_retrieval, files),
            ]
        )

    returned_runs, file_contents, max_reply_counts = [], {}, {}
    for step in range(6):
        counting_server.model_index, threshold = random.randrange(2), random.choice([0, 5])
        counting_server.rejects = lambda number, body, threshold=threshold: number % 10 < threshold
        if random.random() < 0.3:
            monkeypatch.setenv("MATHSIM_CACHE", str(tmp_path / f"cache {step}"))
        with ThreadPoolExecutor() as pool:
            commands = [draw_command() for _ in range(random.randint(1, 4))]
            futures = [pool.submit(command, parameters | flags) for command, flags in commands]
        returned_runs += [future.result() for future in futures]

        assert all(path.read_bytes() == content for path, content in file_contents.items())
        file_contents = {
            path: path.read_bytes()
            for pattern in ("*/*/*/results/*/*", "*/*/*/replies/*")
            for path in parameters["out"].glob(pattern)
        }
        for run in returned_runs:
            assert Run(run.directory).results_by_id.keys() >= run.results_by_id.keys()
        for run in select_runs(parameters["out"]):
            assert len(find_model_indices(run)) == 1
            assert json.loads((run.directory / "summary.json").read_text()) == run.summary
            for name, result in run.results.items():
                key = run.directory, name, str(result.settings)
                assert result.reply_count >= max_reply_counts.get(key, 0)
                max_reply_counts[key] = result.reply_count
    assert len(select_runs(parameters["out"])) > 2
