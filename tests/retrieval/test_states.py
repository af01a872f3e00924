"""Hidden states: their transform, and the check that they belong to the split's dataset."""

from dataclasses import replace

import numpy as np
import pytest

from mathsim_utils import (
    Cosine,
    MathsimError,
    Probe,
    draw_splits,
    draw_triplets,
    judge_triplets,
    load_dataset,
    rank_partners,
    select_examples,
    sweep_layers,
)
from mathsim_utils.backends.base import POOLINGS, Backend, TextEmbedding
from mathsim_utils.retrieval.states import HiddenStates
from tests.support.embeddings import build_hidden_states
from tests.support.jsonl import write_jsonl


class CharacterCounts(Backend):
    """A backend with three layers of character counts, which records the texts that it embeds."""

    identity, poolings = {"model": "character counts"}, POOLINGS

    def __init__(self):
        self.texts = []

    def embed_texts(self, texts):
        self.texts += texts
        for index, text in enumerate(texts):
            counts = np.bincount(np.frombuffer(text.encode(), np.uint8) % 32, minlength=32)
            yield index, TextEmbedding(dict.fromkeys(POOLINGS, np.float32([counts] * 3)))


def keep_story(text):
    """Drop the part after the semicolon, which determines the archetype."""
    return text.partition(";")[0]


def build_states(dataset, **options):
    return HiddenStates("counts", CharacterCounts(), dataset, **options)


@pytest.fixture(scope="module")
def dataset(small_dataset_path):
    return load_dataset(small_dataset_path)


@pytest.fixture(scope="module")
def stories(dataset):
    problems = tuple(replace(p, text=keep_story(p.text)) for p in dataset.problems)
    return replace(dataset, problems=problems)


@pytest.fixture(scope="module")
def split(dataset):
    return draw_splits(dataset, count=1, test_size=40)[0]


@pytest.mark.parametrize("kind", ["probe", "cosine", "subclass", "array"])
def test_experiments_reject_a_method_from_another_dataset(kind, stories, split):
    class CustomCosine(Cosine):
        pass

    states = build_states(stories)
    method = {
        "probe": Probe(states),
        "cosine": Cosine(states.vectors()),
        "subclass": CustomCosine(states.vectors()),
        "array": Cosine(np.asarray(states.vectors())),
    }[kind]
    rank_partners({"method": method}, draw_splits(stories, count=1, test_size=20))
    for run_experiment in (
        lambda: rank_partners({"method": method}, [split]),
        lambda: judge_triplets({"method": method}, draw_triplets(split, "story", 4)),
        lambda: select_examples(method, split, 1),
        lambda: sweep_layers(states, [split]),
    ):
        with pytest.raises(MathsimError, match="different datasets.*texts of 1, 2.*transform="):
            run_experiment()


def test_probe_fit_rejects_problems_from_another_dataset(stories, split):
    with pytest.raises(MathsimError, match="different datasets"):
        Probe(build_states(stories)).fit(split.pool)


def test_hidden_states_accept_the_same_texts_with_other_labels(dataset, split):
    problems = tuple(replace(p, archetype=(p.story,)) for p in dataset.problems)
    states = build_states(replace(dataset, problems=problems))
    assert len(rank_partners({"cosine": Cosine(states.vectors())}, [split])) == 40


def test_embeddings_file_rejects_texts_with_colliding_ids(dataset, stories, tmp_path):
    states = build_hidden_states(dataset, np.ones((len(dataset.problems), 2)), tmp_path)
    with pytest.raises(MathsimError, match="none for a text of another dataset"):
        states.vectors()([stories.problems[0].as_text()])
    with pytest.raises(MathsimError, match="transform cannot be combined"):
        replace(states, transform=keep_story)


def test_judge_triplets_embeds_a_table_with_any_states(dataset, tmp_path):
    rows = [{"anchor": "aaaa; bbbbbbbb", "positive": "aaa; cccccccc", "negative": "ddd; bbbbbbbb"}]
    triplets = draw_triplets(write_jsonl(tmp_path / "triplets.jsonl", rows))
    methods = {
        "full": Cosine(build_states(dataset).vectors()),
        "story": Cosine(build_states(dataset, transform=keep_story).vectors()),
    }
    assert list(judge_triplets(methods, triplets)["correct"]) == [0, 1]


def test_judge_triplets_rejects_triplets_of_several_splits(dataset):
    first, second = (draw_triplets(s, "story", 2) for s in draw_splits(dataset, 2, test_size=20))
    with pytest.raises(MathsimError, match="must come from one split"):
        judge_triplets({"probe": Probe(build_states(dataset))}, first + second)


@pytest.mark.slow
def test_transform_reaches_the_vectors_the_definition_and_the_cache(dataset, stories, split):
    # The two functions have one name, so only their output can distinguish them.
    full, story = (
        build_states(dataset, transform=f) for f in (lambda t: t, lambda t: keep_story(t))
    )
    assert np.array_equal(story.vectors(), build_states(stories).vectors())
    assert len({repr(build_states(dataset)), repr(full), repr(story)}) == 3
    ranks = rank_partners({"full": Probe(full), "story": Probe(story)}, [split])
    recall = (ranks["rank"] == 1).groupby(ranks["method"]).mean()
    assert recall["full"] > 0.9 and recall["story"] < 0.3
    sweeps = [sweep_layers(states, [split]).ranks["rank"].mean() for states in (full, story)]
    assert sweeps[0] < sweeps[1] - 1


def test_probe_definition_covers_the_transform_of_its_source(dataset, stories):
    transforms = str, lambda text: text if ";" in text else text.upper()
    first, second = (build_states(dataset, transform=transform) for transform in transforms)
    assert repr(Probe(first)) == repr(Probe(second))
    assert repr(Probe(first, source=stories)) != repr(Probe(second, source=stories))


@pytest.mark.parametrize("transform", ["Question", lambda text: None, lambda text: " "])
def test_transform_must_be_a_function_that_returns_text(dataset, transform):
    with pytest.raises(MathsimError, match="transform must"):
        np.asarray(build_states(dataset, transform=transform).vectors())


def test_embeds_on_demand_embeds_only_the_queries_and_the_kb(dataset, split, empty_cache):
    states = build_states(dataset, embeds_on_demand=True)
    rank_partners({"cosine": Cosine(states.vectors())}, [split])
    assert set(states.backend.texts) == {p.text for p in split.queries + split.problems(split.kb)}
    assert repr(states) == repr(build_states(dataset))
