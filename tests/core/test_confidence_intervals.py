"""Rates and paired differences, and their intervals."""

import numpy as np
import pytest
from scipy.stats import binomtest

from mathsim_utils.core.confidence_intervals import (
    estimate_paired_difference,
    estimate_rate,
)


def test_estimate_rate_has_a_positive_width_without_successes():
    wilson = binomtest(0, 8).proportion_ci(method="wilson")
    assert estimate_rate([0] * 8, range(8)) == pytest.approx((0, 0, wilson.high), abs=1e-6)
    assert estimate_paired_difference([0] * 8, [0] * 8, range(8)).high > 0.1


def test_estimate_rate_covers_the_truth_with_correlated_clusters():
    random, clusters = np.random.default_rng(0), np.repeat(np.arange(60), 6)
    estimates = [
        estimate_rate((random.random(60) < 0.3)[clusters], list(clusters)) for _ in range(150)
    ]
    assert np.mean([low <= 0.3 <= high for _, low, high in estimates]) > 0.88


def test_estimate_paired_difference_detects_what_separate_intervals_do_not():
    first, second = np.arange(400) < 210, np.arange(400) < 190
    assert estimate_rate(first, range(400)).low < estimate_rate(second, range(400)).high
    difference = estimate_paired_difference(first, second, range(400))
    assert difference.value == pytest.approx(0.05) and difference.low > 0
