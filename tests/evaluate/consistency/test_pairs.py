"""The paper's inconsistency and kappa, against known values and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score

from mathsim_utils.core.confidence_intervals import (
    Estimate,
)
from mathsim_utils.evaluate.consistency.pairs import estimate_consistency


def build_pairs(solved, partner_solved):
    frame = pd.DataFrame({"solved": solved, "partner_solved": partner_solved}, dtype=bool)
    return frame.assign(id=range(len(frame)), cluster=range(len(frame)))


def test_estimate_consistency_on_a_known_table():
    pairs = build_pairs([1] * 6 + [0] * 4, [1, 1, 1, 1, 0, 0, 1, 0, 0, 0])
    values = {name: estimate.value for name, estimate in estimate_consistency(pairs).items()}
    assert values == pytest.approx(
        {"inconsistency": 0.3, "inconsistency_chance": 0.5, "kappa": 0.4}
    )


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=30))
def test_estimate_consistency_matches_sklearn_or_is_undefined(rows):
    first, second = zip(*rows, strict=True)
    kappa = estimate_consistency(build_pairs(first, second))["kappa"]
    if len(set(first)) == len(set(second)) == 2:
        assert kappa.value == pytest.approx(cohen_kappa_score(first, second))
    else:
        assert kappa == Estimate()


def test_estimate_consistency_allows_a_positive_kappa_with_an_empty_cell():
    kappa = estimate_consistency(build_pairs(np.arange(375) < 6, np.arange(375) > 360))["kappa"]
    assert kappa.value < 0 and kappa.high > 0.1
