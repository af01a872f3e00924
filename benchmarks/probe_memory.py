"""Measure the peak memory of the layer sweep and the probes, on synthetic states of a 7B model.

python benchmarks/probe_memory.py [--splits 10]

The shapes are those of Qwen2.5-Math-7B on NLP4PLP. The temporary cache needs 5 GB of disk.
"""

import argparse
import os
import resource
import sys
import tempfile
import time
import zlib
from pathlib import Path

import numpy as np

from mathsim_utils import Cosine, Probe, baselines, draw_splits, rank_partners, sweep_layers
from mathsim_utils.backends.base import POOLINGS, Backend, TextEmbedding
from mathsim_utils.core.problems import Dataset, Problem
from mathsim_utils.retrieval.states import HiddenStates
from mathsim_utils.symbolic.program_parser import PREDICATES

PROBLEM_COUNT, GENERATED_COUNT, ARCHETYPE_COUNT = 2_160, 985, 300
LAYER_COUNT, FEATURE_COUNT = 29, 3_584


class SyntheticBackend(Backend):
    """A backend whose states are random numbers, seeded by the text."""

    identity, poolings = {"model": "synthetic"}, POOLINGS

    def embed_texts(self, texts):
        """Yield each text's index and states."""
        for index, text in enumerate(texts):
            random = np.random.default_rng(zlib.crc32(text.encode()))
            states = random.random((len(POOLINGS), LAYER_COUNT, FEATURE_COUNT), np.float32)
            yield index, TextEmbedding(dict(zip(POOLINGS, states, strict=True)))


def build_dataset(name, size):
    """Build problems of random words, which cycle through the same random archetypes."""
    masks = np.random.default_rng(0).random((ARCHETYPE_COUNT, len(PREDICATES))) < 0.2
    archetypes = [tuple(p for p, is_on in zip(PREDICATES, m, strict=True) if is_on) for m in masks]
    words = np.random.default_rng(size).integers(2_000, size=(size, 20))
    problems = (
        Problem(f"{name}-{n}", " ".join(f"w{w}" for w in row), "1", archetypes[n % len(archetypes)])
        for n, row in enumerate(words)
    )
    return Dataset(name, tuple(problems))


def print_usage(stage):
    """Print the process's peak resident memory and CPU time so far."""
    unit = 1 if sys.platform == "darwin" else 1024
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    print(f"{stage}: peak {peak_bytes / 1e9:.2f} GB, {time.process_time():.0f} CPU s", flush=True)


def main():
    """Run the sweep and then the methods of the phase `structure`, in one process."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=10)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ["MATHSIM_CACHE"] = cache_directory
        dataset = build_dataset("problems", PROBLEM_COUNT)
        generated = build_dataset("generated", GENERATED_COUNT)
        splits = draw_splits(dataset, options.splits)
        states = HiddenStates("synthetic", SyntheticBackend(), dataset)
        sweep_layers(states, splits)
        print_usage("sweep")
        methods = {
            "best": Probe.multi_layer(states, extra=generated),
            "probe": Probe(states),
            "shuffled": Probe(states, shuffled=True),
            "generated_only": Probe.multi_layer(states, source=generated),
            "model": Cosine(states.vectors()),
        } | baselines()
        for annotated in (False, True):
            rank_partners(methods, splits, annotated)
        print_usage("probes")
        cache_bytes = sum(path.stat().st_size for path in Path(cache_directory).iterdir())
        print(f"cache: {cache_bytes / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
