"""The scoring method of `similar` that trains a probe, on the bank's labels or on generated ones."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

from mathsim_utils.backends.base import Embeddings
from mathsim_utils.backends.local.backend import AUTO_DTYPES, LocalBackend
from mathsim_utils.backends.local.model_spec import ModelSpec
from mathsim_utils.core import cache
from mathsim_utils.core.problems import Archetype, Dataset
from mathsim_utils.data.datasets import load_generated_problems
from mathsim_utils.data.split import OPTIONAL_PREDICATES
from mathsim_utils.retrieval.predicate_descriptions import describe_predicates
from mathsim_utils.retrieval.probe import Probe
from mathsim_utils.retrieval.probe_model import ProbeModel, encode_multi_hot, select_target_labels
from mathsim_utils.retrieval.search_methods import MATHEMATICS_WEIGHT, CosineSearch
from mathsim_utils.retrieval.states import HiddenStates

logger = logging.getLogger(__name__)

CONFIDENCE_THRESHOLD = 0.9  # the minimum probability for a predicted label to be reported
_INDEX_ARRAYS = ("weights", "response", "whitening", "posteriors")
_PROBABILITY_TERMS = re.compile(r"probab|chance|likel|odds|\bPr?\s?[(\[]", re.IGNORECASE)


def _load_generated_training_set() -> Dataset:
    """Load the generated problems without the optional predicates, which carry no mathematics."""
    generated = load_generated_problems()
    problems = tuple(
        replace(p, archetype=tuple(n for n in p.archetype if n not in OPTIONAL_PREDICATES))
        for p in generated.problems
    )
    return Dataset(generated.name, problems)


class ProbeSearch(CosineSearch):
    """A search that adds the multi-layer probe's probability of a shared archetype."""

    name = "probe"

    def __init__(self, bank: Dataset, spec: ModelSpec, uses_bank_labels: bool) -> None:
        self.bank, self.spec = bank, spec
        self.is_labelled = np.array([uses_bank_labels and p.is_labelled for p in bank.problems])
        if uses_bank_labels:
            self.training = Dataset("the bank", tuple(p for p in bank.problems if p.is_labelled))
        else:
            self.training = _load_generated_training_set()
        self.archetypes = list(self.training.by_archetype)
        columns = {archetype: column for column, archetype in enumerate(self.archetypes)}
        self.labelled_columns = [
            columns[bank.problems[index].archetype] for index in np.flatnonzero(self.is_labelled)
        ]

        self.index_key = self._find_or_build_index()
        *parameters, self.posteriors = cache.get_arrays(
            f"{self.index_key} {name}" for name in _INDEX_ARRAYS
        )
        labels = [problem.archetype for problem in self.training.problems]
        self.model = ProbeModel(select_target_labels(labels), dict(Counter(labels)), *parameters)
        self.multi_hot = encode_multi_hot(self.archetypes, self.model.labels)

    @cached_property
    def _backend(self) -> LocalBackend:
        """The backend for this machine. It is lazy, since selecting a device imports torch."""
        return LocalBackend.from_model(self.spec)

    def _create_probe(self) -> Probe:
        return Probe.multi_layer(HiddenStates(self.spec.name, self._backend, self.training))

    @cached_property
    def _query_embedder(self) -> tuple[Probe, Callable[[str], Embeddings]]:
        """An unfitted probe that selects the features, and a function that embeds one query."""
        from mathsim_utils.backends.local.hidden_states import create_text_embedder

        embed = create_text_embedder(self.spec, self._backend.device, self._backend.dtype)
        return self._create_probe(), embed

    def _make_index_key(self, backend: LocalBackend) -> str:
        parts = list(self.bank.texts), self.is_labelled, self.training.digest, backend.identity
        return cache.make_key("index", *parts)

    def _find_or_build_index(self) -> str:
        """Return the key of the cached `_INDEX_ARRAYS`. Only unlabelled problems have posteriors."""
        for dtype in AUTO_DTYPES:
            key = self._make_index_key(LocalBackend(self.spec, "cpu", dtype))
            if cache.find_stored_keys([f"{key} posteriors"]):
                return key
        logger.info(
            f"Training a probe on {self.training.name} and indexing with {self.spec.name}; "
            "this is done once."
        )
        probe, key = self._create_probe(), self._make_index_key(self._backend)
        probe.fit(self.training.problems)
        model, features = probe.probe_model, probe.vectors(self.bank.texts)
        log_posteriors = model.compute_log_posterior(features[~self.is_labelled], self.archetypes)
        arrays = model.weights, model.response, model.whitening, softmax(log_posteriors, axis=1)
        cache.put_arrays({f"{key} {n}": a for n, a in zip(_INDEX_ARRAYS, arrays, strict=True)})
        return key

    def _get_or_compute_posterior(self, text: str) -> np.ndarray:
        key = cache.make_key("index", self.index_key, text)
        if not cache.find_stored_keys([key]):
            probe, embed = self._query_embedder
            features = probe.vectors.select_features(embed(text))
            [log_posterior] = self.model.compute_log_posterior(features, self.archetypes)
            cache.put_arrays({key: softmax(log_posterior)})
        [posterior] = cache.get_arrays([key])
        return posterior

    def encode_queries(self, texts: Sequence[str]) -> list[str]:
        """Return `texts`. Posteriors are read for one batch at a time, since they can be large."""
        return list(texts)

    def compute_scores(self, features: list[str], cosines: np.ndarray) -> np.ndarray:
        """Return the weighted mean of the probability and the cosine."""
        posteriors = np.array([self._get_or_compute_posterior(text) for text in features])
        probabilities = np.empty_like(cosines)
        probabilities[:, self.is_labelled] = posteriors[:, self.labelled_columns]
        probabilities[:, ~self.is_labelled] = posteriors @ self.posteriors.T
        return MATHEMATICS_WEIGHT * probabilities + (1 - MATHEMATICS_WEIGHT) * cosines

    def _predict_labels(self, text: str, posterior: np.ndarray) -> set[str]:
        """Return the labels whose marginal probability reaches `CONFIDENCE_THRESHOLD`.

        The probe is confident of some label for any text, and is often wrong about an expression,
        or about the predicates of a text that asks for no probability.
        """
        kind = self.training.label_kind
        if kind == "equations" or (kind == "programs" and not _PROBABILITY_TERMS.search(text)):
            return set()
        marginals = zip(self.model.labels, posterior @ self.multi_hot, strict=True)
        return {label for label, marginal in marginals if marginal >= CONFIDENCE_THRESHOLD}

    def find_shared_labels(self, text: str, index: int) -> tuple[Archetype, str]:
        """Return the query's predicted labels that the problem `index` has, or is predicted to."""
        problem = self.bank.problems[index]
        if self.is_labelled[index]:
            labels = set(problem.archetype)
        else:
            posterior = self.posteriors[(~self.is_labelled[:index]).sum()]
            labels = self._predict_labels(problem.text, posterior)
        query_labels = self._predict_labels(text, self._get_or_compute_posterior(text))
        shared = tuple(sorted(labels & query_labels))
        are_predicates = self.training.label_kind == "programs"
        return shared, describe_predicates(shared) if are_predicates else ", ".join(shared)
