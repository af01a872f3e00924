"""The directions and subspaces that steering fits on the training cases' mean states."""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from mathsim_utils.evaluate.steering.cases import OPERATORS, SteeringCase

DIRECTIONS = ("class_means", "probe", "shuffled", "random", "story")
SUBSPACES = ("operator_subspace", "shuffled_subspace", "random_subspace")


class LayerDirections:
    """One layer's directions, from the training cases' `states`, shaped (cases, features).

    Each test case gets its own label shuffle, random direction and pair of stories. A control's
    mean is therefore over as many draws as there are cases, and its interval includes their variance.
    """

    def __init__(self, states: np.ndarray, training_cases: Sequence[SteeringCase]) -> None:
        self.states = states
        self.labels = np.array([case.operator for case in training_cases])
        self.families = np.array([case.family for case in training_cases])
        classifier = RidgeClassifierCV(np.logspace(-1, 5, 7), class_weight="balanced")
        self.probe: Pipeline = make_pipeline(StandardScaler(), classifier).fit(states, self.labels)

    def _compute_means(self, labels: np.ndarray, case: SteeringCase) -> np.ndarray:
        """Return each label's mean state outside the family of `case`: (operators, features)."""
        is_usable = self.families != case.family
        return np.stack(
            [self.states[is_usable & (labels == label)].mean(0) for label in range(len(OPERATORS))]
        )

    def _shuffle_labels(self, case: SteeringCase, rng: np.random.RandomState) -> np.ndarray:
        labels, is_usable = self.labels.copy(), self.families != case.family
        labels[is_usable] = rng.permutation(labels[is_usable])
        return labels

    def build_direction(
        self, name: str, case: SteeringCase, rng: np.random.RandomState
    ) -> np.ndarray:
        """Return the direction `name` towards `case.target`, with the norm of `class_means`."""
        class_means = self._compute_means(self.labels, case)
        if name == "probe":
            points = self.probe[-1].coef_ / self.probe[0].scale_
        elif name == "shuffled":
            points = self._compute_means(self._shuffle_labels(case, rng), case)
        elif name == "random":
            points = rng.standard_normal(class_means.shape)
        elif name == "story":  # the means of random families, with their operators' means removed
            residuals = self.states - class_means[self.labels]
            families = rng.choice(np.unique(self.families), len(OPERATORS), replace=False)
            points = np.stack([residuals[self.families == family].mean(0) for family in families])
        else:
            points = class_means
        direction = points[case.target] - points[case.operator]
        norm = np.linalg.norm(class_means[case.target] - class_means[case.operator])
        return np.asarray(direction * norm / (np.linalg.norm(direction) or 1), dtype=np.float32)

    def build_subspace(
        self, name: str, case: SteeringCase, rng: np.random.RandomState
    ) -> np.ndarray:
        """Return an orthonormal basis of the subspace `name`: (operators - 1, features)."""
        if name == "random_subspace":
            points = rng.standard_normal((len(OPERATORS), self.states.shape[1]))
        elif name == "shuffled_subspace":
            points = self._compute_means(self._shuffle_labels(case, rng), case)
        else:
            points = self._compute_means(self.labels, case)
        return np.linalg.qr((points[1:] - points[0]).T)[0].T.astype(np.float32)
