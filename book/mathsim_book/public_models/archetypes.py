"""Disagreement within an archetype against three nulls, across ZeroEval's models."""

import pandas as pd

from mathsim_utils.core.confidence_intervals import Estimate
from mathsim_utils.evaluate.consistency.disagreement import (
    drop_singleton_archetypes,
    estimate_disagreement,
)
from mathsim_utils.evaluate.results import Score, build_scores

from .kappa import assign_difficulty_bands, resample_within_labels
from .resampling import estimate_average, estimate_slope, resample_means, resample_model_weights
from .store import ZEROEVAL_RUN, build_rows

NULLS = ("other_archetype", "same_steps", "same_difficulty")


def score_nulls(grades: pd.DataFrame, families: pd.Series, problems: pd.DataFrame) -> pd.DataFrame:
    """Score the average model against each null, and each model's accuracy on the same problems.

    `problems` has the `archetype` and `steps` of each labelled problem. Only those that share their
    archetype count.
    """
    problems = drop_singleton_archetypes(problems)
    archetypes, weights = problems["archetype"], resample_model_weights(families)
    accuracy = resample_means(grades.loc[problems.index], archetypes)
    strata = (
        None,
        dict.fromkeys(families.index, problems["steps"]),
        assign_difficulty_bands(grades, families, families),
    )
    estimates = {}
    for null, null_strata in zip(NULLS, strata, strict=True):
        rates = resample_within_labels(grades, archetypes, null_strata)
        estimates |= {
            "same_archetype": estimate_average(weights, rates.observed),
            "slope": estimate_slope(weights, rates.observed, accuracy),
            null: estimate_average(weights, rates.chance),
            f"minus_{null}": estimate_average(weights, rates.observed - rates.chance),
            f"kappa_{null}": estimate_average(weights, rates.kappa),
            f"kappa_slope_{null}": estimate_slope(weights, rates.kappa, accuracy),
        }
    by_run = {ZEROEVAL_RUN: estimates} | {
        model: {"accuracy_paired_problems": Estimate(value)}
        for model, value in zip(families.index, accuracy[0], strict=True)
    }
    return pd.concat(
        build_rows(run, build_scores("public_models", {"model": metrics}, len(problems)))
        for run, metrics in by_run.items()
    )


def score_hosts(host_grades: pd.DataFrame, problems: pd.DataFrame) -> list[Score]:
    """Score the disagreement of one model, with its replies on several hosts as samples."""
    table = problems.assign(solved=host_grades.mean(axis=1), samples=host_grades.shape[1])
    estimates = {name: rate for name, rate in estimate_disagreement(table).items() if rate}
    return build_scores(
        "public_models", {"hosts": estimates}, len(drop_singleton_archetypes(table))
    )
