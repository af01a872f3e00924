from hypothesis import given
from hypothesis import strategies as st

from mathsim_utils.data.split import draw_split


@given(st.integers(0, 10**6), st.integers(1, 400))
def test_draw_split_pairs_each_query_with_its_archetype(builtin, seed, limit):
    split, full_split = draw_split(builtin, seed, limit), draw_split(builtin, seed)
    assert [p.archetype for p in split.problems(split.kb)] == list(builtin.by_archetype)
    assert len(set(full_split.test)) == 375 and not set(full_split.test) & set(full_split.kb)
    assert list(split.test) == list(full_split.test[:limit]) and list(split.kb) == list(
        full_split.kb
    )
    for problem, partner in zip(
        split.problems(split.test), split.problems(split.partners), strict=True
    ):
        assert problem.archetype == partner.archetype
