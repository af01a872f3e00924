"""The subset of a split that a quick run uses."""

import numpy as np

from mathsim_utils.core.problems import Dataset
from mathsim_utils.data.generator.problem_ids import is_easy
from mathsim_utils.data.split import Split

SUBSET_TEST_SIZE, SUBSET_KB_SIZE, SUBSET_POOL_SIZE = 64, 100, 200


def sample_split(split: Split) -> Split:
    """Sample test problems, their partners, further KB problems and part of the training pool.

    Test problems of a generated set's easy tier come first, so that a small model solves some.
    Each problem keeps its role, so the full run finds its replies and states in the cache.
    """
    problems, rng = split.dataset.problems, np.random.RandomState(split.seed)
    easy_first = np.argsort([not is_easy(problems[index]) for index in split.test], kind="stable")
    rows = easy_first[:SUBSET_TEST_SIZE]
    test = split.test[rows]
    partners = split.partners[rows].tolist() if len(split.kb) else []
    partners_first = dict.fromkeys([*partners, *rng.permutation(split.kb)])
    kb = split.kb[np.isin(split.kb, list(partners_first)[:SUBSET_KB_SIZE])]
    archetypes = {problems[index].archetype for index in (*kb, *test)}
    pool = [
        index
        for index in rng.permutation(split.get_pool_indices())
        if problems[index].archetype in archetypes
    ]
    retained = np.unique([*test, *kb, *pool[:SUBSET_POOL_SIZE]])
    sample = Dataset(f"{split.dataset.name} sample", tuple(split.problems(retained)))
    test = np.searchsorted(retained, test)
    return Split(sample, split.seed, np.searchsorted(retained, kb), test, test)


def describe_sample(sample: Split) -> str:
    """Return the sentences that tell a reader how `sample_split` chose `sample`."""
    test_count = len(sample.test)
    text = f"It takes the first {test_count} problems of the full test set"
    if easy_count := sum(map(is_easy, sample.problems(sample.test))):
        text = (
            f"Of its {test_count} test problems, {easy_count} are from the dataset's easy tier, such as "
            "one draw or one roll. "
            "We take those first so that a small model solves some, which makes accuracy "
            "higher than in a full run"
        )
    if len(sample.kb):
        text += f". Its KB has only {len(sample.kb)} problems, and a smaller KB makes recall higher"
    return f"{text}."
