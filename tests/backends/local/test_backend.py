"""`LocalBackend` through the cache, on tiny random models."""

import shutil

import numpy as np

from mathsim_utils.backends.caching import get_or_compute_embeddings, get_or_generate_replies
from mathsim_utils.backends.generation_config import (
    GenerationConfig,
)
from mathsim_utils.backends.local.backend import LocalBackend


def test_local_backend_runs_in_bfloat16(make_tiny_model):
    backend = LocalBackend.from_model(str(make_tiny_model("qwen2")), dtype="bfloat16")
    assert np.isfinite(get_or_compute_embeddings(backend, ["A die."]).get_default_vectors()).all()
    request = GenerationConfig(max_new_tokens=3).build_request("A die.")
    assert get_or_generate_replies(backend, [request])[0].tokens == 3


def test_local_backend_reports_a_text_beyond_the_context(make_tiny_model):
    backend = LocalBackend.from_model(str(make_tiny_model("gpt2")))
    texts = ["A die.", "A die. " * 400]
    assert get_or_compute_embeddings(backend, texts).truncated_indices == (1,)
    replies = get_or_generate_replies(
        backend, [*map(GenerationConfig(max_new_tokens=2).build_request, texts)]
    )
    assert [reply.finish for reply in replies] == ["length", "too long"]


def test_cache_key_covers_the_request_dtype_and_weights(make_tiny_model, tmp_path, capsys):
    directory = shutil.copytree(make_tiny_model("llama"), tmp_path / "model")

    def count_generated(count=2, dtype="float32", **settings):
        config = GenerationConfig(**{"max_new_tokens": 2} | settings)
        requests = [config.build_request(f"Problem {n}") for n in range(count)]
        get_or_generate_replies(LocalBackend.from_model(str(directory), dtype=dtype), requests)
        return int(capsys.readouterr().err.split(" stored, ")[1].split()[0])

    assert [count_generated(), count_generated(), count_generated(3)] == [2, 0, 1]
    assert count_generated(max_new_tokens=3) == 2
    assert count_generated(system="Hi") == 2
    assert count_generated(dtype="bfloat16") == 2
    shutil.copy(make_tiny_model("llama", seed=1) / "model.safetensors", directory)
    assert count_generated() == 2
