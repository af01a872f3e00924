"""The probe's regression and error model, against scikit-learn."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from mathsim_utils.evaluate.retrieval.ranking import compute_partner_ranks
from mathsim_utils.retrieval import probe_model


def fit_in_domain(features, archetypes):
    return probe_model.fit_probe_model(features, archetypes, np.ones(len(features), bool))


def standardise_features(features):
    return (features - features.mean(axis=0)) / features.std(axis=0) / features.shape[1] ** 0.5


@pytest.mark.parametrize("block_columns", [200, 64], ids=["one block", "kernel"])
def test_fit_probe_model_fits_the_error_model_on_held_out_predictions(block_columns, monkeypatch):
    """With more features than problems, the training error would be zero."""
    monkeypatch.setattr(probe_model, "PENALTIES", [1e-3])
    monkeypatch.setattr(probe_model, "BLOCK_COLUMNS", block_columns)
    random = np.random.default_rng(0)
    features, targets = random.normal(size=(70, 200)), random.random((70, 1)) < 0.5
    model = fit_in_domain(features, [("a",) if is_on else () for [is_on] in targets])
    scaled = standardise_features(features)
    assert model.predict_label_scores(features).ravel() == pytest.approx(
        Ridge(1e-3).fit(scaled, targets).predict(scaled).ravel(), rel=1e-5
    )
    held_out = [
        Ridge(1e-3).fit(np.delete(scaled, n, 0), np.delete(targets, n)).predict(scaled[[n]])[0]
        for n in range(70)
    ]
    design = np.column_stack([targets, np.ones(70)])
    assert model.response.ravel() == pytest.approx(
        Ridge(1, fit_intercept=False).fit(design, held_out).coef_
    )


def test_fit_probe_model_gives_the_same_matches_in_blocks(monkeypatch):
    random = np.random.default_rng(0)
    features = random.normal(size=(90, 300)).astype(np.float32)
    features[1], features[:, 7] = features[0], 3  # a duplicate row, and a constant column
    archetypes = [(str(label),) for label in features[:, :4].argmax(axis=1)]
    expected = fit_in_domain(features[:60], archetypes[:60]).match_texts(features, features[60:])
    monkeypatch.setattr(probe_model, "BLOCK_COLUMNS", 128)
    actual = fit_in_domain(features[:60], archetypes[:60]).match_texts(features, features[60:])
    assert actual == pytest.approx(expected, rel=1e-6)


def test_fit_ridge_with_two_domains_equals_ridge_on_augmented_features(monkeypatch):
    monkeypatch.setattr(probe_model, "PENALTIES", [0.5])
    monkeypatch.setattr(probe_model, "BLOCK_COLUMNS", 32)
    random = np.random.default_rng(0)
    features, targets = random.normal(size=(30, 50)), random.random((30, 2))
    in_domain = np.arange(30) % 3 > 0
    weights, _ = probe_model._fit_ridge(features, targets, in_domain)
    shared = standardise_features(features) * (1 - probe_model.DOMAIN_KERNEL_WEIGHT) ** 0.5
    specific = standardise_features(features) * probe_model.DOMAIN_KERNEL_WEIGHT**0.5
    mask = in_domain[:, None]
    augmented = np.column_stack([shared, specific * mask, specific * ~mask, ~mask])
    expected = Ridge(0.501).fit(augmented, targets).predict(augmented[in_domain])
    assert features[in_domain] @ weights[:-1] + weights[-1] == pytest.approx(expected, abs=1e-4)


def test_fit_probe_model_identifies_rare_expressions_by_their_parts():
    """300 expressions, of which 10 are common; their parts spell their number in binary."""
    numbers = [*range(300), *list(range(10)) * 20]
    bits = np.array([[number >> bit & 1 for bit in range(9)] for number in numbers])
    archetypes = [
        (f"n + {number}", *(f"bit {bit}" for bit in np.flatnonzero(row)), "any")
        for number, row in zip(numbers, bits, strict=True)
    ]
    features = bits + np.random.default_rng(0).normal(0, 0.05, bits.shape)
    model = fit_in_domain(features, archetypes)
    assert len(model.labels) == probe_model.MAX_TARGET_LABELS
    scores = model.match_texts(features[:300] + 0.01, features[:300])
    assert (compute_partner_ranks(scores, np.arange(300)) == 1).mean() > 0.95
    classes = [(f"class {number}",) for number in numbers]
    assert len(probe_model.select_target_labels(classes)) == 300
