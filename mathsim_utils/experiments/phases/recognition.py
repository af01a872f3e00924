"""The phase `recognition`: asking the model which of two problems is like a third."""

from mathsim_utils.evaluate.retrieval.scorers import score_recognition
from mathsim_utils.evaluate.retrieval.triplet_scoring import draw_triplets
from mathsim_utils.experiments.experiment import (
    Experiment,
    SummaryPath,
    TerminalRow,
    build_metric_paths,
)
from mathsim_utils.experiments.inputs import ExperimentInputs
from mathsim_utils.experiments.methods import build_cosine, build_probe, get_solver
from mathsim_utils.experiments.preconditions import check_labels, check_solver

_METHOD_KEYS = {"model": "embedding"}


def check_hard_negatives(inputs: ExperimentInputs) -> str | None:
    """Check that at least one triplet can be drawn."""
    if draw_triplets(inputs.split, "shared words"):
        return None
    return "no test problem has a hard negative in the KB"


RECOGNITION = Experiment(
    name="recognition",
    notebook="09_recognition",
    scorer=score_recognition,
    default_methods={
        "asked": get_solver,
        "asked_easy": get_solver,
        "model": build_cosine,
        "probe": build_probe,
    },
    versions=("leakage", "triplets", "asking"),
    recorded_flags=("ask",),
    summary_paths=(
        *build_metric_paths(
            "recognition", "recognition/", "asked", ["when_answered", "chose_first"]
        ),
        SummaryPath("recognition", "recognition/*", metric="accuracy", method_keys=_METHOD_KEYS),
        SummaryPath(
            "asked_minus", "recognition/asked_minus/*", metric="accuracy", method_keys=_METHOD_KEYS
        ),
        SummaryPath("by_position", "recognition/by_position/*", metric="accuracy"),
    ),
    nullable_keys=("recognition/embedding", "recognition/probe", "recognition/word_probe"),
    terminal_rows=(TerminalRow("Recognition: {method}", "recognition", "accuracy"),),
    publishable_tables=("triplets",),
    reply_tables=("triplet_replies",),
    enabled_by="ask",
    preconditions=(check_labels, check_solver, check_hard_negatives),
    relative_duration=300,
)

EXPERIMENTS = (RECOGNITION,)
