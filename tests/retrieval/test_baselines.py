"""The lexical baselines, frequency and the word probe."""

import itertools

import numpy as np
import pytest

from mathsim_utils import (
    baselines,
    draw_splits,
    rank_partners,
)
from mathsim_utils.core.problems import Dataset, Problem
from mathsim_utils.evaluate.retrieval.recall import estimate_recall, group_by_method
from mathsim_utils.retrieval.baselines import LEXICAL, WordProbe


@pytest.mark.slow
def test_baselines_reproduce_their_recall_on_nlp4plp(nlp4plp):
    ranks = group_by_method(rank_partners(baselines(probe=False), draw_splits(nlp4plp, 20)))
    expected = {"tfidf": 0.169, "bm25": 0.192, "word_presence": 0.204, "frequency": 0.407}
    assert {name: estimate_recall(r, 10).value for name, r in ranks.items()} == pytest.approx(
        expected, abs=0.02
    )
    assert estimate_recall(ranks["frequency"], 10, macro=True).value == pytest.approx(
        0.11, abs=0.02
    )


@pytest.mark.slow
def test_frequency_is_omitted_with_equal_counts_or_an_empty_pool(builtin):
    small_dataset = Dataset(
        "few", tuple(Problem(str(n), "? 1", "1", (str(n % 3),)) for n in range(10))
    )
    for dataset in (builtin, small_dataset):
        ranks = rank_partners(baselines(probe=False), draw_splits(dataset, 1))
        assert set(ranks["method"]) == set(LEXICAL)
    assert set(ranks["rank"]) == {3}


def test_word_probe_masks_numbers_and_separates_the_question():
    retriever = WordProbe()
    texts = ["Add 3 and 4. Sum?", "Halve it. How much?"] * 3 + ["A rare word"]
    retriever.fit([Problem(str(n), text, "1", (text,)) for n, text in enumerate(texts)])
    original, renumbered, moved, rare = retriever.features(
        [texts[0], "Add 1.5 and 2,000. Sum?", "Sum? Add 3 and 4.", texts[-1]]
    )
    assert original.any() and (original == renumbered).all() and not rare.any()
    assert (moved <= original).all() and moved.sum() < original.sum()


def test_word_probe_breaks_vocabulary_ties_alphabetically(monkeypatch):
    """An unstable sort would keep other words on another processor."""
    monkeypatch.setattr("mathsim_utils.retrieval.baselines.MAX_VOCABULARY_SIZE", 150)
    words = ["".join(letters) for letters in itertools.product("abcdefg", repeat=3)][:300]
    texts = words * 3 + words[::6]
    retriever = WordProbe()
    retriever.fit([Problem(str(n), text, "1", (str(n % 2),)) for n, text in enumerate(texts)])
    vocabulary = np.array(words)[retriever.features(words).any(axis=1)]
    assert set(vocabulary) == {*words[::6], *words[:60]}


def test_word_probe_scores_an_annotated_pool():
    pool = [
        Problem(str(n), f"{('add', 'halve')[n % 2]} {n}", "1", (str(n % 2),)) for n in range(30)
    ]
    retriever = WordProbe()
    retriever.fit(pool)
    scores = retriever.scores(["add 99", "halve 99"], [p.as_text(annotated=True) for p in pool])
    assert [pool[index].archetype for index in scores.argmax(axis=1)] == [("0",), ("1",)]
