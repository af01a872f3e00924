"""The default methods that several experiments share, and their keys in `summary.json`."""

from mathsim_utils.evaluate.solving.solver import Solver
from mathsim_utils.experiments.inputs import ExperimentInputs
from mathsim_utils.retrieval.probe import Probe
from mathsim_utils.retrieval.retrievers import Cosine

# The methods whose key in summary.json differs from their name.
METHOD_KEYS = {
    "chosen_layer": "chosen setting",
    "word_probe": "probe on words",
    "shuffled": "shuffled labels",
    "probe_text_only": "probe, text only",
    "probe_annotated_kb": "probe, annotated KB",
    "shuffled_text_only": "shuffled labels, text only",
    "shuffled_annotated_kb": "shuffled labels, annotated KB",
    "worked_solution": "worked solution",
    "problem_text": "problem text",
    "another_story": "another story",
    "other_numbers": "other numbers",
}


def get_solver(inputs: ExperimentInputs) -> Solver | None:
    """Return the run's solver."""
    return inputs.base_solver


def build_cosine(inputs: ExperimentInputs) -> Cosine:
    """Build retrieval by the cosine of the model's default embedding."""
    return Cosine(inputs.states.vectors())


def build_probe(inputs: ExperimentInputs) -> Probe:
    """Build the probe on the default layers and poolings."""
    return Probe(inputs.states)


def build_multi_layer_probe(inputs: ExperimentInputs) -> Probe:
    """Build the multi-layer probe, which is also trained on any generated problems."""
    return Probe.multi_layer(inputs.states, extra=inputs.generated)
