"""Ranking the partner, ties, caching, and what a retriever is shown."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import ndcg_score

from mathsim_utils import (
    Cosine,
    MathsimError,
    draw_splits,
    evaluate_retriever,
    rank_partners,
)
from mathsim_utils.core.problems import Dataset, Problem
from mathsim_utils.data.split import draw_split
from mathsim_utils.evaluate.retrieval.ranking import compute_partner_ranks, rank_kb
from mathsim_utils.evaluate.retrieval.recall import estimate_recall
from mathsim_utils.retrieval.baselines import BM25
from tests.support.embeddings import draw_noise


def rank_by_cosine(splits, vectors):
    return rank_partners({"cosine": Cosine(vectors)}, splits)


@pytest.mark.slow
def test_rank_partners_scores_noise_at_chance_and_ties_last(builtin):
    splits, vectors = draw_splits(builtin, 20), draw_noise(builtin, 577)
    size = len(splits[0].kb)
    assert estimate_recall(rank_by_cosine(splits, vectors), 10).value == pytest.approx(
        10 / size, abs=0.01
    )
    for constant_vectors in (np.tile(vectors[0], (len(vectors), 1)), vectors * 0):
        assert set(rank_by_cosine(splits[:2], constant_vectors)["rank"]) == {size}
    vectors[splits[0].test[0], 0] = np.nan
    with pytest.raises(MathsimError, match="NaN"):
        rank_by_cosine(splits, vectors)


@pytest.mark.slow
@given(st.integers(0, 1000), st.sampled_from([3, 10**6]))
def test_rank_kb_is_consistent_with_sklearn_ndcg(builtin, seed, levels):
    split = draw_split(builtin, seed, 20)
    scores = np.random.default_rng(seed).integers(levels, size=split.relevance.shape) * 1.0
    ranking, kb = rank_kb(scores, split), split.problems(split.kb)
    gains = [
        [
            2
            if p.archetype == q.archetype
            else {*p.archetype} ^ {*q.archetype} <= {"size", "outcome"}
            for p in kb
        ]
        for q in split.problems(split.test)
    ]
    assert np.mean(ranking["ndcg"]) == pytest.approx(
        ndcg_score(gains, scores - np.array(gains) / 10, k=10)
    )
    assert ranking["rank"] == list(compute_partner_ranks(scores, split.partner_columns))
    for rank, top, partner in zip(
        ranking["rank"], ranking["top"], split.problems(split.partners), strict=True
    ):
        assert top.index(partner.id) == rank - 1 if rank <= 10 else partner.id not in top


def test_rank_partners_resumes_at_the_interrupted_split(builtin, empty_cache, monkeypatch, capsys):
    calls, splits, scores = [], draw_splits(builtin, 4, limit=5), BM25.scores

    def score_or_interrupt(self, queries, kb):
        calls.append(queries)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return scores(self, queries, kb)

    monkeypatch.setattr(BM25, "scores", score_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        rank_partners({"bm25": BM25()}, splits)
    resumed = rank_partners({"bm25": BM25()}, splits)
    assert len(calls) == 5 and "4 rankings" in capsys.readouterr().err
    monkeypatch.setenv("MATHSIM_CACHE", str(empty_cache / "another"))
    assert resumed.equals(rank_partners({"bm25": BM25()}, splits)) and len(calls) == 9


class WordOverlap:
    """A retriever from outside the package, with very small scores."""

    def __init__(self):
        self.calls = []

    def scores(self, queries, kb):
        self.calls.append((queries, kb))
        words = [set(text.split()) for text in kb]
        return [
            [len(set(query.split()) & kb_words) * 1e-12 for kb_words in words] for query in queries
        ]


@pytest.mark.slow
def test_evaluate_retriever_scores_it_beside_the_baselines(builtin):
    table = evaluate_retriever(retriever := WordOverlap(), builtin, splits=2, limit=60)
    assert list(table.index) == [
        "retriever",
        "tfidf",
        "bm25",
        "word_presence",
        "frequency",
        "word_probe",
        "chance",
    ]
    assert table.loc["frequency"].isna().all()
    assert {type(text) for pair in retriever.calls for texts in pair for text in texts} == {str}
    hits = []
    for split, (queries, kb) in zip(
        draw_splits(builtin, 2, limit=60), retriever.calls[:], strict=True
    ):
        for row, column in zip(retriever.scores(queries, kb), split.partner_columns, strict=True):
            hits.append(sum(score >= row[column] for score in row) <= 10)
    row_scores = table.loc["retriever"]
    assert (
        row_scores["recall_at_10_low"] < row_scores["recall_at_10"] == pytest.approx(np.mean(hits))
    )
    assert np.mean(hits) > table.loc["chance", "recall_at_10"]
    evaluate_retriever(retriever, builtin, splits=1, limit=2, annotated=True)
    queries, kb = retriever.calls[-1]
    assert [text.archetype for text in kb] == list(builtin.by_archetype) and type(queries[0]) is str


@pytest.mark.parametrize(
    ("partner", "other", "recall"),
    [
        (1 - 1e-12, 1 - 1e-9, 1),
        (np.float32(1), np.nextafter(np.float32(1), np.float32(0)), 1),
        (2**60 + 1, 2**60, 1),
        (np.inf, 1e308, 1),
        (True, False, 1),
        (1.0, 1.0, 0),
    ],
)
def test_evaluate_retriever_uses_only_the_order_of_scores(partner, other, recall):
    problems = tuple(Problem(str(n), f"{n % 12} p{n}", "1", (str(n % 12),)) for n in range(36))
    retriever = WordOverlap()
    retriever.scores = lambda queries, kb: [
        [partner if text.split()[0] == query.split()[0] else other for text in kb]
        for query in queries
    ]
    table = evaluate_retriever(retriever, Dataset("own", problems), splits=1)
    assert table.loc["retriever", ["recall_at_1", "recall_at_10"]].tolist() == [recall, recall]


def test_evaluate_retriever_rejects_a_dataset_without_labels():
    problems = tuple(Problem(str(n), f"What is {n} squared?", "1", ()) for n in range(9))
    with pytest.raises(MathsimError, match="has no labels"):
        evaluate_retriever(WordOverlap(), Dataset("own", problems))


@pytest.mark.parametrize(
    "scores", [np.zeros((290, 2)), np.full((2, 290), np.nan), None, [[0] * 290, [0] * 289]]
)
def test_evaluate_retriever_rejects_invalid_scores(builtin, scores):
    retriever = WordOverlap()
    retriever.scores = lambda queries, kb: scores
    with pytest.raises(MathsimError, match="retriever"):
        evaluate_retriever(retriever, builtin, splits=1, limit=2)


@pytest.mark.parametrize("annotated", [False, True])
def test_rank_partners_hides_labels_unless_annotated(builtin, annotated, empty_cache, monkeypatch):
    retriever = WordOverlap()
    monkeypatch.setattr(BM25, "scores", lambda _, *texts: np.array(retriever.scores(*texts)))
    rank_partners({"ours": BM25()}, draw_splits(builtin, 1, limit=3), annotated)
    [(queries, kb)] = retriever.calls
    assert {name for text in queries for name in vars(text)} == {"id"}
    assert {name for text in kb for name in vars(text)} == (
        {"id", "archetype"} if annotated else {"id"}
    )
