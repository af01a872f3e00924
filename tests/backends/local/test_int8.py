import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import peft
import pytest
import torch

from mathsim_utils import MathsimError
from mathsim_utils.backends.caching import get_or_compute_embeddings, get_or_generate_replies
from mathsim_utils.backends.generation_config import GenerationConfig
from mathsim_utils.backends.local import int8, loading
from mathsim_utils.backends.local.backend import LocalBackend
from mathsim_utils.backends.local.decoding.decoder import decode
from mathsim_utils.backends.local.decoding.stopping import Stopping
from mathsim_utils.backends.local.hidden_states import embed_tokens
from mathsim_utils.backends.local.loading import load_model, load_tokenizer, prepare_loading
from mathsim_utils.backends.local.model_spec import FAST_ARCHITECTURES, identify_model
from mathsim_utils.core.settings import SENTENCE_MODEL
from tests.support.models import SMALL_MODEL

pytestmark = pytest.mark.skipif(
    not int8.get_weight_limit(), reason="torch has no int8 product here"
)
SHAPE = {"initializer_range": 0.1, "pad_token_id": 1}


@torch.no_grad()
def compute_logits(model, tokens):
    return model(torch.tensor([tokens])).logits[0].float()


def compute_kl_divergence(exact, approximate):
    exact, approximate = exact.log_softmax(-1), approximate.log_softmax(-1)
    return (exact.exp() * (exact - approximate)).sum(-1)


def compute_relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def copy_config(source, directory):
    shutil.copy(source / "config.json", directory)
    return str(directory)


@pytest.mark.parametrize(
    ("architecture", "overrides"),
    [*((name, {}) for name in FAST_ARCHITECTURES), ("mistral", {"sliding_window": 16})],
)
def test_load_quantised_stays_close_to_float32(make_tiny_model, builtin, architecture, overrides):
    spec = identify_model(str(make_tiny_model(architecture, **SHAPE, **overrides)))
    exact, approximate = (load_model(spec, "cpu", dtype) for dtype in ("float32", "int8"))
    assert (
        sum(parameter.numel() for parameter in approximate.parameters() if parameter.ndim == 2)
        <= (600 + 512) * 32
    )
    prompts = [load_tokenizer(spec).encode(text) for text in builtin.texts[:3]]
    assert (
        0
        < compute_relative_error(embed_tokens(approximate, prompts), embed_tokens(exact, prompts))
        < 0.03
    )
    for index, (reply, _) in decode(approximate, prompts, Stopping(frozenset(), 8)):
        expected = compute_logits(exact, prompts[index] + reply)[len(prompts[index]) - 1 : -1]
        assert (expected.amax(1) - expected[range(8), reply]).max() < 0.1


@pytest.mark.real_model
def test_load_quantised_keeps_a_real_models_predictions(builtin):
    spec = identify_model(SMALL_MODEL)
    exact, approximate = (load_model(spec, "cpu", dtype) for dtype in ("float32", "int8"))
    texts = [load_tokenizer(spec).encode(text) for text in builtin.texts[:1200:400]]
    divergences = [
        compute_kl_divergence(compute_logits(exact, text), compute_logits(approximate, text))
        for text in texts
    ]
    assert torch.cat(divergences).mean() < 0.02

    # This MLP writes the first token's massive activations, and must not round such tokens.
    mlp, calls = approximate.model.layers[11].mlp, []
    mlp.exact.register_forward_pre_hook(lambda module, inputs: calls.append(len(inputs[0])))
    compute_logits(approximate, texts[0])
    assert len(calls) == 1 and calls[0] <= 2 < len(texts[0])


def test_load_quantised_applies_biases_and_an_adapter(make_tiny_model, tmp_path):
    base = make_tiny_model("qwen2", **SHAPE)
    model = load_model(identify_model(str(base)), "cpu", "float32")
    torch.manual_seed(0)
    lora = peft.LoraConfig(target_modules=["v_proj", "up_proj"], init_lora_weights=False)
    peft.get_peft_model(model, lora).save_pretrained(tmp_path)
    texts = ["Two coins are tossed, and then a third."]
    exact, approximate, without_adapter = (
        get_or_compute_embeddings(
            LocalBackend.from_model(str(name), "cpu", dtype), texts
        ).get_default_vectors()
        for name, dtype in ((tmp_path, "float32"), (tmp_path, "int8"), (base, "int8"))
    )
    tolerance = 0.03 * 127 / int8.get_weight_limit()  # weights of 7 bits have twice the error
    assert (
        0
        < compute_relative_error(approximate, exact)
        < tolerance
        < compute_relative_error(without_adapter, exact) / 3
    )

    layer, states = torch.nn.Linear(96, 10).requires_grad_(False), torch.randn(2, 3, 96)
    layer.bias += 5
    quantised = int8.Int8Linear(layer, int8._SharedInput(), int8.get_weight_limit(), is_head=False)
    assert quantised(states).allclose(layer(states), atol=0.05)
    assert quantised(states * 0).allclose(layer.bias)


@pytest.mark.slow
def test_int8_linear_does_not_saturate_without_vnni():
    """One spike in each block rotates to values that are all the largest possible."""
    program = """
import torch
from mathsim_utils.backends.local import int8
layer = torch.nn.Linear(256, 32, bias=False).requires_grad_(False)
layer.weight.zero_()[:, ::64] = 1
states = layer.weight[:5].clone()
quantised = int8.Int8Linear(layer, int8._SharedInput(), int8.get_weight_limit(), is_head=False)
assert quantised(states).allclose(layer(states), rtol=0.02), quantised(states)
"""
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)


def test_every_available_kernel_gives_the_same_product():
    generator = torch.Generator().manual_seed(0)
    weights = torch.randint(-63, 64, (40, 192), generator=generator, dtype=torch.int8)
    states = torch.randint(-127, 128, (7, 192), generator=generator, dtype=torch.int8)
    scales = torch.rand(40, generator=generator)
    kernels = list(filter(int8._is_exact, int8._KERNELS))
    assert kernels
    for kernel in kernels:
        matrix = kernel.matrix(weights, scales)
        product = matrix.multiply(matrix.to_operand(states), torch.float32)
        assert product.allclose(states.float() @ weights.float().T * scales, atol=0.1)


def test_int8_has_separate_cache_entries(make_tiny_model, tmp_path, capsys):
    directory = shutil.copytree(make_tiny_model("llama"), tmp_path / "model")
    request = GenerationConfig(max_new_tokens=2).build_request("A die is rolled in int8.")
    for dtype in ("float32", "int8", "int8"):
        get_or_generate_replies(LocalBackend.from_model(str(directory), "cpu", dtype), [request])
    assert capsys.readouterr().err.count("0 stored, 1 to generate") == 2


@pytest.mark.real_model
def test_int8_is_rejected_from_the_config_alone(make_tiny_model, tmp_path, monkeypatch):
    with pytest.raises(MathsimError, match="is a gpt_neox model"):
        LocalBackend.from_model(copy_config(make_tiny_model("gpt_neox"), tmp_path), dtype="int8")
    with pytest.raises(MathsimError, match="sentence-transformers"):
        LocalBackend.from_model(SENTENCE_MODEL, dtype="int8")
    llama = copy_config(make_tiny_model("llama"), tmp_path)
    with pytest.raises(MathsimError, match="int8 runs on a CPU, not on mps"):
        LocalBackend.from_model(llama, "mps", "int8")
    monkeypatch.setattr(loading, "get_weight_limit", lambda: 0)
    with pytest.raises(MathsimError, match="no int8 matrix product"):
        load_model(identify_model(llama), "cpu", "int8")


@pytest.mark.parametrize(("architecture", "is_supported"), [("llama", True), ("gpt_neox", False)])
def test_prepare_loading_suggests_int8_only_where_it_works(
    make_tiny_model, capsys, architecture, is_supported
):
    spec = identify_model(str(make_tiny_model(architecture)))
    prepare_loading(spec, "cpu", "float32")
    assert "int8" not in capsys.readouterr().err
    prepare_loading(replace(spec, parameters=loading.SLOW_CPU_PARAMETER_COUNT), "cpu", "float32")
    assert ("--dtype int8" in capsys.readouterr().err) == is_supported
    with pytest.raises(MathsimError, match="needs about") as error:
        prepare_loading(replace(spec, parameters=10**13), "cpu", "float32")
    assert ("--dtype int8" in str(error.value)) == is_supported
