import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mathsim_utils.retrieval.search_methods import NUMBER_WEIGHT, WordingSearch, extract_numbers


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Six payments of $350 follow $1,350.00 upfront.", {6, 350, 1350}),
        ("Twenty-five pens cost two hundred and six dollars, or .5 each.", {25, 206, 0.5}),
        ("Sort 3,14,15 and 2.50.", {3, 14, 15, 2.5}),
        ("Someone often weighs stones.", set()),
    ],
)
def test_extract_numbers_reads_digits_and_words(text, expected):
    assert extract_numbers(text) == expected


@given(st.lists(st.sampled_from([*"0159.,- a٣²ſİ", "six", "ſix", "hundred", " and "])).map("".join))
def test_extract_numbers_accepts_malformed_numbers(text):
    assert all(number >= 0 for number in extract_numbers(text))


number_sets = st.lists(st.sets(st.integers(2, 9), max_size=4), min_size=1, max_size=4)


@given(number_sets, number_sets)
def test_wording_search_adds_the_dice_coefficient_of_the_numbers(query_sets, bank_sets):
    queries, bank = ([" and ".join(map(str, s)) for s in sets] for sets in (query_sets, bank_sets))
    search, cosine = WordingSearch(bank), 0.6
    cosines = np.full((len(queries), len(bank)), cosine, np.float32)
    overlaps = [
        [2 * len(a & b) / (len(a) + len(b)) if a or b else cosine for b in bank_sets]
        for a in query_sets
    ]
    expected = NUMBER_WEIGHT * np.array(overlaps) + (1 - NUMBER_WEIGHT) * cosine
    assert search.compute_scores(search.encode_queries(queries), cosines) == pytest.approx(expected)
