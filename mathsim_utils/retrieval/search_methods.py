"""The scoring methods of `similar` that need no training.

Each starts from the cosine in a general embedder, which knows the topics of all mathematics but
follows a problem's story, and adds what that cosine misses.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from mathsim_utils.backends.local.sentence_encoder import SentenceEncoder
from mathsim_utils.core.problems import Archetype
from mathsim_utils.grading.number_normalization import replace_number_words

# The weight of a retriever's cosine or a probe's probability, selected on search_sets/dev.toml.
MATHEMATICS_WEIGHT = 0.5
# These two are selected on the odd-numbered rephrasings of `benchmarks/wording.py`.
NUMBER_WEIGHT = 0.2
WORDING_THRESHOLD = 0.78
_NUMERAL = re.compile(r"\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d*\.?\d+")


class CosineSearch:
    """A search by the general embedder's cosine alone, and the base class of the other methods."""

    name = "cosine"

    def encode_queries(self, texts: Sequence[str]) -> Any:
        """Return the method's own features, with one row for each of `texts`."""
        return np.empty((len(texts), 0))

    def compute_scores(self, features: Any, cosines: np.ndarray) -> np.ndarray:
        """Combine rows of `encode_queries` with their cosines. The result is (queries, bank)."""
        return cosines

    def find_shared_labels(self, text: str, index: int) -> tuple[Archetype, str]:
        """Return the labels that a query shares with the problem `index`, and their description."""
        return (), ""


class RetrieverSearch(CosineSearch):
    """A search that adds the cosine of a model from `mathsim finetune --target retrieval`."""

    name = "retriever"

    def __init__(self, texts: Sequence[str], encoder: SentenceEncoder) -> None:
        self.encoder, self.vectors = encoder, encoder.encode(texts)

    def encode_queries(self, texts: Sequence[str]) -> np.ndarray:
        """Return the retriever's unit vectors."""
        return self.encoder.encode(texts)

    def compute_scores(self, features: np.ndarray, cosines: np.ndarray) -> np.ndarray:
        """Return the weighted mean of the two cosines."""
        return MATHEMATICS_WEIGHT * (features @ self.vectors.T) + (1 - MATHEMATICS_WEIGHT) * cosines


def extract_numbers(text: str) -> set[float]:
    """Return the distinct magnitudes that `text` writes in digits or in English words."""
    numerals = _NUMERAL.findall(replace_number_words(text))
    return {float(numeral.replace(",", "")) for numeral in numerals}


class WordingSearch(CosineSearch):
    """A search that adds the overlap of the numbers, which a rephrasing keeps."""

    name = "wording"

    def __init__(self, texts: Sequence[str]) -> None:
        number_sets = [extract_numbers(text) for text in texts]
        self.columns = {number: i for i, number in enumerate(sorted(set().union(*number_sets)))}
        self.counts = np.array([len(numbers) for numbers in number_sets], np.float32)
        self.indicators = self._build_indicators(number_sets).T.tocsr()

    def _build_indicators(self, number_sets: Sequence[set[float]]) -> sparse.csr_array:
        """Return which of the bank's numbers each set has, shaped (sets, numbers)."""
        rows = [[self.columns[n] for n in numbers if n in self.columns] for numbers in number_sets]
        offsets = np.cumsum([0, *map(len, rows)])
        columns = np.array([column for row in rows for column in row], int)
        values = np.ones(len(columns), np.float32)
        return sparse.csr_array((values, columns, offsets), (len(rows), len(self.columns)))

    def encode_queries(self, texts: Sequence[str]) -> list[set[float]]:
        """Return each text's numbers."""
        return [extract_numbers(text) for text in texts]

    def compute_scores(self, features: list[set[float]], cosines: np.ndarray) -> np.ndarray:
        """Return the weighted mean of the cosine and the Dice coefficient of the numbers.

        Where neither text has a number, the score is the cosine.
        """
        shared_counts = (self._build_indicators(features) @ self.indicators).toarray()
        totals = np.add.outer(np.array([len(n) for n in features], np.float32), self.counts)
        overlaps = np.divide(2 * shared_counts, totals, out=cosines.copy(), where=totals > 0)
        return NUMBER_WEIGHT * overlaps + (1 - NUMBER_WEIGHT) * cosines
