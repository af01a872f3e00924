"""What a retriever may be trained on, when several datasets each hold some problems out."""

from collections.abc import Sequence

import numpy as np

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.problems import Dataset, Problem
from mathsim_utils.core.settings import TEST_SIZE
from mathsim_utils.data.datasets import load_dataset
from mathsim_utils.data.generator.build_dataset import generate_unconfirmed
from mathsim_utils.data.leakage import filter_leakage
from mathsim_utils.data.split import draw_split

# A dataset that comes with a test set of its own holds out all of that, in place of a split.
TEST_SETS = {"gsm8k-train": "gsm8k"}
# The leakage filter leaves few of builtin-2's problems, so its generator writes more.
GENERATED_DATASET, GENERATED_SEED, GENERATED_SIZE = "builtin-2", 3, 3_000


def _get_held_out(
    name: str, dataset: Dataset, seed: int, test_size: int
) -> tuple[Dataset, np.ndarray]:
    """Return the dataset that holds the problems to keep out of training, and their indices."""
    if name in TEST_SETS:
        test_set = load_dataset(TEST_SETS[name])
        return test_set, np.arange(len(test_set.problems))
    split = draw_split(dataset, seed, test_size=test_size)
    return dataset, np.concatenate([split.held_out, split.kb])


def _filter_against_held_out(
    held_out_sets: list[tuple[Dataset, np.ndarray]], dataset: Dataset
) -> tuple[Problem, ...]:
    """Return the labelled problems of `dataset` that pass the leakage filter of every set."""
    retained = np.flatnonzero([problem.is_labelled for problem in dataset.problems])
    for held_out_dataset, indices in held_out_sets:
        source = None if held_out_dataset is dataset else dataset
        retained = np.intersect1d(retained, filter_leakage(held_out_dataset, indices, source))
    return tuple(dataset.problems[index] for index in retained)


def build_training_sets(
    names: Sequence[str], columns: str | None, seed: int, test_size: int | None = TEST_SIZE
) -> dict[str, Dataset]:
    """Return each named dataset's labelled problems that resemble no dataset's held-out ones.

    With no `test_size`, nothing is held out.
    """
    datasets = {name: load_dataset(name, columns) for name in names}
    for dataset in datasets.values():
        if not dataset.has_labels:
            raise MathsimError(
                f"{dataset.name} has no labels to train a retriever on; name a column of them, "
                "as in --columns archetype=Type or --columns equation=Equation"
            )
    held_out_sets = []
    if test_size is not None:
        held_out_sets = [
            _get_held_out(name, dataset, seed, test_size) for name, dataset in datasets.items()
        ]
    training_sets = {}
    for name, dataset in datasets.items():
        retained = _filter_against_held_out(held_out_sets, dataset)
        if name == GENERATED_DATASET:
            retained += _filter_against_held_out(
                held_out_sets, generate_unconfirmed(GENERATED_SEED, GENERATED_SIZE)
            )
        training_sets[name] = Dataset(dataset.name, retained)
        if not 1 < len(training_sets[name].by_archetype) < len(retained):
            advice = " beside the held-out ones (hold out fewer with --test-size N)"
            raise MathsimError(
                f"{dataset.name} leaves {len(retained)} problems{advice if held_out_sets else ''}; "
                "a retriever needs two of one archetype and one of another"
            )
    return training_sets
