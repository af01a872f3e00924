"""Loading of weights and tokenizers."""

import logging
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from mathsim_utils.backends.local import model_cache
from mathsim_utils.backends.local.architecture import select_model_class
from mathsim_utils.backends.local.checkpoint_overrides import get_tokenizer_options
from mathsim_utils.backends.local.hardware import (
    can_use_int8,
    check_cuda_kernels,
    check_memory,
    choose_dtype,
    get_free_memory,
)
from mathsim_utils.backends.local.int8 import get_weight_limit, load_quantised
from mathsim_utils.backends.local.model_spec import ModelSpec, get_int8_unsupported_reason
from mathsim_utils.core.errors import MathsimError, get_first_line

logger = logging.getLogger(__name__)

_SAMPLE_TEXT = "two red balls"
# From this many parameters, a run on a CPU can take hours in float32.
SLOW_CPU_PARAMETER_COUNT = 3 * 10**8
# Old checkpoints store their causal masks. An encoder's pooler is never used.
_IGNORED_TENSORS = re.compile(r"pooler|\.(attn|attention)\.(masked_)?bias$")


def load_tokenizer(spec: ModelSpec) -> Any:
    """Load the model's tokenizer, and check that it round-trips a text.

    Some releases of transformers rebuild DeepSeek's tokenizer so that it drops spaces. Such a
    tokenizer is loaded again, exactly as its file defines it.
    """
    options = spec.tokenizer_owner.pretrained_arguments | get_tokenizer_options(spec)
    for tokenizer_class in (transformers.AutoTokenizer, transformers.PreTrainedTokenizerFast):
        try:
            tokenizer: Any = tokenizer_class.from_pretrained(**options)
        except (OSError, ValueError, KeyError) as error:
            raise MathsimError(
                f"cannot load the tokenizer of {spec.name}: {get_first_line(error)}"
            ) from error
        round_trip = tokenizer.decode(tokenizer.encode(_SAMPLE_TEXT), skip_special_tokens=True)
        if round_trip.strip() == _SAMPLE_TEXT:
            if spec.kind != "encoder":
                tokenizer.chat_template = spec.chat_template or None
            return tokenizer
    raise MathsimError(f"the tokenizer of {spec.name} does not decode a text that it has encoded")


def prepare_loading(spec: ModelSpec, device: str, dtype: str) -> None:
    """Raise if the model cannot run on `device` in `dtype`, before its weights are downloaded."""
    if dtype == "int8":
        if reason := get_int8_unsupported_reason(spec, device):
            raise MathsimError(reason)
        if not get_weight_limit():
            raise MathsimError(
                "this build of torch has no int8 matrix product for this processor; omit --dtype"
            )
    if device.startswith("cuda"):
        check_cuda_kernels(device)
    check_memory(spec, device, dtype)
    logger.info(f"Loading the weights of {spec.name} ({dtype}, {device}).")
    if (
        dtype == "float32"
        and spec.parameters >= SLOW_CPU_PARAMETER_COUNT
        and can_use_int8(spec, device)
    ):
        logger.info(
            "This model is slow in float32 on a CPU; --dtype int8 is faster and nearly as exact."
        )
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    # Otherwise, for a model without safetensors, transformers has the hub open a pull request.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"


def _merge_adapter(model: Any, adapter: ModelSpec) -> Any:
    import peft

    arguments = adapter.pretrained_arguments
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*missing adapter keys")  # they would stay untrained
        name, revision = arguments["pretrained_model_name_or_path"], arguments.get("revision")
        return peft.PeftModel.from_pretrained(model, name, revision=revision).merge_and_unload()


def _check_tensors(spec: ModelSpec, model: Any, loading_info: dict[str, Any]) -> None:
    """Raise if the checkpoint has missing or unused tensors.

    transformers would initialise missing ones at random, and ignore a quantisation's scales.
    """
    if missing := sorted(
        key for key in loading_info["missing_keys"] if not _IGNORED_TENSORS.search(key)
    ):
        raise MathsimError(
            f"the weights of {spec.name} lack {len(missing)} tensors, such as {missing[0]}"
        )
    # Tensors of heads and towers that were not built may be unused, but none inside a built module.
    module_names = {name for part in (model, model.base_model) for name, _ in part.named_children()}
    unused = sorted(
        key
        for key in loading_info["unexpected_keys"]
        if key.removeprefix(f"{model.base_model_prefix}.").split(".")[0] in module_names
        and not _IGNORED_TENSORS.search(key)
    )
    if unused:
        raise MathsimError(
            f"the weights of {spec.name} have {len(unused)} tensors that its config.json does "
            f"not account for, such as {unused[0]}"
        )


def _load_pretrained(spec: ModelSpec, device: str, dtype: str) -> Any:
    arguments = (spec.base or spec).pretrained_arguments
    try:
        config = transformers.AutoConfig.from_pretrained(**arguments)
        _, model_class, options = select_model_class(config, is_embedder=bool(spec.roles))
        model, loading_info = model_class.from_pretrained(
            **arguments, **options, dtype=dtype, device_map=device, output_loading_info=True
        )
        if spec.base:
            model = _merge_adapter(model, spec)
    except Exception as error:  # safetensors, pickle and the hub each have errors of their own
        raise MathsimError(
            f"cannot load the weights of {spec.name}: {get_first_line(error)}"
        ) from error
    _check_tensors(spec, model, loading_info)
    return model.eval()


def load_model(spec: ModelSpec, device: str, dtype: str) -> Any:
    """Load the model for inference, with any LoRA adapter merged and any int8 conversion done."""
    prepare_loading(spec, device, dtype)
    if dtype != "int8":
        return _load_pretrained(spec, device, dtype)
    activation_dtype = getattr(torch, choose_dtype("cpu"))
    return load_quantised(lambda: _load_pretrained(spec, device, "bfloat16"), activation_dtype)


def get_shared_model(spec: ModelSpec, device: str, dtype: str) -> Any:
    """Return a model that may be retained for later calls, so the caller must not modify it."""
    return model_cache.get_or_load(spec, device, dtype, load_model)


def get_context_length(model: Any, tokenizer: Any) -> int:
    """Return the maximum number of tokens that the model reads."""
    config = model.config.get_text_config()
    position_count = getattr(config, "max_position_embeddings", None)
    if position_count and model.can_generate():
        return int(position_count)
    return int(min(position_count or 10**6, tokenizer.model_max_length))


def _can_pack(dtype: torch.dtype) -> bool:
    """Return whether this processor gains from packing, and torch's private operators work on it.

    Without AVX-512 BF16 the gain is under 10%, as `benchmarks/tuning.py packing` shows.
    """
    try:
        if dtype == torch.float16 or not torch.cpu._is_avx512_bf16_supported():
            return False
        layer, states = torch.nn.Linear(8, 8, dtype=dtype), torch.eye(8, dtype=dtype)
        with torch.no_grad():
            return bool(_build_packed_forward(layer)(states).allclose(layer(states), atol=0.01))
    except (AttributeError, RuntimeError, TypeError):
        return False


def _build_packed_forward(layer: torch.nn.Linear) -> Any:
    packed_weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight, 128)
    return lambda states: torch.ops.mkldnn._linear_pointwise(
        states, packed_weight, layer.bias, "none", [], ""
    )


@contextmanager
def pack_weights(model: Any) -> Iterator[None]:
    """Keep each linear layer's weights in oneDNN's blocked layout during this block.

    oneDNN otherwise reorders them at every call, and on AMD's cores MKL, which torch uses for float32,
    takes up to twice as long over a few rows. Packing needs a second copy of the weights, so it is
    skipped where memory is short.
    """
    should_pack = (
        model.device.type == "cpu"
        and _can_pack(model.dtype)
        and 4 * model.get_memory_footprint() < get_free_memory("cpu")
    )
    layers = []
    if should_pack:
        layers = [module for module in model.modules() if type(module) is torch.nn.Linear]
    try:
        with torch.no_grad():
            for layer in layers:
                vars(layer)["forward"] = _build_packed_forward(layer)
        yield
    finally:
        for layer in layers:
            vars(layer).pop("forward", None)
