"""The transformers class and the size of a model, from its configuration."""

from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto as auto
from transformers.quantizers.auto import get_hf_quantizer

# The prefixes of a wrapper's text model, in current and earlier releases of transformers.
_TEXT_MODEL_KEY_MAPPING = {
    r"^(?:model\.language_model|language_model\.model)\.": "model.",
    r"^language_model\.lm_head\.": "lm_head.",
}


def select_model_class(config: Any, is_embedder: bool) -> tuple[str, Any, dict[str, Any]]:
    """Return the model's kind, its auto class, and the extra arguments for `from_pretrained`."""
    names, options = set(config.architectures or ()), {"config": config}
    if any(name.endswith("EncoderModel") for name in names):
        return "encoder", transformers.AutoModelForTextEncoding, options
    if config.is_encoder_decoder:
        kind = "encoder" if is_embedder else "encoder-decoder"
        return kind, transformers.AutoModelForSeq2SeqLM, options
    if is_embedder:  # the checkpoint may lack the head of the class that it names
        return "encoder", transformers.AutoModel, options
    if names & set(auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES.values()):
        # The text model is built alone if possible, since the other towers need more packages.
        # Quantisation settings name the wrapper's modules, so they need the full model.
        text_config = config.get_text_config()
        is_standalone = (
            text_config is not config
            and text_config.model_type in auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
        )
        if not is_standalone or getattr(config, "quantization_config", None):
            return "causal", transformers.AutoModelForImageTextToText, options
        text_config.tie_word_embeddings = any(
            getattr(part, "tie_word_embeddings", False) for part in (config, text_config)
        )
        options = {"config": text_config, "key_mapping": _TEXT_MODEL_KEY_MAPPING}
        return "causal", transformers.AutoModelForCausalLM, options
    if names & set(auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.values()):
        return "causal", transformers.AutoModelForCausalLM, options
    return "encoder", transformers.AutoModel, options


def _build_meta_model(config: Any, is_embedder: bool) -> tuple[str, Any]:
    kind, model_class, options = select_model_class(config, is_embedder)
    with torch.device("meta"):
        return kind, model_class.from_config(options["config"], trust_remote_code=False)


def describe_architecture(directory: Path, is_embedder: bool) -> dict[str, Any]:
    """Return the `kind` and the number of `parameters` of the model in `directory`."""
    config = transformers.AutoConfig.from_pretrained(directory, trust_remote_code=False)
    config.quantization_config = None  # the description does not depend on the storage format
    kind, meta_model = _build_meta_model(config, is_embedder)
    return {"kind": kind, "parameters": meta_model.num_parameters()}


def estimate_quantised_size(directory: Path, is_embedder: bool, device: str) -> tuple[float, int]:
    """Return the bytes that stay quantised on `device`, and the number of other parameters.

    transformers raises here if it lacks a package or a device for the quantisation method.
    """
    config = transformers.AutoConfig.from_pretrained(directory, trust_remote_code=False)
    _, meta_model = _build_meta_model(config, is_embedder)
    quantiser, _, _ = get_hf_quantizer(config, None, {"": device}, True, {})
    if not quantiser:  # transformers would read the integers as unquantised weights
        raise ValueError("transformers does not know the method")
    settings, parameter_count = quantiser.quantization_config, meta_model.num_parameters()
    bytes_per_weight = quantiser.quantized_element_size or getattr(settings, "bits", 0) / 8
    if not bytes_per_weight or getattr(settings, "dequantize", False):
        return 0, parameter_count
    embeddings = (meta_model.get_input_embeddings(), meta_model.get_output_embeddings())
    unquantised_count = sum(
        weight.numel() for weight in {layer.weight for layer in embeddings if layer}
    )
    return (parameter_count - unquantised_count) * bytes_per_weight, unquantised_count
