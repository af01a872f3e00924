"""Decoding on a CPU, with tiny random models and a small real one."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from mathsim_utils import MathsimError
from mathsim_utils.backends.generation_config import GenerationConfig
from mathsim_utils.backends.local.backend import LocalBackend
from mathsim_utils.backends.local.decoding.decoder import has_fast_path
from mathsim_utils.backends.local.decoding.generation import encode_prompt
from mathsim_utils.backends.local.decoding.padded_batching import BLOCK_COLUMNS
from mathsim_utils.backends.local.decoding.stopping import Stopping
from mathsim_utils.backends.local.loading import load_model, load_tokenizer
from mathsim_utils.backends.local.model_spec import FAST_ARCHITECTURES, identify_model
from tests.support.decoding import decode_replies, generate_individually
from tests.support.models import SMALL_MODEL


def load_model_and_tokenizer(name):
    spec = identify_model(str(name))
    return load_model(spec, "cpu", "float32"), load_tokenizer(spec)


def encode_prompts(tokenizer, texts):
    return [encode_prompt(tokenizer, GenerationConfig().build_request(text)) for text in texts]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("architecture", "overrides", "is_fast"),
    [
        *((name, {}, True) for name in FAST_ARCHITECTURES if name != "smollm3"),
        ("smollm3", {"pad_token_id": 1, "no_rope_layer_interval": 2}, True),
        ("mistral", {"sliding_window": 16}, False),
        ("gpt_neox", {}, False),
    ],
)
def test_decode_equals_generate(make_tiny_model, builtin, architecture, overrides, is_fast):
    model, tokenizer = load_model_and_tokenizer(make_tiny_model(architecture, **overrides))
    prompts = encode_prompts(tokenizer, builtin.texts[:14])
    # Many end tokens and a short context, so that replies end at many different steps.
    context_length = max(map(len, prompts)) + 40
    stopping = Stopping(frozenset(range(1, 600, 30)), 70, context_length)
    expected = generate_individually(model, prompts, stopping)
    assert has_fast_path(model, 400) == is_fast and len(set(map(len, expected))) > 2
    assert max(map(len, expected)) > BLOCK_COLUMNS
    assert decode_replies(model, prompts, stopping) == expected
    assert decode_replies(model, prompts, stopping, batch_size=3) == expected
    assert decode_replies(model, prompts[:1] * 2, stopping) == expected[:1] * 2


@pytest.mark.real_model
@pytest.mark.parametrize("name", [SMALL_MODEL, "google/flan-t5-small"])
def test_decode_equals_generate_with_real_model(builtin, name):
    model, tokenizer = load_model_and_tokenizer(name)
    prompts = encode_prompts(tokenizer, builtin.texts[:3])
    stopping = Stopping(frozenset([tokenizer.eos_token_id]), 16)
    expected = generate_individually(model, prompts, stopping)
    assert decode_replies(model, prompts, stopping) == expected


@pytest.mark.real_model
def test_decode_in_bfloat16_selects_near_maximal_float32_logits(builtin):
    """Rounding may swap two nearly tied tokens, and nothing else."""
    float32_model, tokenizer = load_model_and_tokenizer(SMALL_MODEL)
    model = load_model(identify_model(SMALL_MODEL), "cpu", "bfloat16")
    texts = [builtin.texts[0], " ".join(builtin.texts[1:5])]  # the second is several blocks long
    prompts = encode_prompts(tokenizer, texts)
    replies = decode_replies(model, prompts, Stopping(frozenset(), 36))
    for prompt, reply in zip(prompts, replies, strict=True):
        with torch.no_grad():
            logits = float32_model(torch.tensor([prompt + reply])).logits[0, len(prompt) - 1 : -1]
        assert (logits.amax(1) - logits[range(len(reply)), reply]).max() < 0.5
    assert model.config._attn_implementation == "sdpa"


def test_decode_ignores_checkpoint_sampling_settings(make_tiny_model, builtin):
    model, tokenizer = load_model_and_tokenizer(make_tiny_model("gpt_neox"))
    prompts, stopping = [tokenizer.encode(builtin.texts[0])], Stopping(frozenset([1]), 20)
    expected = generate_individually(model, prompts, stopping)
    model.generation_config.update(do_sample=True, repetition_penalty=5.0)
    assert decode_replies(model, prompts, stopping) == expected


def test_decode_halves_batch_when_out_of_memory(make_tiny_model, builtin, capsys):
    model, tokenizer = load_model_and_tokenizer(make_tiny_model("llama"))
    prompts = [tokenizer.encode(text) for text in builtin.texts[:9]]
    stopping = Stopping(frozenset(range(1, 600, 9)), 12)
    expected, max_rows = decode_replies(model, prompts, stopping), 2

    def exhaust_memory(module, arguments):
        if len(arguments[0]) > max_rows:
            torch.empty(2**60, dtype=torch.uint8)

    model.get_input_embeddings().register_forward_pre_hook(exhaust_memory)
    assert decode_replies(model, prompts, stopping) == expected
    assert "batches of 2" in capsys.readouterr().err
    max_rows = 0
    with pytest.raises(MathsimError, match="out of memory on a single problem"):
        decode_replies(model, prompts, stopping)


def test_decode_without_private_mkldnn_operators(make_tiny_model, builtin, monkeypatch):
    model, tokenizer = load_model_and_tokenizer(make_tiny_model("llama"))
    prompts, stopping = [tokenizer.encode(builtin.texts[0])], Stopping(frozenset([1]), 8)
    expected = generate_individually(model, prompts, stopping)
    monkeypatch.setattr(torch.ops, "mkldnn", SimpleNamespace())
    assert decode_replies(model, prompts, stopping) == expected


@pytest.mark.parametrize("architecture", ["llama", "gpt_neox"], ids=["fast path", "generate"])
def test_sampled_reply_depends_on_seed_and_not_on_batch(make_tiny_model, builtin, architecture):
    directory, config = str(make_tiny_model(architecture)), GenerationConfig(max_new_tokens=12)
    greedy_requests = [config.build_request(text) for text in builtin.texts[:2]]
    sampled_requests = [
        replace(request, temperature=0.8, seed=seed)
        for request in greedy_requests
        for seed in (0, 1)
    ]

    def generate_texts(requests, batch_size=None):
        backend = LocalBackend.from_model(directory, "cpu", "float32", batch_size)
        return [reply.text for _, reply in sorted(backend.generate_replies(requests))]

    texts = generate_texts(greedy_requests + sampled_requests)
    assert len(set(texts)) == 6 and texts[:2] == generate_texts(greedy_requests)
    assert generate_texts(sampled_requests[::-1], batch_size=1) == texts[:1:-1]
