"""Retrieval metrics, computed from the table of ranks that `rank_partners` returns."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from mathsim_utils.core.confidence_intervals import (
    Estimate,
    estimate_mean,
    estimate_paired_difference,
    estimate_rate,
    get_primary_cutoff,
)
from mathsim_utils.core.errors import MathsimError

CUTOFFS = (1, 5, 10, 20)
Metrics = dict[str, Estimate]


def group_by_method(ranks: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Split a table by its column `method`, in order of appearance."""
    return {str(method): rows for method, rows in ranks.groupby("method", sort=False)}


def get_kb_size(ranks: pd.DataFrame) -> int:
    """Return the size of the KB. Raises `MathsimError` unless `ranks` is a table of ranks."""
    if not isinstance(ranks, pd.DataFrame) or "kb_size" not in ranks or ranks.empty:
        raise MathsimError(
            "ranks must be the table that rank_partners returns, or some of its rows"
        )
    return int(ranks["kb_size"].iloc[0])


def estimate_recall(ranks: pd.DataFrame, cutoff: int, macro: bool = False) -> Estimate:
    """Estimate Recall@`cutoff`. `macro` averages over each split's archetypes, then over splits."""
    weights, problem_count = 1.0, ranks["id"].nunique()
    if macro and problem_count:
        query_counts = ranks.groupby(["split", "cluster"])["rank"].transform("size")
        weights /= query_counts * ranks.groupby("split")["cluster"].transform("nunique")
        # Rare archetypes give a few problems much of the weight: Kish's effective sample size.
        problem_weights = np.bincount(pd.factorize(ranks["id"])[0], weights)
        problem_count = float(problem_weights.sum() ** 2 / (problem_weights**2).sum())
    return estimate_rate(ranks["rank"] <= cutoff, list(ranks["cluster"]), weights, problem_count)


def compute_metrics(ranks: pd.DataFrame) -> Metrics:
    """Estimate every retrieval metric from one method's ranks."""
    return {
        **{f"recall_at_{cutoff}": estimate_recall(ranks, cutoff) for cutoff in CUTOFFS},
        "mrr": estimate_mean(1 / ranks["rank"], list(ranks["cluster"])),
        **{f"macro_recall_at_{cutoff}": estimate_recall(ranks, cutoff, True) for cutoff in (1, 10)},
        "ndcg_at_10": estimate_mean(ranks["ndcg"], list(ranks["cluster"])),
    }


def compute_chance_recall(n_kb: int, cutoff: int) -> Estimate:
    """Return the exact recall of a random ranking, with an interval of zero width."""
    return Estimate(*[min(cutoff, n_kb) / n_kb] * 3)


def compute_chance_metrics(ranks: pd.DataFrame) -> Metrics:
    """Return the exact expectation of every metric under a random ranking."""
    n_kb = get_kb_size(ranks)
    return {
        **{f"recall_at_{cutoff}": compute_chance_recall(n_kb, cutoff) for cutoff in CUTOFFS},
        "mrr": Estimate(*[float(np.mean(1 / np.arange(1, n_kb + 1)))] * 3),
        **{f"macro_recall_at_{cutoff}": compute_chance_recall(n_kb, cutoff) for cutoff in (1, 10)},
        "ndcg_at_10": Estimate(*[float(ranks["ndcg_chance"].mean())] * 3),
    }


def compute_method_metrics(ranks: pd.DataFrame) -> dict[str, Metrics]:
    """Return the metrics of each method and of `chance`. All must have the same queries."""
    tables = group_by_method(ranks)
    first, *remaining = tables.values()
    keys = ["split", "id", "partner"]
    if any(not np.array_equal(table[keys], first[keys]) for table in remaining):
        raise MathsimError("the methods do not have the same splits and queries, in the same order")
    metrics = {name: compute_metrics(table) for name, table in tables.items()}
    return metrics | {"chance": compute_chance_metrics(first)}


def estimate_recall_difference(ranks: pd.DataFrame, baseline: pd.DataFrame) -> Estimate:
    """Estimate the primary recall of `ranks` minus that of `baseline`, paired by query."""
    cutoff = get_primary_cutoff(get_kb_size(ranks))
    hits = ranks["rank"] <= cutoff, baseline["rank"] <= cutoff
    return estimate_paired_difference(*hits, list(ranks["cluster"]), ranks["id"].nunique())


def flatten_estimates(estimates: Mapping[str, Sequence[object]]) -> dict[str, object]:
    """Expand each estimate into three entries: NAME, NAME_low and NAME_high."""
    return {
        name + suffix: part
        for name, estimate in estimates.items()
        for suffix, part in zip(("", "_low", "_high"), estimate[:3], strict=True)
    }


def score_ranks(ranks: pd.DataFrame, against: str | None = None) -> pd.DataFrame:
    """Compute each method's retrieval metrics, with 95% intervals.

    Args:
        ranks: The result of `rank_partners`, or some of its rows.
        against: A method's name. It adds `difference`: each method's Recall@10 minus that
            method's, paired by query. With a KB of ten or fewer problems, Recall@1 is used.

    Returns:
        A row for each method and for `chance`, with NAME, NAME_low and NAME_high for each metric.

    Raises:
        MathsimError: If the methods have different queries, or `against` is not among them.
    """
    get_kb_size(ranks)  # validates the table
    metrics, tables = compute_method_metrics(ranks), group_by_method(ranks)
    if against is not None:
        if against not in tables:
            raise MathsimError(f"against must be one of {', '.join(tables)}, got {against!r}")
        for name, table in tables.items():
            difference = Estimate(0, 0, 0)
            if name != against:
                difference = estimate_recall_difference(table, tables[against])
            metrics[name] = {"difference": difference} | metrics[name]
    rows = {name: flatten_estimates(estimates) for name, estimates in metrics.items()}
    table = pd.DataFrame(list(rows.values()), index=list(rows), dtype=float)
    return table.rename_axis("method")
