"""Estimates with 95% confidence intervals, from a cluster bootstrap.

A cluster is a set of observations that tend to succeed or fail together, such as the problems of
one archetype. Each resample draws whole clusters with replacement.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

RESAMPLE_COUNT = 2_000
MAX_UNMERGED_CLUSTERS = 1_000
_Z_95 = 1.959964


class Estimate(NamedTuple):
    """A value with its 95% interval. A field is None where it is undefined."""

    value: float | None = None
    low: float | None = None
    high: float | None = None


def get_primary_cutoff(n_kb: int) -> int:
    """Return the k of the primary Recall@k: 10, or 1 if the KB is too small for Recall@10."""
    return 10 if n_kb > 10 else 1


@lru_cache(maxsize=64)
def _draw_cluster_counts(cluster_count: int) -> np.ndarray:
    """Return how often each resample draws each cluster, shaped (clusters, resamples)."""
    probabilities = np.full(cluster_count, 1 / cluster_count)
    counts = np.random.RandomState(0).multinomial(cluster_count, probabilities, RESAMPLE_COUNT)
    return counts.T.astype(np.uint16)


def _resample_totals(sums: np.ndarray) -> np.ndarray:
    """Map sums shaped (columns, clusters) to resampled totals shaped (columns, resamples).

    Clusters with equal sums are interchangeable. Merging them gives the same distribution, and
    keeps the cost of a resample independent of the number of problems.
    """
    cluster_count = sums.shape[1]
    if cluster_count <= MAX_UNMERGED_CLUSTERS:
        return sums @ _draw_cluster_counts(cluster_count)
    distinct_sums, frequencies = np.unique(sums, axis=1, return_counts=True)
    random = np.random.RandomState(0)
    counts = random.multinomial(cluster_count, frequencies / cluster_count, RESAMPLE_COUNT)
    return distinct_sums @ counts.T


def bootstrap(
    columns: ArrayLike,
    clusters: Sequence[Hashable],
    statistic: Callable[[np.ndarray], np.ndarray],
    prior_observations: np.ndarray | None = None,
) -> Estimate:
    """Estimate a function of column sums, with a percentile interval from resampling clusters.

    Args:
        columns: The data, shaped (columns, observations).
        clusters: The cluster of each observation.
        statistic: Maps sums shaped (columns, resamples) to one value for each resample.
        prior_observations: Every possible observation, shaped (columns, outcomes). Each resample
            gets on average half of each (Jeffreys' prior), so that an outcome that was never
            observed is not treated as impossible.
    """
    if not len(clusters):
        return Estimate()
    code_by_cluster: dict[Hashable, int] = {}
    codes = np.array([code_by_cluster.setdefault(c, len(code_by_cluster)) for c in clusters])
    sums = np.array([np.bincount(codes, column) for column in np.asarray(columns, dtype=float)])
    with np.errstate(divide="ignore", invalid="ignore"):
        value = float(statistic(sums.sum(axis=1, keepdims=True))[0])
        totals = _resample_totals(sums)
        if prior_observations is not None:
            shape = prior_observations.shape[1], RESAMPLE_COUNT
            totals += prior_observations @ np.random.RandomState(1).gamma(0.5, size=shape)
        resampled = statistic(totals)
    if not np.isfinite(value):
        return Estimate()
    if len(code_by_cluster) < 2:
        return Estimate(value)
    low, high = np.percentile(resampled[np.isfinite(resampled)], [2.5, 97.5])
    return Estimate(value, min(float(low), value), max(float(high), value))


def estimate_mean(
    values: ArrayLike, clusters: Sequence[Hashable], weights: ArrayLike = 1.0
) -> Estimate:
    """Estimate the weighted mean of `values`."""
    observed = np.asarray(values, dtype=float)
    weight = np.broadcast_to(np.asarray(weights, dtype=float), observed.shape)
    return bootstrap([observed * weight, weight], clusters, lambda sums: sums[0] / sums[1])


def compute_wilson_interval(rate: float, count: float) -> tuple[float, float]:
    """Return Wilson's score interval for a rate over `count` independent trials."""
    centre = rate + _Z_95**2 / (2 * count)
    margin = _Z_95 * (rate * (1 - rate) / count + _Z_95**2 / (4 * count**2)) ** 0.5
    scale = 1 + _Z_95**2 / count
    return max(0.0, (centre - margin) / scale), min(1.0, (centre + margin) / scale)


def estimate_rate(
    hits: ArrayLike,
    clusters: Sequence[Hashable],
    weights: ArrayLike = 1.0,
    problem_count: float = 0,
) -> Estimate:
    """Estimate a rate, with a bootstrap interval that is widened to contain Wilson's.

    The bootstrap alone gives 0 of 8 an interval of zero width. `problem_count` is the sample size
    of Wilson's interval, by default the number of observations. Pass the number of distinct
    problems if they recur in several splits, or the effective sample size if `weights` differ.
    """
    value, low, high = estimate_mean(hits, clusters, weights)
    if value is None:
        return Estimate()
    floor, ceiling = compute_wilson_interval(min(value, 1.0), problem_count or len(clusters))
    return Estimate(value, min(floor, value if low is None else low), max(ceiling, high or value))


def estimate_paired_difference(
    first: ArrayLike, second: ArrayLike, clusters: Sequence[Hashable], problem_count: int = 0
) -> Estimate:
    """Estimate `first` minus `second`, two rates on the same problems.

    A problem's outcome is 0 or 1 or, with several samples, the fraction that is correct. The
    bootstrap undercovers with few discordant pairs, so the interval is widened to contain Agresti
    and Min's, whose sample size is `problem_count` as in `estimate_rate`.
    """
    differences = np.asarray(first, dtype=float) - np.asarray(second, dtype=float)
    value, low, high = estimate_mean(differences, clusters)
    if value is None:
        return Estimate()
    problem_count = problem_count or len(differences)
    count = problem_count + 2
    gains = differences.clip(min=0).mean() * problem_count + 0.5
    losses = -differences.clip(max=0).mean() * problem_count + 0.5
    centre = (gains - losses) / count
    margin = _Z_95 * np.sqrt(gains + losses - (gains - losses) ** 2 / count) / count
    bounds = [centre - margin, centre + margin, *(b for b in (low, high) if b is not None)]
    return Estimate(value, max(-1.0, float(min(bounds))), min(1.0, float(max(bounds))))


def clip_estimate(estimate: Estimate, minimum: float, maximum: float) -> Estimate:
    """Clip the value and the bounds to the range that the statistic can take."""
    return Estimate(*(None if x is None else float(np.clip(x, minimum, maximum)) for x in estimate))
