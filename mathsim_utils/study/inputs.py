"""Loading the `ExperimentInputs` that a notebook's or a command's parameters name."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mathsim_utils.backends.precomputed import PrecomputedBackend
from mathsim_utils.core.settings import Settings
from mathsim_utils.data.outputs.loaders import check_ids
from mathsim_utils.data.quick_subset import sample_split
from mathsim_utils.data.split import draw_split
from mathsim_utils.evaluate.retrieval.triplet_scoring import draw_triplets
from mathsim_utils.evaluate.solving.attempts import assign_roles
from mathsim_utils.evaluate.solving.breakdowns import validate_group_columns
from mathsim_utils.experiments.inputs import ExperimentInputs
from mathsim_utils.study import backend_factory


def load_inputs(parameters: Mapping[str, Any]) -> ExperimentInputs:
    """Load the datasets, draw the split and validate the user's files, without loading weights."""
    settings = Settings.from_parameters(parameters)
    dataset = backend_factory.load_main_dataset(settings)
    full_split = draw_split(dataset, settings.seed, settings.limit, settings.test_size)
    split = sample_split(full_split) if settings.quick else full_split
    transfer = backend_factory.load_transfer_dataset(settings, dataset)
    local_backend = backend_factory.resolve_local_backend(settings)
    solver = backend_factory.create_solver(settings, local_backend, dataset)
    states = backend_factory.create_hidden_states(settings, local_backend, dataset)
    states = replace(states, dataset=split.dataset)
    inputs = ExperimentInputs(settings, split, full_split, transfer, local_backend, solver, states)

    # Each of these raises for bad input now, and not after hours of generation.
    if states.training:
        states.training.check_no_overlap(
            full_split.problems(full_split.held_out), full_split.problems(full_split.kb)
        )
    find_unknown_ids(inputs)
    validate_group_columns(split.dataset, settings.group_columns)
    if settings.triplets:
        draw_triplets(settings.triplets)
    return inputs


def find_unknown_ids(inputs: ExperimentInputs) -> list[str]:
    """Return the ids in the files of replies and embeddings that the dataset does not have.

    Raises:
        MathsimError: If a file lacks an id that the run needs.
    """
    dataset = inputs.dataset
    other_problems = dataset.problems if inputs.settings.solve_all else ()
    has_verdicts = bool(inputs.base_solver and inputs.base_solver.has_verdicts)
    solved_problems = list(assign_roles(inputs.split, 0, other_problems, has_verdicts))
    if dataset.has_variants and not dataset.has_labels:
        # A harness solves GSM-Plus or GSM-Symbolic without the originals.
        solved_problems = [problem for problem in solved_problems if problem.variant_of]
    unknown_ids: set[str] = set()
    for role, backend in inputs.backends.items():
        if isinstance(backend, PrecomputedBackend):
            problems = solved_problems if role == "replies" else dataset.problems
            required_ids = [problem.id for problem in problems]
            unknown_ids.update(
                check_ids(
                    backend.path, backend.sample_counts, required_ids, inputs.full_split.dataset
                )
            )
    return sorted(unknown_ids)
