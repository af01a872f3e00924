"""`kappa_all` against a count over all pairs, and on datasets of verdicts."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from mathsim_utils import score_consistency, score_solving, score_variants
from mathsim_utils.core.confidence_intervals import Estimate
from mathsim_utils.core.problems import Dataset, Problem
from mathsim_utils.data.split import draw_split
from mathsim_utils.evaluate.consistency.all_pairs_kappa import count_pairs, estimate_kappa_all
from mathsim_utils.evaluate.paired_differences import compare_accuracy, compare_kappa_all
from tests.support.attempts import build_verdict, get_scores, grade_dataset
from tests.support.paths import require_shared_data

GROUPS = np.repeat(np.arange(40), 5)


def build_table(archetypes, solved):
    columns = {"archetype": list(archetypes), "solved": np.asarray(solved, float)}
    return pd.DataFrame(columns | {"cluster": list(archetypes)})


def build_split(grouping, groups=GROUPS):
    """Group the problems by label, as variants of an original, or as variants without one."""
    problems = []
    for index, group in enumerate(groups):
        problem = Problem(str(index), "", "", (str(group),) if grouping == "labels" else ())
        original = f"group-{group}" if grouping == "no originals" else str(index // 5 * 5)
        if grouping != "labels" and original != problem.id:
            problem = replace(problem, variant_of=original, variation=f"kind {index % 5}")
        problems.append(problem)
    return draw_split(Dataset("verdicts", tuple(problems)))


def grade_verdicts(split, verdicts):
    return grade_dataset(split, [[build_verdict(verdict)] for verdict in verdicts])


def simulate_verdicts(seed, concentration):
    random = np.random.RandomState(seed)
    return (random.rand(len(GROUPS)) < random.beta(*[concentration] * 2, 40)[GROUPS]).tolist()


@pytest.mark.parametrize("seed", range(4))
def test_estimate_kappa_all_equals_a_count_over_all_pairs(seed):
    random = np.random.RandomState(seed)
    archetypes = random.permutation(np.repeat(range(5), [9, 4, 3, 2, 2]))
    solved = random.randint(0, 4, len(archetypes)) / 3
    disagreement = np.add.outer(solved, solved) - 2 * np.outer(solved, solved)
    is_same = archetypes[:, None] == archetypes
    within, between = (
        np.mean((disagreement * mask).sum(axis=1) / mask.sum(axis=1))
        for mask in (is_same & ~np.eye(len(solved), dtype=bool), ~is_same)
    )
    table = build_table(archetypes, solved)
    values = [estimate.value for estimate in estimate_kappa_all(table).values()]
    assert values == pytest.approx([1 - within / between, within, between])
    assert count_pairs(table) == sum(a == b for a, b in combinations(archetypes, 2))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("archetypes", "solved"),
    [("aaaa", [1, 0, 1, 1]), ("aabbb", [1] * 5), ("aabbb", [0] * 5), ("", [])],
)
def test_estimate_kappa_all_is_undefined_for_degenerate_tables(archetypes, solved):
    assert estimate_kappa_all(build_table(archetypes, solved))["kappa_all"] == Estimate()


def test_estimate_kappa_all_allows_a_positive_value_with_rare_errors():
    indices = np.arange(400)
    kappa = estimate_kappa_all(build_table(indices // 2, indices % 80 > 0))["kappa_all"]
    assert kappa.value < 0 and kappa.high > 0.3


@pytest.mark.parametrize("grouping", ["labels", "variants", "no originals"])
def test_score_consistency_gives_one_kappa_all_for_labels_and_for_variants(grouping):
    split, verdicts = build_split(grouping), simulate_verdicts(0, 0.5)
    result = score_consistency(grade_verdicts(split, verdicts), split)
    scores = get_scores(result, "consistency")
    expected = estimate_kappa_all(build_table(GROUPS, verdicts))["kappa_all"]
    assert scores["kappa_all"][:3] == pytest.approx(expected) and expected.low > 0.2
    assert (scores["kappa_all"].graded, result.metadata["n_pairs_all"]) == (200, 400)
    assert (scores["kappa"].value is None) == (grouping == "no originals")
    if grouping == "labels":
        rates = get_scores(result, "disagreement")
        assert scores["disagreement_within"].value == pytest.approx(rates["same_archetype"].value)
        assert scores["disagreement_between"].value == pytest.approx(rates["other_archetype"].value)


def test_score_consistency_gives_kappa_for_each_variation_from_verdicts():
    split, originals = build_split("variants"), np.arange(40) % 2 == 0
    verdicts = np.column_stack([originals, originals, ~originals, originals, originals])
    attempts = grade_verdicts(split, verdicts.ravel().tolist())
    result = score_consistency(attempts, split)
    kappas = [get_scores(result, "variant_pairs", f"kind {n}")["kappa"].value for n in (1, 2)]
    assert kappas == [1, -1]
    table = score_variants(attempts, split).tables["variant_outcomes"].set_index("id")
    assert len(table) == 200 and list(table.loc["7"]) == ["kind 2", "5", "5", 1, 0]


@pytest.mark.parametrize("grouping", ["labels", "variants"])
def test_paired_differences_from_stored_grades_match_the_runs_scores(grouping):
    split, grades, kappas, accuracies = build_split(grouping), [], [], []
    for verdicts in (simulate_verdicts(0, 0.3), simulate_verdicts(1, 50)):
        attempts = grade_verdicts(split, verdicts)
        grades.append(score_solving(attempts, split).tables["grades"])
        kappas.append(get_scores(score_consistency(attempts, split), "consistency")["kappa_all"])
        accuracies.append(np.mean(verdicts))
    first, second = grades[0], grades[1][::-1]
    difference = compare_kappa_all(first, second)
    assert difference.value == pytest.approx(kappas[0].value - kappas[1].value)
    assert difference.low > 0 and difference.graded == 200
    assert compare_accuracy(first, second).value == pytest.approx(accuracies[0] - accuracies[1])
    assert compare_accuracy(first, second, role="test").graded == len(split.test)

    partial = first.assign(is_correct=first["is_correct"].where(first.index >= 9, None))
    accuracy, kappa = compare_accuracy(first, partial), compare_kappa_all(first, partial)
    assert (accuracy.value, accuracy.graded, kappa.value, kappa.graded) == (0, 191, 0, 190)
    assert -0.1 < kappa.low < 0 < kappa.high < 0.1


@pytest.mark.parametrize(
    ("subsets", "expected", "pair_count"),
    [(["synthetic"], 0.400, 19_000), (["original", "synthetic"], 0.417, 21_000)],
)
def test_score_consistency_on_template_verdicts(subsets, expected, pair_count):
    table = pd.read_csv(require_shared_data("template_verdicts.csv.gz"))
    table = table[(table["model"] == "gemma-3-27b-it") & table["split"].isin(subsets)]
    split = build_split("labels", table["template"])
    result = score_consistency(grade_verdicts(split, table["correct"].tolist()), split)
    assert get_scores(result, "consistency")["kappa_all"].value == pytest.approx(expected, abs=5e-4)
    assert result.metadata["n_pairs_all"] == pair_count
