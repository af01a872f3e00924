"""Retrieval metrics, against known values."""

import pandas as pd
import pytest

from mathsim_utils.core.confidence_intervals import (
    estimate_paired_difference,
)
from mathsim_utils.evaluate.retrieval.recall import (
    compute_chance_metrics,
    compute_metrics,
    estimate_recall,
)


def test_compute_metrics_on_known_ranks():
    ranks = pd.DataFrame({"split": 0, "cluster": [0, 0, 0, 1], "rank": [1, 4, 10, 20]})
    ranks = ranks.assign(id=[*"abcd"], ndcg=[1, 0.5, 0.3, 0], ndcg_chance=0.1, kb_size=4)
    values = {name: estimate.value for name, estimate in compute_metrics(ranks).items()}
    assert values == pytest.approx(
        {"recall_at_1": 0.25, "recall_at_5": 0.5, "recall_at_10": 0.75, "recall_at_20": 1}
        | {"mrr": 0.35, "macro_recall_at_1": 1 / 6, "macro_recall_at_10": 0.5, "ndcg_at_10": 0.45}
    )
    two_splits = pd.concat([ranks, ranks[:1].assign(split=1, rank=2)])
    assert compute_metrics(two_splits.reset_index())["macro_recall_at_10"].value == pytest.approx(
        0.75
    )
    assert compute_chance_metrics(ranks)["mrr"].value == pytest.approx(25 / 48)
    assert compute_chance_metrics(ranks)["recall_at_10"].value == 1


def test_estimate_recall_uses_the_effective_sample_size_for_macro():
    # Nine archetypes with one query each carry 90% of the weight, so 100 queries count as 11.1.
    ranks = pd.DataFrame(
        {"split": 0, "id": range(100), "cluster": [*range(9)] + [9] * 91, "rank": 1}
    )
    assert estimate_recall(ranks, 10) == pytest.approx((1, 0.963, 1), abs=1e-3)
    assert estimate_recall(ranks, 10, macro=True) == pytest.approx((1, 0.743, 1), abs=1e-3)


def test_estimate_recall_counts_repeated_problems_once():
    once = pd.DataFrame({"split": 0, "id": range(8), "cluster": range(8), "rank": 30})
    repeated = pd.concat([once.assign(split=seed) for seed in range(20)], ignore_index=True)
    assert (
        estimate_recall(repeated, 10) == estimate_recall(once, 10)
        and estimate_recall(once, 10).high > 0.3
    )
    assert estimate_paired_difference(
        [0] * 160, [0] * 160, list(repeated["cluster"]), 8
    ) == estimate_paired_difference([0] * 8, [0] * 8, range(8))
