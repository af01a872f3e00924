"""No path that trains or chooses sees a problem that the filter removes."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from mathsim_utils import (
    Cosine,
    Probe,
    baselines,
    draw_splits,
    draw_triplets,
    evaluate_retriever,
    judge_triplets,
    load_dataset,
    rank_partners,
    select_examples,
    sweep_layers,
)
from mathsim_utils.core.problems import Dataset, Problem
from mathsim_utils.data import leakage
from mathsim_utils.data.leakage import filter_leakage, normalize_program
from mathsim_utils.data.split import draw_split
from mathsim_utils.evaluate.retrieval import custom_retriever, layer_sweep
from mathsim_utils.retrieval.baselines import Frequency, WordCosine, WordProbe
from mathsim_utils.training.finetuning import finetune
from mathsim_utils.training.training_record import read_record
from tests.support.embeddings import build_hidden_states


def make_renamed_copy(problem):
    """Return the same program with other names, and a text that no other problem has."""
    program = problem.program.replace("red", "tan").replace("the_a", "jar")
    return replace(problem, id=f"copy {problem.id}", text=f"w{problem.id}x", program=program)


@pytest.fixture(scope="module")
def split(small_dataset_path):
    """Return a split whose dataset also has copies of held-out programs and texts."""
    original_split = draw_split(load_dataset(small_dataset_path))
    held_out = original_split.problems([*original_split.test[:3], *original_split.kb[:3]])
    copies = [*map(make_renamed_copy, held_out)]
    copies += [
        replace(p, id=f"copy text {p.id}", text=f"{p.text} red", program=None) for p in held_out
    ]
    return replace(
        original_split, dataset=Dataset("leaky", (*original_split.dataset.problems, *copies))
    )


@pytest.mark.parametrize("name", ["builtin", "nlp4plp"])
@pytest.mark.slow
def test_filter_leakage_removes_near_duplicates_and_equal_programs(name, request):
    split = draw_split(request.getfixturevalue(name), limit=5)
    held_out, words = (
        [*split.held_out, *split.kb],
        TfidfVectorizer().fit_transform(split.dataset.texts),
    )
    assert len(split.pool) == {"builtin": 190, "nlp4plp": 1204}[name]
    assert (words[split.get_pool_indices()] @ words[held_out].T).max() < 0.8
    programs = {normalize_program(p.program) for p in split.problems(held_out)}
    assert programs.isdisjoint(normalize_program(p.program) for p in split.pool)


@pytest.mark.parametrize("block_cosines", [1, 70, 10**6])
def test_filter_leakage_is_independent_of_the_block_size(block_cosines, monkeypatch):
    words = np.random.default_rng(0).integers(12, size=(101, 6))
    texts = [" ".join(f"w{word}" for word in row) for row in words]
    dataset = Dataset(
        "words", tuple(Problem(str(i), text, "1", ()) for i, text in enumerate(texts))
    )
    held_out, vectors = np.arange(0, 100, 10), TfidfVectorizer().fit_transform(texts).toarray()
    expected = np.flatnonzero((vectors @ vectors[held_out].T).max(axis=1) < 0.8)
    monkeypatch.setattr(leakage, "BLOCK_COSINES", block_cosines)
    assert 20 < len(expected) < 90
    assert filter_leakage(dataset, held_out).tolist() == expected.tolist()


@pytest.mark.slow
def test_filter_leakage_removes_only_copies(split):
    assert len(split.pool) > 40 and not [p for p in split.pool if p.id.startswith("copy")]


@pytest.mark.slow
def test_every_training_path_receives_only_the_pool(
    split, make_tiny_model, tmp_path, monkeypatch, empty_cache
):
    recorded_ids, dataset = [], split.dataset

    def record_ids(*groups):
        recorded_ids.extend(problem.id for group in groups for problem in group)

    for method_class in (Probe, WordProbe, Cosine, WordCosine, Frequency):

        def record_and_fit(self, *training, fit=method_class.fit):
            record_ids(*training)
            fit(self, *training)

        monkeypatch.setattr(method_class, "fit", record_and_fit)

    def record_and_draw_splits(inner, count):
        record_ids(inner.problems)
        return draw_splits(inner, count)

    def run_finetuning():
        finetune(str(make_tiny_model("llama")), split, "answer", tmp_path / "model", 1)
        recorded_ids.extend(read_record(tmp_path / "model").problems)

    def rank(method):
        rank_partners({"method": method}, [split])

    monkeypatch.setattr(layer_sweep, "draw_splits", record_and_draw_splits)
    monkeypatch.setattr(custom_retriever, "draw_splits", lambda *_: [split])
    features = np.random.default_rng(0).random((len(dataset.problems), 4), np.float32)
    states, second_dataset = (
        build_hidden_states(dataset, features, tmp_path),
        replace(dataset, name="b"),
    )
    custom_method = SimpleNamespace(fit=record_ids, scores=baselines()["bm25"].scores)
    paths = {
        "probe": lambda: rank(Probe(states)),
        "words": lambda: rank(WordProbe()),
        "standardised": lambda: rank(Cosine(features, standardised=True)),
        "transfer": lambda: rank(Probe(states, source=second_dataset)),
        "best": lambda: rank(Probe.multi_layer(states, extra=second_dataset)),
        "layer": lambda: sweep_layers(states, [split]),
        "triplets": lambda: judge_triplets(
            {"probe": Probe(states)}, draw_triplets(split, "story", 2)
        ),
        "examples": lambda: select_examples(Probe(states), split, 1),
        "a custom method, and the baselines": lambda: evaluate_retriever(custom_method, dataset),
        "fine-tuning": run_finetuning,
    }
    for name, path in paths.items():
        recorded_ids.clear()
        path()
        assert recorded_ids and set(recorded_ids) <= {problem.id for problem in split.pool}, name
