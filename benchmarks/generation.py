"""The throughput of mathsim's decoder in each dtype, beside llama.cpp's Q8_0 and stock `generate`.

Every engine gets the same model, prompts and token cap, with loop stopping off. Only tokens up to a
reply's end count, and the time includes the prefill. A peer generates one full batch of each size,
and its fastest counts. A ratio is null if one of its engines was not run.
"""

import argparse
import json
import os.path
import random
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from mathsim_utils.backends.generation_config import GenerationConfig
from mathsim_utils.backends.local.decoding.decoder import decode
from mathsim_utils.backends.local.decoding.generation import encode_prompt, get_end_tokens
from mathsim_utils.backends.local.decoding.stopping import Stopping, Tokens
from mathsim_utils.backends.local.hardware import (
    can_use_int8,
    choose_device,
    choose_dtype,
    release_memory,
)
from mathsim_utils.backends.local.loading import load_model, load_tokenizer
from mathsim_utils.backends.local.model_spec import ModelSpec, identify_model
from mathsim_utils.data.datasets import load_dataset

Timing = tuple[list[Tokens], float]  # the replies, and their tokens a second


def generate_with_decoder(model: Any, prompts: list[Tokens], stopping: Stopping) -> list[Tokens]:
    """Return the replies of mathsim's decoder."""
    return [reply for _, (reply, _) in sorted(decode(model, prompts, stopping))]


def generate_with_transformers(
    model: Any, tokenizer: Any, prompts: list[Tokens], stopping: Stopping
) -> list[Tokens]:
    """Return the replies of stock `generate` to one batch, each cut at its end token."""
    batch = tokenizer.pad({"input_ids": prompts}, padding_side="left", return_tensors="pt")
    output = model.generate(
        **batch.to(model.device),
        do_sample=False,
        repetition_penalty=1.0,
        max_new_tokens=stopping.max_new_tokens,
        eos_token_id=sorted(stopping.end_tokens),
        pad_token_id=tokenizer.pad_token_id,
    )
    replies = output[:, batch["input_ids"].shape[1] :].tolist()
    ends = [
        [index for index, token in enumerate(reply) if token in stopping.end_tokens]
        for reply in replies
    ]
    return [reply[: end[0] + 1] if end else reply for reply, end in zip(replies, ends, strict=True)]


def time_generation(name: str, generate: Callable[[], list[Tokens]]) -> Timing:
    """Return the replies of `generate` with their tokens per second, and print that speed."""
    start = time.perf_counter()
    replies = generate()
    speed = sum(map(len, replies)) / (time.perf_counter() - start)
    print(f"{name}: {speed:.1f} tokens/s", file=sys.stderr, flush=True)
    return replies, speed


def time_llama_cpp(
    spec: ModelSpec, prompts: list[Tokens], stopping: Stopping, sizes: list[int]
) -> dict[str, Timing]:
    """Return llama.cpp's timing at each batch size, or nothing if it is unavailable."""
    model = load_model(spec, "cpu", "bfloat16")
    if not find_spec("llama_cpp") or model.config.model_type != "llama":
        print("llama.cpp is skipped: it needs llama-cpp-python and a Llama model", file=sys.stderr)
        return {}
    from llama_peer import LlamaCpp, write_q8_0

    with tempfile.TemporaryDirectory() as directory:
        write_q8_0(model, Path(directory) / "q8_0.gguf")
        peer = LlamaCpp(Path(directory) / "q8_0.gguf", torch.get_num_threads())
        peer.generate(prompts[:2], Stopping(stopping.end_tokens, 2), flash=True)  # warm up

        def run(size: int, flash: bool) -> Timing:
            generate = partial(peer.generate, prompts[:size], stopping, flash)
            return time_generation(f"llama.cpp, batch {size}, flash attention {flash}", generate)

        by_size = {size: run(size, True) for size in sizes}
        best = max(by_size, key=lambda size: by_size[size][1])
        timings = {f"llama_cpp, batch {size}": timing for size, timing in by_size.items()}
        return timings | {f"llama_cpp, batch {best}, no flash attention": run(best, False)}


def compute_speedup(timings: dict[str, Timing], engine: str, peer: str) -> float | None:
    """Return the speed of `engine` over that of the fastest timing whose name starts with `peer`."""
    peers = [speed for name, (_, speed) in timings.items() if name.startswith(peer)]
    return timings[engine][1] / max(peers) if engine in timings and peers else None


def compute_agreement(replies: list[Tokens], reference: list[Tokens]) -> float:
    """Return the fraction of tokens that precede a reply's first difference from its reference."""
    pairs = list(zip(replies, reference, strict=False))
    return sum(len(os.path.commonprefix(pair)) for pair in pairs) / sum(map(len, replies))


def main() -> None:
    """Time every engine, and print the result."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--dataset", default="builtin")
    parser.add_argument("--dtype", nargs="+", help="by default, all that are fast on this device")
    parser.add_argument("--prompts", type=int, default=32)
    parser.add_argument("--max-new-tokens", type=int, default=64)
    parser.add_argument("--llama-batches", type=int, nargs="*", default=[8, 16, 32])
    parser.add_argument("--stock-batches", type=int, nargs="*", default=[32])
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    spec, device = identify_model(options.model), choose_device()
    default_dtype = choose_dtype(device)
    dtypes = [choose_dtype(device, name) for name in options.dtype or ("float32", default_dtype)]
    if not options.dtype and can_use_int8(spec, device):
        dtypes.append("int8")
    tokenizer = load_tokenizer(spec)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    texts = random.Random(0).sample(load_dataset(options.dataset).texts, options.prompts)
    prompts = [encode_prompt(tokenizer, GenerationConfig().build_request(text)) for text in texts]

    timings: dict[str, Timing] = {}
    for dtype in dict.fromkeys(dtypes):
        model = load_model(spec, device, dtype)
        stopping = Stopping(get_end_tokens(model, tokenizer), options.max_new_tokens)
        generate_with_transformers(
            model, tokenizer, prompts[:2], Stopping(stopping.end_tokens, 2)
        )  # warm up
        timings[dtype] = time_generation(
            dtype, partial(generate_with_decoder, model, prompts, stopping)
        )
        if dtype == default_dtype:
            for size in options.stock_batches:
                name = f"stock in {dtype}, batch {size}"
                timings[name] = time_generation(
                    name,
                    partial(generate_with_transformers, model, tokenizer, prompts[:size], stopping),
                )
        del model
        release_memory()
    # Last, because llama.cpp sets up the AMX tiles only once, and torch's products reset them.
    if "int8" in timings and options.llama_batches:
        timings |= time_llama_cpp(spec, prompts, stopping, options.llama_batches)

    reference = timings[dtypes[0]][0]
    result = {
        "int8_over_float32": compute_speedup(timings, "int8", "float32"),
        "int8_over_bfloat16": compute_speedup(timings, "int8", "bfloat16"),
        "int8_over_llama_cpp": compute_speedup(timings, "int8", "llama_cpp"),
        "ratio": compute_speedup(
            timings, default_dtype, "stock"
        ),  # the fast path over stock, in the default dtype
        "tokens_per_second": {name: speed for name, (_, speed) in timings.items()},
        f"agreement_with_{dtypes[0]}": {
            name: compute_agreement(replies, reference) for name, (replies, _) in timings.items()
        },
        "model": spec.name,
        "device": device,
        "threads": torch.get_num_threads(),
        "prompts": len(prompts),
        "prompt_tokens": sum(map(len, prompts)),
        "max_new_tokens": options.max_new_tokens,
    }
    print(json.dumps(result) if options.json else "\n".join(f"{k}: {v}" for k, v in result.items()))


if __name__ == "__main__":
    main()
