"""The choice of bootstrap clusters, and the coverage of the intervals on simulated models."""

import numpy as np
import pandas as pd
import pytest

from mathsim_utils.core.confidence_intervals import estimate_rate
from mathsim_utils.core.problems import Dataset, Problem
from mathsim_utils.evaluate.clusters import assign_clusters, read_clusters
from mathsim_utils.evaluate.consistency.all_pairs_kappa import estimate_kappa_all

TRIAL_COUNT = 300


def build_dataset(sizes):
    classes = np.repeat(np.arange(len(sizes)), sizes)
    problems = (Problem(str(n), "?", "1", (str(label),)) for n, label in enumerate(classes))
    return Dataset("simulated", tuple(problems))


def simulate_coverage(sizes, draw_accuracies, true_accuracy, true_kappa):
    """Return the coverage of accuracy and of kappa_all, and the accuracy's mean interval width."""
    clusters = list(assign_clusters(build_dataset(sizes)).values())
    classes, random = np.repeat(np.arange(len(sizes)), sizes), np.random.RandomState(0)
    table, rows = pd.DataFrame({"archetype": classes, "cluster": clusters}), []
    for _ in range(TRIAL_COUNT):
        table["solved"] = random.random_sample(len(classes)) < draw_accuracies(random)[classes]
        _, low, high = estimate_rate(table["solved"], clusters)
        _, kappa_low, kappa_high = estimate_kappa_all(table)["kappa_all"]
        rows.append(
            (low <= true_accuracy <= high, kappa_low <= true_kappa <= kappa_high, high - low)
        )
    accuracy_coverage, kappa_coverage, width = np.mean(rows, axis=0)
    print(f"{len(sizes)} classes: accuracy {accuracy_coverage:.0%}, kappa_all {kappa_coverage:.0%}")
    return accuracy_coverage, kappa_coverage, width


@pytest.mark.slow
def test_assign_clusters_gives_nominal_coverage_with_few_fixed_classes():
    sizes = np.array([95, 38, 38, 72, 43, 70, 44])  # the proportions of MATH's subjects
    accuracies = np.array([0.68, 0.38, 0.38, 0.25, 0.38, 0.68, 0.25])
    outside = (sizes @ accuracies - sizes * accuracies) / (sizes.sum() - sizes)
    within = sizes @ (2 * accuracies * (1 - accuracies))
    between = sizes @ (accuracies + outside - 2 * accuracies * outside)
    truths = sizes @ accuracies / sizes.sum(), 1 - within / between
    *coverages, width = simulate_coverage(sizes, lambda random: accuracies, *truths)
    assert coverages == pytest.approx([0.95, 0.95], abs=0.03) and width < 0.11


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [[10] * 100, [12] * 30, [max(2, 40 // n) for n in range(1, 151)]])
def test_assign_clusters_gives_nominal_coverage_with_many_sampled_classes(sizes):
    # Beta(2.4, 1.6) has the mean 0.6, and gives an intraclass correlation of 1 / (1 + 4).
    *coverages, _ = simulate_coverage(sizes, lambda r: r.beta(2.4, 1.6, len(sizes)), 0.6, 0.2)
    assert coverages == pytest.approx([0.95, 0.95], abs=0.035)


def test_assign_clusters_keeps_variants_together_with_few_classes():
    problems = [
        Problem(name, "?", "1", ("x",), variant_of=name[:-1] or None) for name in ("a", "a1", "b")
    ]
    assert assign_clusters(Dataset("few", tuple(problems))) == {"a": "a", "a1": "a", "b": "b"}
    assert len(set(assign_clusters(build_dataset([2] * 29)).values())) == 58
    assert len(set(assign_clusters(build_dataset([2] * 30)).values())) == 30


def test_read_clusters_falls_back_to_the_partner_and_the_id():
    grades = pd.DataFrame({"id": ["b", "b", "a"], "partner": ["k", "k", None]})
    assert list(read_clusters(grades).items()) == [("b", "k"), ("a", "a")]
    assert list(read_clusters(grades.assign(bootstrap_cluster="c"))) == ["c", "c"]
