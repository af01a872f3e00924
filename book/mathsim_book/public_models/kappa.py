"""Resampled disagreement between a model's verdicts on two related problems, and its chance level.

`verdicts` is always shaped (problems, models), with 1 for a correct reply. Every result is shaped
(1 + resamples, models), as in `resampling`.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from mathsim_utils.evaluate.consistency.disagreement import (
    compute_between_disagreement,
    compute_within_disagreement,
)

from .resampling import resample_means

DIFFICULTY_BAND_COUNT = 20

Strata = Mapping[str, pd.Series]  # for each model, the stratum of each problem


class Disagreement(NamedTuple):
    """How often exactly one of two problems is solved, and how often that happens by chance."""

    observed: np.ndarray
    chance: np.ndarray

    @property
    def kappa(self) -> np.ndarray:
        """The fraction of the chance level that the relation between the problems removes."""
        return 1 - self.observed / self.chance


def compute_chance_disagreement(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the disagreement of two independent replies with these accuracies."""
    return first * (1 - second) + second * (1 - first)


def assign_difficulty_bands(
    grades: pd.DataFrame, grade_families: pd.Series, families: pd.Series
) -> Strata:
    """Band the problems by their solve rate in `grades`, for each model of `families`.

    A model's own family is left out of its rates, so that its errors do not define the difficulty.
    """
    family_rates = grades.T.groupby(grade_families).mean()
    bands = {}
    for family in families.unique():
        rates = family_rates.drop(family, errors="ignore").mean()
        bands[family] = np.floor((rates * DIFFICULTY_BAND_COUNT).round(9))
    return {model: bands[family] for model, family in families.items()}


def select_shared_labels(labels: pd.Series) -> pd.Series:
    """Return the labels of the problems that have the same label as another."""
    return labels[labels.duplicated(keep=False)]


def resample_within_labels(
    verdicts: pd.DataFrame, labels: pd.Series, strata: Strata | None = None
) -> Disagreement:
    """Measure all pairs of problems with one label, as a run's `kappa_all` does.

    `labels` must have no singleton. With `strata`, chance pairs problems of one stratum.
    """
    codes = pd.Series(pd.factorize(labels)[0], index=labels.index)  # integers group faster
    within, between = {}, {}
    for model, solved in verdicts.loc[labels.index].astype(float).items():
        table = pd.DataFrame({"archetype": codes, "solved": solved})
        within[model] = compute_within_disagreement(table)
        model_strata = strata[model][labels.index] if strata else None
        between[model] = compute_between_disagreement(table, model_strata)
    return Disagreement(*(resample_means(pd.DataFrame(t), labels) for t in (within, between)))


def _compute_stratified_chance(
    original: pd.Series, variant: pd.Series, strata: pd.Series
) -> pd.Series:
    """Return each original's disagreement with the other originals' variants in its stratum."""
    by_stratum = variant.groupby(strata)
    other_count = by_stratum.transform("size") - 1
    other_accuracy = (by_stratum.transform("sum") - variant) / other_count.where(other_count > 0)
    # This term sums to zero. It holds each variant's effect on the other originals' terms.
    weights = 1 - 2 * original.groupby(strata).transform("mean")
    effect = (variant - by_stratum.transform("mean")) * weights
    return compute_chance_disagreement(original, other_accuracy.fillna(variant)) + effect


def resample_with_variants(
    originals: pd.DataFrame,
    variants: pd.DataFrame,
    clusters: pd.Series,
    strata: Strata | None = None,
) -> Disagreement:
    """Measure each original of `clusters` with its variant, which gives Cohen's kappa.

    With `strata`, chance pairs an original with the variants of its stratum's other originals.
    """
    originals, variants = (v.loc[clusters.index].astype(float) for v in (originals, variants))
    observed = resample_means(originals != variants, clusters)
    if not strata:
        accuracies = (resample_means(verdicts, clusters) for verdicts in (originals, variants))
        return Disagreement(observed, compute_chance_disagreement(*accuracies))
    chance = {
        model: _compute_stratified_chance(solved, variants[model], strata[model][clusters.index])
        for model, solved in originals.items()
    }
    return Disagreement(observed, resample_means(pd.DataFrame(chance), clusters))
