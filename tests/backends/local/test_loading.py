"""Tiny checkpoints in the layouts of real ones, against transformers' documented routes."""

import json
import shutil
from importlib.util import find_spec

import pytest
import torch
import transformers

from mathsim_utils import MathsimError
from mathsim_utils.backends.generation_config import GenerationConfig
from mathsim_utils.backends.local import hardware
from mathsim_utils.backends.local.backend import LocalBackend
from mathsim_utils.backends.local.loading import load_model, load_tokenizer
from mathsim_utils.backends.local.model_spec import identify_model
from tests.support.checkpoints import (
    create_backend,
    get_overrides,
    load_float32_model,
    transform_tensors,
    update_json,
)
from tests.support.models import (
    SAMPLE_TEXTS,
)

FP8 = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [16, 16]}


def convert_to_fp8(directory, scale_name="weight_scale_inv", is_static=False):
    def quantise(tensors):
        for name in [n for n in tensors if n.endswith("proj.weight") and "vis" not in n]:
            rows, columns = tensors[name].shape
            blocks = tensors[name].view(rows // 16, 16, columns // 16, 16)
            scales = blocks.abs().amax((1, 3), keepdim=True) / 448
            if is_static:  # as Ministral 3: one scale for the matrix, and one for its input
                scales = scales.max()
                tensors[name.removesuffix("weight") + "activation_scale"] = torch.tensor(1.0)
            tensors[name] = (blocks / scales).view(rows, columns).to(torch.float8_e4m3fn)
            tensors[name.removesuffix("weight") + scale_name] = (
                scales if is_static else scales[:, 0, :, 0].contiguous()
            )
        return tensors

    transform_tensors(directory, quantise)
    static = {"activation_scheme": "static", "weight_block_size": None} if is_static else {}
    skipped = {"modules_to_not_convert": ["vision_tower", "visual", "lm_head"]}
    update_json(directory / "config.json", quantization_config=FP8 | static | skipped)


@pytest.mark.skipif(torch.cuda.is_available(), reason="beside a GPU, FP8 is not expanded")
@pytest.mark.parametrize(
    ("name", "is_static"),
    [
        ("mistral3", False),
        ("mistral3", True),
        ("gemma3", False),
        ("qwen3_5", False),
        ("qwen3", False),
    ],
)
@torch.no_grad()
def test_load_model_matches_transformers_in_fp8(name, is_static, save_wrapper, copy_tiny_model):
    is_wrapper = name != "qwen3"
    directory = save_wrapper(name) if is_wrapper else copy_tiny_model(name)
    tokens = torch.tensor([load_tokenizer(identify_model(str(directory))).encode(SAMPLE_TEXTS[0])])
    unquantised_logits = load_float32_model(directory)(tokens).logits
    convert_to_fp8(directory, is_static=is_static)
    class_name = "AutoModelForImageTextToText" if is_wrapper else "AutoModelForCausalLM"
    reference = getattr(transformers, class_name).from_pretrained(directory, dtype="float32")
    logits = load_float32_model(directory)(tokens).logits
    assert logits.allclose(reference(tokens).logits, atol=1e-5)
    assert torch.cosine_similarity(logits.flatten(), unquantised_logits.flatten(), dim=0) > 0.9
    [(_, embedding)] = create_backend(directory).embed_texts(SAMPLE_TEXTS[:1])
    expected = reference.model(tokens).last_hidden_state[0].mean(0).numpy()
    assert embedding.poolings["mean"][-1] == pytest.approx(expected, abs=1e-4)
    [(_, reply)] = create_backend(directory).generate_replies(
        [GenerationConfig("", "", "{problem}", max_new_tokens=3).build_request(SAMPLE_TEXTS[0])]
    )
    generated_tokens = reference.generate(tokens, do_sample=False, max_new_tokens=3)[
        0, tokens.shape[1] :
    ]
    assert reply.text == load_tokenizer(identify_model(str(directory))).decode(
        generated_tokens, True
    )
    assert get_overrides(directory) == (["quantisation"] if is_wrapper else [])


@pytest.mark.parametrize("is_wrapper", [False, True])
@pytest.mark.parametrize(
    ("settings", "package"),
    [
        ({"quant_method": "awq", "bits": 4}, "gptqmodel"),
        ({"quant_method": "gptq", "bits": 4}, "optimum"),
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, "bitsandbytes"),
        ({"quant_method": "unheard-of"}, "does not know"),
    ],
)
def test_load_model_rejects_an_unsupported_quantisation_early(
    settings, package, is_wrapper, save_wrapper, copy_tiny_model
):
    if find_spec(package):
        pytest.skip(f"{package} is installed")
    directory = save_wrapper("mistral3") if is_wrapper else copy_tiny_model("qwen3")
    (directory / "model.safetensors").unlink()
    update_json(directory / "config.json", quantization_config=settings)
    with pytest.raises(MathsimError, match=f"is quantised .* here: .*{package}"):
        load_float32_model(directory)
    assert bool(get_overrides(directory)) == (is_wrapper or package == "does not know")


def test_check_memory_counts_quantised_weights_as_loaded(tmp_path, monkeypatch):
    transformers.LlamaConfig(architectures=["LlamaForCausalLM"]).save_pretrained(tmp_path)  # 6.7B
    monkeypatch.setattr(hardware, "get_free_memory", lambda device: 0)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(
        "transformers.quantizers.quantizer_awq.is_gptqmodel_available", lambda: True
    )
    for settings, size in ((FP8, 15), ({"quant_method": "awq", "bits": 4}, 4)):
        update_json(tmp_path / "config.json", quantization_config=settings)
        with pytest.raises(MathsimError, match=f"needs about {size} GB"):
            hardware.check_memory(identify_model(str(tmp_path)), "cpu", "bfloat16")
    with pytest.raises(MathsimError, match="cannot be trained"):
        hardware.check_memory(identify_model(str(tmp_path)), "cpu", "float32", copies=3)
    with pytest.raises(MathsimError, match="already quantised"):
        LocalBackend.from_model(str(tmp_path), dtype="int8")


@pytest.mark.parametrize("is_wrapper", [False, True])
def test_load_model_rejects_unused_tensors(is_wrapper, save_wrapper, copy_tiny_model):
    directory = save_wrapper("mistral3") if is_wrapper else copy_tiny_model("qwen3")
    convert_to_fp8(directory, scale_name="weight_scale")
    for settings in (FP8, None):
        update_json(directory / "config.json", quantization_config=settings)
        with pytest.raises(MathsimError, match="14 tensors .*weight_scale"):
            load_float32_model(directory)


def test_load_model_ignores_old_masks_and_heads_but_not_an_extra_layer(copy_tiny_model):
    directory = copy_tiny_model("gpt2")
    extra_names = ("transformer.h.0.attn.masked_bias", "v_head.summary.weight")
    transform_tensors(
        directory, lambda tensors: tensors | {name: torch.ones(1) for name in extra_names}
    )
    assert len(load_float32_model(directory).transformer.h) == 2
    update_json(directory / "config.json", n_layer=1)
    with pytest.raises(MathsimError, match=r"does not account for, such as transformer\.h\.1"):
        load_float32_model(directory)


def test_load_tokenizer_reloads_a_tokenizer_that_drops_spaces(make_tiny_model, tmp_path):
    directory = shutil.copytree(make_tiny_model("llama"), tmp_path / "deepseek")
    config = json.loads((directory / "tokenizer_config.json").read_text())
    (directory / "tokenizer_config.json").write_text(
        json.dumps(config | {"tokenizer_class": "LlamaTokenizerFast"})
    )
    tokenizer = load_tokenizer(identify_model(str(directory)))
    assert tokenizer.decode(tokenizer.encode("a jar of marbles")) == "<s>a jar of marbles"


def test_load_model_rejects_missing_tensors(make_tiny_model, tmp_path):
    directory = shutil.copytree(make_tiny_model("llama"), tmp_path / "model")
    config = json.loads((directory / "config.json").read_text())
    (directory / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 3}))
    with pytest.raises(MathsimError, match="lack 9 tensors"):
        load_float32_model(directory)


def test_load_model_disables_conversion_on_the_hub(make_tiny_model, monkeypatch):
    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    load_model(identify_model(str(make_tiny_model("llama"))), "cpu", "float32")
    assert transformers.modeling_utils.is_env_variable_true("DISABLE_SAFETENSORS_CONVERSION")
