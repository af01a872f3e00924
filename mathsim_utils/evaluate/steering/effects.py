"""Measuring what an intervention on a problem's tokens does to the operator that a model writes."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from mathsim_utils.backends.local.backend import LocalBackend
from mathsim_utils.core import cache
from mathsim_utils.core.errors import MathsimError
from mathsim_utils.data.split import Split
from mathsim_utils.evaluate.steering.cases import OPERATORS, SteeringCase, draw_cases
from mathsim_utils.evaluate.steering.directions import DIRECTIONS, SUBSPACES, LayerDirections
from mathsim_utils.retrieval.states import Layers, resolve_layer_indices

if TYPE_CHECKING:
    from mathsim_utils.backends.local.interventions import Intervention, InterventionRunner

LAYERS = (0.25, 0.375, 0.5, 0.625, 0.75)
STRENGTHS = (1.0, 2.0)
MAX_TRAINING_CASES, MAX_SELECTION_CASES = 200, 48


class Condition(NamedTuple):
    """A direction at one layer and strength, a subspace that is removed at every layer, or `none`."""

    direction: str
    layer: int | None = None
    strength: float | None = None


def describe_steering(
    backend: LocalBackend, split: Split, layers: Layers = LAYERS, strengths: Any = STRENGTHS
) -> str:
    """Return the method's definition, which tells a custom method from the default."""
    digest = cache.compute_digest(backend.identity, split.digest)[:16]
    return f"Steering({digest}, layers={list(layers)}, strengths={list(map(float, strengths))})"


def _select_training_cases(split: Split) -> list[SteeringCase]:
    """Return at most `MAX_TRAINING_CASES` training cases, in a random order."""
    cases = draw_cases(split)[0]
    order = np.random.RandomState(split.seed).permutation(len(cases))
    return [cases[index] for index in order[:MAX_TRAINING_CASES]]


def get_steering_skip_reason(backend: LocalBackend, split: Split) -> str | None:
    """Return the reason why `backend` cannot be steered on `split`, or None if it can."""
    if backend.model.kind != "causal":
        return f"{backend.model.name} is not a decoder-only language model"
    if not any(problem.equation for problem in split.dataset.problems):
        return (
            f"{split.dataset.name} has no equations; name their column with --columns equation=NAME"
        )
    if not any(case.operation_count == 1 for case in draw_cases(split)[1]):
        return "no test problem outside the training families has an equation with one operation"
    cases = _select_training_cases(split)
    family_counts = [
        len({c.family for c in cases if c.operator == i}) for i in range(len(OPERATORS))
    ]
    if min(family_counts) < 2 or len({case.family for case in cases}) < len(OPERATORS):
        return (
            "the one-operation training problems must have 4 stories, and 2 for each of + - * /; "
            "lower --test-size"
        )
    return None


def _build_intervention(
    condition: Condition, cases: Sequence[SteeringCase], fits: Sequence[LayerDirections]
) -> "Intervention":
    name, layer, strength = condition
    # A case's draws depend on its id alone, so they are the same at every layer and strength.
    seeds = [int(cache.compute_digest(case.id)[:8], 16) for case in cases]
    draws = list(zip(cases, seeds, strict=True))
    if layer is not None:
        offsets = np.stack(
            [fits[layer].build_direction(name, c, np.random.RandomState(seed)) for c, seed in draws]
        )
        return {layer: (strength * offsets, offsets[:, None][:, :0])}
    intervention = {}
    for layer, fit in enumerate(fits if name in SUBSPACES else ()):
        bases = np.stack(
            [fit.build_subspace(name, c, np.random.RandomState(seed)) for c, seed in draws]
        )
        # The removed component is replaced by its training mean.
        intervention[layer] = np.einsum("nrd,nre,e->nd", bases, bases, fit.states.mean(0)), bases
    return intervention


def _run_conditions(
    runner: "InterventionRunner",
    cases: Sequence[SteeringCase],
    conditions: Sequence[Condition],
    fits: Sequence[LayerDirections],
    task: str,
) -> pd.DataFrame:
    """Return a row for each condition and case."""
    interventions = [_build_intervention(condition, cases, fits) for condition in conditions]
    scores = runner.predict([case.prompt for case in cases], interventions, task)
    return pd.DataFrame(
        {
            "id": case.id,
            "family": case.family,
            "operation_count": case.operation_count,
            "direction": condition.direction,
            "layer": condition.layer,
            "strength": condition.strength,
            "operator": OPERATORS[case.operator],
            "target": OPERATORS[case.target],
            "prediction": (*OPERATORS, "other")[row.argmax()],
            "log_odds": round(row[case.target] - row[case.operator], 4),
        }
        for condition, rows in zip(conditions, scores, strict=True)
        for case, row in zip(cases, rows, strict=True)
    )


def _select_condition(effects: pd.DataFrame) -> tuple[int, float]:
    """Return the layer and strength at which the target most outnumbers each other wrong operator.

    An intervention that only breaks the model raises all wrong operators alike, and gains nothing.
    """
    is_target = effects["prediction"] == effects["target"]
    is_wrong = effects["prediction"].isin(OPERATORS) & (
        effects["prediction"] != effects["operator"]
    )
    gains = effects.assign(gain=is_target - (is_wrong & ~is_target) / (len(OPERATORS) - 2))
    means = gains.groupby(["layer", "strength"])[["gain", "log_odds"]].mean()
    layer, strength = means.sort_values(["gain", "log_odds"]).index[-1]
    return int(layer), float(strength)


def measure_steering(
    model: str | Path | LocalBackend,
    split: Split,
    layers: Layers = LAYERS,
    strengths: Sequence[float] = STRENGTHS,
    count: int = 100,
    **options: Any,
) -> pd.DataFrame:
    """Edit the hidden states of each problem's tokens, and record the operator that `model` writes.

    Args:
        model: The name or directory of a decoder-only model.
        split: A split of a dataset with equations. The directions are fitted, and the layer and
            strength are selected, on its training problems.
        layers: The layers at whose input a direction is added, as indices or shares of the depth.
        strengths: The multiples of the distance between two operators' mean states that are added.
        count: The most test problems with one operation, and also with two.
        **options: `device`, `dtype`, `batch_size` and `revision`, as for `mathsim run`.

    Returns:
        A row for each test problem and condition. docs/steering.md describes the columns.

    Raises:
        MathsimError: If an argument is invalid, or the model or the split does not suit the task.
    """
    from mathsim_utils.backends.local.interventions import InterventionRunner

    if not isinstance(split, Split):
        raise MathsimError(
            f"measure_steering: split must be a Split, got {type(split).__name__}; "
            "pass draw_splits(...)[0]"
        )
    layers, strengths = (v if np.ndim(v) else [v] for v in (layers, strengths))  # type: ignore
    if type(count) is not int or count < 1:
        raise MathsimError(f"measure_steering: count must be a positive integer, got {count!r}")
    if not len(strengths) or not all(
        isinstance(s, int | float) and np.isfinite(s) for s in strengths
    ):
        raise MathsimError(f"measure_steering: strengths must be numbers, got {strengths!r}")
    if not isinstance(model, LocalBackend):
        model = LocalBackend.from_model(str(model), **options)
    if reason := get_steering_skip_reason(model, split):
        raise MathsimError(f"measure_steering: {reason}")

    runner = InterventionRunner(model, [f" {operator}" for operator in OPERATORS])
    layer_indices = resolve_layer_indices(layers, runner.layer_count + 1)
    if not layer_indices or runner.layer_count in layer_indices:
        raise MathsimError(
            f"measure_steering: layers must be below {runner.layer_count}, got {layers!r}"
        )
    training_cases, test_cases = _select_training_cases(split), draw_cases(split)[1]
    states = runner.compute_states([case.prompt for case in training_cases])
    fits = [LayerDirections(layer_states, training_cases) for layer_states in states.swapaxes(0, 1)]

    grid = list(product(layer_indices, dict.fromkeys(map(float, strengths))))
    class_means = [Condition("class_means", *setting) for setting in grid]
    selected = _select_condition(
        _run_conditions(
            runner, training_cases[:MAX_SELECTION_CASES], class_means, fits, "Selecting"
        )
    )
    main_conditions = [Condition("none"), *(Condition(name, *selected) for name in DIRECTIONS)]
    main_conditions += map(Condition, SUBSPACES)
    curves = [*class_means, *(Condition("shuffled", *setting) for setting in grid)]

    tables = []
    for operation_count, conditions in ((1, main_conditions + curves), (2, main_conditions)):
        if cases := [c for c in test_cases if c.operation_count == operation_count][:count]:
            table = _run_conditions(
                runner, cases, list(dict.fromkeys(conditions)), fits, "Steering"
            )
            test_states = runner.compute_states([case.prompt for case in cases])
            for layer in layer_indices:
                readings = fits[layer].probe.predict(test_states[:, layer])
                by_id = {c.id: OPERATORS[i] for c, i in zip(cases, readings, strict=True)}
                table.loc[table["layer"] == layer, "probe_prediction"] = table["id"].map(by_id)
            tables.append(table)
    effects = pd.concat(tables, ignore_index=True)
    is_selected = (effects["layer"] == selected[0]) & (effects["strength"] == selected[1])
    effects["is_selected"] = is_selected | effects["layer"].isna()
    effects.attrs["definition"] = describe_steering(model, split, layers, strengths)
    effects.attrs["training_count"] = len(training_cases)
    return effects
