"""Fixtures that save editable checkpoints."""

import shutil

import pytest
import torch
import transformers

from tests.support.models import TEXT_CONFIG, build_multimodal_config


@pytest.fixture
def copy_tiny_model(make_tiny_model, tmp_path):
    return lambda architecture: shutil.copytree(
        make_tiny_model(architecture), tmp_path / architecture
    )


@pytest.fixture
def save_wrapper(make_tiny_model, tmp_path):
    """Return a function that saves a wrapper whose tokenizer adds BOS and has no template."""

    def save(name):
        if name == "qwen3_5":
            text_config = TEXT_CONFIG | {"layer_types": ["full_attention"] * 2}
            vision_config = {"depth": 1, "hidden_size": 32, "num_heads": 4, "out_hidden_size": 32}
            config = transformers.Qwen3_5Config(
                text_config=text_config, vision_config=vision_config
            )
        else:
            config = build_multimodal_config(name)
        torch.manual_seed(0)
        transformers.AutoModelForImageTextToText.from_config(config).save_pretrained(tmp_path)
        for file in ("tokenizer.json", "tokenizer_config.json"):
            shutil.copy(make_tiny_model("mistral") / file, tmp_path)
        return tmp_path

    return save
