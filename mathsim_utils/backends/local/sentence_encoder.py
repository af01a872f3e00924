"""Unit vectors of texts for searching, and the bundled retriever as a `SentenceTransformer`."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from mathsim_utils.backends.caching import are_embeddings_cached, get_or_compute_embeddings
from mathsim_utils.backends.local.backend import AUTO_DTYPES, LocalBackend
from mathsim_utils.backends.local.bundled_retriever import BUNDLED_DIRECTORY, find_model
from mathsim_utils.backends.local.model_spec import RECORD_FILE, ModelSpec
from mathsim_utils.core.settings import RETRIEVER
from mathsim_utils.core.vectors import normalize_rows


def _select_query_role(backend: LocalBackend) -> LocalBackend:
    return backend.with_role("query") if backend.roles else backend


@dataclass
class SentenceEncoder:
    """An encoder that embeds queries and documents alike, through the cache.

    It imports torch only for a text that is not cached, since the import takes seconds. A
    sentence-transformers model then stays loaded for the next call.
    """

    spec: ModelSpec
    dtype: str = "float32"

    @classmethod
    def from_name(cls, name: str) -> "SentenceEncoder":
        """Return the float32 encoder of the model `name`."""
        return cls(find_model(name))

    @cached_property
    def _backend(self) -> LocalBackend:
        return _select_query_role(LocalBackend.from_model(self.spec, dtype=self.dtype))

    def _select_backend(self, texts: Sequence[str]) -> LocalBackend:
        """Return a backend whose cache has all `texts`, or else the one that computes them."""
        for dtype in AUTO_DTYPES if self.dtype == "auto" else (self.dtype,):
            backend = _select_query_role(LocalBackend(self.spec, "cpu", dtype))
            if are_embeddings_cached(backend, texts):
                return backend
        return self._backend

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Return the model's default embeddings at unit length, shaped (texts, features)."""
        embeddings = get_or_compute_embeddings(self._select_backend(texts), texts)
        return normalize_rows(embeddings.get_default_vectors())


def _save_with_record(model: Any, path: str, *arguments: Any, **options: Any) -> None:
    """Call `SentenceTransformer.save`, after the record, so that no loadable model lacks it."""
    Path(path).mkdir(parents=True, exist_ok=True)
    shutil.copyfile(BUNDLED_DIRECTORY / RECORD_FILE, Path(path, RECORD_FILE))
    type(model).save(model, path, *arguments, **options)


def load_retriever(device: str = "auto") -> Any:
    """Load `mathsim-retriever`.

    Args:
        device: A torch device such as "cpu" or "cuda:0", or "auto".

    Returns:
        An ordinary `SentenceTransformer`, in float32. Its `save`, `save_pretrained` and
        `push_to_hub` include the training record, by which mathsim refuses a trained-on split.

    Raises:
        MathsimError: If `device` is unavailable, or the base model cannot be downloaded.
    """
    model = LocalBackend.from_model(RETRIEVER, device, "float32").with_role("query").sentence_model
    model.save = partial(_save_with_record, model)  # the other two methods call it
    return model
