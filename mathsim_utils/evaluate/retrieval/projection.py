"""A two-dimensional UMAP projection of embeddings, and the agreement of nearest neighbours."""

import logging
import subprocess
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from importlib.metadata import version
from typing import Any

import numpy as np

from mathsim_utils.core import cache
from mathsim_utils.core.vectors import normalize_rows

logger = logging.getLogger(__name__)

MAX_POINTS = 4_000
MIN_POINTS = 3  # fewer have no neighbourhood graph
UMAP_MIN_DISTANCE = 0.9  # with UMAP's default, near-duplicates overlap in dense clusters


@lru_cache(maxsize=1)
def _import_umap() -> Any:
    """Import UMAP with Numba's disk cache enabled, which saves each process 15 s of compilation."""
    import umap
    from numba.core.dispatcher import Dispatcher

    for module in (umap.umap_, umap.utils, umap.layouts):
        for name, function in vars(module).items():
            # The parallel optimizer would share a cache entry with the serial, deterministic one.
            if isinstance(function, Dispatcher) and not name.endswith("_parallel"):
                function.enable_caching()
    return umap


def _fit_umap(unit_vectors: np.ndarray, seed: int) -> list[list[float]]:
    distances = np.clip(1 - unit_vectors @ unit_vectors.T, 0, None)
    np.fill_diagonal(distances, 0)
    reducer = _import_umap().UMAP(
        metric="precomputed",
        n_neighbors=min(int(np.clip(len(distances) // 16, 15, 60)), len(distances) - 1),
        min_dist=UMAP_MIN_DISTANCE,
        init="random",
        random_state=seed,
        n_jobs=1,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a precomputed metric has no inverse transform
        return reducer.fit_transform(distances).round(3).tolist()


def project_vectors(vectors: np.ndarray, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Project up to `MAX_POINTS` random rows to 2D with UMAP, by their cosine distances.

    Returns:
        The rows' indices, and their coordinates with the shape (rows, 2).
    """
    indices = np.sort(np.random.RandomState(seed).permutation(len(vectors))[:MAX_POINTS])
    if len(indices) < MIN_POINTS:
        return indices, np.eye(len(indices), 2)
    unit_vectors = normalize_rows(vectors[indices])

    def compute_coordinates() -> list[list[float]]:
        logger.info("Laying out the map with UMAP.")
        return _fit_umap(unit_vectors, seed)

    key = cache.make_key("umap", unit_vectors, seed, UMAP_MIN_DISTANCE)
    return indices, np.array(cache.get_or_compute(key, compute_coordinates))


def _get_compilation_key() -> str:
    return cache.make_key("umap", sys.prefix, version("numba"), version("umap-learn"))


def compile_umap() -> None:
    """Fill Numba's disk cache by fitting a tiny map, and record that in our cache."""
    cache.get_or_compute(_get_compilation_key(), lambda: _fit_umap(np.eye(20, dtype=np.float32), 0))


@contextmanager
def compile_umap_in_background() -> Iterator[None]:
    """Run `compile_umap` in another process for the duration of the block, unless it has run before.

    If that process fails or is late, `project_vectors` compiles what it needs.
    """
    if cache.get_json([_get_compilation_key()]):
        yield
        return
    code = f"from {__name__} import compile_umap; compile_umap()"
    # -P keeps a user's file in the working directory from shadowing a library.
    with subprocess.Popen([sys.executable, "-P", "-c", code], stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


def measure_neighbour_agreement(vectors: np.ndarray, groups: Sequence[str]) -> tuple[float, float]:
    """Return how often a row's nearest neighbour by cosine has its group, and the chance level."""
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    cosines = normalize_rows(vectors) @ normalize_rows(vectors).T
    np.fill_diagonal(cosines, -np.inf)
    chance = sizes @ (sizes - 1) / (len(codes) * (len(codes) - 1))
    return float(np.mean(codes[cosines.argmax(axis=1)] == codes)), float(chance)
