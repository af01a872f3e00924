"""Golden tests of every serialized form. Each expected value was produced by commit 33006a6."""

import json
import shutil
from dataclasses import fields
from pathlib import Path

import pytest

from mathsim_utils import (
    Cosine,
    Probe,
    baselines,
    grade_replies,
    hidden_states,
    load_dataset,
    load_run,
    score_solving,
    shortcuts,
)
from mathsim_utils.backends.base import Backend, Request
from mathsim_utils.backends.caching import get_or_generate_replies
from mathsim_utils.backends.generation_config import GenerationConfig, get_generation_config
from mathsim_utils.backends.local.backend import LocalBackend
from mathsim_utils.core import cache
from mathsim_utils.core.problems import Reply
from mathsim_utils.core.settings import SENTENCE_MODEL, Settings
from mathsim_utils.evaluate.retrieval.layer_sweep import get_sweep_definition
from mathsim_utils.evaluate.solving.attempts import compute_request_digest
from mathsim_utils.experiments.registry import EXPERIMENTS
from mathsim_utils.runs.selection import select_runs
from mathsim_utils.runs.writer import store_result, write_manifest
from mathsim_utils.study.study import Study
from mathsim_utils.symbolic import solver
from mathsim_utils.training.training_record import read_record

FIXTURE = Path(__file__).resolve().parents[1] / "data" / "released" / "format-4"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DATASET_PARAMETERS = {
    "dataset": FIXTURE / "problems.jsonl",
    "embeddings": FIXTURE / "vectors.npz",
    "test_size": 6,
}
FILE_PARAMETERS = DATASET_PARAMETERS | {"model": "logged", "replies": FIXTURE / "replies.jsonl"}
WEIGHTS_PARAMETERS = DATASET_PARAMETERS | {
    "model": MODEL,
    "dtype": "float32",
    "max_new_tokens": 8,
    "limit": 2,
}
MESSAGES = [{"role": "user", "content": "1 + 1?"}]
FULL_REQUEST = Request(MESSAGES, 8, "Q", "\n", True, {"top_p": 1}, "So", 0.5, 7, ("A",), "p1", 2)


class FixedReplyBackend(Backend):
    def __init__(self, reply):
        self.reply = reply

    @property
    def identity(self):
        return {"revision": "abc", "dtype": "float32"}

    def generate_replies(self, requests):
        return enumerate(self.reply for _ in requests)


@pytest.fixture
def released_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MATHSIM_CACHE", str(tmp_path))
    shutil.copy(FIXTURE / "cache.sqlite", tmp_path)


def read_json(path):
    return json.loads(path.read_bytes())


def flatten_json(value, path=()):
    if not isinstance(value, dict):
        return {} if value is None else {path: value}
    return {
        leaf_path: leaf
        for key, child in value.items()
        for leaf_path, leaf in flatten_json(child, (*path, key)).items()
    }


def test_request_content_keeps_its_keys():
    assert FULL_REQUEST.content == {
        "messages": MESSAGES,
        "budget": 8,
        "plain": "Q",
        "plain_stop": "\n",
        "stop_loops": True,
        "options": {"top_p": 1},
        "begun": "So",
        "temperature": 0.5,
        "seed": 7,
        "choices": ("A",),
    }
    assert Request(MESSAGES, 8).content == {"messages": MESSAGES, "budget": 8}
    assert compute_request_digest(FULL_REQUEST) == "a174ee5be606291c"


def test_cached_replies_keeps_its_key_and_record(released_cache):
    reply = Reply("A", "stop", 1, "Hm.", {"A": -0.5})
    get_or_generate_replies(FixedReplyBackend(reply), [FULL_REQUEST])
    key = "a1635139e9abdf733bb51946b448a10809d0cb7fd5d17ee6a5dd20e9df0a586c"
    assert cache.get_json([key])[key] == {
        "text": "A",
        "finish": "stop",
        "tokens": 1,
        "reasoning": "Hm.",
        "log_probabilities": {"A": -0.5},
    }
    assert get_or_generate_replies(FixedReplyBackend(None), [FULL_REQUEST]) == [reply]


def test_generation_config_keeps_its_record_and_toml_keys(tmp_path):
    record = {
        "prompt": "P {problem}",
        "system": "S",
        "plain_prompt": "Q {problem}",
        "plain_stop": "END",
        "max_new_tokens": 9,
        "stop_loops": False,
    }
    lines = ["[models.mine]", *(f"{key} = {json.dumps(value)}" for key, value in record.items())]
    (tmp_path / "recipes.toml").write_text("\n".join(lines))
    assert get_generation_config("mine", str(tmp_path / "recipes.toml")).record == record
    assert GenerationConfig(*record.values(), {"top_p": 1}).record == record | {
        "options": {"top_p": 1}
    }


def test_released_cache_serves_replies_and_embeddings(released_cache, tmp_path, monkeypatch):
    monkeypatch.setattr(LocalBackend, "generate_replies", None)
    study = Study.from_parameters(WEIGHTS_PARAMETERS | {"out": tmp_path / "runs"})
    attempts = grade_replies(study.solver.solve(study.select_problems_to_solve()))
    result = score_solving(attempts, study.split)
    [run] = select_runs(*FIXTURE.glob("runs/problems/Hugging*"))
    assert result.methods == run.results["solving"].methods
    for column in ("response", "request"):
        assert list(result.tables["replies"][column]) == list(run.get_table("replies")[column])

    monkeypatch.setattr(
        "mathsim_utils.backends.caching.create_progress_bar", None
    )  # only a cache miss uses it
    states = hidden_states(SENTENCE_MODEL, study.dataset, dtype="float32")
    assert states.embed(study.dataset.texts[:1]).states("mean").shape == (1, 7, 384)


def test_solve_programs_reads_released_cache_and_keeps_its_record(released_cache, monkeypatch):
    problem = load_dataset("builtin").problems[0]
    monkeypatch.setattr("subprocess.Popen", None)
    [solution] = solver.solve_programs([problem.program])
    assert solution.value == pytest.approx(float(problem.value))
    assert solution.to_record() == {"status": "solved", "value": solution.value, "reason": ""}


def test_training_record_round_trips(tmp_path):
    read_record(FIXTURE).write(tmp_path)
    name = "mathsim_training.json"
    assert (tmp_path / name).read_bytes() == (FIXTURE / name).read_bytes()


def test_released_runs_keep_every_summary_value():
    runs = select_runs(FIXTURE / "runs")
    assert len(runs) == 2
    for run in runs:
        expected = flatten_json(read_json(run.directory / "summary.json"))
        assert expected.items() <= flatten_json(run.summary).items()
        assert len(load_run(run.directory)) == run.manifest.n_test


def test_manifest_and_results_round_trip(tmp_path):
    for run in select_runs(FIXTURE / "runs"):
        copy = write_manifest(tmp_path / run.directory.name, run.manifest)
        assert read_json(copy / "manifest.json") == read_json(run.directory / "manifest.json")
        for result_id, result in run.results_by_id.items():
            copy_id = store_result(copy, result)
            expected = read_json(run.directory / "results" / result_id / "result.json")
            assert expected.items() <= read_json(copy / "results" / copy_id / "result.json").items()


@pytest.mark.parametrize("parameters", [FILE_PARAMETERS, WEIGHTS_PARAMETERS], ids=["file", "local"])
def test_study_joins_released_run(parameters, released_cache, tmp_path):
    output_directory = shutil.copytree(FIXTURE / "runs", tmp_path / "runs")
    directories = [run.directory for run in select_runs(output_directory)]
    assert (
        Study.from_parameters(parameters | {"out": output_directory}).run.directory in directories
    )


def test_experiments_keep_their_names():
    assert set(EXPERIMENTS) >= {
        *("problems", "dataset", "solving", "forced", "variants", "consistency", "embeddings"),
        *("examples", "retrieval", "layers", "worked_solutions", "structure", "transfer", "story"),
        *("hard_negatives", "probe_hard_negatives", "minimal_pairs", "recognition"),
    }


def test_settings_keep_their_names():
    expected = """
        model dataset seed limit test_size out columns max_new_tokens prompt recipes device dtype
        batch_size endpoint embeddings_endpoint embeddings_model concurrency timeout replies
        reply_columns embeddings retellings transfer revision request generated examples arms
        force_answer samples temperature solve_all ask triplets quick
    """
    assert {field.name for field in fields(Settings)} >= set(expected.split())


def test_methods_keep_their_definitions(released_cache):
    study = Study.from_parameters(FILE_PARAMETERS)
    states = study.states
    methods = baselines() | shortcuts()
    methods |= {
        "solver": study.inputs.base_solver,
        "model": Cosine(states.vectors()),
        "probe": Probe(states),
        "shuffled": Probe(states, shuffled=True),
        "best": Probe.multi_layer(states),
        "chosen_layer": get_sweep_definition(states),
    }
    [run] = select_runs(FIXTURE / "runs" / "problems" / "logged")
    expected = {"length": "Length()", "shared_numbers": "SharedNumbers()"}
    for result in run.results.values():
        expected |= result.methods
    del expected["sentence_embedder"]  # it would load the model
    assert {name: str(method) for name, method in methods.items()} == expected
