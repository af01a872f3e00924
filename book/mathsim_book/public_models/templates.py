"""Kappa between the instances of one template: its relation to accuracy, and to reasoning."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from mathsim_utils.core.confidence_intervals import Estimate
from mathsim_utils.evaluate.results import Score, build_scores

from .kappa import resample_within_labels
from .resampling import estimate_average, estimate_slope, resample_means, resample_model_weights

WEAK_ACCURACY, STRONG_ACCURACY = 0.35, 0.9
HARDEST_TEMPLATE_COUNT = 5


def _score_selection(
    name: str, verdicts: pd.DataFrame, families: pd.Series, templates: pd.Series
) -> list[Score]:
    """Score the mean kappa of the models in `families`, and its slope on their accuracy."""
    verdicts = verdicts.loc[templates.index, families.index]
    weights, accuracy = resample_model_weights(families), resample_means(verdicts, templates)
    kappa = resample_within_labels(verdicts, templates).kappa
    # Centring the accuracy on its family's mean gives the slope with an intercept for each family.
    family_accuracy = pd.DataFrame(accuracy.T).groupby(families.to_numpy()).transform("mean")
    estimates = {
        "kappa": estimate_average(weights, kappa),
        "kappa_slope": estimate_slope(weights, kappa, accuracy),
        "kappa_slope_within_families": estimate_slope(
            weights, kappa, accuracy - family_accuracy.to_numpy().T
        ),
    }
    return build_scores("templates", {name: estimates}, len(templates))


def score_templates(
    verdicts: pd.DataFrame, families: pd.Series, templates: pd.Series
) -> list[Score]:
    """Score all settings and templates, and then without the extremes of each.

    Near an accuracy of zero, a correct reply may be luck, which lowers kappa. Near an accuracy of
    one, a few faulty templates may cause most errors, which raises it.
    """
    accuracy = verdicts.mean()
    strong_rates = (
        verdicts.loc[:, accuracy > STRONG_ACCURACY].mean(axis=1).groupby(templates).mean()
    )
    hardest = strong_rates.nsmallest(HARDEST_TEMPLATE_COUNT).index
    selections = {
        "all": (families, templates),
        "without_weak_settings": (families[accuracy >= WEAK_ACCURACY], templates),
        "without_hardest_templates": (families, templates[~templates.isin(hardest)]),
    }
    return [
        score
        for name, selection in selections.items()
        for score in _score_selection(name, verdicts, *selection)
    ]


def score_reasoning(
    verdicts: pd.DataFrame, pairs: Mapping[str, Sequence[tuple[str, str]]], templates: pd.Series
) -> list[Score]:
    """Score reasoning on minus reasoning off, for each family of `pairs` and over all of them.

    The method `without_weak_settings` leaves out each pair that has an accuracy under `WEAK_ACCURACY`.
    """
    table = pd.DataFrame(
        [(family, *pair) for family, family_pairs in pairs.items() for pair in family_pairs],
        columns=["family", "on", "off"],
    )
    on, off = (verdicts[table[setting]] for setting in ("on", "off"))
    differences = {
        "kappa_on_minus_off": resample_within_labels(on, templates).kappa
        - resample_within_labels(off, templates).kappa,
        "accuracy_on_minus_off": resample_means(on, templates) - resample_means(off, templates),
    }
    masks = {family: (table["family"] == family).to_numpy() for family in pairs} | {
        "all": np.full(len(table), True),
        "without_weak_settings": np.minimum(on.mean().to_numpy(), off.mean().to_numpy())
        >= WEAK_ACCURACY,
    }
    estimates: dict[str, dict[str, Estimate]] = {}
    for name, mask in masks.items():
        weights = resample_model_weights(table.loc[mask, "family"])
        estimates[name] = {
            metric: estimate_average(weights, values[:, mask])
            for metric, values in differences.items()
        }
    return build_scores("reasoning", estimates, len(templates))
