"""Tests of whether accuracy correlates with recall, across runs and across problems.

Each table has one row for each test problem: `solved`, `partner`, and for each retriever whether
it retrieved the partner.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

from mathsim_utils.core.confidence_intervals import Estimate, bootstrap, compute_wilson_interval

MIN_GROUP_SIZE = 20  # with fewer solved problems, or fewer unsolved ones, the bootstrap undercovers


def fit_slope(accuracies: Sequence[float], recalls: Sequence[float]) -> Estimate:
    """Fit the least-squares slope, with Student's interval. It is undefined under three points."""
    if len(accuracies) < 3 or len(set(accuracies)) < 2:
        return Estimate()
    fit = stats.linregress(accuracies, recalls)
    margin = float(stats.t.ppf(0.975, len(accuracies) - 2) * np.nan_to_num(fit.stderr))
    return Estimate(float(fit.slope), float(fit.slope) - margin, float(fit.slope) + margin)


def estimate_slope(tables: Sequence[pd.DataFrame], retriever: str) -> Estimate:
    """Estimate the slope of recall on accuracy, with one point a table, on their shared problems.

    The points scatter about the line, and all of them shift with the sample of problems. The
    interval contains the intervals from both sources of variance.
    """
    tables = [table.dropna(subset=["solved", retriever]) for table in tables]
    shared = [i for i in tables[0].index if all(i in t.index for t in tables)] if tables else []
    if not shared:
        return Estimate()
    columns = [
        t.loc[shared, name].to_numpy(float) for name in ("solved", retriever) for t in tables
    ]
    value, low, high = fit_slope(*np.mean(columns, axis=1).reshape(2, -1).tolist())

    def compute_slope(sums: np.ndarray) -> np.ndarray:
        solved, retrieved = sums.reshape(2, len(tables), -1)
        solved = solved - solved.mean(axis=0)
        return (solved * retrieved).sum(axis=0) / (solved**2).sum(axis=0)

    resampled = bootstrap(columns, list(tables[0].loc[shared, "partner"]), compute_slope)
    bounds = [bound for bound in (low, high, *resampled[1:]) if bound is not None]
    return Estimate() if value is None else Estimate(value, min(bounds), max(bounds))


def estimate_recall_gap(table: pd.DataFrame, retriever: str) -> Estimate:
    """Estimate the recall on solved problems minus that on unsolved ones, at equal `frequency`.

    This is the Mantel-Haenszel risk difference. An archetype's frequency may affect both accuracy
    and recall, and would confound an unstratified difference.
    """
    table = table.dropna(subset=["solved", retriever])
    solved, retrieved = (table[name].to_numpy(bool) for name in ("solved", retriever))
    if min(solved.sum(), (~solved).sum()) < MIN_GROUP_SIZE:
        return Estimate()
    strata = pd.get_dummies(table["frequency"], dummy_na=True).to_numpy().T
    masks = solved, solved & retrieved, ~solved, ~solved & retrieved
    cells = np.vstack([strata & mask for mask in masks])

    def compute_gap(sums: np.ndarray) -> np.ndarray:
        correct, correct_hits, wrong, wrong_hits = sums.reshape(4, len(strata), -1)
        sizes = np.maximum(correct + wrong, 1)
        gaps = (correct_hits * wrong - wrong_hits * correct) / sizes
        return gaps.sum(axis=0) / (correct * wrong / sizes).sum(axis=0)

    value, low, high = bootstrap(cells, list(table["partner"]), compute_gap)
    if value is None or low is None or high is None:
        return Estimate(value)
    # The bootstrap gives 0 of 24 no variance, so the interval is widened to contain Newcombe's.
    solved_margins, unsolved_margins = (
        np.abs(np.subtract(compute_wilson_interval(hits.mean(), len(hits)), hits.mean()))
        for hits in (retrieved[solved], retrieved[~solved])
    )
    below, above = np.hypot(solved_margins, unsolved_margins[::-1]).tolist()
    return Estimate(value, max(-1.0, min(low, value - below)), min(1.0, max(high, value + above)))
