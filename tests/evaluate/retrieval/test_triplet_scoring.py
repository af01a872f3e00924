"""Drawing triplets, and judging them with retrievers."""

import numpy as np
import pytest

from mathsim_utils import (
    Cosine,
    MathsimError,
    Probe,
    baselines,
    draw_triplets,
    judge_triplets,
    load_dataset,
    shortcuts,
)
from mathsim_utils.data.split import draw_split
from mathsim_utils.evaluate.retrieval.recall import group_by_method
from mathsim_utils.evaluate.retrieval.triplet_scoring import estimate_triplet_accuracy
from mathsim_utils.retrieval.baselines import BM25, tokenize_words
from mathsim_utils.retrieval.retrievers import Retriever
from tests.support.embeddings import build_hidden_states, draw_noise, encode_predicates


def encode_labels(dataset):
    names = sorted({name for problem in dataset.problems for name in problem.archetype})
    return np.array([[name in p.archetype for name in names] for p in dataset.problems], float)


@pytest.fixture(scope="module")
def split(builtin):
    return draw_split(builtin, 3)


@pytest.mark.slow
def test_draw_triplets_by_shared_words_defeats_word_presence(split):
    triplets = draw_triplets(split, "shared words")
    assert 100 < len(triplets) < len(split.test)
    assert triplets[:7] == draw_triplets(split, "shared words", 7)
    for triplet in triplets:
        query, partner, negative = triplet.anchor, triplet.positive, triplet.negative
        assert partner.archetype == query.archetype
        assert (set(negative.archetype) ^ set(query.archetype)) - {"size", "outcome"}
        words = set(tokenize_words(query.text))
        assert len(words & set(tokenize_words(negative.text))) > len(
            words & set(tokenize_words(partner.text))
        )
    judged = judge_triplets({"words": baselines()["word_presence"]}, triplets)
    assert not judged["correct"].any()


@pytest.mark.slow
@pytest.mark.parametrize("count", [20, 61, 150])
def test_draw_triplets_by_shared_words_balances_frequency(nlp4plp, count):
    triplets = draw_triplets(draw_split(nlp4plp), "shared words", count)
    judged = judge_triplets({"frequency": shortcuts()["frequency"]}, triplets)
    assert len(judged) == count and abs(judged["correct"].sum() - count / 2) <= 0.5


@pytest.mark.slow
def test_judge_triplets_scores_every_retriever_on_the_same_triplets(split, tmp_path):
    labels = encode_labels(split.dataset)
    methods = {
        "labels": Cosine(labels),
        "constant": Cosine(labels * 0 + 1),
        "probe": Probe(build_hidden_states(split.dataset, labels, tmp_path)),
    }
    judged = judge_triplets(methods, draw_triplets(split, "shared words", 40))
    accuracy = judged.groupby("method")["correct"].mean()
    assert (accuracy["labels"], accuracy["constant"]) == (1, 0.5) and accuracy["probe"] > 0.9


def test_draw_triplets_is_empty_without_labels(tmp_path):
    (tmp_path / "plain.csv").write_text("text,answer\nOne and one,2\nTwo and two,4\n")
    assert draw_triplets(draw_split(load_dataset(tmp_path / "plain.csv")), "shared words") == []
    with pytest.raises(MathsimError, match="no triplets"):
        judge_triplets(baselines(), [])


@pytest.mark.slow
def test_judge_triplets_separates_story_from_mathematics(builtin):
    stories = sorted({p.story for p in builtin.problems})
    by_story = np.eye(len(stories))[[stories.index(p.story) for p in builtin.problems]]
    methods = {
        "story": Cosine(by_story),
        "mathematics": Cosine(encode_predicates(builtin) + 0.01),
        "noise": Cosine(draw_noise(builtin)),
    }
    triplets = draw_triplets(draw_split(builtin), "story")
    judged = group_by_method(judge_triplets(methods, triplets))
    assert [estimate_triplet_accuracy(judged[name]).value for name in ("story", "mathematics")] == [
        0,
        1,
    ]
    assert estimate_triplet_accuracy(judged["noise"]).value == pytest.approx(0.5, abs=0.04)
    cosine = methods["noise"]
    assert cosine.score_triplets(triplets) == pytest.approx(
        Retriever.score_triplets(cosine, triplets), abs=1e-5
    )


@pytest.mark.slow
def test_judge_triplets_on_hard_negatives_defeats_bm25():
    dataset = load_dataset("builtin-2")
    methods = {"words": BM25(), "truth": Cosine(encode_predicates(dataset) + 0.01)}
    judged = judge_triplets(methods, draw_triplets(draw_split(dataset, limit=60), "hard negative"))
    accuracy = judged.groupby("method")["correct"].mean()
    assert accuracy["words"] < 0.1 and accuracy["truth"] == 1
