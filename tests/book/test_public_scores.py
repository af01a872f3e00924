"""The stored scores of the public models, against their sources and the docs."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

from mathsim_book.public_models import labellings, sources, store
from mathsim_book.public_models.relations import VARIATIONS
from mathsim_book.roles import load_roles
from mathsim_utils import grade, load_dataset
from mathsim_utils.core.cache import VERSIONS
from tests.support.paths import REPOSITORY_ROOT, require_shared_data


@pytest.fixture(scope="module")
def public_scores():
    return store.PublicScores()


@pytest.fixture(scope="module")
def gsm8k():
    return load_dataset(require_shared_data("gsm8k/test.jsonl"))


def compute_all_pairs_kappa(solved, labels):
    """Compute kappa from the matrix of all pairs, with each problem weighted equally."""
    codes = pd.factorize(labels)[0]
    is_related, disagrees = np.equal.outer(codes, codes), np.not_equal.outer(solved, solved)
    within = (disagrees & is_related).sum(axis=1) / (is_related.sum(axis=1) - 1)
    between = (disagrees & ~is_related).sum(axis=1) / (~is_related).sum(axis=1)
    return 1 - within.mean() / between.mean()


def average_families(values_by_model, families):
    return pd.Series(values_by_model).groupby(sources.index_by_model(families)).mean().mean()


def test_store_has_current_grader_and_matches_zeroeval_and_docs(public_scores):
    grades = store.read_grades()
    assert grades.shape == (1319, 43)
    graders = {run.summary["solving"]["grader"] for run in load_roles("paper_models").values()}
    assert graders | {store.read_metadata()["grader"]} == {VERSIONS["grade"]}, (
        "see docs/public-models.md"
    )
    assert sum(path.stat().st_size for path in store.STORE_DIRECTORY.iterdir()) < 300_000
    accuracies = public_scores.get_by_model("gsm8k", "model", "accuracy_all")
    assert {model: score.value for model, score in accuracies.items()} == pytest.approx(
        grades.mean().to_dict()
    )
    page = (REPOSITORY_ROOT / "docs/public-models.md").read_text(encoding="utf-8")
    for model, quoted in sources.ZEROEVAL_ACCURACY.items():
        assert f"| {model} | {100 * accuracies[model].value:.2f} | {quoted:.2f} |" in page


def test_stored_grades_match_grader_on_a_sample(gsm8k):
    assert gsm8k.digest == store.read_metadata()["dataset_digest"]
    grades, sample = store.read_grades(), {problem.id: problem for problem in gsm8k.problems[::200]}
    with gzip.open(require_shared_data("gsm8k/zeroeval_replies.jsonl.gz")) as file:
        rows = [row for row in map(json.loads, file) if str(row["id"]) in sample]
    assert len(rows) == 43 * len(sample)
    for row in rows:
        problem = sample[str(row["id"])]
        is_correct = grade(row["response"], problem.answer, problem=problem.text).is_correct
        assert is_correct == grades.loc[problem.id, row["model"]], (row["model"], problem.id)


def test_stored_relations_match_direct_computation(public_scores, gsm8k):
    log = pd.read_csv(require_shared_data("gsm_plus/verdicts.csv.gz"), dtype={"original": str})
    labels = pd.Series({p.id: p.archetype[0] for p in gsm8k.problems if p.is_labelled})
    labels = labels[labels.duplicated(keep=False)]
    kappas = {}
    for model, rows in log.groupby("model"):
        verdicts = rows.pivot(index="original", columns="variation", values="correct").loc[
            labels.index
        ]
        kappas[model] = {
            name: cohen_kappa_score(verdicts["original"], verdicts[name]) for name in VARIATIONS
        }
        kappas[model]["same_archetype"] = compute_all_pairs_kappa(
            verdicts["original"].to_numpy(), labels
        )
    stored = public_scores.get_by_method(store.GSM_PLUS_RUN, "relations")
    for relation, values in pd.DataFrame(kappas).iterrows():
        expected = average_families(values, sources.GSM_PLUS_FAMILIES)
        assert stored[relation]["kappa"].value == pytest.approx(expected)


def test_stored_template_kappas_match_direct_computation(public_scores):
    log = pd.read_csv(require_shared_data("template_verdicts.csv.gz"))
    families = sources.index_by_model(sources.TEMPLATE_FAMILIES)
    assert log.groupby("model")["family"].first().to_dict() == families.to_dict()
    kappas = public_scores.get_by_model("gsm8k-templates", "model", "kappa_all")
    rows = log[log["model"] == "gemma-3-27b-it"]
    expected = compute_all_pairs_kappa(rows["correct"].to_numpy(), rows["template"])
    assert kappas["gemma-3-27b-it"].value == pytest.approx(expected)
    average = public_scores.get_by_method(store.TEMPLATE_RUN, "templates")["all"]["kappa"]
    values = {model: kappa.value for model, kappa in kappas.items()}
    assert average.value == pytest.approx(average_families(values, sources.TEMPLATE_FAMILIES))


def test_label_check_counts_match_docs():
    page = (REPOSITORY_ROOT / "docs/data.md").read_text(encoding="utf-8")
    assert f"{labellings.CHECKED_PAIR_COUNT} random pairs" in page
    assert f"In {labellings.SAME_CALCULATION_COUNT} pairs" in page
