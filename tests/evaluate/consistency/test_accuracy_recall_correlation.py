"""The tests of whether accuracy correlates with recall."""

import numpy as np
import pandas as pd
import pytest

from mathsim_utils.core.confidence_intervals import Estimate
from mathsim_utils.evaluate.consistency.accuracy_recall_correlation import (
    estimate_recall_gap,
    estimate_slope,
    fit_slope,
)


def build_table(*cells):
    """Expand cells of (frequency, solved, retrieved, count). Each problem has its own partner."""
    rows = [cell[:3] for cell in cells for _ in range(cell[3])]
    return pd.DataFrame(rows, columns=["frequency", "solved", "model"]).assign(
        partner=range(len(rows))
    )


def test_estimate_recall_gap_controls_for_frequency():
    common = [(1, 1, 1, 64), (1, 1, 0, 16), (1, 0, 1, 16), (1, 0, 0, 4)]
    rare = [(9, 1, 1, 4), (9, 1, 0, 16), (9, 0, 1, 16), (9, 0, 0, 64)]
    table = build_table(*common, *rare)
    value, low, high = estimate_recall_gap(table, "model")
    assert value == pytest.approx(0) and low < 0 < high
    assert estimate_recall_gap(table.assign(frequency=None), "model").value == pytest.approx(0.36)


def test_estimate_recall_gap_uses_mantel_haenszel_weights():
    table = build_table((1, 1, 1, 10), (1, 0, 0, 10), (2, 1, 0, 20), (2, 0, 0, 60), (3, 1, 1, 7))
    assert estimate_recall_gap(table, "model").value == pytest.approx(5 / (5 + 15))
    assert estimate_recall_gap(build_table((1, 1, 1, 19), (1, 0, 0, 99)), "model") == Estimate()


def test_estimate_recall_gap_contains_newcombes_interval():
    table = build_table((1, 1, 0, 24), (1, 0, 1, 35), (1, 0, 0, 315))
    assert estimate_recall_gap(table, "model").high == pytest.approx(0.041, abs=0.001)


def test_estimate_recall_gap_covers_a_true_null():
    random, covered = np.random.RandomState(0), 0
    for _ in range(40):
        archetypes = random.zipf(1.4, 300) % 90
        rates = np.where(archetypes < 4, 0.6, 0.2)
        solved, retrieved = (random.rand(300) < rates for _ in range(2))
        table = pd.DataFrame(
            {"partner": archetypes, "frequency": rates, "solved": solved, "model": retrieved}
        )
        _, low, high = estimate_recall_gap(table, "model")
        covered += low <= 0 <= high
    assert covered >= 34


def test_estimate_slope_covers_both_sources_of_variance():
    order = np.arange(200)
    tables = [
        pd.DataFrame(
            {"partner": order, "solved": order < 20 * n, "model": order[::-1] < 40 + 10 * n}
        )
        for n in (1, 2, 3)
    ]
    value, low, high = estimate_slope(
        tables, "model"
    )  # collinear, so only the problems add variance
    assert value == pytest.approx(0.5) and low < 0.4 and high > 0.6
    assert estimate_slope(tables[:2], "model") == estimate_slope([], "model") == Estimate()
    assert fit_slope([0, 1, 2], [0, 2, 1]) == pytest.approx((0.5, -10.504, 11.504), abs=1e-3)
    assert fit_slope([1, 1, 1], [0, 2, 1]) == Estimate()
