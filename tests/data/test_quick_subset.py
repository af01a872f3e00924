import pytest

from mathsim_utils.data.quick_subset import (
    SUBSET_KB_SIZE,
    SUBSET_POOL_SIZE,
    SUBSET_TEST_SIZE,
    sample_split,
)
from mathsim_utils.data.split import MIN_POOL_SIZE, draw_split


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_sample_split_preserves_roles(builtin, seed):
    full_split = draw_split(builtin, seed)
    sample = sample_split(full_split)
    assert sample.problems(sample.test) == full_split.problems(full_split.test[:SUBSET_TEST_SIZE])
    assert sample.problems(sample.partners) == full_split.problems(
        full_split.partners[:SUBSET_TEST_SIZE]
    )
    assert [p.archetype for p in sample.problems(sample.kb)] == list(sample.dataset.by_archetype)
    assert (
        len(sample.kb) == SUBSET_KB_SIZE and MIN_POOL_SIZE <= len(sample.pool) <= SUBSET_POOL_SIZE
    )
    assert set(sample.pool) <= set(full_split.pool)
