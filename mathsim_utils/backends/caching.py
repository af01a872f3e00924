"""Caching of a backend's results. Each is saved as it arrives, and only missing ones are computed."""

import logging
from collections.abc import Sequence

import numpy as np

from mathsim_utils.backends.base import Backend, Embeddings, Request, TextEmbedding, select_layers
from mathsim_utils.core import cache
from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.problems import Reply
from mathsim_utils.core.progress import create_progress_bar

logger = logging.getLogger(__name__)

SAVE_BATCH_SIZE = 16  # embeddings in one transaction


def get_or_generate_replies(backend: Backend, requests: Sequence[Request]) -> list[Reply]:
    """Return one reply for each request. A failed reply is not cached, so a rerun retries it."""
    identity = backend.get_identity("reply")
    keys = [cache.make_key("reply", identity, request.content) for request in requests]
    requests_by_key = dict(zip(keys, requests, strict=True))
    records = cache.get_json(requests_by_key)
    replies = {key: Reply.from_record(record) for key, record in records.items()}
    missing_keys = [key for key in requests_by_key if key not in replies]
    logger.info(f"Replies: {len(replies)} stored, {len(missing_keys)} to generate.")
    if missing_keys:
        missing_requests = [requests_by_key[key] for key in missing_keys]
        for index, reply in backend.generate_replies(missing_requests):
            replies[missing_keys[index]] = reply
            if reply.finish != "failed":
                cache.put_json({missing_keys[index]: reply.to_record()})
    return [replies[key] for key in keys]


def _compute_and_store_embeddings(
    backend: Backend, keys_by_text: dict[str, str], texts: list[str]
) -> None:
    is_silent = len(keys_by_text) == 1  # a single text, such as a query, has no progress to show
    if not is_silent:
        stored_count = len(keys_by_text) - len(texts)
        logger.info(f"Embeddings: {stored_count} stored, {len(texts)} to compute.")
    pending: dict[str, TextEmbedding] = {}

    def flush() -> None:
        cache.put_json({f"{key} cut": True for key in pending if pending[key].is_truncated})
        cache.put_arrays(
            {
                f"{key} {pooling}": states
                for key, embedding in pending.items()
                for pooling, states in embedding.poolings.items()
            }
        )
        pending.clear()

    character_count = 0 if is_silent else sum(map(len, texts))
    with create_progress_bar("Embedding", character_count, "characters") as progress_bar:
        try:
            for index, embedding in backend.embed_texts(texts):
                pending[keys_by_text[texts[index]]] = embedding
                progress_bar.update(len(texts[index]))
                if len(pending) == SAVE_BATCH_SIZE:
                    flush()
        finally:
            flush()


def _make_embedding_keys(backend: Backend, texts: Sequence[str]) -> dict[str, str]:
    identity = backend.get_identity("embedding")
    return {text: cache.make_key("embedding", identity, text) for text in texts}


def _find_missing_texts(backend: Backend, keys_by_text: dict[str, str]) -> list[str]:
    suffix = backend.poolings[-1]
    stored_keys = cache.find_stored_keys(f"{key} {suffix}" for key in keys_by_text.values())
    return [text for text, key in keys_by_text.items() if f"{key} {suffix}" not in stored_keys]


def are_embeddings_cached(backend: Backend, texts: Sequence[str]) -> bool:
    """Return whether the cache has the backend's embedding of every one of `texts`."""
    return not _find_missing_texts(backend, _make_embedding_keys(backend, texts))


def get_or_compute_embeddings(backend: Backend, texts: Sequence[str]) -> Embeddings:
    """Cache the embeddings of `texts`, and return a handle that reads them on demand."""
    poolings = backend.poolings
    keys_by_text = _make_embedding_keys(backend, texts)
    keys = [keys_by_text[text] for text in texts]
    if missing_texts := _find_missing_texts(backend, keys_by_text):
        _compute_and_store_embeddings(backend, keys_by_text, missing_texts)

    def read_states(pooling: str, layers: Sequence[int] | None = None) -> np.ndarray:
        [first] = cache.get_arrays([f"{keys[0]} {pooling}"])
        arrays = cache.get_arrays(f"{key} {pooling}" for key in keys)
        rows = (select_layers(array, layers) for array in arrays)
        try:
            return np.fromiter(rows, (np.float32, select_layers(first, layers).shape), len(keys))
        except ValueError as error:
            raise MathsimError(
                "the cached vectors differ in length, so two models were served under one "
                "name; serve this one under a new name"
            ) from error

    truncated_keys = cache.find_stored_keys(f"{key} cut" for key in keys)
    truncated_indices = [index for index, key in enumerate(keys) if f"{key} cut" in truncated_keys]
    return Embeddings(cache.compute_digest(keys), poolings, read_states, tuple(truncated_indices))
