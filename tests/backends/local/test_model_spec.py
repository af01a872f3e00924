import json
import shutil

import peft
import pytest
import torch
import transformers

from mathsim_utils import MathsimError
from mathsim_utils.backends.caching import get_or_compute_embeddings, get_or_generate_replies
from mathsim_utils.backends.generation_config import GenerationConfig
from mathsim_utils.backends.local.backend import LocalBackend
from mathsim_utils.backends.local.loading import load_model, load_tokenizer
from mathsim_utils.backends.local.model_spec import identify_model
from tests.support.models import (
    SAMPLE_TEXTS,
    TEXT_CONFIG,
    build_multimodal_config,
)


def assert_matches_model(model, encoder, directory, make_tiny_model):
    """Assert that `directory` gives the vectors and the reply of the model that was saved in it."""
    tokenizer = load_tokenizer(identify_model(str(make_tiny_model("gpt2"))))
    tokenizer.save_pretrained(directory)
    backend, tokens = (
        LocalBackend.from_model(str(directory), "cpu", "float32"),
        tokenizer(SAMPLE_TEXTS[0], return_tensors="pt"),
    )
    with torch.no_grad():
        expected = (
            encoder.eval()(input_ids=tokens["input_ids"]).last_hidden_state[0].mean(0).numpy()
        )
    assert get_or_compute_embeddings(backend, SAMPLE_TEXTS).get_default_vectors()[
        0
    ] == pytest.approx(expected, abs=1e-4)
    if model:
        config = GenerationConfig(plain_prompt="{problem}", max_new_tokens=5)
        generated_tokens = model.eval().generate(
            tokens["input_ids"], do_sample=False, max_new_tokens=5
        )
        reply = tokenizer.decode(
            generated_tokens[0, tokens["input_ids"].shape[1] :], skip_special_tokens=True
        )
        assert (
            get_or_generate_replies(backend, [*map(config.build_request, SAMPLE_TEXTS)])[0].text
            == reply
        )
    assert backend.model.kind == ("causal" if model else "encoder")


@pytest.mark.parametrize("name", ["gemma3", "llava", "mistral3", "qwen2_5_vl"])
def test_identify_model_finds_the_text_model_in_a_wrapper(name, make_tiny_model, tmp_path):
    torch.manual_seed(0)
    model = transformers.AutoModelForImageTextToText.from_config(build_multimodal_config(name))
    model.save_pretrained(tmp_path)
    assert_matches_model(model, model.model, tmp_path, make_tiny_model)


def test_identify_model_reads_gemma_3n(make_tiny_model, tmp_path):
    """The checkpoint is written by hand, since building its vision tower needs timm."""
    text = TEXT_CONFIG | {
        "vocab_size_per_layer_input": 600,
        "hidden_size_per_layer_input": 8,
        "laurel_rank": 4,
    }
    text |= {"num_kv_shared_layers": 0, "layer_types": ["sliding_attention", "full_attention"]}
    torch.manual_seed(0)
    model = transformers.Gemma3nForCausalLM(transformers.Gemma3nTextConfig(**text))
    weights = {
        f"model.language_model.{name}": tensor for name, tensor in model.model.state_dict().items()
    }
    torch.save(
        weights | {"model.vision_tower.weight": torch.ones(1)}, tmp_path / "pytorch_model.bin"
    )
    config = {"model_type": "gemma3n", "architectures": ["Gemma3nForConditionalGeneration"]}
    (tmp_path / "config.json").write_text(
        json.dumps(config | {"text_config": model.config.to_dict()})
    )
    assert_matches_model(model, model.model, tmp_path, make_tiny_model)


@pytest.mark.parametrize("is_encoder_decoder", [True, False])
def test_identify_model_reads_a_t5_encoder(is_encoder_decoder, make_tiny_model, tmp_path):
    config = transformers.T5Config(
        vocab_size=600, d_model=32, d_kv=8, d_ff=32, num_layers=2, num_heads=4
    )
    (model := transformers.T5EncoderModel(config)).save_pretrained(tmp_path)
    stored = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(
        json.dumps(stored | {"is_encoder_decoder": is_encoder_decoder})
    )
    assert_matches_model(None, model, tmp_path, make_tiny_model)


def test_identify_model_merges_and_hashes_a_lora_adapter(make_tiny_model, tmp_path):
    base, directory = (
        shutil.copytree(make_tiny_model("gpt_neox"), tmp_path / "base"),
        tmp_path / "adapter",
    )
    base_model = load_model(identify_model(str(base)), "cpu", "float32")
    adapted = peft.get_peft_model(
        base_model, peft.LoraConfig(target_modules=["dense"], init_lora_weights=False)
    )
    adapted.save_pretrained(directory)
    assert load_tokenizer(identify_model(str(directory))).encode(SAMPLE_TEXTS[0])
    assert_matches_model(adapted, base_model.base_model, directory, make_tiny_model)
    original_identity = LocalBackend.from_model(str(directory)).identity
    shutil.copy(make_tiny_model("gpt_neox", seed=1) / "model.safetensors", base)
    assert LocalBackend.from_model(str(directory)).identity != original_identity
    config = json.loads((directory / "adapter_config.json").read_text())
    (directory / "adapter_config.json").write_text(
        json.dumps(config | {"target_modules": ["dense_h_to_4h"]})
    )
    with pytest.raises(MathsimError, match="missing adapter keys"):
        load_model(identify_model(str(directory)), "cpu", "float32")
