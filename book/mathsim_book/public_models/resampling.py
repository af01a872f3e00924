"""Intervals across models, of which many are copies or versions of one another.

Each family has the same weight. A resample draws families and clusters of problems with
replacement, since a finding should hold for other models and for other problems. In every array
here, row 0 is the data as observed and each later row is a resample.
"""

import numpy as np
import pandas as pd

from mathsim_utils.core.confidence_intervals import RESAMPLE_COUNT, Estimate

SLOPE_UNIT = 0.1  # slopes are reported for a gain of ten points in accuracy


def _draw_counts(size: int, seed: int) -> np.ndarray:
    """Return how often each of `size` items is drawn, shaped (1 + resamples, size)."""
    counts = np.random.RandomState(seed).multinomial(size, np.full(size, 1 / size), RESAMPLE_COUNT)
    return np.vstack([np.ones(size), counts])


def resample_model_weights(families: pd.Series) -> np.ndarray:
    """Return the models' weights, shaped (1 + resamples, models), with each row summing to one."""
    codes, names = pd.factorize(families)
    return _draw_counts(len(names), seed=0)[:, codes] / np.bincount(codes)[codes] / len(names)


def resample_means(
    values: pd.DataFrame, clusters: pd.Series, counts: pd.Series | None = None
) -> np.ndarray:
    """Average `values` from (problems, models) to (1 + resamples, models).

    Calls with equal `clusters` give paired resamples. With `counts`, each problem's value is a sum
    of that many observations.
    """
    if counts is None:
        counts = pd.Series(1, index=values.index)
    sums, sizes = values.groupby(clusters).sum(), counts.groupby(clusters).sum()
    draws = _draw_counts(len(sums), seed=1)
    return draws @ sums.to_numpy(float) / (draws @ sizes.to_numpy(float))[:, None]


def summarize_resamples(values: np.ndarray) -> Estimate:
    """Return the observed value with the 95% percentile interval of the resamples."""
    low, high = np.percentile(values[1:], [2.5, 97.5])
    return Estimate(float(values[0]), float(min(low, values[0])), float(max(high, values[0])))


def estimate_average(weights: np.ndarray, values: np.ndarray) -> Estimate:
    """Estimate the weighted mean of `values` over the models."""
    return summarize_resamples((weights * values).sum(axis=1))


def estimate_slope(
    weights: np.ndarray, outcome: np.ndarray, accuracy: np.ndarray, *controls: np.ndarray
) -> Estimate:
    """Estimate the change in `outcome` for `SLOPE_UNIT` of `accuracy`, by weighted least squares."""
    design = np.stack(np.broadcast_arrays(accuracy, *controls, np.ones_like(weights)), axis=-1)
    weighted = (design * weights[..., None]).swapaxes(1, 2)
    coefficients = np.linalg.pinv(weighted @ design) @ weighted @ outcome[..., None]
    return summarize_resamples(coefficients[:, 0, 0] * SLOPE_UNIT)
