"""The retrievers that use no language model."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from mathsim_utils.core import cache
from mathsim_utils.core.problems import Archetype, Dataset, Problem
from mathsim_utils.data.split import POOL_TOO_SMALL_MESSAGE, Split
from mathsim_utils.retrieval.probe import FeatureProbe
from mathsim_utils.retrieval.probe_model import fit_probe_model
from mathsim_utils.retrieval.retrievers import Retriever

LEXICAL = ("tfidf", "bm25", "word_presence")
SHORTCUTS = ("tfidf", "length", "shared_numbers", "frequency")
MAX_VOCABULARY_SIZE = 10_000  # of the word probe
MIN_DOCUMENT_FREQUENCY = 3
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_extract_ngrams = CountVectorizer(token_pattern=r"\w+|\S", ngram_range=(1, 3)).build_analyzer()
tokenize_words = CountVectorizer().build_analyzer()


@dataclass(repr=False)
class WordCosine(Retriever):
    """A retriever by the cosine of TF-IDF vectors or, with `presence`, of binary word counts."""

    presence: bool = False
    training_texts: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"WordCosine(presence={self.presence})"

    def fit(self, training: Sequence[Problem]) -> None:
        """Store the training texts, which enter the IDF weights together with the KB."""
        self.training_texts = [] if self.presence else [problem.text for problem in training]

    def scores(self, queries: Sequence[str], kb: Sequence[str]) -> np.ndarray:
        """Return the cosines, shaped (queries, KB)."""
        if not any(map(tokenize_words, kb)):
            return np.zeros((len(queries), len(kb)))
        vectorizer = TfidfVectorizer(binary=self.presence, use_idf=not self.presence)
        documents = vectorizer.fit_transform([*kb, *self.training_texts])[: len(kb)]
        return (vectorizer.transform(queries) @ documents.T).toarray()


class BM25(Retriever):
    """A retriever by BM25, with the defaults of bm25s."""

    def __repr__(self) -> str:
        return "BM25()"

    def scores(self, queries: Sequence[str], kb: Sequence[str]) -> np.ndarray:
        """Return the BM25 scores, shaped (queries, KB)."""
        import bm25s

        index = bm25s.BM25()  # it rejects a text without tokens, hence the placeholders
        index.index([tokenize_words(text) or ["-"] for text in kb], show_progress=False)
        return np.array([index.get_scores(tokenize_words(query) or ["?"]) for query in queries])


class Length(Retriever):
    """A retriever that prefers texts of similar length."""

    def __repr__(self) -> str:
        return "Length()"

    def scores(self, queries: Sequence[str], kb: Sequence[str]) -> np.ndarray:
        """Return minus the absolute difference in characters, shaped (queries, KB)."""
        return -abs(np.subtract.outer([*map(len, queries)], [*map(len, kb)]))


class SharedNumbers(Retriever):
    """A retriever that prefers texts with the same numbers."""

    def __repr__(self) -> str:
        return "SharedNumbers()"

    def scores(self, queries: Sequence[str], kb: Sequence[str]) -> np.ndarray:
        """Return the Jaccard index of the sets of numerals, shaped (queries, KB)."""
        vectorizer = CountVectorizer(analyzer=_NUMBER.findall, binary=True)
        vectorizer.fit([*queries, *kb, "0"])  # it rejects an empty vocabulary
        first, second = vectorizer.transform(queries), vectorizer.transform(kb)
        intersections = (first @ second.T).toarray()
        unions = np.add.outer(first.getnnz(axis=1), second.getnnz(axis=1)) - intersections
        return intersections / unions.clip(min=1)


@dataclass(repr=False)
class Frequency(Retriever):
    """A retriever that ignores the query, and ranks by the archetype's frequency in training."""

    counts: Counter[Archetype] = field(default_factory=Counter)
    is_baseline = needs_labels = True

    def __repr__(self) -> str:
        return "Frequency()"

    def get_skip_reason(self, split: Split) -> str | None:
        """Return a reason if the pool is empty or all archetypes are equally frequent.

        In the latter case, the training counts would reflect only what the test set removed.
        """
        if len(set(map(len, split.dataset.by_archetype.values()))) < 2:
            return "all archetypes are equally common"
        return None if split.pool else POOL_TOO_SMALL_MESSAGE

    def fit(self, training: Sequence[Problem]) -> None:
        """Count the archetypes."""
        self.counts = Counter(problem.archetype for problem in training)

    def scores(self, queries: Sequence[str], kb: Sequence[Any]) -> np.ndarray:
        """Return each KB archetype's count, shaped (queries, KB)."""
        return np.tile([self.counts[text.archetype] for text in kb], (len(queries), 1))


def _extract_terms(text: str) -> list[str]:
    """Return the 1- to 3-grams with numbers masked, and again with a prefix for the question."""
    masked = _NUMBER.sub("0", text.strip())
    question = re.split(r"(?<=[.?!])\s+", masked)[-1]
    return [*_extract_ngrams(masked), *(f"Q {term}" for term in _extract_ngrams(question))]


class WordProbe(FeatureProbe):
    """The word probe, whose features are the presence of the training problems' n-grams."""

    is_baseline = True

    def __init__(self, source: Dataset | None = None) -> None:
        self.source = source

    def __repr__(self) -> str:
        source = self.source and self.source.digest[:16]
        version = cache.VERSIONS["probe"]
        return f"WordProbe(ngrams=3, standardised=False, source={source}, version={version})"

    def fit(self, training: Sequence[Problem]) -> None:
        """Select the vocabulary from `training`, and fit the probe on it."""
        # Ties in frequency are broken alphabetically. scikit-learn's `max_features` breaks them
        # by an unstable sort, whose result depends on the processor.
        texts = [problem.text for problem in training]
        counts = Counter(term for text in texts for term in set(_extract_terms(text)))
        top_terms = sorted(counts, key=lambda term: (-counts[term], term))[:MAX_VOCABULARY_SIZE]
        terms = [term for term in top_terms if counts[term] >= MIN_DOCUMENT_FREQUENCY] or top_terms
        vectorizer = CountVectorizer(analyzer=_extract_terms, vocabulary=sorted(terms), binary=True)
        self.features = lambda texts: vectorizer.transform(texts).astype(bool).toarray()
        labels = [problem.archetype for problem in training]
        self.probe_model = fit_probe_model(self.features(texts), labels, np.ones(len(texts), bool))


def shortcuts() -> dict[str, Retriever]:
    """Create the baselines that could explain a triplet score without any mathematics.

    Returns:
        The retrievers `tfidf`, `length`, `shared_numbers` and `frequency`, by name.
    """
    return dict(zip(SHORTCUTS, (WordCosine(), Length(), SharedNumbers(), Frequency()), strict=True))


def baselines(probe: bool = True, source: Dataset | None = None) -> dict[str, Retriever]:
    """Create the retrieval baselines.

    Args:
        probe: Whether to include the word probe.
        source: A dataset that the word probe trains on, in place of each split's pool.

    Returns:
        The retrievers `tfidf`, `bm25`, `word_presence`, `frequency` and `word_probe`, by name.
    """
    methods = {
        "tfidf": WordCosine(),
        "bm25": BM25(),
        "word_presence": WordCosine(presence=True),
        "frequency": Frequency(),
    }
    return methods | {"word_probe": WordProbe(source)} if probe else methods
