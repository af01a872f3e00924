"""A 30-problem dataset with two mock models, for fast tests of the result store.

Model 0 solves the even problems and finds every partner. Model 1 solves all and finds none. The
fixtures are registered in `conftest.py`.
"""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from mathsim_utils.cli import main
from tests.support.jsonl import write_jsonl
from tests.support.mock_api import build_completion_response, serve_http
from tests.support.notebooks import render_page_text

_NOUNS = ["pens", "hats", "cups", "eggs", "keys"]
ROWS = [
    {"text": f"Count the {_NOUNS[n % 5]} number {n}", "answer": n, "archetype": f"k{n % 3}"}
    for n in range(30)
]
# These share too few words for the leakage filter to remove any.
DISSIMILAR_ROWS = [row | {"text": f"Count the w{n} v{n} {n}"} for n, row in enumerate(ROWS)]


def _build_vector(number, model_index):
    return np.eye(3)[number % 3].tolist() if model_index == 0 else [1.0, 1.0, 1.0]


def _build_reply(number, model_index):
    answer = number if model_index or number % 2 == 0 else -1
    return rf"Model {model_index} says \boxed{{{answer}}}"


def write_replies(path, model_index=0):
    """Write one model's reply to every problem, and return `path`."""
    rows = [{"id": n + 1, "response": _build_reply(n, model_index)} for n in range(len(ROWS))]
    return write_jsonl(path, rows)


def write_vectors(path, model_index=0):
    """Write one model's embedding of every problem, and return `path`."""
    rows = [{"id": n + 1, "vector": _build_vector(n, model_index)} for n in range(len(ROWS))]
    return write_jsonl(path, rows)


def store_retrieval(parameters):
    """Store the result `retrieval` of the model's default embedding, and return the run."""
    from mathsim_utils import Cosine, rank_partners
    from mathsim_utils.study.study import Study

    study = Study.from_parameters(parameters)
    ranks = rank_partners({"model": Cosine(study.states.vectors())}, [study.split])
    return study.store("retrieval", ranks)


def store_recognition(parameters):
    """Store the result `recognition`, and return the run."""
    from mathsim_utils import Cosine, draw_triplets, judge_triplets
    from mathsim_utils.study.study import Study

    study = Study.from_parameters(parameters)
    triplets = draw_triplets(study.split, "shared words", study.settings.ask)
    retrievers = study.inputs.filter_usable_methods({"model": Cosine(study.states.vectors())})
    return study.store(
        "recognition", judge_triplets({"asked": study.solver} | retrievers, triplets)
    )


@pytest.fixture
def counting_parameters(tmp_path, empty_cache, monkeypatch):
    """Return the parameters of a run on `ROWS`, which omits the sentence-embedder baseline."""
    monkeypatch.setattr("mathsim_utils.experiments.inputs.ExperimentInputs.sentence_baseline", {})
    dataset = write_jsonl(tmp_path / "counting.jsonl", ROWS)
    return {"model": "mine", "dataset": dataset, "out": tmp_path / "runs"}


@pytest.fixture
def counting_server():
    """Serve the model `model_index`, reject what `rejects` selects, and record the `prompts`."""
    server = SimpleNamespace(model_index=0, rejects=lambda number, body: False, prompts=[])

    def parse_number(text):
        last_word = text.split()[-1]
        return int(last_word) if last_word.isdigit() else None

    def build_response(request):
        if request.command == "GET":
            return 200, {"data": [{"id": "mine", "root": f"weights {server.model_index}"}]}
        if texts := request.body.get("input"):
            vectors = [_build_vector(parse_number(text) or 0, server.model_index) for text in texts]
            data = [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)]
            return 200, {"data": data}
        prompt = request.body["messages"][-1]["content"]
        if "Count the" in prompt:
            server.prompts.append(prompt)
        if (number := parse_number(prompt)) is None:
            return build_completion_response(f"Model {server.model_index} says\nAnswer: A")
        if server.rejects(number, request.body):
            return 400, {"error": {"message": "refused"}}
        return build_completion_response(_build_reply(number, server.model_index))

    with serve_http(build_response) as server.url:
        yield server


@pytest.fixture
def run_without_kernel(tmp_path, monkeypatch, capsys):
    """Return a function that runs `mathsim run` with the notebooks' cells in this process.

    It returns the run's summary, and lists the phases that it executed in its `executed_phases`.
    """

    def execute_notebook(source, target, parameters, kernel):
        phase = source.stem.partition("_")[2]
        run_command.executed_phases.append(phase)
        render_page_text(phase, parameters, tmp_path)
        target.parent.mkdir(exist_ok=True)
        (tmp_path / source.name).rename(target)

    def run_command(parameters, **overrides):
        flags = [
            f"--{name.replace('_', '-')}={value}"
            for name, value in (parameters | overrides).items()
        ]
        run_command.executed_phases = []
        capsys.readouterr()
        assert main(["run", *flags, "--no-book", "--json"]) == 0
        return json.loads(capsys.readouterr().out)[0]

    monkeypatch.setattr("mathsim_utils.execution.pipeline.execute_notebook", execute_notebook)
    monkeypatch.setattr("mathsim_utils.cli.run.Kernel.start_importing", lambda *_: None)
    return run_command
