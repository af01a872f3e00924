"""The retriever interface, retrieval by cosine, and the adapter for custom retrievers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import rankdata

from mathsim_utils.core import cache
from mathsim_utils.core.errors import MathsimError, get_first_line
from mathsim_utils.core.problems import Dataset, Problem
from mathsim_utils.core.vectors import normalize_rows
from mathsim_utils.data.split import POOL_TOO_SMALL_MESSAGE, Split
from mathsim_utils.data.triplets import Triplet
from mathsim_utils.retrieval.states import (
    Vectors,
    index_rows_by_text,
    lookup_rows,
    validate_same_texts,
)


class Retriever:
    """A method that scores KB texts for queries.

    Its `repr` is its definition: it covers all that the scores depend on, keys the cache, and is
    stored with the results.
    """

    is_baseline = False  # if so, it is omitted without an error where it is undefined
    needs_labels = False  # if so, its KB is always annotated

    @property
    def is_cacheable(self) -> bool:
        """Whether rankings may be cached under the definition."""
        return True

    def validate_dataset(self, dataset: Dataset) -> None:
        """Raise an error if this retriever was built for another dataset."""

    def get_skip_reason(self, split: Split) -> str | None:
        """Return why this retriever cannot be measured on `split`, or None if it can."""
        return None

    def train(self, split: Split) -> None:
        """Prepare to score the queries of `split`, by default by fitting on `split.pool`."""
        self.fit(split.pool)

    def fit(self, training: Sequence[Problem]) -> None:
        """Fit on `training` alone, and discard the state of previous calls."""

    def scores(self, queries: Sequence[str], kb: Sequence[Any]) -> np.ndarray:
        """Return scores shaped (queries, KB), higher for a better match.

        In an annotated KB, each text has the attribute `archetype`.
        """
        raise NotImplementedError

    def get_query_diagnostics(self, split: Split) -> dict[str, list[Any]]:
        """Return additional columns for the table of ranks, with one value for each query."""
        return {}

    def score_triplets(self, triplets: Sequence[Triplet]) -> np.ndarray:
        """Return each anchor's scores for its positive and its negative, shaped (triplets, 2)."""
        rows = {p: row for row, p in enumerate(dict.fromkeys(t.anchor for t in triplets))}
        candidates = [p for triplet in triplets for p in (triplet.positive, triplet.negative)]
        columns = {p: column for column, p in enumerate(dict.fromkeys(candidates))}
        scores = self.scores(
            [p.as_text() for p in rows], [p.as_text(self.needs_labels) for p in columns]
        )
        return np.array(
            [scores[rows[t.anchor], [columns[t.positive], columns[t.negative]]] for t in triplets]
        )


def compute_faiss_cosines(queries: np.ndarray, documents: np.ndarray) -> np.ndarray:
    """Return the cosines shaped (queries, documents), by exact FAISS search."""
    import faiss

    index = faiss.IndexFlatIP(documents.shape[1])
    index.add(normalize_rows(documents))
    # FAISS's OpenMP threads can conflict with torch's on macOS. On Linux the two libraries may
    # share this setting, so it is restored.
    thread_count = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        sorted_cosines, indices = index.search(normalize_rows(queries), len(documents))
    finally:
        faiss.omp_set_num_threads(thread_count)
    cosines = np.empty_like(sorted_cosines)
    np.put_along_axis(cosines, indices, sorted_cosines, axis=1)
    return cosines


class Cosine(Retriever):
    """A retriever that ranks by the cosine of two problems' vectors.

    Args:
        vectors: `states.vectors(...)`, or a dense array with one row for each problem, in the
            dataset's order. An array is bound to the first dataset that it is used with.
        standardised: Whether to scale each feature by its mean and standard deviation in training.

    Raises:
        MathsimError: If `vectors` is not a two-dimensional array of numbers.
    """

    def __init__(self, vectors: Vectors | np.ndarray, standardised: bool = False) -> None:
        self.vectors = vectors if isinstance(vectors, Vectors) else np.asarray(vectors)
        if isinstance(array := self.vectors, np.ndarray) and (
            array.ndim != 2 or array.dtype.kind not in "biuf"
        ):
            raise MathsimError(
                "vectors must be states.vectors(...) or a dense array of numbers with one row for "
                f"each problem, got {type(vectors).__name__} of shape {array.shape}"
            )
        self.standardised = standardised
        self._array_dataset: Dataset | None = None
        self._rows: dict[Any, np.ndarray] = {}
        self._mean, self._std = np.zeros(1, np.float32), np.ones(1, np.float32)

    def __repr__(self) -> str:
        if isinstance(self.vectors, Vectors):
            source = repr(self.vectors)
        else:
            source = f"array {cache.compute_digest(self.vectors)[:16]}"
        return f"Cosine({source}, standardised={self.standardised})"

    @property
    def is_cacheable(self) -> bool:
        """Whether the vectors are hidden states under named poolings."""
        return isinstance(self.vectors, Vectors) and self.vectors.is_cacheable

    def validate_dataset(self, dataset: Dataset) -> None:
        """Raise an error if the states, or an array that was already used, have other texts."""
        if isinstance(self.vectors, Vectors):
            self.vectors.states.validate_dataset(dataset)
        elif self._array_dataset:
            validate_same_texts(self._array_dataset, dataset, "the array's rows")

    def get_skip_reason(self, split: Split) -> str | None:
        """Return why the vectors cannot be used on `split`, or None."""
        if self.standardised and len(split.pool) < 2:
            return POOL_TOO_SMALL_MESSAGE
        if isinstance(self.vectors, Vectors):
            return self.vectors.states.get_skip_reason(split)
        if len(self.vectors) != (count := len(split.dataset.problems)):
            return f"its array has {len(self.vectors)} rows, and the dataset has {count} problems"
        return None

    def train(self, split: Split) -> None:
        """Bind an array's rows to the split's problems, and fit the standardisation."""
        if not self._array_dataset and not isinstance(self.vectors, Vectors):
            self._array_dataset = split.dataset
            self._rows = index_rows_by_text(
                [problem.as_text() for problem in split.dataset.problems], self.vectors
            )
        if self.standardised:
            self.fit(split.pool)

    def fit(self, training: Sequence[Problem]) -> None:
        """Fit the standardisation, which sets a constant feature to zero."""
        if self.standardised:
            rows = self._embed([problem.as_text() for problem in training])
            self._mean, std = rows.mean(axis=0), rows.std(axis=0)
            self._std = np.where(std > 1e-6, std, np.inf)

    def _embed(self, texts: Sequence[str], as_kb: bool = False) -> np.ndarray:
        if isinstance(self.vectors, Vectors):
            return self.vectors(texts, as_kb)
        return np.array(lookup_rows(self._rows, texts))

    def embed_and_scale(self, texts: Sequence[str], as_kb: bool = False) -> np.ndarray:
        """Return the texts' vectors after any standardisation, shaped (texts, features)."""
        return (self._embed(texts, as_kb) - self._mean) / self._std

    def scores(self, queries: Sequence[str], kb: Sequence[str]) -> np.ndarray:
        """Return the cosines, shaped (queries, KB)."""
        return compute_faiss_cosines(
            self.embed_and_scale(queries), self.embed_and_scale(kb, as_kb=True)
        )

    def score_triplets(self, triplets: Sequence[Triplet]) -> np.ndarray:
        """Return each anchor's cosines with its positive and its negative, shaped (triplets, 2)."""
        anchors = self.embed_and_scale([t.anchor.as_text() for t in triplets])
        positives = self.embed_and_scale([t.positive.as_text() for t in triplets], as_kb=True)
        negatives = self.embed_and_scale([t.negative.as_text() for t in triplets], as_kb=True)
        anchors, positives, negatives = map(normalize_rows, (anchors, positives, negatives))
        return np.column_stack([np.vecdot(anchors, positives), np.vecdot(anchors, negatives)])


@dataclass(frozen=True, repr=False)
class _CustomRetriever(Retriever):
    """An adapter for a user's retriever. It passes plain strings, since an id can leak a label."""

    retriever: Any

    def __repr__(self) -> str:
        return f"your own {type(self.retriever).__name__}"

    @property
    def is_cacheable(self) -> bool:
        return False

    def validate_dataset(self, dataset: Dataset) -> None:
        if isinstance(self.retriever, Retriever):
            self.retriever.validate_dataset(dataset)

    def get_skip_reason(self, split: Split) -> str | None:
        if isinstance(self.retriever, Retriever):
            return self.retriever.get_skip_reason(split)
        return POOL_TOO_SMALL_MESSAGE if hasattr(self.retriever, "fit") and not split.pool else None

    def train(self, split: Split) -> None:
        if isinstance(self.retriever, Retriever):
            self.retriever.train(split)
        elif hasattr(self.retriever, "fit"):
            self.retriever.fit(list(split.pool))

    def scores(self, queries: Sequence[str], kb: Sequence[Any]) -> np.ndarray:
        documents = [text if hasattr(text, "archetype") else str(text) for text in kb]
        output = self.retriever.scores([str(text) for text in queries], documents)
        requirement = f"a retriever's scores must be numbers of shape ({len(queries)}, {len(kb)})"
        try:
            scores = np.asarray(output)
        except ValueError as error:
            raise MathsimError(f"{requirement}, got rows of unequal length") from error
        except (TypeError, RuntimeError) as error:  # such as a tensor on a GPU, or with a gradient
            raise MathsimError(
                f"{requirement}, but NumPy cannot convert them: {get_first_line(error)}"
            ) from error
        if scores.shape != (len(queries), len(kb)) or scores.dtype.kind not in "biuf":
            raise MathsimError(f"{requirement}, got {scores.dtype} of shape {scores.shape}")
        if np.isnan(scores).any():
            raise MathsimError(f"{requirement}, got NaN")
        # The scale of the scores is unknown, so only their order is used. The tie tolerance for
        # cosines would make all probabilities near 1 a tie.
        return rankdata(scores, method="dense", axis=1)


def as_retriever(method: Any) -> Retriever:
    """Return `method` as a `Retriever`. Any class from outside the package counts as custom."""
    if isinstance(method, Vectors | np.ndarray):
        raise MathsimError("a method must be a retriever, got vectors; pass Cosine(vectors)")
    if isinstance(method, type) or not callable(getattr(method, "scores", None)):
        raise MathsimError(
            f"a retriever must be an instance with a method scores(queries, kb), got {method!r:.80}"
        )
    is_builtin = type(method).__module__.startswith("mathsim_utils.")
    return method if is_builtin else _CustomRetriever(method)
