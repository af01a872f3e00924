"""The chapter on steering: its figure, its tables and its finding."""

import pandas as pd
from matplotlib.figure import Figure

from mathsim_utils.data.split import Split
from mathsim_utils.evaluate.steering.cases import OPERATORS, draw_cases
from mathsim_utils.evaluate.steering.directions import SUBSPACES
from mathsim_utils.evaluate.steering.scores import (
    EXPERIMENT_NAMES,
    estimate_effect,
    estimate_probe_accuracy,
)
from mathsim_utils.report.display import show_cards, show_figure, show_paragraph, show_table
from mathsim_utils.report.formatting import format_decimal, format_percent, format_points
from mathsim_utils.report.plots.figures import plot_curves
from mathsim_utils.runs.run import Run

DIRECTION_LABELS = {
    "none": "no intervention",
    "class_means": "class means",
    "probe": "the probe's weights",
    "shuffled": "shuffled labels",
    "random": "random direction",
    "story": "another story",
    "operator_subspace": "operator subspace",
    "shuffled_subspace": "subspace of shuffled labels",
    "random_subspace": "random subspace",
}
CONTROLS = ("shuffled", "random", "story")
_PROBLEM_LABELS = {"steering": "one-operation", "steering_two_step": "two-operation"}


def plot_steering(effects: pd.DataFrame) -> Figure:
    """Plot the probe's accuracy beside the rate of the target operator, by layer.

    Args:
        effects: The table that `measure_steering` returns. Its one-operation problems are drawn.

    Returns:
        A figure with 95% bands, which includes each panel's baseline.
    """
    effects = effects[effects["operation_count"] == 1]
    unedited = effects[effects["direction"] == "none"]
    accuracy = estimate_probe_accuracy(effects)
    guessing = unedited.assign(prediction=unedited["operator"].mode()[0])
    reading = {
        "probe's accuracy": accuracy,
        "commonest operator": dict.fromkeys(
            accuracy, estimate_effect(guessing, unedited)["accuracy"]
        ),
    }
    steering = {}
    curves = effects[effects["direction"].isin(["class_means", "shuffled"])]
    for (name, strength), rows in curves.groupby(["direction", "strength"]):
        steering[f"{DIRECTION_LABELS[name]}, strength {strength:g}"] = {
            layer: estimate_effect(layer_rows, unedited)["target_rate"]
            for layer, layer_rows in rows.groupby("layer")
        }
    baseline = estimate_effect(unedited, unedited)["target_rate"]
    steering[DIRECTION_LABELS["none"]] = dict.fromkeys(accuracy, baseline)
    panels = {"The right operator is read": reading, "The target operator is written": steering}
    return plot_curves(
        "Does the model use the operator that a probe reads?", panels, ("layer", "problems")
    )


def can_write_operator(run: Run, experiment: str = "steering") -> bool:
    """Return whether the unedited model is shown to beat always writing the commonest operator."""
    lead = run.get_score(f"{experiment}_differences", "none_minus_commonest", "accuracy")
    return (lead.low or 0) > 0


def is_steered(run: Run, experiment: str = "steering") -> bool:
    """Return whether the class means raise the target's rate, and by more than every control."""
    changes = [run.get_score(experiment, "class_means", "target_rate_change")] + [
        run.get_score(f"{experiment}_differences", f"class_means_minus_{name}", "target_rate")
        for name in CONTROLS
    ]
    return all((change.low or 0) > 0 for change in changes)


def build_direction_table(run: Run, experiment: str) -> dict[str, dict[str, object]]:
    """Build a row for each direction, at the selected layer and strength."""
    return {
        DIRECTION_LABELS[name]: {
            "Writes the target": target_rate,
            "Writes the right operator": run.get_score(experiment, name, "accuracy"),
            "Damage": run.get_score(experiment, name, "damage_rate"),
            "Shift in log-odds": format_decimal(run.get_score(experiment, name, "log_odds_shift")),
        }
        for name, target_rate in run.get_scores_by_method(experiment, "target_rate").items()
        if name not in SUBSPACES
    }


def build_removal_table(run: Run, experiment: str) -> dict[str, dict[str, object]]:
    """Build a row for each removed subspace."""
    return {
        DIRECTION_LABELS[name]: {
            "Writes the right operator": run.get_score(experiment, name, "accuracy"),
            "Change, in points": format_points(run.get_score(experiment, name, "accuracy_change")),
        }
        for name in SUBSPACES
    }


def _describe_problems(run: Run) -> dict[str, str]:
    """Return the count and the kind of the tested problems, by experiment."""
    counts = {
        name: run.get_score(name, "none", "accuracy").asked for name in EXPERIMENT_NAMES.values()
    }
    return {name: f"{n} {_PROBLEM_LABELS[name]} problems" for name, n in counts.items() if n}


def show_example(split: Split) -> None:
    """Display the first test problem's prompt, with its right operator and its target."""
    case = draw_cases(split)[1][0]
    operator, target = OPERATORS[case.operator], OPERATORS[case.target]
    operators = f"The right operator is {operator}, and the target is {target}."
    show_cards([("The prompt", "".join(case.prompt)), ("The next token", operators)])


def show_layers(run: Run) -> None:
    """Display the probe's accuracy and the effect of steering, by layer."""
    figure = plot_steering(run.results["steering"].tables["steering_effects"])
    show_figure(figure, f"On {_describe_problems(run)['steering']}.", run, "steering")


def show_directions(run: Run) -> None:
    """Display each direction's effect at the selected layer and strength."""
    setting = run.results["steering"].metadata["steering_setting"]
    for experiment, problems in _describe_problems(run).items():
        caption = (
            f"{problems}, at layer {setting['layer']} and strength {setting['strength']:g}. "
            "The log-odds are those of the target against the right operator."
        )
        show_table(build_direction_table(run, experiment), caption)


def show_removal(run: Run) -> None:
    """Display the loss of accuracy when each subspace is removed."""
    for experiment, problems in _describe_problems(run).items():
        show_table(build_removal_table(run, experiment), f"Removing a subspace, on {problems}.")


def show_finding(run: Run) -> None:
    """Display the conclusion for each kind of problem that the unedited model can handle."""
    for experiment, problems in _describe_problems(run).items():
        accuracy = format_percent(run.get_score(experiment, "none", "accuracy"))
        guess = format_percent(run.get_score(f"{experiment}_reading", "commonest", "accuracy"))
        opening = (
            f"On {problems}, the unedited model writes the right operator for {accuracy}, "
            f"and the commonest operator is right for {guess}."
        )
        if not can_write_operator(run, experiment):
            show_paragraph(opening, "The model is not shown to do better, so we make no claim.")
            continue
        rates = run.get_scores_by_method(experiment, "target_rate")
        conclusion = "is" if is_steered(run, experiment) else "is not shown to be"
        show_paragraph(
            opening,
            f"The class means take the target's rate from {format_percent(rates['none'])} to "
            f"{format_percent(rates['class_means'])}, which {conclusion} above every control.",
        )
