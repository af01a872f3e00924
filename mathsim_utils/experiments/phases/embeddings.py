"""The phase `embeddings`: a projection of the problems, and recall at every layer."""

from typing import Any

from mathsim_utils.evaluate.results import Result
from mathsim_utils.experiments.experiment import Experiment
from mathsim_utils.experiments.inputs import ExperimentInputs
from mathsim_utils.experiments.methods import build_cosine
from mathsim_utils.experiments.preconditions import check_embedder
from mathsim_utils.retrieval.retrievers import Cosine
from mathsim_utils.retrieval.states import Vectors


def describe_vectors(vectors: Vectors) -> Result:
    """Build a result that has no scores, and records the definition of the projected vectors."""
    return Result(name="embeddings", methods={"model": repr(Cosine(vectors))})


def describe_truncation(inputs: ExperimentInputs) -> dict[str, Any]:
    """List the problems that exceed the model's context, under `embedded_in_part`."""
    indices = inputs.states.embeddings.truncated_indices
    return {"embedded_in_part": [inputs.dataset.problems[index].id for index in indices]}


EMBEDDINGS = Experiment(
    name="embeddings",
    notebook="04_embeddings",
    scorer=describe_vectors,
    default_methods={"model": build_cosine},
    describe_inputs=describe_truncation,
    preconditions=(check_embedder,),
    runs_once=True,
    notebook_parameters=("layers", "pooling"),
    relative_duration=40,
)

EXPERIMENTS = (EMBEDDINGS,)
