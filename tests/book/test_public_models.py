"""The statistics across public models, on synthetic verdicts and replies."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

from mathsim_book.public_models import resampling
from mathsim_book.public_models.archetypes import score_nulls
from mathsim_book.public_models.kappa import resample_with_variants, resample_within_labels
from mathsim_book.public_models.labellings import read_second_labels, score_label_precision
from mathsim_book.public_models.operators import extract_equations
from mathsim_book.public_models.rebuild import read_verdicts, select_model_runs
from mathsim_book.public_models.relations import ORIGINAL, VARIATIONS, score_relations
from mathsim_book.public_models.retrieval import score_operator_retrieval
from mathsim_book.public_models.store import GSM_PLUS_RUN, ZEROEVAL_RUN
from mathsim_book.public_models.templates import score_reasoning, score_templates
from mathsim_book.roles import load_role, load_roles
from mathsim_utils import MathsimError, draw_splits, load_dataset
from mathsim_utils.evaluate.results import Score
from tests.support.jsonl import write_jsonl

PROBLEM_COUNT, LABEL_SIZE = 600, 10
LABELS = pd.Series(np.arange(PROBLEM_COUNT) // LABEL_SIZE)


def draw_verdicts(solve_rates, models, seed):
    """Draw verdicts shaped (problems, models), with independent errors at `solve_rates`."""
    draws = np.random.RandomState(seed).rand(PROBLEM_COUNT, len(models))
    return pd.DataFrame(draws < solve_rates, columns=list(models), dtype=float)


def build_clustered_verdicts(accuracy):
    """Return verdicts that pass or fail whole labels, so that their kappa is 1."""
    return (LABELS.max() * accuracy > LABELS).astype(float)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Twelve archetypes of three or four problems: more than ten, so that recall can fail."""
    rows, random = [], np.random.RandomState(0)
    for first in (60, 130, 190, 250):
        for length in range(1, 7):
            for operator, answer in {"+": first + 2 * length, "*": first * 2**length}.items():
                equation = f"{first}{f' {operator} 2' * length}"
                # Random words, so that the leakage filter leaves problems to train on.
                text = " ".join(map("".join, random.choice(list("abcdefgh"), (6, 5))))
                rows.append({"text": text, "answer": answer, "equation": equation})
    # The frequency baseline is undefined if all archetypes are equally common.
    path = write_jsonl(tmp_path_factory.mktemp("data") / "sums.jsonl", rows[:-1])
    return load_dataset(path, "equation=equation")


@pytest.mark.parametrize(
    ("solution", "equations"),
    [
        ("She has 16 - 3 - 4 = 9 eggs, worth 9 x $2 = $18.", ["--", "*"]),
        (r"Steps:\n- 8 packs × 5 bags/pack = 40\n* **Cost:** $1,200 ÷ (3 + 1) = 300", ["*", "/+"]),
        (r"So \\frac{1}{2} \\times 8 = 4.", ["/*"]),
        ("In all 36 + (36 * 0.5) = 36 + 18 = 54.", ["+*", "+"]),
        ("A 2-hour trip takes 1/2 of the day. Let x = -5.", []),
    ],
)
def test_extract_equations_ignores_units_bullets_and_hyphens(solution, equations):
    assert extract_equations(solution) == equations


def test_score_operator_retrieval_finds_partners_only_with_equations(dataset):
    solutions = [f"{p.archetype[0].replace('n', '2')} = {p.answer}" for p in dataset.problems]
    replies = pd.DataFrame({"explicit": solutions, "terse": "I see it."})
    families = pd.Series({"explicit": "a", "terse": "b"})
    accuracy = pd.Series({"explicit": 0.9, "terse": 0.4})
    rows = score_operator_retrieval(
        replies, accuracy, families, draw_splits(dataset, 2, test_size=4)
    ).set_index(["metric", "run"])
    assert rows.loc["recall", "value"].to_dict() == {ZEROEVAL_RUN: 0.5, "explicit": 1, "terse": 0}
    assert rows.loc[("recall_slope", ZEROEVAL_RUN), "value"] == pytest.approx(0.2)


def test_estimate_average_ignores_copies_of_a_model():
    def estimate_average(values, families):
        weights = resampling.resample_model_weights(pd.Series(list(families)))
        return resampling.estimate_average(weights, np.array(values))

    without_copies = estimate_average([0.1, 0.5, 0.6, 0.8], "abcd")
    assert without_copies.value == pytest.approx(0.5) and without_copies.low < 0.4
    with_copies = estimate_average([0.1, 0.5, 0.6, *[0.8] * 9], "abc" + "d" * 9)
    assert with_copies == pytest.approx(without_copies)


def test_estimate_slope_removes_a_confounder():
    random = np.random.RandomState(0)
    confounder = random.rand(40)
    accuracy = confounder + random.normal(0, 0.1, 40)
    recall = 2 * confounder + random.normal(0, 0.05, 40)
    weights = resampling.resample_model_weights(pd.Series(np.arange(40) // 2))
    slope = resampling.estimate_slope(weights, recall, accuracy)
    controlled_slope = resampling.estimate_slope(weights, recall, accuracy, confounder)
    assert slope.value == pytest.approx(np.polyfit(accuracy, recall, 1)[0] / 10) and slope.low > 0.1
    assert controlled_slope.low < 0 < controlled_slope.high


def test_resample_within_labels_matches_enumerated_pairs():
    labels = LABELS[:60]
    verdicts = draw_verdicts(np.linspace(0.1, 0.9, 6)[LABELS % 6, None], "a", seed=0)
    disagreements = {True: [], False: []}
    for first, second in combinations(labels.index, 2):
        is_related = labels[first] == labels[second]
        disagreements[is_related].append(verdicts["a"][first] != verdicts["a"][second])
    expected = 1 - np.mean(disagreements[True]) / np.mean(disagreements[False])
    assert resample_within_labels(verdicts, labels).kappa[0, 0] == pytest.approx(expected)


def test_resample_with_variants_gives_cohens_kappa_and_removes_shared_difficulty():
    is_hard = np.random.RandomState(0).rand(PROBLEM_COUNT) < 0.4
    solve_rates = np.where(is_hard, 0.1, 0.9)[:, None]
    originals, variants = (
        draw_verdicts(solve_rates * scale, "a", seed) for scale, seed in [(1, 1), (0.8, 2)]
    )
    kappa = resampling.summarize_resamples(
        resample_with_variants(originals, variants, LABELS).kappa[:, 0]
    )
    assert (
        kappa.value == pytest.approx(cohen_kappa_score(originals["a"], variants["a"]))
        and kappa.low > 0.3
    )
    stratified = resample_with_variants(originals, variants, LABELS, {"a": pd.Series(is_hard)})
    kappa = resampling.summarize_resamples(stratified.kappa[:, 0])
    assert kappa.low < 0 < kappa.high


def test_score_relations_reaches_the_ceiling_with_nested_errors():
    families = pd.Series({"a": "first", "b": "second"})
    originals = draw_verdicts(0.8, families.index, seed=0)
    variants = draw_verdicts(0.4, families.index, seed=0)  # fails wherever the original fails
    verdicts = dict.fromkeys(VARIATIONS, variants) | {ORIGINAL: originals}
    strata = dict.fromkeys(families.index, LABELS * 0)
    rows = score_relations(verdicts, families, LABELS, strata, LABELS.index[:LABEL_SIZE])
    rows = rows[rows["run"] == GSM_PLUS_RUN].set_index(["method", "metric"]).sort_index()
    variant, archetype = rows.loc["adding operation"], rows.loc[("same_archetype", "kappa")]
    assert variant.loc["kappa_over_ceiling", "value"] == pytest.approx(1)
    assert variant.loc["kappa", "value"] == pytest.approx(1 - 0.4 / 0.56, abs=0.05)
    assert variant.loc["kappa_without_suspects", "graded"] == PROBLEM_COUNT - LABEL_SIZE
    assert archetype["low"] < 0 < archetype["high"]


@pytest.mark.parametrize("is_shared", [True, False])
def test_score_nulls_removes_only_the_weak_archetypes_that_families_share(is_shared):
    families = pd.Series(range(12), index=list("abcdefghijkl"))
    is_hard = (
        np.random.RandomState(0).rand(LABELS.nunique(), 1 if is_shared else len(families)) < 0.3
    )
    grades = draw_verdicts(np.where(is_hard, 0.1, 0.9)[LABELS], families.index, seed=1)
    rows = score_nulls(grades, families, pd.DataFrame({"archetype": LABELS, "steps": 1}))
    rows = rows[rows["run"] == ZEROEVAL_RUN].set_index("metric")
    assert rows.loc["kappa_other_archetype", "low"] > 0.3
    low, high = rows.loc["kappa_same_difficulty", ["low", "high"]]
    assert low < 0 < high if is_shared else low > 0.3


def test_score_templates_separates_slopes_between_and_within_families():
    verdicts = draw_verdicts(np.array([0.4, 0.5]), "ab", seed=0)
    verdicts = verdicts.assign(c=build_clustered_verdicts(0.7), d=build_clustered_verdicts(0.8))
    families = pd.Series({"a": "random", "b": "random", "c": "clustered", "d": "clustered"})
    scores = {
        s.metric: s.value for s in score_templates(verdicts, families, LABELS) if s.method == "all"
    }
    assert scores["kappa"] == pytest.approx(0.5, abs=0.03) and scores["kappa_slope"] > 0.15
    assert scores["kappa_slope_within_families"] == pytest.approx(0, abs=0.02)


def test_score_reasoning_subtracts_off_from_on_and_drops_weak_pairs():
    verdicts = draw_verdicts(np.array([0.5, 0.5, 0.1]), ["off", "other off", "weak"], seed=0)
    verdicts["on"] = build_clustered_verdicts(0.8)
    pairs = {"first": [("on", "off")], "second": [("weak", "other off")]}
    scores = score_reasoning(verdicts, pairs, LABELS)
    kappas = {score.method: score.value for score in scores if score.metric == "kappa_on_minus_off"}
    expected = {"first": 1, "second": 0, "all": 0.5, "without_weak_settings": 1}
    assert kappas == pytest.approx(expected, abs=0.05)


def test_score_label_precision_divides_kappa_by_the_confirmed_fraction():
    second_labels = (LABELS.index.to_series() // 5).astype(str)  # halves each label
    kappa = Score(0.04, 0.01, 0.08, graded=PROBLEM_COUNT)
    precision, corrected, *_ = score_label_precision(LABELS.astype(str), second_labels, kappa)
    assert precision.value == pytest.approx(4 / 9) and corrected.value == pytest.approx(0.09)
    assert corrected.high == pytest.approx(0.08 / precision.low)


def test_read_second_labels_skips_wrong_expressions_and_rejects_unknown_ids(dataset, tmp_path):
    rows = [{"id": 1, "expression": "31 * 2"}, {"id": 2, "expression": "1 + 1"}]
    labels = read_second_labels(write_jsonl(tmp_path / "labels.jsonl", rows), dataset)
    assert labels.to_dict() == {"1": "n * n"}
    path = write_jsonl(tmp_path / "other.jsonl", [{"id": 99, "expression": "1 + 1"}])
    with pytest.raises(MathsimError, match="id '99' is not in"):
        read_second_labels(path, dataset)


def test_select_model_runs_rejects_missing_and_repeated_models():
    runs = list(load_roles("large", "large_asked", "small").values())
    assert select_model_runs(runs, [runs[2].manifest.model]) == {runs[2].manifest.model: runs[2]}
    with pytest.raises(MathsimError, match="no run of gpt4"):
        select_model_runs(runs, ["gpt4"])
    with pytest.raises(MathsimError, match="has 2 runs"):
        select_model_runs(runs, [runs[0].manifest.model])


def test_read_verdicts_rejects_an_ungraded_problem():
    with pytest.raises(MathsimError, match="solver has no grade for problem absent"):
        read_verdicts({"solver": load_role("solver")}, ["m456", "absent"])
