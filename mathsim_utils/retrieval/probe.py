"""The probe as a retriever: it predicts archetypes from features, and is fitted for each split.

Probe(states)                               # ridge regression on four middle layers
Probe(states, layers=[2, 3], pooling="last", estimator=MLPRegressor())
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, is_regressor

from mathsim_utils.backends.local.model_cache import release_large_model
from mathsim_utils.core import cache
from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.problems import Dataset, Problem
from mathsim_utils.data.split import POOL_TOO_SMALL_MESSAGE, Split, can_train
from mathsim_utils.data.triplets import Triplet
from mathsim_utils.retrieval.probe_model import ProbeModel, fit_probe_model
from mathsim_utils.retrieval.retrievers import Retriever
from mathsim_utils.retrieval.states import HiddenStates, Layers, Pooling

MIDDLE_LAYERS = (0.4, 0.5, 0.6, 0.7)
DEFAULT_POOLINGS = ("weighted", "max")
MULTI_LAYER_DEPTHS = tuple(np.linspace(1 / 3, 23 / 30, 14).tolist())


def _get_training_problems(split: Split, dataset: Dataset | None) -> list[Problem]:
    """Return the problems of `dataset` that pass the split's leakage filter, or else its pool."""
    if not dataset:
        return split.pool
    return [dataset.problems[index] for index in split.get_pool_indices(dataset)]


class FeatureProbe(Retriever):
    """A probe on the function `features`, which maps texts to an array (texts, features)."""

    features: Callable[[Sequence[str]], np.ndarray]
    probe_model: ProbeModel
    source: Dataset | None = None  # replaces the split's pool as the training set

    def get_skip_reason(self, split: Split) -> str | None:
        """Return a reason if there are too few training problems, and otherwise None."""
        if can_train(_get_training_problems(split, self.source)):
            return None
        if self.source:
            return f"{self.source.name} has too few problems to train on"
        return POOL_TOO_SMALL_MESSAGE

    @cached_property
    def _fits_by_split(self) -> dict[str, tuple[Any, ProbeModel]]:
        return {}

    def _fit_split(self, split: Split) -> None:
        self.fit(_get_training_problems(split, self.source))

    def train(self, split: Split) -> None:
        """Fit the probe for `split`, or restore the fit that is memoized under `split.digest`."""
        if split.digest not in self._fits_by_split:
            self._fit_split(split)
            self._fits_by_split[split.digest] = self.features, self.probe_model
        self.features, self.probe_model = self._fits_by_split[split.digest]

    def scores(self, queries: Sequence[str], kb: Sequence[Any]) -> np.ndarray:
        """Return the log-probability of a shared archetype, shaped (queries, KB)."""
        if hasattr(kb[0], "archetype"):
            archetypes = [text.archetype for text in kb]
            return self.probe_model.compute_log_posterior(self.features(queries), archetypes)
        return self.probe_model.match_texts(self.features(queries), self.features(kb))

    def score_triplets(self, triplets: Sequence[Triplet]) -> np.ndarray:
        """Score each triplet's two candidates, in a KB where they represent their archetypes.

        Without a KB, the score is minus the distance between the predicted label scores.
        """
        split, scores = triplets[0].split, []
        if not len(split.kb):
            texts = [p.as_text() for t in triplets for p in (t.anchor, t.positive, t.negative)]
            predictions = self.probe_model.predict_label_scores(self.features(texts))
            predictions = predictions.reshape(len(triplets), 3, -1)
            return -np.linalg.norm(predictions[:, 1:] - predictions[:, :1], axis=2)
        for triplet in triplets:
            pair = triplet.positive, triplet.negative
            replaced = [problem.archetype for problem in pair]
            kb = [*pair, *(p for p in split.problems(split.kb) if p.archetype not in replaced)]
            scores.append(self.scores([triplet.anchor.as_text()], [p.as_text() for p in kb])[0, :2])
        return np.array(scores)

    def get_query_diagnostics(self, split: Split) -> dict[str, list[Any]]:
        """Return whether each query's archetype is `unseen` in training, and its `placements`.

        The placement value of a query's label is the fraction of queries without the label that
        score lower for it. Its mean over the queries is the label's ROC AUC.
        """
        queries, model = split.queries, self.probe_model
        predictions = model.predict_label_scores(self.features([p.as_text() for p in queries]))
        placements: list[dict[str, float]] = [{} for _ in queries]
        for label, scores in zip(model.labels, predictions.T, strict=True):
            has_label = np.array([label in problem.archetype for problem in queries])
            if not has_label.all():
                lower_counts = rankdata(scores)[has_label] - rankdata(scores[has_label])
                fractions = (lower_counts / (~has_label).sum()).tolist()
                for index, fraction in zip(np.flatnonzero(has_label), fractions, strict=True):
                    placements[index][label] = fraction
        unseen = [problem.archetype not in model.archetype_counts for problem in queries]
        return {"unseen": unseen, "placements": placements}


class Probe(FeatureProbe):
    """A retriever that ranks by a regression from hidden states to archetypes.

    Args:
        states: The result of `hidden_states`, for the dataset of the splits.
        layers: As for `states.vectors`. The default is the depths 0.4, 0.5, 0.6 and 0.7.
        pooling: As for `states.vectors`. The default is "weighted" and "max".
        estimator: A scikit-learn regressor, in place of ridge regression.
        shuffled: Whether to shuffle the training labels, as a control.
        extra: A dataset to train on in addition to each split's pool.
        source: A dataset to train on in place of the pool. Like `extra`, it passes the split's
            leakage filter.

    Raises:
        MathsimError: If `states` or `estimator` has the wrong type.
    """

    def __init__(
        self,
        states: HiddenStates,
        layers: Layers | None = None,
        pooling: Pooling | Sequence[Pooling] | None = None,
        estimator: Any = None,
        *,
        shuffled: bool = False,
        extra: Dataset | None = None,
        source: Dataset | None = None,
    ) -> None:
        if not isinstance(states, HiddenStates):
            raise MathsimError(
                f"states must come from hidden_states(model, problems), got {type(states).__name__}"
            )
        is_usable = isinstance(estimator, BaseEstimator) and is_regressor(estimator)
        if estimator is not None and not is_usable:
            raise MathsimError(f"estimator must be a scikit-learn regressor, got {estimator!r}")
        pooling = pooling or states.pooling or DEFAULT_POOLINGS
        is_named = isinstance(pooling, list | tuple) and not any(map(callable, pooling))
        if is_named and states.source and not states.has_layers:
            pooling = None  # a server or a file gives one vector for each text
        self.vectors = states.vectors(MIDDLE_LAYERS if layers is None else layers, pooling)
        self.features = self.vectors
        self.estimator, self.shuffled, self.extra, self.source = estimator, shuffled, extra, source

    @classmethod
    def multi_layer(cls, states: HiddenStates, **options: Any) -> "Probe":
        """Create the probe on 14 middle layers, with the last token's state as a third pooling.

        Args:
            states: The result of `hidden_states`, for the dataset of the splits.
            **options: `estimator`, `shuffled`, `extra` or `source`, as for `Probe`.

        Returns:
            The multi-layer probe.
        """
        pooling = states.pooling or (*DEFAULT_POOLINGS, "last")
        return cls(states, MULTI_LAYER_DEPTHS, pooling, **options)

    def __repr__(self) -> str:
        extra, source = (
            dataset and self.vectors.states.compute_input_digest(dataset)[:16]
            for dataset in (self.extra, self.source)
        )
        return (
            f"Probe({self.vectors!r}, estimator={self.estimator!r}, shuffled={self.shuffled}, "
            f"extra={extra}, source={source}, version={cache.VERSIONS['probe']})"
        )

    @property
    def is_cacheable(self) -> bool:
        """Whether the probe is ridge regression under named poolings."""
        return self.estimator is None and self.vectors.is_cacheable

    @property
    def _datasets(self) -> list[Dataset]:
        return [d for d in (self.vectors.states.dataset, self.source, self.extra) if d]

    def validate_dataset(self, dataset: Dataset) -> None:
        """Raise an error if the hidden states were built for other texts."""
        self.vectors.states.validate_dataset(dataset)

    def get_skip_reason(self, split: Split) -> str | None:
        """Return a reason if training problems or embeddings are missing, and otherwise None."""
        return super().get_skip_reason(split) or self.vectors.states.get_skip_reason(split)

    def _load_features(self) -> None:
        """Embed each dataset in one pass, and release the weights before reading the features."""
        all_texts = [[p.as_text() for p in dataset.problems] for dataset in self._datasets]
        if self.vectors.is_cacheable and self.vectors.states.has_layers:
            for texts in all_texts:
                self.vectors.states.embed(texts, layers_only=True)
            release_large_model()
        for texts in all_texts:
            self.vectors.get_rows(texts)

    def _fit_split(self, split: Split) -> None:
        self._load_features()
        auxiliary = _get_training_problems(split, self.extra) if self.extra else []
        self.fit(_get_training_problems(split, self.source), auxiliary)

    def fit(self, training: Sequence[Problem], auxiliary: Sequence[Problem] = ()) -> None:
        """Fit on `training`. `auxiliary` problems train the weights, but not the error model."""
        problems = [*training, *auxiliary]
        expected_texts = {text for dataset in self._datasets for text in dataset.texts}
        if foreign := [problem for problem in problems if problem.text not in expected_texts]:
            raise MathsimError(
                "the hidden states and the training problems come from different datasets: "
                f"{self.vectors.states.dataset.name} lacks the text of {foreign[0].id}"
            )
        labels = [problem.archetype for problem in problems]
        if self.shuffled:
            labels = [labels[i] for i in np.random.RandomState(0).permutation(len(labels))]
        rows = self.vectors.get_rows([problem.as_text() for problem in problems])
        is_in_domain = np.arange(len(problems)) < len(training)
        self.probe_model = fit_probe_model(rows, labels, is_in_domain, self.estimator)
