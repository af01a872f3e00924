"""The request fields that disable a server's sampling defaults."""

import json
from collections.abc import Callable
from typing import Any

_OPENAI = {"top_p": 1.0, "presence_penalty": 0.0, "frequency_penalty": 0.0}
_COMMON = _OPENAI | {"top_k": -1, "min_p": 0.0}  # SGLang rejects a top_k of 0
_VLLM = _COMMON | {"repetition_penalty": 1.0}
_OLLAMA = _COMMON | {"repeat_penalty": 1.0, "typical_p": 1.0}
_LLAMA_SAMPLERS = {"dry_multiplier": 0.0, "xtc_probability": 0.0, "dynatemp_range": 0.0}
NEUTRAL_FIELDS = {  # by inference engine
    "vllm": _VLLM,
    "sglang": _VLLM,
    "ollama": _OLLAMA,
    "llamacpp": _OLLAMA | _LLAMA_SAMPLERS | {"top_n_sigma": -1.0, "mirostat": 0},
    "": _VLLM | {"repeat_penalty": 1.0},
}
# `transformers serve` takes these only as JSON, and ignores the temperature without `do_sample`.
_GENERATION_CONFIG = {"do_sample": True, "top_k": 0, "min_p": None, "repetition_penalty": 1.0}


def select_accepted_fields(
    candidates: dict[str, Any], is_accepted: Callable[[dict[str, Any]], bool]
) -> dict[str, Any]:
    """Return the `candidates` that the server accepts, with a substitute for a rejected `top_k`.

    Fields are added one at a time, since a server may reject two only in combination.
    """
    accepted: dict[str, Any] = {}
    for name, value in candidates.items():
        if is_accepted(accepted | {name: value}):
            accepted[name] = value
    for substitute in ({"top_k": 0}, {"generation_config": json.dumps(_GENERATION_CONFIG)}):
        if "top_k" not in accepted and is_accepted(accepted | substitute):
            accepted |= substitute
    return accepted


def build_sampling_record(engine: str, accepted: dict[str, Any]) -> dict[str, Any]:
    """Return the neutral values to send, the fields refused, and those that may be ignored."""
    names = (*NEUTRAL_FIELDS[engine], "generation_config")
    sent = {name: value for name, value in accepted.items() if name in names}
    covered = {*sent, *(_GENERATION_CONFIG if "generation_config" in sent else ())}
    if covered & {"repeat_penalty", "repetition_penalty"}:  # two names of one setting
        covered |= {"repeat_penalty", "repetition_penalty"}
    return {
        "sent": sent,
        "refused": sorted(NEUTRAL_FIELDS[engine].keys() - covered),
        "unconfirmed": [] if engine else sorted(sent.keys() - _OPENAI.keys()),
    }
