from types import SimpleNamespace

import numpy as np
import pytest

from mathsim_utils.backends.base import TextEmbedding
from mathsim_utils.backends.caching import get_or_compute_embeddings


def build_backend(embed_texts):
    return SimpleNamespace(
        get_identity=lambda kind: {}, poolings=("given",), embed_texts=embed_texts
    )


def test_get_or_compute_embeddings_resumes_after_an_interruption(empty_cache):
    batch_sizes = []

    def embed_texts(texts):
        batch_sizes.append(len(texts))
        for index, text in enumerate(texts):
            if index == 40 and len(batch_sizes) == 1:
                raise KeyboardInterrupt
            yield index, TextEmbedding({"given": np.full((1, 2), float(text), np.float32)})

    backend, texts = build_backend(embed_texts), [str(number) for number in range(50)]
    with pytest.raises(KeyboardInterrupt):
        get_or_compute_embeddings(backend, texts)
    vectors = get_or_compute_embeddings(backend, texts).get_default_vectors()
    assert vectors[:, 0].tolist() == list(range(50)) and batch_sizes == [50, 10]


def test_get_or_compute_embeddings_reads_selected_layers(empty_cache):
    states = np.random.default_rng(0).normal(size=(2, 5, 3)).astype(np.float32)
    backend = build_backend(lambda texts: enumerate(TextEmbedding({"given": s}) for s in states))
    embeddings = get_or_compute_embeddings(backend, ["a", "b"])
    assert np.array_equal(embeddings.states("given"), states)
    assert np.array_equal(embeddings.states("given", [3, 0, -1]), states[:, [3, 0, -1]])
    assert np.array_equal(embeddings.get_default_vectors(), states[:, -1])
