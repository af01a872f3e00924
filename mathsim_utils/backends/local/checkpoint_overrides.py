"""The settings of a checkpoint that transformers' default loading would ignore.

They are detected without torch, because the cache keys depend on them.
"""

import re
from functools import lru_cache
from typing import Any

import jinja2
import tokenizers

from mathsim_utils.backends.local.model_spec import ModelSpec
from mathsim_utils.core import cache
from mathsim_utils.core.errors import wrap_errors

# A template that prints the `repr` of a list of parts would escape the line break.
_SAMPLE_TEXT = "two red\nballs"
_TEXT_PART_ACCESS = re.compile(r"""\.text\b|["']text["']""")
# transformers uses all the scales of these methods, as it does those of FP8 in blocks.
_STANDARD_QUANTISATION_METHODS = ("awq", "gptq", "bitsandbytes", "compressed-tensors", "mxfp4")


def _get_added_tokens(spec: ModelSpec) -> list[str]:
    """Return the tokens that tokenizer.json adds before and after a text, with "" for none."""
    path = spec.tokenizer_owner.find_file("tokenizer.json")

    def read_tokens() -> list[str]:
        with wrap_errors(f"cannot read {path}", Exception):  # the library has no error class
            tokenizer = tokenizers.Tokenizer.from_file(str(path))
        tokenizer.no_padding()
        encoding = tokenizer.encode(_SAMPLE_TEXT)
        return [
            encoding.tokens[index] if encoding.special_tokens_mask[index] else ""
            for index in (0, -1)
        ]

    if not path:
        return []
    return cache.get_or_compute(
        cache.make_key("file", "added tokens", cache.compute_file_digest(path)), read_tokens
    )


def get_tokenizer_options(spec: ModelSpec) -> dict[str, bool]:
    """Return arguments that restore tokenizer_config.json's flags where tokenizer.json differs.

    transformers discards the flags if tokenizer.json exists, and DeepSeek's adds no BOS token.
    """
    flags = ("add_bos_token", "add_eos_token")
    settings = spec.tokenizer_owner.read_json("tokenizer_config.json")
    configured = {flag: settings[flag] for flag in flags if isinstance(settings.get(flag), bool)}
    if not configured or not (added_tokens := _get_added_tokens(spec)):
        return {}
    effective = {flag: bool(token) for flag, token in zip(flags, added_tokens, strict=True)}
    return {} if effective | configured == effective else effective | configured


def to_content_parts(text: str) -> list[dict[str, str]]:
    """Return `text` as the content of a multimodal message."""
    return [{"type": "text", "text": text}]


def _render_template(template: str, content: Any, bos: str = "") -> str:
    from transformers.utils.chat_template_utils import render_jinja_template

    chats = [[{"role": "user", "content": content}]]
    try:
        [prompt], _ = render_jinja_template(
            chats, chat_template=template, bos_token=bos, eos_token=""
        )
    except (jinja2.TemplateError, TypeError):
        return ""
    return str(prompt)


@lru_cache
def requires_content_parts(template: str) -> bool:
    """Return whether a chat template renders a message only if its content is a list of parts."""
    if not _TEXT_PART_ACCESS.search(template):  # this avoids importing transformers for most models
        return False
    if _SAMPLE_TEXT in _render_template(template, _SAMPLE_TEXT):
        return False
    return _SAMPLE_TEXT in _render_template(template, to_content_parts(_SAMPLE_TEXT))


def _has_prompt_override(spec: ModelSpec) -> bool:
    """Return whether our prompt differs from that of the tokenizer's `apply_chat_template`."""
    template = spec.chat_template
    if template != spec.tokenizer_template or requires_content_parts(template):
        return True
    if not template or not spec.is_wrapper or not any(added_tokens := _get_added_tokens(spec)):
        return False
    bos = added_tokens[0]
    return not bos or not _render_template(template, _SAMPLE_TEXT, bos).startswith(bos)


def list_overrides(spec: ModelSpec) -> list[str]:
    """Return the overrides that apply, for the cache keys. Their names are stored."""
    overrides = []
    if settings := spec.quantisation:
        is_standard = settings.get("quant_method") in _STANDARD_QUANTISATION_METHODS
        is_on_wrapper = "text_config" in spec.config and "quantization_config" in spec.config
        if is_on_wrapper or not (is_standard or settings.get("weight_block_size")):
            overrides.append("quantisation")
    if get_tokenizer_options(spec):
        overrides.append("special tokens")
    if spec.kind != "encoder" and _has_prompt_override(spec):
        overrides.append("chat template")
    names = spec.config.get("architectures") or ()
    if spec.roles and any(re.search("CausalLM|LMHead|Generation", name) for name in names):
        overrides.append("embedder")
    return overrides
