"""Kappa for each relation between two problems, for the same models and the same originals."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from mathsim_utils.evaluate.results import build_scores

from .kappa import (
    Disagreement,
    Strata,
    resample_with_variants,
    resample_within_labels,
    select_shared_labels,
)
from .resampling import (
    estimate_average,
    resample_means,
    resample_model_weights,
    summarize_resamples,
)
from .store import GSM_PLUS_RUN, build_rows

ORIGINAL, SAME_ARCHETYPE = "original", "same_archetype"
# GSM-Plus's variations, without `critical thinking`, whose problems have no answer.
SAME_MATHEMATICS_VARIATIONS = {
    "problem understanding": "rephrased",
    "numerical substitution": "other numbers",
    "digit expansion": "longer numbers",
    "integer-decimal-fraction conversion": "decimals or fractions",
    "distraction insertion": "a distracting sentence",
}
CHANGED_MATHEMATICS_VARIATIONS = {
    "adding operation": "an added operation",
    "reversing operation": "a reversed operation",
}
VARIATIONS = SAME_MATHEMATICS_VARIATIONS | CHANGED_MATHEMATICS_VARIATIONS


def _resample_relations(
    verdicts: Mapping[str, pd.DataFrame], archetypes: pd.Series, strata: Strata | None = None
) -> dict[str, Disagreement]:
    originals = verdicts[ORIGINAL]
    return {
        variation: resample_with_variants(originals, verdicts[variation], archetypes, strata)
        for variation in VARIATIONS
    } | {SAME_ARCHETYPE: resample_within_labels(originals, archetypes, strata)}


def score_relations(
    verdicts: Mapping[str, pd.DataFrame],
    families: pd.Series,
    archetypes: pd.Series,
    difficulty: Strata,
    suspect_ids: pd.Index,
) -> pd.DataFrame:
    """Score each relation, on the originals that share their archetype with another.

    Args:
        verdicts: For `ORIGINAL` and each of `VARIATIONS`, the verdicts as (originals, models).
        families: Each model's family, in the order of the columns.
        archetypes: Each labelled original's archetype.
        difficulty: The strata of `kappa_same_difficulty`.
        suspect_ids: The originals that `kappa_without_suspects` leaves out.

    Returns:
        The rows of the average model, and each model's own kappa.
    """
    archetypes, weights = select_shared_labels(archetypes), resample_model_weights(families)
    relations = _resample_relations(verdicts, archetypes)
    stratified = _resample_relations(verdicts, archetypes, difficulty)
    accuracies = {
        name: resample_means(verdicts[name].loc[archetypes.index], archetypes)
        for name in (ORIGINAL, *VARIATIONS)
    }
    accuracies[SAME_ARCHETYPE] = accuracies[ORIGINAL]

    estimates = {}
    for name, relation in relations.items():
        metrics = {
            "accuracy": accuracies[name],
            "disagreement": relation.observed,
            "disagreement_chance": relation.chance,
            "kappa": relation.kappa,
            "kappa_same_difficulty": stratified[name].kappa,
        }
        if name != SAME_ARCHETYPE:
            # Two sets of verdicts disagree at least as often as their accuracies differ.
            ceiling = 1 - np.abs(accuracies[name] - accuracies[ORIGINAL]) / relation.chance
            metrics |= {
                "kappa_ceiling": ceiling,
                "kappa_over_ceiling": relation.kappa / ceiling,
                "kappa_minus_same_archetype": relation.kappa - relations[SAME_ARCHETYPE].kappa,
            }
        estimates[name] = {key: estimate_average(weights, array) for key, array in metrics.items()}
    scores = build_scores("relations", estimates, len(archetypes))

    remaining = select_shared_labels(archetypes.drop(suspect_ids, errors="ignore"))
    estimates = {
        name: {"kappa_without_suspects": estimate_average(weights, relation.kappa)}
        for name, relation in _resample_relations(verdicts, remaining).items()
    }
    tables = [
        build_rows(GSM_PLUS_RUN, scores + build_scores("relations", estimates, len(remaining)))
    ]
    for index, model in enumerate(families.index):
        estimates = {
            name: {"kappa": summarize_resamples(relation.kappa[:, index])}
            for name, relation in relations.items()
        }
        tables.append(build_rows(model, build_scores("relations", estimates, len(archetypes))))
    return pd.concat(tables)
