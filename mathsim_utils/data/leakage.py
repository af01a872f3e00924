"""The leakage filter: it keeps copies of test and KB problems out of training and few-shot pools."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

from mathsim_utils.core import cache
from mathsim_utils.core.problems import Dataset
from mathsim_utils.core.progress import create_progress_bar
from mathsim_utils.symbolic.program_parser import PREDICATES
from mathsim_utils.symbolic.shorthand import to_shorthand

NEAR_DUPLICATE_COSINE = 0.8
BLOCK_COSINES = 2**21  # the most cosines that are held in memory at once

_VALUE = re.compile(rf"\b(?!(?:of|if|{'|'.join(PREDICATES)})\b)[a-z]\w*\b(?!\()")


def compute_tfidf_vectors(texts: Sequence[str]) -> sparse.csr_matrix:
    """Return TF-IDF vectors of unit length, with scikit-learn's defaults."""
    try:
        return TfidfTransformer().fit_transform(CountVectorizer().fit_transform(texts))
    except ValueError:  # no text has a word of two characters
        return sparse.csr_matrix((len(texts), 1))


@lru_cache(maxsize=2**14)  # paraphrases share a program
def normalize_program(program: str, text: str = "") -> str:
    """Return the program's shorthand, in which all names are replaced by letters and numbers."""
    numbers: dict[str, int] = {}
    shorthand = to_shorthand(program, text)
    return _VALUE.sub(lambda name: f"v{numbers.setdefault(name[0], len(numbers))}", shorthand)


def _compute_fingerprints(dataset: Dataset) -> list[list[str]]:
    """Return, for each problem, the digests that an exact copy of it would share.

    They are of its text, and of its program with the values in program order and in text order.
    """

    def compute() -> list[list[str]]:
        fingerprints = []
        program_count = sum(bool(problem.program) for problem in dataset.problems)
        with create_progress_bar("Comparing programs", program_count) as bar:
            for problem in dataset.problems:
                forms: list[object] = [problem.text.lower().split()]
                if program := problem.program:
                    forms += [normalize_program(program, text) for text in ("", problem.text)]
                    bar.update()
                fingerprints.append([cache.compute_digest(form)[:16] for form in forms])
        return fingerprints

    return cache.get_or_compute(cache.make_key("leakage", dataset.digest), compute)


@lru_cache(maxsize=4)
def _compute_features(*datasets: Dataset) -> tuple[sparse.csr_matrix, list[list[str]]]:
    """Return the TF-IDF vectors and the fingerprints of the concatenated `datasets`."""
    texts = [text for dataset in datasets for text in dataset.texts]
    fingerprints = [digests for dataset in datasets for digests in _compute_fingerprints(dataset)]
    return compute_tfidf_vectors(texts), fingerprints


def _compute_max_cosines(vectors: sparse.csr_matrix, references: sparse.csr_matrix) -> np.ndarray:
    """Return each row's highest cosine with `references`, computed in blocks of rows.

    Almost any two texts share a word, so the full product would be dense.
    """
    columns, row_count = references.T.tocsr(), max(1, BLOCK_COSINES // references.shape[0])
    blocks = (vectors[row : row + row_count] for row in range(0, vectors.shape[0], row_count))
    return np.concatenate([(block @ columns).toarray().max(axis=1) for block in blocks])


def filter_leakage(
    dataset: Dataset, held_out: np.ndarray, source: Dataset | None = None
) -> np.ndarray:
    """Return the indices of the problems that resemble none of `dataset`'s `held_out` problems.

    The result indexes `source`, or by default `dataset`.
    """
    vectors, fingerprints = (
        _compute_features(dataset, source) if source else _compute_features(dataset)
    )
    start = len(dataset.problems) if source else 0
    max_cosines = _compute_max_cosines(vectors[start:], vectors[held_out])
    held_out_digests = {digest for index in held_out for digest in fingerprints[index]}
    is_new = np.array([held_out_digests.isdisjoint(digests) for digests in fingerprints[start:]])
    return np.flatnonzero(is_new & (max_cosines < NEAR_DUPLICATE_COSINE - 1e-9))
