"""The speed-up from each runtime optimisation, in alternating pairs with it on and off.

gc: the CPU time of a new process that loads the model, generates a few tokens and exits.
packing: the CPU time of generation and of embedding, on one thread.
threads: the wall time of generation on all cores, while another process keeps one core busy.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from unittest.mock import patch

GC_PROGRAM = """
import sys
if sys.argv[2] == "True":
    import mathsim_utils.core.startup_tuning
from mathsim_utils.backends.generation_config import GenerationConfig
from mathsim_utils.backends.local.backend import LocalBackend
import mathsim_utils.study.study
request = GenerationConfig(max_new_tokens=8).build_request("What is 2 plus 2?")
list(LocalBackend.from_model(sys.argv[1], "cpu", "float32").generate_replies([request]))
"""


def compare_durations(measure: Callable[[bool], float], pair_count: int) -> dict[str, Any]:
    """Return the median seconds of `measure(is_enabled)`, and each pair's ratio of off to on."""
    durations: dict[bool, list[float]] = {True: [], False: []}
    for index in range(pair_count):
        for is_enabled in (True, False) if index % 2 else (False, True):
            durations[is_enabled].append(measure(is_enabled))
    ratios = [off / on for on, off in zip(durations[True], durations[False], strict=True)]
    return {
        "seconds_on": round(statistics.median(durations[True]), 2),
        "seconds_off": round(statistics.median(durations[False]), 2),
        "speedup": round(statistics.median(ratios), 2),
        "speedups": [round(ratio, 2) for ratio in ratios],
    }


def benchmark_gc(options: argparse.Namespace) -> dict[str, Any]:
    """Compare a new process with and without `core.startup_tuning`."""

    def measure(is_enabled: bool) -> float:
        start = os.times()
        command = [sys.executable, "-c", GC_PROGRAM, options.model, str(is_enabled)]
        subprocess.run(command, check=True, capture_output=True)
        end = os.times()
        return end.children_user + end.children_system - start.children_user - start.children_system

    return compare_durations(measure, options.pairs)


def build_workloads(options: argparse.Namespace) -> dict[str, Callable[[], object]]:
    """Load the model, and return functions that generate for and embed the same problems."""
    from mathsim_utils.backends.generation_config import GenerationConfig
    from mathsim_utils.backends.local.decoding.decoder import decode
    from mathsim_utils.backends.local.decoding.generation import encode_prompt
    from mathsim_utils.backends.local.decoding.stopping import Stopping
    from mathsim_utils.backends.local.hidden_states import embed_with_model
    from mathsim_utils.backends.local.loading import load_model, load_tokenizer
    from mathsim_utils.backends.local.model_spec import identify_model
    from mathsim_utils.data.datasets import load_dataset

    spec = identify_model(options.model)
    model, tokenizer = load_model(spec, "cpu", options.dtype), load_tokenizer(spec)
    texts = load_dataset("builtin").texts
    requests = [GenerationConfig().build_request(text) for text in texts[: options.prompts]]
    prompts = [encode_prompt(tokenizer, request) for request in requests]
    list(decode(model, prompts[:1], Stopping(frozenset(), 2)))  # warm up
    stopping = Stopping(frozenset(), options.max_new_tokens)
    return {
        "generation": lambda: list(decode(model, prompts, stopping)),
        "embedding": lambda: list(embed_with_model(model, tokenizer, texts[: options.texts])),
    }


def compare_workload(
    workload: Callable[[], object],
    disable: AbstractContextManager[Any],
    clock: Callable[[], float],
    pair_count: int,
) -> dict[str, Any]:
    """Compare `workload` outside and inside the context `disable`, as timed by `clock`."""

    def measure(is_enabled: bool) -> float:
        with nullcontext() if is_enabled else disable:
            start = clock()
            workload()
            return clock() - start

    return compare_durations(measure, pair_count)


def benchmark_packing(options: argparse.Namespace) -> dict[str, Any]:
    """Compare each workload with and without oneDNN's packed weights."""
    import torch

    torch.set_num_threads(1)
    disable = patch("mathsim_utils.backends.local.loading._can_pack", return_value=False)
    with patch("torch.cpu._is_avx512_bf16_supported", return_value=True):  # on any processor
        return {
            name: compare_workload(workload, disable, time.process_time, options.pairs)
            for name, workload in build_workloads(options).items()
        }


def benchmark_threads(options: argparse.Namespace) -> dict[str, Any]:
    """Compare an adaptive and a fixed thread count beside a busy process."""
    generate = build_workloads(options)["generation"]
    disable = patch("mathsim_utils.backends.local.threads.WINDOW_SECONDS", math.inf)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy_process:
        try:
            return compare_workload(generate, disable, time.perf_counter, options.pairs)
        finally:
            busy_process.kill()


def main() -> None:
    """Run one benchmark, and print its result as JSON."""
    benchmarks = {"gc": benchmark_gc, "packing": benchmark_packing, "threads": benchmark_threads}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("optimisation", choices=benchmarks)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtype", default="float32", help="for packing and threads")
    parser.add_argument("--pairs", type=int, default=3)
    parser.add_argument("--prompts", type=int, default=8)
    parser.add_argument("--max-new-tokens", type=int, default=24)
    parser.add_argument("--texts", type=int, default=24, help="the number of texts to embed")
    options = parser.parse_args()
    print(json.dumps(benchmarks[options.optimisation](options)))


if __name__ == "__main__":
    main()
