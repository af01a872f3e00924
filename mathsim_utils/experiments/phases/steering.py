"""The phase `steering`: whether the model uses the operator that a probe reads."""

from mathsim_utils.backends.local.backend import LocalBackend
from mathsim_utils.core import cache
from mathsim_utils.evaluate.steering.effects import describe_steering, get_steering_skip_reason
from mathsim_utils.evaluate.steering.scores import score_steering
from mathsim_utils.experiments.experiment import Experiment, SummaryPath, TerminalRow
from mathsim_utils.experiments.inputs import ExperimentInputs


def check_steerable(inputs: ExperimentInputs) -> str | None:
    """Check that the run's model has local weights, and that the split suits the task."""
    backend = inputs.backends.get("replies")
    if not isinstance(backend, LocalBackend):
        return (
            "steering edits a generating model's hidden states, so it needs that model's weights "
            "as --model, without --endpoint or --replies"
        )
    return get_steering_skip_reason(backend, inputs.split)


def _compute_equations_digest(inputs: ExperimentInputs) -> str:
    return cache.compute_digest([problem.equation for problem in inputs.dataset.problems])


def _describe_default(inputs: ExperimentInputs) -> str | None:
    return describe_steering(inputs.local_backend, inputs.split) if inputs.local_backend else None


STEERING = Experiment(
    name="steering",
    notebook="11_steering",
    scorer=score_steering,
    default_methods={"steering": _describe_default},
    versions=("leakage", "steering"),
    digests={"equations_digest": _compute_equations_digest},
    recorded_flags=("steer",),
    summary_paths=(
        SummaryPath("steering", "steering/*/**"),
        SummaryPath("steering_two_step", "steering_two_step/*/**"),
    ),
    terminal_rows=(
        TerminalRow("Writes the right operator, unedited", "steering", "accuracy", "none"),
        TerminalRow("Writes the target, unedited", "steering", "target_rate", "none"),
        TerminalRow("Writes the target, by class means", "steering", "target_rate", "class_means"),
        TerminalRow("Writes the target, by shuffled labels", "steering", "target_rate", "shuffled"),
    ),
    publishable_tables=("steering_effects",),
    enabled_by="steer",
    preconditions=(check_steerable,),
    notebook_parameters=("layers", "strengths"),
    relative_duration=300,
)

EXPERIMENTS = (STEERING,)
