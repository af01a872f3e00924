"""Embeddings from any backend, with the roles and prefixes that its model declares."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mathsim_utils.backends.base import Backend, Embeddings, select_layers
from mathsim_utils.backends.caching import get_or_compute_embeddings
from mathsim_utils.backends.precomputed import PrecomputedBackend
from mathsim_utils.core import cache


def _read_precomputed(backend: PrecomputedBackend, texts: Sequence[str]) -> Embeddings:
    states = np.array([embedding.poolings["given"] for _, embedding in backend.embed_texts(texts)])
    return Embeddings(
        cache.compute_digest(states),
        backend.poolings,
        lambda pooling, layers=None: select_layers(states, layers),
    )


def get_embeddings(backend: Backend, texts: Sequence[str]) -> Embeddings:
    """Return the hidden states of the unprefixed texts, and any query and document vectors."""
    if isinstance(backend, PrecomputedBackend):
        return _read_precomputed(backend, texts)
    prefixes = dict(backend.prefixes)
    if not backend.roles and not prefixes:
        return get_or_compute_embeddings(backend, texts)

    def embed_in_role(role: str) -> Embeddings:
        if backend.roles:
            return get_or_compute_embeddings(backend.with_role(role), texts)
        return get_or_compute_embeddings(backend, [prefixes.get(role, "") + text for text in texts])

    queries = documents = embed_in_role("query")
    if "document" in backend.roles or prefixes.get("query") != prefixes.get("document"):
        documents = embed_in_role("document")
    base = queries if "given" in backend.poolings else get_or_compute_embeddings(backend, texts)
    truncated = {*queries.truncated_indices, *documents.truncated_indices, *base.truncated_indices}
    return replace(
        base,
        role_vectors=(queries.get_default_vectors(), documents.get_default_vectors()),
        truncated_indices=tuple(sorted(truncated)),
    )


def get_embedding_identity(backend: Backend) -> dict[str, Any]:
    """Return everything that the result of `get_embeddings` depends on, other than the texts."""
    usage = {"declared": backend.roles, "prefixes": dict(backend.prefixes)}
    return backend.get_identity("embedding") | {key: value for key, value in usage.items() if value}
