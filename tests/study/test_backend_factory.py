"""Which names reach the hub, what its failures do, and names in a recipes file."""

import shutil
from types import SimpleNamespace

import httpx2
import huggingface_hub
import pytest

from mathsim_utils import MathsimError
from mathsim_utils.backends.local import hardware
from mathsim_utils.study.provenance import build_manifest
from mathsim_utils.study.study import Study
from tests.support.jsonl import write_jsonl
from tests.support.mock_api import build_completion_response, serve_mock_api
from tests.support.models import SMALL_MODEL

COMMIT = "a" * 40


@pytest.fixture
def file_parameters(tmp_path):
    rows = [{"id": f"p{n}", "text": f"Problem {n}", "answer": 4} for n in range(3)]
    replies = [{"id": row["id"], "response": "4"} for row in rows]
    return {
        "dataset": write_jsonl(tmp_path / "problems.jsonl", rows),
        "replies": write_jsonl(tmp_path / "replies.jsonl", replies),
    }


@pytest.fixture
def hub(tmp_path, empty_cache, monkeypatch):
    """Provide an empty local cache, and a mock hub that answers every request with `status`."""
    state = SimpleNamespace(requests=[], status=404, directory=tmp_path / "hub")

    def handle(self, request):
        state.requests.append(str(request.url))
        return httpx2.Response(state.status)

    def store(name, directory):
        repository = state.directory / f"models--{name.replace('/', '--')}"
        snapshot = shutil.copytree(directory, repository / "snapshots" / COMMIT)
        (repository / "refs").mkdir()
        (repository / "refs" / "main").write_text(COMMIT)
        return snapshot

    state.store = store
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(state.directory))
    monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", handle)
    return state


@pytest.fixture(scope="module")
def llama(make_tiny_model):
    return make_tiny_model("llama")


@pytest.mark.parametrize("name", ["ckpt1", "our-lab/secret-run"])
def test_resolve_local_backend_never_sends_a_label_to_the_hub(name, file_parameters, hub):
    assert Study.from_parameters(file_parameters | {"model": name}).inputs.local_backend is None
    with serve_mock_api(lambda request, key: build_completion_response("4")) as url:
        for source in ("endpoint", "embeddings_endpoint"):
            study = Study.from_parameters(
                {"model": name, "dataset": file_parameters["dataset"], source: url}
            )
            assert study.inputs.local_backend is None and build_manifest(study.inputs)
    assert hub.requests == []


def test_resolve_local_backend_uses_downloaded_weights_offline(llama, file_parameters, hub):
    snapshot = hub.store("our-lab/secret-run", llama)
    study = Study.from_parameters(file_parameters | {"model": "our-lab/secret-run"})
    assert (
        study.states.vectors().shape[0] == 3 and study.inputs.local_backend.model.revision == COMMIT
    )
    (snapshot / "model.safetensors").unlink()
    assert (
        Study.from_parameters(
            file_parameters | {"model": "our-lab/secret-run"}
        ).inputs.local_backend
        is None
    )
    assert hub.requests == []


def test_resolve_local_backend_follows_embeddings_model(llama, file_parameters, hub):
    hub.store("public/embedder", llama)
    with serve_mock_api(lambda request, key: build_completion_response("4")) as url:
        server_parameters = {
            "model": "ckpt1",
            "endpoint": url,
            "dataset": file_parameters["dataset"],
        }
        study = Study.from_parameters(server_parameters | {"embeddings_model": "public/embedder"})
    assert (
        study.states.source.model.name == "public/embedder"
        and study.inputs.base_solver.generation_config.max_new_tokens == 1024
    )
    assert hub.requests and not any("ckpt1" in url for url in hub.requests)
    with pytest.raises(MathsimError, match="--embeddings-model"):
        Study.from_parameters(
            {"dataset": file_parameters["dataset"], "embeddings_model": "public/embedder"}
        )


@pytest.mark.parametrize("free_bytes, is_used", [(1000, False), (10**10, True)])
def test_resolve_local_backend_skips_a_gpu_without_free_memory(
    free_bytes, is_used, llama, file_parameters, monkeypatch
):
    monkeypatch.setattr(hardware, "choose_device", lambda device: "cuda")
    monkeypatch.setattr(hardware, "choose_dtype", lambda device, dtype: "bfloat16")
    monkeypatch.setattr(hardware, "get_free_memory", lambda device: free_bytes)
    with serve_mock_api(lambda request, key: build_completion_response("4")) as url:
        study = Study.from_parameters(
            {"model": llama, "endpoint": url, "dataset": file_parameters["dataset"]}
        )
    assert (study.states.source is not None) == is_used


def test_hub_failure_is_not_taken_for_a_missing_file(file_parameters, hub, tmp_path, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    (directory := tmp_path / "bert").mkdir()
    (directory / "config.json").write_text('{"model_type": "bert", "num_hidden_layers": 1}')
    hub.store("public/embedder", directory)
    parameters = {"model": "public/embedder", "dataset": file_parameters["dataset"]}
    for hub.status in (503, 429, 401):
        with pytest.raises(MathsimError, match="modules.json .*cannot be reached"):
            Study.from_parameters(parameters)
    hub.status = 404  # it has no such file, which is remembered
    assert Study.from_parameters(parameters).inputs.local_backend.model.roles == ()
    hub.status, hub.requests = 503, []
    assert Study.from_parameters(parameters).inputs.local_backend.model.roles == ()
    assert len(hub.requests) == 1  # for the branch's commit


@pytest.mark.real_model
@pytest.mark.parametrize(
    "entry_name, is_rejected",
    [
        ("HuggingFaceTB/SmolLM2-135M-Instuct", True),
        ("HuggingFaceTB/SmolLM2-135M-Insturct", True),
        ("HugingFaceTB/SmolLM2-135M-Instruct", True),
        ("HuggingFaceTB/SmolLM2-153M-Instruct", True),
        ("huggingfacetb/smollm2_135m-instruct", True),
        ("SmolLM2-135M-Instruct", True),
        ("HuggingFaceTB/SmolLM2-360M-Instruct", False),
        ("HuggingFaceTB/SmolLM2-135M", False),
        ("google/flan-t5-small", False),
    ],
)
def test_create_solver_rejects_a_misspelt_recipes_entry(
    entry_name, is_rejected, file_parameters, tmp_path
):
    recipes = tmp_path / "recipes.toml"
    recipes.write_text(f'[models."{entry_name}"]\nmax_new_tokens = 7\n')
    parameters = file_parameters | {"model": SMALL_MODEL, "recipes": recipes, "device": "cpu"}
    if is_rejected:
        with pytest.raises(MathsimError, match=f'the model is spelt "{SMALL_MODEL}"'):
            Study.from_parameters(parameters)
        recipes.write_text(recipes.read_text() + f'[models."{SMALL_MODEL}"]')
    assert (
        Study.from_parameters(parameters).inputs.base_solver.generation_config.max_new_tokens != 7
    )
