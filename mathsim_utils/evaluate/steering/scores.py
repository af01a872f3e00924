"""Scores of steering. Every interval resamples families, since a family shares its story."""

import pandas as pd

from mathsim_utils.core.confidence_intervals import (
    Estimate,
    estimate_mean,
    estimate_paired_difference,
    estimate_rate,
)
from mathsim_utils.evaluate.results import Result, build_scores
from mathsim_utils.evaluate.steering.directions import SUBSPACES

# The scores' `experiment`, by the problems' number of operations.
EXPERIMENT_NAMES = {1: "steering", 2: "steering_two_step"}


def _compute_outcomes(rows: pd.DataFrame) -> dict[str, pd.Series]:
    """Return three exclusive outcomes of each row. Damage is any token but the two operators."""
    is_target, is_correct = (rows["prediction"] == rows[name] for name in ("target", "operator"))
    return {
        "target_rate": is_target,
        "accuracy": is_correct,
        "damage_rate": ~is_target & ~is_correct,
    }


def estimate_effect(rows: pd.DataFrame, reference: pd.DataFrame) -> dict[str, Estimate]:
    """Estimate the outcomes of `rows`, and their paired changes from the same problems' `reference`."""
    families, reference = list(rows["family"]), reference.set_index("id").loc[rows["id"]]
    shifts = rows["log_odds"].to_numpy() - reference["log_odds"].to_numpy()
    estimates = {"log_odds_shift": estimate_mean(shifts, families)}
    reference_outcomes = _compute_outcomes(reference)
    for name, outcomes in _compute_outcomes(rows).items():
        estimates[name] = estimate_rate(outcomes, families)
        estimates[f"{name}_change"] = estimate_paired_difference(
            outcomes, reference_outcomes[name], families
        )
    return estimates


def estimate_probe_accuracy(effects: pd.DataFrame) -> dict[float, Estimate]:
    """Estimate, by layer, how often the probe reads the right operator from unedited states."""
    rows = effects.dropna(subset="probe_prediction").drop_duplicates(["id", "layer"])
    return {
        layer: estimate_rate(group["probe_prediction"] == group["operator"], list(group["family"]))
        for layer, group in rows.groupby("layer")
    }


def _estimate_all(effects: pd.DataFrame) -> dict[str, dict[str, dict[str, Estimate]]]:
    """Return the estimates of one operation count, by experiment suffix, method and metric."""
    by_direction = dict(list(effects[effects["is_selected"]].groupby("direction", sort=False)))
    unedited = by_direction["none"]
    main = {name: estimate_effect(rows, unedited) for name, rows in by_direction.items()}
    main["none"] = {k: estimate for k, estimate in main["none"].items() if "_change" not in k}
    guessing = unedited.assign(prediction=unedited["operator"].mode()[0])

    differences = {"none_minus_commonest": {"accuracy": estimate_effect(unedited, guessing)}}
    for name, rows in by_direction.items():
        treatment, metric = "class_means", "target_rate"
        if name in SUBSPACES:
            treatment, metric = SUBSPACES[0], "accuracy"
        if name not in (treatment, "none"):
            effect = estimate_effect(by_direction[treatment], rows)
            differences[f"{treatment}_minus_{name}"] = {metric: effect}

    by_layer = {
        f"{name}, layer {layer:g}, strength {strength:g}": estimate_effect(rows, unedited)
        for (name, layer, strength), rows in effects.groupby(["direction", "layer", "strength"])
        if not rows["is_selected"].all()
    }
    baselines = {"commonest": estimate_effect(guessing, unedited)["accuracy"]}
    for layer, accuracy in estimate_probe_accuracy(effects).items():
        baselines[f"probe, layer {layer:g}"] = accuracy
    return {
        "": main,
        "_differences": {
            name: {metric: effect[f"{metric}_change"] for metric, effect in metrics.items()}
            for name, metrics in differences.items()
        },
        "_reading": {name: {"accuracy": accuracy} for name, accuracy in baselines.items()},
        "_other_settings": by_layer,
    }


def score_steering(effects: pd.DataFrame) -> Result:
    """Score the table that `measure_steering` returns."""
    scores = [
        score
        for operation_count, rows in effects.groupby("operation_count")
        for suffix, estimates in _estimate_all(rows).items()
        for score in build_scores(
            EXPERIMENT_NAMES[operation_count] + suffix, estimates, rows["id"].nunique()
        )
    ]
    selected = effects[effects["is_selected"]].dropna(subset="layer").iloc[0]
    setting = {"layer": int(selected["layer"]), "strength": float(selected["strength"])}
    return Result(
        name="steering",
        methods={"steering": effects.attrs["definition"]},
        scores=scores,
        metadata={"steering_setting": setting | {"n_training": effects.attrs["training_count"]}},
        tables={"steering_effects": effects},
    )
