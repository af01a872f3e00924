"""The mathematics of the probe: from a problem's features to the probability of each archetype.

A regression predicts a score for each label: a predicate, a class or a part of an expression. A
distribution is fitted to the errors of its held-out predictions. That distribution turns scores
into a likelihood for any set of labels, including sets that no training problem has.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import softmax
from sklearn.base import clone
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags

from mathsim_utils.core.problems import Archetype

DOMAIN_KERNEL_WEIGHT = 1 / 3  # the fraction of the kernel that the two domains do not share
PENALTIES = np.logspace(-2.5, 1, 8)
MAX_TRAINING_SIZE = 3_000
MAX_TARGET_LABELS = 100  # for one probe, in addition to plain classes
DEGREES_OF_FREEDOM = 8
FOLD_COUNT = 5
PRIOR_PSEUDOCOUNT = 0.5  # added to every archetype's count
# A 7B model's multi-layer probe has 150,000 features, so a copy of its matrix takes over 1 GB.
BLOCK_COLUMNS, BLOCK_ROWS = 16_384, 64

Rows = Sequence[np.ndarray] | np.ndarray  # one feature vector for each problem


def encode_multi_hot(archetypes: Sequence[Archetype], labels: Sequence[str]) -> np.ndarray:
    """Return an array shaped (archetypes, labels), with 1 where the archetype has the label."""
    return np.array(
        [[label in archetype for label in labels] for archetype in archetypes], dtype=float
    )


def select_target_labels(archetypes: Sequence[Archetype]) -> list[str]:
    """Return every class and the most frequent other labels, sorted.

    Equations give hundreds of rare expressions, which are then identified by their parts alone.
    """
    counts = Counter(label for archetype in archetypes for label in archetype)
    most_frequent = sorted(counts, key=lambda label: (-counts[label], label))[:MAX_TARGET_LABELS]
    classes = {archetype[0] for archetype in archetypes if len(archetype) == 1}
    return sorted({*most_frequent, *classes})


@dataclass(frozen=True)
class ProbeModel:
    """A fitted regression, with the model of its errors and the archetypes' prior."""

    labels: list[str]
    archetype_counts: dict[Archetype, int]  # in training
    # (features + 1, labels), whose last row is the intercept; or else a fitted estimator
    weights: Any
    response: np.ndarray  # (labels + 1, labels): the expected scores for a set of labels
    whitening: np.ndarray  # (labels, labels): decorrelates the errors, to unit variance

    def predict_label_scores(self, features: np.ndarray) -> np.ndarray:
        """Return the regression's predictions, shaped (problems, labels)."""
        if not isinstance(self.weights, np.ndarray):
            return self.weights.predict(features).reshape(len(features), -1)
        # The product casts its operand to float64, so it is computed in blocks.
        blocks = np.split(features, range(BLOCK_ROWS, len(features), BLOCK_ROWS))
        return np.vstack([block @ self.weights[:-1] for block in blocks]) + self.weights[-1]

    def compute_log_likelihood(
        self, features: np.ndarray, archetypes: Sequence[Archetype]
    ) -> np.ndarray:
        """Return log-likelihoods up to a constant, shaped (problems, archetypes).

        The errors are heavy-tailed, so their distribution is Student's t.
        """
        observed = self.predict_label_scores(features) @ self.whitening
        targets = encode_multi_hot(archetypes, self.labels)
        expected = (targets @ self.response[:-1] + self.response[-1]) @ self.whitening
        squared_distances = (
            (observed**2).sum(axis=1)[:, None]
            - 2 * observed @ expected.T
            + (expected**2).sum(axis=1)
        )
        exponent = -(DEGREES_OF_FREEDOM + len(self.labels)) / 2
        return exponent * np.log1p(squared_distances.clip(min=0) / DEGREES_OF_FREEDOM)

    def compute_log_posterior(
        self, features: np.ndarray, archetypes: Sequence[Archetype]
    ) -> np.ndarray:
        """Return unnormalized log-posteriors over `archetypes`, shaped (problems, archetypes)."""
        counts = [self.archetype_counts.get(archetype, 0) for archetype in archetypes]
        log_prior = np.log(np.add(counts, PRIOR_PSEUDOCOUNT))
        return self.compute_log_likelihood(features, archetypes) + log_prior

    def predict_archetypes(self, features: np.ndarray) -> list[Archetype]:
        """Return for each problem the labels whose score exceeds 0.5."""
        return [
            tuple(label for label, is_on in zip(self.labels, row, strict=True) if is_on)
            for row in self.predict_label_scores(features) > 0.5
        ]

    def match_texts(self, queries: np.ndarray, documents: np.ndarray) -> np.ndarray:
        """Return the log-probability that a document has the query's archetype, from features."""
        trained = {frozenset(a).intersection(self.labels) for a in self.archetype_counts}
        unseen = [a for a in self.predict_archetypes(documents) if frozenset(a) not in trained]
        candidates = sorted({*self.archetype_counts, *unseen})
        query_posteriors = softmax(self.compute_log_posterior(queries, candidates), axis=1)
        document_posteriors = softmax(self.compute_log_likelihood(documents, candidates), axis=1)
        # The KB has each archetype once, so Sinkhorn iterations cap each archetype's mass at 1.
        for _ in range(20):
            document_posteriors /= np.maximum(document_posteriors.sum(axis=0), 1)
            document_posteriors /= document_posteriors.sum(axis=1, keepdims=True)
        return np.log(query_posteriors @ document_posteriors.T + 1e-300)


def _iter_column_blocks(rows: Rows) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield each range of `BLOCK_COLUMNS` columns, and a floating-point copy of that block."""
    for start in range(0, len(rows[0]), BLOCK_COLUMNS):
        columns = slice(start, start + BLOCK_COLUMNS)
        block = np.array([row[columns] for row in rows])
        yield columns, block.astype(np.float32) if block.dtype == bool else block


@dataclass(frozen=True)
class _StandardisedFeatures:
    """A feature matrix that is standardised one block of columns at a time."""

    rows: Rows
    mean: np.ndarray
    scale: np.ndarray

    def iter_blocks(self) -> Iterator[np.ndarray]:
        for columns, block in _iter_column_blocks(self.rows):
            block -= self.mean[columns]
            block *= self.scale[columns]
            yield block


def _standardise(rows: Rows) -> _StandardisedFeatures:
    """Centre the features, and scale them so that a row has a squared norm of about 1.

    Boolean features share one scale, since standardising each would magnify the rarest.
    """
    moments = [(block.mean(axis=0), block.std(axis=0)) for _, block in _iter_column_blocks(rows)]
    mean, std = np.hstack(moments)
    if rows[0].dtype == bool:
        std[:] = np.sqrt(np.mean(std**2))
    scale = 1 / np.where(std > 1e-6, std * len(std) ** 0.5, np.inf)
    return _StandardisedFeatures(rows, mean, scale)


def _fit_ridge_cv(features: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return ridge regression's weights, intercepts and leave-one-out predictions."""
    # With a named scorer, cv_results_ holds the predictions and not their errors.
    ridge = RidgeCV(PENALTIES, scoring="neg_mean_squared_error", store_cv_results=True)
    ridge.fit(features.astype(float), targets)
    held_out = ridge.cv_results_[..., list(PENALTIES).index(ridge.alpha_)].reshape(targets.shape)
    return ridge.coef_.reshape(targets.shape[1], -1).T, ridge.intercept_, held_out


def _fit_kernel_ridge(
    features: _StandardisedFeatures, targets: np.ndarray, is_in_domain: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Return the same as `_fit_ridge_cv`, from a fit on the Cholesky factor of the kernel.

    With out-of-domain rows, the model has shared weights and weights for each domain, and the
    in-domain sum is returned. The kernel is far smaller than those three copies of the features.
    """
    # The jitter must exceed the kernel's rounding error. With one domain it must also be
    # negligible, so that the result equals that of `_fit_ridge_cv`.
    dtype, jitter = (np.float64, 1e-9) if is_in_domain.all() else (np.float32, 1e-3)
    gram = np.zeros((len(targets), len(targets)))
    for block in features.iter_blocks():
        block = block.astype(dtype, copy=False)
        gram += block @ block.T
    sharing = np.where(is_in_domain[:, None] == is_in_domain, 1, 1 - DOMAIN_KERNEL_WEIGHT)
    kernel = gram * sharing + np.outer(~is_in_domain, ~is_in_domain)
    factor = np.linalg.cholesky(kernel + jitter * np.eye(len(targets)))
    weights, intercepts, held_out = _fit_ridge_cv(factor, targets)
    dual = solve_triangular(factor.T, weights) * sharing[is_in_domain.argmax()][:, None]
    weights = np.vstack([block.T @ dual.astype(dtype) for block in features.iter_blocks()])
    return weights, intercepts, held_out


def _fit_ridge(rows: Rows, targets: np.ndarray, is_in_domain: np.ndarray) -> tuple[Any, np.ndarray]:
    """Return weights on the raw features, with the intercept last, and held-out predictions."""
    features = _standardise(rows)
    if is_in_domain.all() and len(rows[0]) <= BLOCK_COLUMNS:
        weights, intercepts, held_out = _fit_ridge_cv(next(features.iter_blocks()), targets)
    else:
        weights, intercepts, held_out = _fit_kernel_ridge(features, targets, is_in_domain)
    weights = weights * features.scale[:, None].astype(float)
    return np.vstack([weights, intercepts - features.mean @ weights]), held_out


def _fit_estimator(estimator: Any, rows: Rows, targets: np.ndarray) -> tuple[Any, np.ndarray]:
    """Return the fitted pipeline, and cross-validated predictions in place of leave-one-out."""
    if not get_tags(estimator).target_tags.multi_output:
        estimator = MultiOutputRegressor(estimator)
    pipeline, features = make_pipeline(StandardScaler(), clone(estimator)), np.array(rows)
    folds = KFold(FOLD_COUNT, shuffle=True, random_state=0)
    held_out = cross_val_predict(pipeline, features, targets, cv=folds).reshape(targets.shape)
    return pipeline.fit(features, targets), held_out


def fit_probe_model(
    rows: Rows, archetypes: Sequence[Archetype], is_in_domain: np.ndarray, estimator: Any = None
) -> ProbeModel:
    """Fit the regression and its error model on one feature vector for each problem.

    Rows where `is_in_domain` is false train the weights, but not the error model or the prior.
    """
    counts = Counter(a for a, flag in zip(archetypes, is_in_domain, strict=True) if flag)
    indices = np.sort(np.random.RandomState(0).permutation(len(rows))[:MAX_TRAINING_SIZE])
    labels = select_target_labels(archetypes)
    targets = encode_multi_hot([archetypes[index] for index in indices], labels)
    rows, is_in_domain = [rows[index] for index in indices], is_in_domain[indices]
    if estimator is None:
        weights, held_out = _fit_ridge(rows, targets, is_in_domain)
    else:
        weights, held_out = _fit_estimator(estimator, rows, targets)

    targets, held_out = targets[is_in_domain], held_out[is_in_domain]
    design = np.column_stack([targets, np.ones(len(targets))])
    response = np.linalg.solve(design.T @ design + np.eye(len(labels) + 1), design.T @ held_out)
    errors = held_out - design @ response
    covariance = errors.T @ errors / len(errors) + 1e-3 * np.eye(len(labels))
    whitening = np.linalg.cholesky(np.linalg.inv(covariance))
    return ProbeModel(labels, dict(counts), weights, response, whitening)
