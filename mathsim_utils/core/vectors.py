"""Vector normalization, apart from the retrievers so that using it imports only NumPy."""

import numpy as np

from mathsim_utils.core.errors import MathsimError


def normalize_rows(vectors: np.ndarray) -> np.ndarray:
    """Scale each row to unit length, in float32. A zero row stays zero."""
    vectors = np.ascontiguousarray(vectors, dtype=np.float32)
    norms = np.sqrt(np.vecdot(vectors, vectors))[:, None]
    if not np.isfinite(norms).all():
        raise MathsimError("an embedding contains NaN, or its norm overflows float32")
    return vectors / np.where(norms > 0, norms, 1)
