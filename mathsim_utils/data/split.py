"""The knowledge base, the test set, and what is left to train on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mathsim_utils.core import cache
from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.problems import Dataset, Problem
from mathsim_utils.core.settings import TEST_SIZE, Settings
from mathsim_utils.data.leakage import filter_leakage

MIN_POOL_SIZE = 20
MAX_SPLITS = 1_000
POOL_TOO_SMALL_MESSAGE = (
    "too few labelled problems are left outside the test set and the KB to train on; "
    "hold out fewer with --test-size N, or test_size=N in Python"
)
# The same mathematics can be written with or without these.
OPTIONAL_PREDICATES = {"size", "outcome"}


def _find_usable_indices(dataset: Dataset) -> np.ndarray:
    """Return the indices of the labelled problems, or of all if the dataset has no labels."""
    return np.flatnonzero([p.is_labelled or not dataset.has_labels for p in dataset.problems])


@dataclass(frozen=True, eq=False)
class Split:
    """A KB and a test set, as indices into `dataset.problems`.

    `kb[i]` is the one problem of the i-th archetype. A dataset without labels has an empty KB.
    """

    dataset: Dataset
    seed: int
    kb: np.ndarray
    test: np.ndarray
    held_out: np.ndarray  # the test set before any limit

    @cached_property
    def partner_columns(self) -> np.ndarray:
        """Return, for each test problem, the index within `kb` of its partner."""
        columns = {problem.archetype: index for index, problem in enumerate(self.problems(self.kb))}
        return np.array(
            [columns[p.archetype] for p in self.problems(self.test) if columns], dtype=int
        )

    @property
    def partners(self) -> np.ndarray:
        """Return, for each test problem, the dataset index of its partner."""
        return self.kb[self.partner_columns]

    @cached_property
    def relevance(self) -> np.ndarray:
        """Return a (test, KB) array: 2 for the partner, 1 for an equivalent archetype, else 0."""
        ignored = OPTIONAL_PREDICATES if self.dataset.label_kind == "programs" else set()
        class_ids: dict[frozenset[str], int] = {}
        classes = np.array(
            [
                class_ids.setdefault(frozenset(problem.archetype) - ignored, len(class_ids))
                for problem in self.problems(self.kb)
            ]
        )
        partners = self.partner_columns[:, None]
        is_equivalent = classes == classes[partners]
        return is_equivalent.astype(np.int8) + (np.arange(len(classes)) == partners)

    @cached_property
    def digest(self) -> str:
        """Return a cache key for the split and for the leakage filter's version."""
        return cache.make_key("leakage", self.dataset.digest, self.kb, self.test, self.held_out)

    def problems(self, positions: np.ndarray) -> list[Problem]:
        """Look up problems by their indices in the dataset.

        Args:
            positions: Indices, such as `split.kb` or `split.partners`.

        Returns:
            The problems, in the same order.
        """
        return [self.dataset.problems[index] for index in positions]

    @property
    def queries(self) -> list[Problem]:
        """Return the test problems."""
        return self.problems(self.test)

    def get_pool_indices(self, source: Dataset | None = None) -> np.ndarray:
        """Return the indices of the usable problems that pass the leakage filter.

        They index `source`, or by default the split's own dataset. There are none without texts,
        since nothing could then be filtered or learned.
        """
        excluded = np.concatenate([self.held_out, self.kb])
        candidates = _find_usable_indices(source or self.dataset)
        if not source:
            candidates = np.setdiff1d(candidates, excluded)
        if not len(candidates) or not self.dataset.has_texts:
            return candidates[:0]
        return np.intersect1d(filter_leakage(self.dataset, excluded, source), candidates)

    @cached_property
    def pool(self) -> list[Problem]:
        """Return the problems that may be used to train, to choose settings, or as examples."""
        return self.problems(self.get_pool_indices())


def can_train(pool: Sequence[Problem]) -> bool:
    """Return whether `pool` is large enough, with several archetypes of which one repeats."""
    archetypes = {problem.archetype for problem in pool}
    return len(pool) >= MIN_POOL_SIZE and 1 < len(archetypes) < len(pool)


def _shuffle_groups(dataset: Dataset, rng: np.random.RandomState) -> np.ndarray:
    """Return all indices, with the groups shuffled and each original just before its variants."""
    random_ranks = rng.permutation(len(dataset.problems))
    group_ranks = dict(zip(dataset.by_id, random_ranks, strict=True))
    keys = [
        # A group that has no original takes the rank of its first variant.
        (group_ranks.setdefault(dataset.get_group_id(problem), rank), bool(problem.variant_of))
        for problem, rank in zip(dataset.problems, random_ranks, strict=True)
    ]
    return np.array(sorted(range(len(keys)), key=keys.__getitem__))


def draw_split(
    dataset: Dataset, seed: int = 0, limit: int | None = None, test_size: int = TEST_SIZE
) -> Split:
    """Draw a KB and `test_size` held-out problems, of which the first `limit` are tested."""
    # RandomState's streams are frozen, so a seed gives the same split under every NumPy.
    rng = np.random.RandomState(seed)
    groups = dataset.by_archetype.values()
    kb = np.array([group[rng.randint(len(group))] for group in groups], dtype=int)
    candidates = np.setdiff1d(_find_usable_indices(dataset), kb)
    if not len(candidates):
        raise MathsimError(
            f"no two problems of {dataset.name} share an archetype, so none can be tested"
        )
    if dataset.has_variants and not dataset.has_labels:
        held_out = _shuffle_groups(dataset, rng)  # all are tested, and a limit keeps groups intact
    else:
        held_out = rng.permutation(candidates)[:test_size]
    return Split(dataset, seed, kb, held_out[:limit], held_out)


def draw_splits(
    problems: Dataset,
    count: int = 10,
    seed: int = 0,
    test_size: int = TEST_SIZE,
    limit: int | None = None,
) -> list[Split]:
    """Draw several random splits of a dataset into a KB, a test set and a training pool.

    Args:
        problems: A dataset from `load_dataset`.
        count: The number of splits, from 1 to 1,000.
        seed: The first split's seed. Each further split takes the next integer.
        test_size: How many problems each split holds out.
        limit: How many of those are tested. The remainder stay held out.

    Returns:
        The splits, in the order of their seeds.

    Raises:
        MathsimError: If an argument is out of range, or no two problems share an archetype.
    """
    if not isinstance(problems, Dataset):
        raise MathsimError(
            "draw_splits: problems must be a Dataset from load_dataset, "
            f"got {type(problems).__name__}"
        )
    if type(count) is not int or not 1 <= count <= MAX_SPLITS:
        raise MathsimError(f"the count of splits must be an integer from 1 to 1,000, got {count!r}")
    Settings(seed=seed, limit=limit, test_size=test_size)  # checks their ranges
    return [draw_split(problems, seed + offset, limit, test_size) for offset in range(count)]
