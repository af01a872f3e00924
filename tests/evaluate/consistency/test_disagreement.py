"""Disagreement against a count over all pairs, and its intervals on simulated solvers."""

from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest

from mathsim_utils import grade, load_dataset
from mathsim_utils.backends.base import Request
from mathsim_utils.core.problems import Reply
from mathsim_utils.evaluate.consistency.disagreement import (
    build_archetype_table,
    build_outcome_table,
    compute_between_disagreement,
    compute_within_disagreement,
    estimate_disagreement,
)
from mathsim_utils.evaluate.solving.attempts import Attempt

# As in real datasets, a few archetypes are large and most are small.
SIZES = [40, 25, 15, 10, 10, *[5] * 15, *[3] * 25, *[2] * 70, *[1] * 20]
ARCHETYPES = np.repeat(np.arange(len(SIZES)), SIZES)
STEPS = ARCHETYPES % 4 + 1


def build_table(archetypes, solved, steps=1, samples=1):
    columns = {"archetype": list(archetypes), "solved": np.asarray(solved, dtype=float)}
    return pd.DataFrame(columns | {"steps": steps, "samples": samples})


def simulate_outcomes(rates, seed, samples=1):
    solved = np.random.RandomState(seed).binomial(samples, rates, len(ARCHETYPES)) / samples
    return build_table(ARCHETYPES, solved, STEPS, samples)


def contains(estimate, value):
    return estimate.low <= value <= estimate.high


@pytest.mark.parametrize("seed", range(4))
def test_estimate_disagreement_equals_a_count_over_all_pairs(seed):
    random = np.random.RandomState(seed)
    archetypes = random.permutation(np.repeat(range(8), [6, 4, 3, 2, 2, 2, 1, 1]))
    replies = [random.rand(random.randint(1, 5)) < 0.6 for _ in archetypes]
    steps, strata = archetypes % 2, random.permutation(len(archetypes)) % 2
    table = build_table(archetypes, [*map(np.mean, replies)], steps, [*map(len, replies)])
    shared = [index for index, archetype in enumerate(archetypes) if archetype < 6]

    def compute_disagreement(first, second):
        return np.mean([a != b for a, b in product(replies[first], replies[second])])

    def find_peers(index):
        return [i for i in shared if i != index and archetypes[i] == archetypes[index]]

    def find_replacements(index, groups):
        return [
            i for i in shared if archetypes[i] != archetypes[index] and groups[i] == groups[index]
        ]

    def compute_between(groups):
        return np.mean(
            [
                np.mean([compute_disagreement(index, i) for i in find_replacements(index, groups)])
                for index in shared
            ]
        )

    within = {
        index: np.mean([compute_disagreement(index, peer) for peer in find_peers(index)])
        for index in shared
    }
    noise = {
        index: np.mean([a != b for a, b in permutations(replies[index], 2)])
        for index in shared
        if len(replies[index]) > 1
    }
    same, other = np.mean([*within.values()]), compute_between(np.zeros_like(steps))
    assert {
        name: estimate.value for name, estimate in estimate_disagreement(table).items()
    } == pytest.approx(
        {
            "same_archetype": same,
            "same_problem": np.mean([*noise.values()]),
            "minus_same_problem": np.mean([within[index] - noise[index] for index in noise]),
            "other_archetype": other,
            "minus_other_archetype": same - other,
            "same_steps": compute_between(steps),
            "minus_same_steps": same - compute_between(steps),
        }
    )
    # Strata may also cut across archetypes, as those of difficulty do.
    replaced = [
        np.mean(
            [
                compute_disagreement(*pair)
                for pair in product(find_replacements(index, strata), find_peers(index))
            ]
        )
        for index in shared
    ]
    estimates = compute_between_disagreement(table.loc[shared], pd.Series(strata)[shared])
    assert estimates.mean() == pytest.approx(np.mean(replaced))


@pytest.mark.slow
@pytest.mark.parametrize(("accuracy", "max_width_ratio"), [(0.6, 1.4), (0.97, 2)])
def test_estimate_disagreement_covers_zero_for_independent_errors(accuracy, max_width_ratio):
    """At 97% few pairs of errors share an archetype, and the bootstrap alone undercovers."""
    trials = [
        estimate_disagreement(simulate_outcomes(accuracy, seed).assign(steps=None))
        for seed in range(60)
    ]
    chance = 2 * accuracy * (1 - accuracy)
    truths = {"same_archetype": chance, "other_archetype": chance, "minus_other_archetype": 0}
    for name, truth in truths.items():
        assert np.mean([contains(estimates[name], truth) for estimates in trials]) >= 0.9, name
    # The intervals must not be needlessly wide, although rare errors skew them.
    value, low, high = np.array([estimates["minus_other_archetype"] for estimates in trials]).T
    assert np.mean(high - low) < max_width_ratio * (2 * 1.96 * value.std())


@pytest.mark.parametrize("seed", range(3))
def test_estimate_disagreement_detects_failures_of_entire_archetypes(seed):
    fails = np.random.RandomState(100 + seed).rand(len(SIZES)) < 0.3
    estimates = estimate_disagreement(
        simulate_outcomes(np.where(fails, 0.1, 0.9)[ARCHETYPES], seed)
    )
    assert estimates["same_archetype"].high < estimates["other_archetype"].low
    assert estimates["minus_other_archetype"].high < 0 and estimates["minus_same_steps"].high < 0


@pytest.mark.slow
def test_estimate_disagreement_controls_for_the_step_count():
    trials = [
        estimate_disagreement(simulate_outcomes(1.25 - 0.28 * STEPS, seed)) for seed in range(20)
    ]
    assert all(estimates["minus_other_archetype"].high < 0 for estimates in trials)
    assert np.mean([contains(estimates["minus_same_steps"], 0) for estimates in trials]) >= 0.9


def test_estimate_disagreement_ignores_a_stratum_of_one_archetype():
    table = build_table("aaaabbcc", [0, 0, 0, 0, 1, 1, 1, 1], [9, 9, 9, 9, 1, 1, 1, 1])
    assert estimate_disagreement(table)["minus_same_steps"].value == 0
    estimates = estimate_disagreement(table[:6])
    assert estimates["same_steps"] is None and estimates["minus_same_steps"] is None


def test_estimate_disagreement_covers_zero_with_two_pairs():
    gap = estimate_disagreement(build_table("aabb", [1, 1, 0, 0]))["minus_other_archetype"]
    assert gap.value == -1 and contains(gap, 0)


def test_estimate_disagreement_needs_several_samples_for_same_problem():
    once = estimate_disagreement(simulate_outcomes(0.7, 0))
    assert once["same_problem"] is None and once["minus_same_problem"] is None
    noisy = estimate_disagreement(simulate_outcomes(0.7, 0, samples=4))
    assert contains(noisy["same_problem"], 0.42) and contains(noisy["minus_same_problem"], 0)
    deterministic = estimate_disagreement(simulate_outcomes(0.7, 0).assign(samples=4))
    assert deterministic["same_problem"].value == 0 and deterministic["minus_same_problem"].low > 0


def test_build_archetype_table_skips_small_archetypes():
    archetypes = ["one", *["two"] * 2, *["five"] * 5, *np.repeat([*"abcdefghij"], 20)]
    rows = build_archetype_table(build_table(archetypes, [0] * 8 + [1] * 200))
    assert list(rows.loc[rows["is_weak"], "archetype"]) == ["five"]
    assert rows.loc[0, "p_value"] == pytest.approx((8 / 208) ** 5)
    assert set(rows.loc[rows["p_value"].isna(), "archetype"]) == {"one", "two"}


@pytest.mark.parametrize("samples", [1, 8])
def test_build_archetype_table_controls_false_discoveries(samples):
    """All samples of a problem agree, so counting them as independent would find many."""
    tables = [
        build_archetype_table(simulate_outcomes(0.7, seed).assign(samples=samples))
        for seed in range(60)
    ]
    assert np.mean([rows["is_weak"].any() for rows in tables]) <= 0.05
    assert np.mean([(rows["p_value"] < 0.05).any() for rows in tables]) > 0.3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("table", "same", "other"),
    [
        pytest.param(build_table("aaaa", [1, 0, 1, 1]), 0.5, None, id="one archetype"),
        pytest.param(build_table("aaabbb", [1] * 6, samples=3), 0, 0, id="all solved"),
        pytest.param(build_table("aaabbb", [0] * 6, samples=3), 0, 0, id="none solved"),
        pytest.param(build_table("abc", [1, 0, 1]), None, None, id="none shared"),
        pytest.param(build_outcome_table([]), None, None, id="none graded"),
    ],
)
def test_estimate_disagreement_handles_degenerate_tables(table, same, other):
    estimates = estimate_disagreement(table)
    for name, expected in {"same_archetype": same, "other_archetype": other}.items():
        assert (estimates[name] and estimates[name].value) == pytest.approx(expected)
    for value, low, high in filter(None, estimates.values()):
        assert -1 <= low <= value <= high <= 1
    assert not build_archetype_table(table)["is_weak"].any()


def test_build_outcome_table_keeps_labelled_problems_and_graded_samples(tmp_path):
    path = tmp_path / "problems.csv"
    path.write_text("text,answer,equation\nA?,7,1+2*3\nB?,7,3*1+4\nC?,7,9-2\nD?,7,seven\n")
    problems = load_dataset(path, "equation=equation").problems
    attempts = [
        Attempt(
            problem,
            "test",
            Request([], 1),
            Reply(text, "stop"),
            grade=grade(text, 7) if text else None,
        )
        for problem, texts in zip(problems, [["7", "8"], ["7", ""], ["8"], ["7"]], strict=True)
        for text in texts
    ]
    table = build_outcome_table(attempts)
    assert table[["solved", "samples", "steps"]].to_numpy().tolist() == [
        [0.5, 2, 2],
        [1, 1, 2],
        [0, 1, 1],
    ]
    assert list(compute_within_disagreement(table[:2])) == [0.5, 0.5]
