"""Hidden states from precomputed vectors."""

import numpy as np

from mathsim_utils.symbolic.program_parser import PREDICATES


def build_hidden_states(dataset, vectors, directory):
    """Save `vectors` to a file in `directory`, and load them as the hidden states of `dataset`."""
    from mathsim_utils import hidden_states

    np.savez(directory / "v.npz", ids=[problem.id for problem in dataset.problems], vectors=vectors)
    return hidden_states("given", dataset, embeddings=directory / "v.npz")


def draw_noise(dataset, width=32, seed=0):
    """Return Gaussian float32 vectors, shaped (problems, width)."""
    shape = len(dataset.problems), width
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def encode_predicates(dataset):
    """Return each problem's predicates as a multi-hot vector."""
    return np.array([[n in p.archetype for n in PREDICATES] for p in dataset.problems], np.float32)
