"""Ranking all of a bank's problems for each query, by the method that suits the bank and model."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mathsim_utils.backends.local.bundled_retriever import find_model
from mathsim_utils.backends.local.model_spec import ModelSpec
from mathsim_utils.backends.local.sentence_encoder import SentenceEncoder
from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.problems import Archetype, Dataset
from mathsim_utils.core.settings import DEFAULT_MODEL, RETRIEVER, SENTENCE_MODEL
from mathsim_utils.retrieval.search_methods import CosineSearch, RetrieverSearch, WordingSearch
from mathsim_utils.training.training_record import compute_text_digest, get_training_record

logger = logging.getLogger(__name__)

# A query is on topic if its general cosine with some problem reaches a threshold. That rises with
# each tenfold of the bank's size, as the highest cosine of an unrelated text does.
ON_TOPIC_COSINE, ON_TOPIC_INCREMENT = 0.25, 0.04
OFF_TOPIC_SCALE = 0.25  # multiplies an off-topic query's scores, so that all are under 0.3
MAX_BATCH_SCORES = 2**21  # pairs of a query and a problem that are in memory at once


@dataclass(frozen=True)
class Match:
    """One result of `similar`."""

    id: str
    text: str
    archetype: Archetype  # as the bank labels it
    score: float  # from 0 to 1
    shared: Archetype  # the labels that the probe confidently assigns to both problems
    in_words: str = ""  # a description of `shared`
    on_topic: bool = True  # if not, no problem of the bank resembles the query
    method: str = "cosine"  # probe, retriever, cosine or wording

    def to_record(self) -> dict[str, object]:
        """Serialize the match for `mathsim similar --json`."""
        return {
            "id": self.id,
            "text": self.text,
            "archetype": self.archetype,
            "score": self.score,
            "shared": self.shared,
            "in_words": self.in_words,
            "on_topic": self.on_topic,
            "method": self.method,
        }


def _has_enough_labels(bank: Dataset) -> bool:
    """Return whether a probe can train on the bank, and log that for a partly labelled bank."""
    labelled_count = sum(problem.is_labelled for problem in bank.problems)
    if not labelled_count:
        return False
    from mathsim_utils.data.split import MIN_POOL_SIZE  # it imports scikit-learn

    blank_count = len(bank.problems) - labelled_count
    if not blank_count and len(bank.by_archetype) < 2:
        raise MathsimError(f"all problems of {bank.name} have one archetype, so all are alike")
    is_enough = len(bank.by_archetype) >= 2 and labelled_count >= min(MIN_POOL_SIZE, blank_count)
    if blank_count:
        outcome = "the probe trains on those" if is_enough else "that is too few to train on"
        logger.info(
            f"{labelled_count} of the {len(bank.problems)} problems of {bank.name} "
            f"have a label; {outcome}."
        )
    return is_enough


def _is_retriever(spec: ModelSpec) -> bool:
    record = get_training_record(spec)
    return bool(record and record.target == "retrieval")


def _select_mathematics_method(bank: Dataset, spec: ModelSpec | None) -> CosineSearch:
    """Return the indexed method for `--by mathematics`. `spec` is None if no model is specified."""
    if spec and _is_retriever(spec):
        return RetrieverSearch(bank.texts, SentenceEncoder(spec, "auto"))
    has_labels = _has_enough_labels(bank)
    if has_labels or (spec and not spec.roles):
        from mathsim_utils.retrieval.probe_search import ProbeSearch  # it imports scikit-learn

        return ProbeSearch(bank, spec or find_model(DEFAULT_MODEL), has_labels)
    if spec:
        return CosineSearch()
    return RetrieverSearch(bank.texts, SentenceEncoder(find_model(RETRIEVER), "auto"))


def _select_top_indices(scores: np.ndarray, k: int) -> np.ndarray:
    """Return the indices of the `k` highest scores, in descending order and then in index order."""
    cutoff = np.partition(scores, -min(k, len(scores)))[-min(k, len(scores))]
    candidates = np.flatnonzero(scores >= cutoff)
    return candidates[np.argsort(-scores[candidates], kind="stable")[:k]]


class BankSearch:
    """An index of a bank, for searching by "mathematics" or by "wording"."""

    def __init__(self, bank: Dataset, model: str | None, by: str) -> None:
        spec = find_model(model) if model else None
        is_general_embedder = bool(spec and spec.roles and not _is_retriever(spec))
        if by == "wording" and spec and not is_general_embedder:
            raise MathsimError(
                f"a search by wording needs a general sentence-transformers model, got {model}"
            )
        self.bank = bank
        self.method = (
            WordingSearch(bank.texts) if by == "wording" else _select_mathematics_method(bank, spec)
        )
        self.encoder = SentenceEncoder(
            spec if spec and is_general_embedder else find_model(SENTENCE_MODEL)
        )
        self.vectors = self.encoder.encode(bank.texts)
        self.on_topic_threshold = ON_TOPIC_COSINE + ON_TOPIC_INCREMENT * np.log10(len(bank.texts))
        self.indices_by_digest: dict[str, list[int]] = {}
        for index, text in enumerate(bank.texts):
            self.indices_by_digest.setdefault(compute_text_digest(text), []).append(index)

    def _build_matches(
        self, text: str, scores: np.ndarray, max_cosine: float, k: int
    ) -> list[Match]:
        copy_indices = self.indices_by_digest.get(compute_text_digest(text), [])
        scores[copy_indices] = np.inf  # ahead of any other problem whose score rounds to 1
        on_topic = bool(copy_indices or max_cosine >= self.on_topic_threshold)
        scale, matches = 1.0 if on_topic else OFF_TOPIC_SCALE, []
        for index in _select_top_indices(scores, k):
            p, score = self.bank.problems[index], scale * float(scores[index].clip(0, 1))
            shared = self.method.find_shared_labels(text, index) if on_topic else ((), "")
            matches.append(
                Match(p.id, p.text, p.archetype, score, *shared, on_topic, self.method.name)
            )
        return matches

    def find_matches(self, texts: Sequence[str], k: int) -> Iterator[list[Match]]:
        """Yield the `k` best matches of each of `texts`, best first."""
        vectors, features = self.encoder.encode(texts), self.method.encode_queries(texts)
        batch_size = max(1, MAX_BATCH_SCORES // len(self.vectors))
        for start in range(0, len(texts), batch_size):
            batch = slice(start, start + batch_size)
            cosines = vectors[batch] @ self.vectors.T
            max_cosines = cosines.max(axis=1)
            scores = self.method.compute_scores(features[batch], cosines)
            for text, row, max_cosine in zip(texts[batch], scores, max_cosines, strict=True):
                yield self._build_matches(text, row, max_cosine, k)
