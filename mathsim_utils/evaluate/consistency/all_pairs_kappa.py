"""Kappa over all pairs of problems with one archetype, in time linear in the problems.

The functions take a table with one row for each problem: its `archetype` (or its group of
variants), the fraction of its replies that are `solved`, and its bootstrap `cluster`. The two
disagreement rates equal `same_archetype` and `other_archetype` of the module `disagreement`.
"""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.linalg import block_diag

from mathsim_utils.core.confidence_intervals import (
    Estimate,
    bootstrap,
    clip_estimate,
    estimate_rate,
)


def count_pairs(table: pd.DataFrame) -> int:
    """Count the unordered pairs of problems that have the same archetype."""
    sizes = table["archetype"].value_counts()
    return int((sizes * (sizes - 1) // 2).sum())


def _compute_disagreement(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the probability that exactly one of two independent replies is correct."""
    return first + second - 2 * first * second


def _linearize_rates(table: pd.DataFrame) -> np.ndarray:
    """Return each problem's term in the within and between disagreement, shaped (2, problems).

    The mean of a row is the exact rate. A problem is in many pairs, so its term also holds its
    first-order effect on the other problems' terms (the Hajek projection). The bootstrap can
    then resample these terms in place of the pairs.
    """
    solved, codes = table["solved"].to_numpy(float), pd.factorize(table["archetype"])[0]
    sizes, totals = np.bincount(codes), np.bincount(codes, solved)

    peer_accuracy = (totals[codes] - solved) / (sizes[codes] - 1)
    within = _compute_disagreement(solved, peer_accuracy)
    within += within - (np.bincount(codes, within) / sizes)[codes]

    accuracy, outside_sizes = totals / sizes, len(solved) - sizes
    outside_accuracy = (solved.sum() - totals) / outside_sizes
    weights = sizes / outside_sizes
    intercepts = weights * (accuracy - _compute_disagreement(accuracy, outside_accuracy))
    slopes = weights * (1 - 2 * accuracy)
    between = _compute_disagreement(solved, outside_accuracy[codes])
    between += (intercepts.sum() - intercepts[codes]) + solved * (slopes.sum() - slopes[codes])
    return np.array([within, between])


def _build_prior_pairs(table: pd.DataFrame) -> np.ndarray:
    """Return the summed terms of one pair from each cell of the 2x2 table, shaped (2, 4).

    Without this prior, no resample has two errors in one archetype unless the data does.
    """
    accuracy = table["solved"].mean()
    correct, wrong = 2 * (1 - accuracy) ** 2, 2 * accuracy**2
    return np.array([[0, 0, 2, 2], [2 * correct, 2 * wrong, correct + wrong, correct + wrong]])


def _correct_for_cluster_count(estimate: Estimate, cluster_count: int) -> Estimate:
    """Widen a percentile interval by Student's and Bessel's corrections for few clusters."""
    value, low, high = estimate
    if value is None or low is None or high is None:
        return estimate
    factor = stats.t.ppf(0.975, cluster_count - 1) / stats.norm.ppf(0.975)
    factor = float(factor * np.sqrt(cluster_count / (cluster_count - 1)))
    return Estimate(value, value + factor * (low - value), value + factor * (high - value))


def estimate_kappa_all(table: pd.DataFrame) -> dict[str, Estimate]:
    """Estimate `kappa_all`, `disagreement_within` and `disagreement_between`.

    `table` must have no singleton archetype. Kappa is undefined with fewer than two archetypes,
    and where every reply is correct or every reply is wrong.
    """
    kappa = within = between = Estimate()
    if table["archetype"].nunique() >= 2:
        terms, clusters = _linearize_rates(table), list(table["cluster"])
        prior = _build_prior_pairs(table)
        kappa = bootstrap(terms, clusters, lambda sums: 1 - sums[0] / sums[1], prior)
        kappa = _correct_for_cluster_count(kappa, len(set(clusters)))
        within, between = (estimate_rate(row, clusters) for row in terms)
    return {
        "kappa_all": clip_estimate(kappa, -1, 1),
        "disagreement_within": clip_estimate(within, 0, 1),
        "disagreement_between": clip_estimate(between, 0, 1),
    }


def estimate_kappa_all_difference(first: pd.DataFrame, second: pd.DataFrame) -> Estimate:
    """Estimate the paired difference in `kappa_all` of two tables with the same rows."""
    if first["archetype"].nunique() < 2:
        return Estimate()
    difference = bootstrap(
        np.vstack([_linearize_rates(first), _linearize_rates(second)]),
        list(first["cluster"]),
        lambda sums: sums[2] / sums[3] - sums[0] / sums[1],
        block_diag(_build_prior_pairs(first), _build_prior_pairs(second)),
    )
    return _correct_for_cluster_count(difference, first["cluster"].nunique())
