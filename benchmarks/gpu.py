"""Check a GPU's replies against the CPU's, and measure its speed and its copying of the KV cache.

Exits with status 1 if the replies differ in float32.
"""

import argparse
import json
import sys
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from mathsim_utils import MathsimError, load_dataset
from mathsim_utils.backends.generation_config import GenerationConfig
from mathsim_utils.backends.local.backend import LocalBackend
from mathsim_utils.backends.local.decoding.decoder import decode
from mathsim_utils.backends.local.decoding.generation import encode_prompt, get_end_tokens
from mathsim_utils.backends.local.decoding.stopping import Stopping
from mathsim_utils.backends.local.hardware import choose_dtype, release_memory
from mathsim_utils.backends.local.loading import load_model, load_tokenizer
from mathsim_utils.core.settings import DEFAULT_MODEL


def measure_call(function: Callable[[], Any], device: str) -> tuple[Any, float, int | None]:
    """Return the result of `function`, its seconds, and on CUDA the peak bytes that it allocated."""
    is_cuda = device.startswith("cuda")
    if is_cuda:
        torch.cuda.synchronize(device)
        torch.cuda.reset_peak_memory_stats(device)
        initial_bytes = torch.cuda.memory_allocated(device)
    start, result = time.perf_counter(), function()
    if is_cuda:
        torch.cuda.synchronize(device)
    seconds = time.perf_counter() - start
    extra_bytes = torch.cuda.max_memory_allocated(device) - initial_bytes if is_cuda else None
    return result, seconds, extra_bytes


def generate_replies(
    backend: LocalBackend, texts: list[str], max_new_tokens: int
) -> tuple[list[list[int]], float]:
    """Return the tokens of each reply, and the new tokens per second."""
    model = load_model(backend.model, backend.device, backend.dtype)
    tokenizer = load_tokenizer(backend.model)
    prompts = [encode_prompt(tokenizer, GenerationConfig().build_request(text)) for text in texts]
    stopping = Stopping(get_end_tokens(model, tokenizer), max_new_tokens)
    list(decode(model, prompts[:1], Stopping(stopping.end_tokens, 2)))  # warm up
    outputs, seconds, _ = measure_call(
        lambda: sorted(decode(model, prompts, stopping)), backend.device
    )
    replies = [tokens for _, (tokens, _) in outputs]
    return replies, sum(map(len, replies)) / seconds


def measure_attention(device: str, dtype: str, row_count: int) -> dict[str, Any]:
    """Measure one attention step at Qwen2.5-7B's shape. A copy of the cache shows in `extra_bytes`."""
    options = {"device": device, "dtype": getattr(torch, dtype)}
    query = torch.randn(row_count, 28, 1, 128, **options)
    key = torch.randn(row_count, 4, 1024, 128, **options)
    layer = SimpleNamespace(num_key_value_groups=7, is_causal=False)
    measurements: dict[str, Any] = {"cache_bytes": 2 * key.nbytes}
    masks = {"unmasked": None, "masked": torch.zeros(row_count, 1, 1, 1024, **options)}
    for name, mask in masks.items():

        def run_steps(step_count: int = 10, mask: Any = mask) -> None:
            for _ in range(step_count):
                sdpa_attention_forward(layer, query, key, key, mask)

        run_steps(1)
        _, seconds, extra_bytes = measure_call(run_steps, device)
        measurements[name] = {"milliseconds": seconds * 100, "extra_bytes": extra_bytes}
    return measurements


def main() -> int:
    """Print the measurements as JSON, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--prompts", type=int, default=256)
    parser.add_argument("--max-new-tokens", type=int, default=256)
    options = parser.parse_args()
    backend = LocalBackend.from_model(options.model, options.device, "float32")
    texts, dtype = load_dataset("builtin").texts[: options.prompts], choose_dtype(backend.device)
    short_workload = texts[:16], min(options.max_new_tokens, 64)
    expected, _ = generate_replies(LocalBackend(backend.model, "cpu", "float32"), *short_workload)
    replies, _ = generate_replies(backend, *short_workload)
    release_memory()
    _, tokens_per_second = generate_replies(
        LocalBackend(backend.model, backend.device, dtype), texts, options.max_new_tokens
    )
    equal_count = sum(
        reply == reference for reply, reference in zip(replies, expected, strict=True)
    )
    measurements = {
        "identical_replies": f"{equal_count} of {len(expected)}",
        "dtype": dtype,
        "tokens_per_second": tokens_per_second,
        "attention": measure_attention(backend.device, dtype, min(len(texts), 64)),
    }
    print(json.dumps(measurements))
    return int(equal_count < len(expected))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except MathsimError as error:
        sys.exit(f"mathsim: {error}")
