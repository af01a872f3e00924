"""Pooled states and token states, on tiny and on small real models."""

import numpy as np
import pytest
import torch

from mathsim_utils.backends.local import loading
from mathsim_utils.backends.local.hidden_states import embed_tokens
from mathsim_utils.backends.local.loading import load_tokenizer
from mathsim_utils.backends.local.model_spec import identify_model
from mathsim_utils.core.settings import SENTENCE_MODEL
from tests.support.checkpoints import create_backend, load_float32_model, mark_real_models
from tests.support.models import SAMPLE_TEXTS, SMALL_MODEL


@pytest.mark.parametrize(
    "name",
    [
        "qwen2",
        "llama",
        "mistral",
        "gpt2",
        *mark_real_models(SMALL_MODEL, SENTENCE_MODEL, "google/flan-t5-small"),
    ],
)
def test_embed_tokens_is_invariant_to_batching_and_packing(make_tiny_model, name, monkeypatch):
    path = name if "/" in name else make_tiny_model(name)
    model, tokenizer = load_float32_model(path), load_tokenizer(identify_model(str(path)))
    texts = [
        tokenizer.encode(text) for text in ("A die.", "Two coins are tossed, and then a third.")
    ]
    unbatched = np.concatenate([embed_tokens(model, [text]) for text in texts])
    scale = np.abs(unbatched).max(axis=-1, keepdims=True)
    assert np.abs((embed_tokens(model, texts) - unbatched) / scale).max() < 1e-4
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    with loading.pack_weights(model):
        assert np.abs((embed_tokens(model, texts) - unbatched) / scale).max() < 1e-4
    encoder = model.get_encoder() if model.config.is_encoder_decoder else model.base_model
    states = encoder(torch.tensor(texts[:1])).last_hidden_state[0].detach().numpy()
    weighted = np.average(states, axis=0, weights=np.arange(1, len(states) + 1))
    expected = [states.mean(axis=0), weighted, states[-1], states.max(axis=0)]
    assert unbatched[0, :, -1] == pytest.approx(np.array(expected), abs=1e-4)


@pytest.mark.parametrize(
    "name", ["llama", "gpt2", *mark_real_models(SENTENCE_MODEL, "google/flan-t5-small")]
)
def test_compute_token_states_averages_to_the_mean_pooling(name, make_tiny_model):
    backend = create_backend(name if "/" in name else make_tiny_model(name))
    texts = [*SAMPLE_TEXTS, "A die. " * 400]
    pooled, token_states = (
        dict(backend.embed_texts(texts)),
        list(backend.compute_token_states(texts)),
    )
    assert sorted(index for index, _, _ in token_states) == [0, 1, 2] and not list(
        backend.compute_token_states([])
    )
    special = {"llama": [0], "gpt2": [], SENTENCE_MODEL: [0, -1]}.get(name, [-1])
    for index, states, spans in token_states:
        assert states.dtype == np.float32 and spans.shape == (states.shape[1], 2)
        mean = pooled[index].poolings["mean"]
        assert np.abs(states.mean(axis=1) - mean).max() < 1e-4 * np.abs(mean).max()
        assert not spans[special].any() and pooled[index].is_truncated == (index == 2)
        if index == 2:
            assert len(spans) == 512
        elif "t5" not in name:  # T5 gives a lone word boundary the span of the next letter
            pieces = "".join(texts[index][start:end] for start, end in spans)
            assert pieces.replace(" ", "") == texts[index].replace(" ", "")
