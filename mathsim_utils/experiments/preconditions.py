"""Preconditions that several phases share. Each returns the reason to skip a phase, or None."""

from mathsim_utils.experiments.inputs import ExperimentInputs
from mathsim_utils.grading.grader import is_gradable


def check_labels(inputs: ExperimentInputs) -> str | None:
    """Check that the dataset has archetype labels."""
    if inputs.dataset.has_labels:
        return None
    return (
        f"{inputs.dataset.name} has no labels that say which problems are alike; "
        "name their column with --columns archetype=NAME or equation=NAME"
    )


def check_solver(inputs: ExperimentInputs) -> str | None:
    """Check that weights, a server or a file supplies replies."""
    if inputs.base_solver:
        return None
    name = inputs.settings.model_name
    if inputs.local_backend:
        return f"{name} is an encoder, which cannot generate replies; give a --model that can"
    return f"there are no replies of {name}; give --replies, --endpoint or its weights as --model"


def check_gold_answers(inputs: ExperimentInputs) -> str | None:
    """Check that at least one test problem can be graded."""
    if inputs.base_solver and inputs.base_solver.has_verdicts:
        return None
    if any(is_gradable(problem.answer) for problem in inputs.split.queries):
        return None
    return "no test problem has a gold answer that can be parsed"


def check_embedder(inputs: ExperimentInputs) -> str | None:
    """Check that the problems have texts, and that weights, a server or a file embeds them."""
    if not inputs.dataset.has_texts:
        return f"{inputs.dataset.name} has problems without a text, which cannot be embedded"
    if inputs.states.source:
        return None
    return (
        f"there are no embeddings of {inputs.settings.model_name}; "
        "give --embeddings-model, --embeddings-endpoint or --embeddings"
    )
