"""How often exactly one of two replies is correct, over all pairs, beside the rate under noise.

The functions take a table with one row for each problem: its `archetype`, the fraction of its
replies that are `solved`, the number of those `samples`, and its `steps` (null where the labels
have none). Only problems that share their archetype with another count, so that every estimate is
over the same problems, and each problem has the same weight.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special, stats

from mathsim_utils.core.confidence_intervals import (
    Estimate,
    clip_estimate,
    estimate_mean,
    estimate_paired_difference,
    estimate_rate,
)
from mathsim_utils.core.problems import Problem
from mathsim_utils.data.statistics import format_archetype
from mathsim_utils.evaluate.solving.attempts import Attempt, group_graded_attempts
from mathsim_utils.evaluate.solving.problem_scores import score_mean_correct

MIN_PROBLEMS = 3  # in an archetype, for it to be tested against the average accuracy
FALSE_DISCOVERY_RATE = 0.05
PERMUTATION_COUNT = 500


def build_outcome_table(attempts: Sequence[Attempt]) -> pd.DataFrame:
    """Build this module's table for the labelled problems that have a graded attempt."""
    graded = group_graded_attempts(attempt for attempt in attempts if attempt.problem.is_labelled)
    table = describe_problems(list(graded))
    table["solved"] = [score_mean_correct(samples) for samples in graded.values()]
    table["samples"] = [len(samples) for samples in graded.values()]
    return table


def count_steps(problem: Problem) -> int | None:
    """Count an expression's operators or a program's predicates. A class label gives None."""
    if problem.label_kind == "equations":
        return sum(map(format_archetype(problem).count, "+-*/"))
    return len(problem.archetype) if problem.label_kind == "programs" else None


def describe_problems(problems: Sequence[Problem]) -> pd.DataFrame:
    """Return each problem's `archetype` and `steps`, indexed by id."""
    rows = [(format_archetype(problem), count_steps(problem)) for problem in problems]
    return pd.DataFrame(rows, index=[p.id for p in problems], columns=["archetype", "steps"])


def drop_singleton_archetypes(table: pd.DataFrame) -> pd.DataFrame:
    """Drop the rows whose `archetype` occurs only once."""
    return table[table.duplicated("archetype", keep=False)]


def _compute_peer_accuracy(table: pd.DataFrame) -> pd.Series:
    """Return the accuracy on the other problems of each problem's archetype."""
    by_archetype = table.groupby("archetype")["solved"]
    return (by_archetype.transform("sum") - table["solved"]) / (by_archetype.transform("size") - 1)


def compute_within_disagreement(table: pd.DataFrame) -> pd.Series:
    """Return each problem's mean disagreement with the other problems of its archetype."""
    peer_accuracy = _compute_peer_accuracy(table)
    return peer_accuracy + table["solved"] * (1 - 2 * peer_accuracy)


def compute_between_disagreement(table: pd.DataFrame, strata: pd.Series | None = None) -> pd.Series:
    """Return the within disagreement after replacing each problem by those of other archetypes.

    The replacements come from the problem's stratum, or without `strata` from the whole table. A
    problem whose stratum has no other archetype is not replaced. If none is, the result is NaN.
    """
    solved = table["solved"]
    if strata is None:
        strata = pd.Series(0, index=table.index)
    by_stratum, by_cell = solved.groupby(strata), solved.groupby([table["archetype"], strata])
    outside_count = by_stratum.transform("size") - by_cell.transform("size")
    outside_sum = by_stratum.transform("sum") - by_cell.transform("sum")
    replacements = outside_sum / outside_count.where(outside_count > 0)
    if replacements.isna().all():
        return replacements
    peer_accuracy = _compute_peer_accuracy(table)
    weights = 1 - 2 * peer_accuracy
    # This term sums to zero. It holds each problem's effect as a replacement for other problems,
    # without which the bootstrap interval would be too wide.
    deviations = solved - by_stratum.transform("mean")
    effect = deviations * weights.groupby(strata).transform("mean")
    return peer_accuracy + replacements.fillna(solved) * weights + effect


def _compute_permutation_gaps(table: pd.DataFrame, strata: pd.Series) -> np.ndarray:
    """Return the within disagreement minus its value under each permutation within `strata`."""
    stratum_codes = pd.factorize(strata)[0]
    order = stratum_codes.argsort(kind="stable")
    stratum_codes, solved = stratum_codes[order], table["solved"].to_numpy(float)[order]
    archetypes = pd.factorize(table["archetype"])[0][order]
    peer_counts = np.bincount(archetypes)[archetypes] - 1

    def compute_rate(values: np.ndarray) -> float:
        peer_accuracy = (np.bincount(archetypes, values)[archetypes] - values) / peer_counts
        return np.mean(peer_accuracy + values * (1 - 2 * peer_accuracy))

    random = np.random.RandomState(0)
    permuted_rates = [
        compute_rate(solved[np.argsort(stratum_codes + random.random_sample(len(solved)))])
        for _ in range(PERMUTATION_COUNT)
    ]
    return np.round(compute_rate(solved) - np.array(permuted_rates), 12)


def _estimate_gap(table: pd.DataFrame, gaps: pd.Series, strata: pd.Series) -> Estimate:
    """Estimate the mean of `gaps`. The interval excludes zero only if a permutation test agrees.

    The bootstrap alone undercovers where errors are rare: if no two errors share an archetype,
    no resample has such a pair.
    """
    resampled = estimate_mean(gaps, list(table["archetype"]))
    permuted = _compute_permutation_gaps(table, strata)
    bounds = [
        *(part for part in resampled if part is not None),
        np.percentile(permuted, 2.5, method="lower"),
        np.percentile(permuted, 97.5, method="higher"),
    ]
    return Estimate(resampled.value, max(-1.0, float(min(bounds))), min(1.0, float(max(bounds))))


def _compute_sample_disagreement(table: pd.DataFrame) -> pd.Series:
    """Return the disagreement between two samples of each problem, or NaN with one sample."""
    solved, samples = table["solved"], table["samples"]
    return 2 * solved * (1 - solved) * samples / (samples - 1).where(samples > 1)


def _estimate_clipped_rate(values: pd.Series, clusters: pd.Series) -> Estimate | None:
    if values.empty:
        return None
    return clip_estimate(estimate_rate(values, list(clusters[values.index])), 0, 1)


def estimate_disagreement(table: pd.DataFrame) -> dict[str, Estimate | None]:
    """Estimate each disagreement rate and, as `minus_NAME`, `same_archetype` minus that rate.

    An estimate is None where the table has no such pair.
    """
    table = drop_singleton_archetypes(table)
    clusters, within = table["archetype"], compute_within_disagreement(table)
    noise = _compute_sample_disagreement(table).dropna()
    estimates = {
        "same_archetype": _estimate_clipped_rate(within, clusters),
        "same_problem": _estimate_clipped_rate(noise, clusters),
        "minus_same_problem": None,
    }
    if len(noise):
        estimates["minus_same_problem"] = estimate_paired_difference(
            within[noise.index], noise, list(clusters[noise.index])
        )
    strata_by_null = {"other_archetype": pd.Series(0, index=table.index)}
    if table["steps"].notna().all():
        strata_by_null["same_steps"] = table["steps"]
    for name, strata in strata_by_null.items():
        between = compute_between_disagreement(table, strata).dropna()
        estimates[name] = _estimate_clipped_rate(between, clusters)
        gap = _estimate_gap(table, within - between, strata) if len(between) else None
        estimates[f"minus_{name}"] = gap
    return estimates


def build_archetype_table(table: pd.DataFrame) -> pd.DataFrame:
    """Return each archetype's accuracy, worst first, and whether it is significantly below average.

    The test is a one-sided binomial test on problems, not samples, with the Benjamini-Hochberg
    correction over the archetypes that have at least `MIN_PROBLEMS` problems.
    """
    rows = table.groupby("archetype")["solved"].agg(problems="size", accuracy="mean")
    tested = rows[rows["problems"] >= MIN_PROBLEMS]
    solved = tested["problems"] * tested["accuracy"]
    # The incomplete beta function extends the binomial CDF to fractional counts.
    p_values = special.betainc(tested["problems"] - solved, solved + 1, 1 - table["solved"].mean())
    p_values = p_values.where(solved < tested["problems"], 1.0)
    rows["p_value"] = p_values
    rows["q_value"] = pd.Series(
        stats.false_discovery_control(p_values), index=tested.index, dtype=float
    )
    rows["is_weak"] = rows["q_value"] <= FALSE_DISCOVERY_RATE
    return rows.sort_values(["p_value", "accuracy"], kind="stable").reset_index()
