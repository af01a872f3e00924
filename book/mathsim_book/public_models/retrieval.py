"""Recall by the operators in each model's replies, against the model's accuracy."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from mathsim_utils import baselines, rank_partners
from mathsim_utils.core.problems import Dataset
from mathsim_utils.data.split import Split
from mathsim_utils.evaluate.results import build_scores
from mathsim_utils.evaluate.retrieval.recall import compute_chance_recall, group_by_method
from mathsim_utils.retrieval.baselines import LEXICAL

from .operators import extract_equations, rank_by_operators
from .resampling import (
    estimate_average,
    estimate_slope,
    resample_means,
    resample_model_weights,
    summarize_resamples,
)
from .store import ZEROEVAL_RUN, build_rows

CUTOFF = 10


def _resample_recalls(ranks: dict[str, pd.DataFrame], dataset: Dataset) -> dict[str, np.ndarray]:
    """Return each method's recall over all splits, shaped (1 + resamples,)."""
    hits = {name: (table["rank"] <= CUTOFF).groupby(table["id"]) for name, table in ranks.items()}
    hit_counts = pd.DataFrame({name: by_query.sum() for name, by_query in hits.items()})
    archetypes = hit_counts.index.to_series().map(lambda name: dataset.by_id[name].archetype[0])
    means = resample_means(hit_counts, archetypes, next(iter(hits.values())).size())
    return dict(zip(hit_counts, means.T, strict=True))


def score_operator_retrieval(
    replies: pd.DataFrame, accuracy: pd.Series, families: pd.Series, splits: Sequence[Split]
) -> pd.DataFrame:
    """Score each model's recall, and its relation to `accuracy` across the models.

    `replies` is (problems, models), in the order of the dataset and of `families`.
    """
    dataset, equations = splits[0].dataset, replies.map(extract_equations)
    # Without their <<...>> annotations, GSM8K's reference solutions read like a model's.
    references = [
        extract_equations(re.sub("<<.*?>>", "", problem.solution or ""))
        for problem in dataset.problems
    ]
    ranks = {model: rank_by_operators(list(column), splits) for model, column in equations.items()}
    ranks["reference_solutions"] = rank_by_operators(references, splits)
    ranks |= group_by_method(rank_partners(baselines(probe=False), splits))
    recalls = _resample_recalls(ranks, dataset)
    recalls["words"] = max((recalls[name] for name in LEXICAL), key=lambda values: values[0])

    weights = resample_model_weights(families)
    model_recalls = np.column_stack([recalls[model] for model in families.index])
    estimates = {
        "recall": estimate_average(weights, model_recalls),
        "chance": compute_chance_recall(len(splits[0].kb), CUTOFF),
        "reference_solutions": summarize_resamples(recalls["reference_solutions"]),
    }
    for baseline in ("words", "frequency"):
        estimates[baseline] = summarize_resamples(recalls[baseline])
        differences = model_recalls - recalls[baseline][:, None]
        estimates[f"recall_minus_{baseline}"] = estimate_average(weights, differences)

    equation_counts, accuracies = equations.map(len), accuracy.to_numpy()
    per_reply, any_equation = (
        equation_counts.mean().to_numpy(),
        equation_counts.gt(0).mean().to_numpy(),
    )
    estimates["equation_count_slope"] = estimate_slope(weights, per_reply, accuracies)
    for name, controls in {
        "recall_slope": [],
        "recall_slope_given_count": [per_reply],
        "recall_slope_given_any": [any_equation],
        "recall_slope_given_both": [per_reply, any_equation],
    }.items():
        estimates[name] = estimate_slope(weights, model_recalls, accuracies, *controls)

    by_run = {ZEROEVAL_RUN: estimates} | {
        model: {"recall": summarize_resamples(recalls[model])} for model in families.index
    }
    basis = {"asked": len(splits[0].test), "splits": len(splits)}
    return pd.concat(
        build_rows(run, build_scores("public_models", {"operators": metrics}, **basis))
        for run, metrics in by_run.items()
    )
