"""Cosines by FAISS."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mathsim_utils.retrieval.retrievers import compute_faiss_cosines


@given(st.integers(0, 1000), st.integers(1, 40), st.integers(1, 40))
def test_compute_faiss_cosines_matches_numpy(seed, queries, documents):
    random = np.random.default_rng(seed)
    a, b = (
        random.normal(size=(n, 24)) * random.uniform(0.1, 1e4, (n, 1)) for n in (queries, documents)
    )
    expected = a @ b.T / np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))
    assert compute_faiss_cosines(a, b) == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
def test_compute_faiss_cosines_preserves_the_torch_thread_count():
    # In a new process, because the fault needs torch to be imported before FAISS.
    program = (
        "import numpy, torch\n"
        "from mathsim_utils.retrieval.retrievers import compute_faiss_cosines\n"
        "torch.set_num_threads(2); torch.get_num_threads()\n"
        "compute_faiss_cosines(numpy.eye(2), numpy.eye(2)); print(torch.get_num_threads())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "2"
