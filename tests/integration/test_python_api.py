"""The public Python interface, as a researcher with a new method uses it."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import SVR

import mathsim_utils
from mathsim_utils import (
    Cosine,
    MathsimError,
    Probe,
    baselines,
    draw_splits,
    evaluate_retriever,
    grade_replies,
    hidden_states,
    load_dataset,
    load_solver,
    plot_recall,
    rank_partners,
    score_consistency,
    score_ranks,
    score_solving,
    select_examples,
    sweep_layers,
)
from mathsim_utils.report import explorer
from tests.support.embeddings import build_hidden_states
from tests.support.jsonl import write_jsonl
from tests.support.mock_api import build_completion_response, serve_mock_api
from tests.support.paths import REPOSITORY_ROOT
from tests.support.runs import run_solving_phase

MANUAL = (REPOSITORY_ROOT / "docs" / "python.md").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def problems(small_dataset_path, tmp_path_factory):
    """Load 250 problems, of which the default test size leaves none for training."""
    rows = [json.loads(line) for line in small_dataset_path.read_text().splitlines()[-250:]]
    return load_dataset(write_jsonl(tmp_path_factory.mktemp("own") / "own.jsonl", rows))


@pytest.fixture(scope="module")
def splits(problems):
    return draw_splits(problems, count=2, test_size=40)


@pytest.fixture(scope="module")
def labels(problems):
    archetypes = list(problems.by_archetype)
    return np.eye(len(archetypes))[[archetypes.index(p.archetype) for p in problems.problems]]


@pytest.fixture(scope="module")
def file_states(problems, labels, tmp_path_factory):
    """Load states from a file, which hold the one-hot archetype and higher-variance noise."""
    noise = np.random.default_rng(0).normal(0, 5, (len(labels), 4))
    return build_hidden_states(
        problems, np.hstack([labels, noise]), tmp_path_factory.mktemp("vectors")
    )


@pytest.fixture(scope="module")
def states(problems, make_tiny_model):
    return hidden_states(make_tiny_model("llama"), problems, dtype="float32")


def compute_recalls(methods, splits):
    return score_ranks(rank_partners(methods, splits))["recall_at_1"]


def pool_after_semicolon(text, states, spans):
    """Average the tokens after the semicolon, which state the mathematics in these problems."""
    return states[spans[:, 0] > text.index(";")].mean(axis=0)


def test_pooling_function_receives_token_states_and_spans(states):
    def pool_mean(text, states, spans):
        assert "".join(text[start:end] for start, end in spans) == text
        assert states.shape == (len(spans), 3, 32)
        return states.mean(axis=0)

    by_function, by_name = (
        np.asarray(states.vectors([1, 2], pooling)) for pooling in (pool_mean, "mean")
    )
    assert by_function.shape == (250, 64) and by_function == pytest.approx(by_name, abs=1e-4)


def test_pooling_function_works_as_argument_and_as_default(
    states, problems, splits, make_tiny_model
):
    by_default = hidden_states(
        make_tiny_model("llama"), problems, pool_after_semicolon, dtype="float32"
    )
    values = compute_recalls(
        {
            "mean": Cosine(states.vectors([0], "mean")),
            "own": Cosine(states.vectors([0], pool_after_semicolon)),
            "as the default": Cosine(by_default.vectors([0])),
            "probe": Probe(by_default, layers=[0]),
        },
        splits,
    )
    assert values["own"] == values["as the default"] == 1 > values["mean"] + 0.1
    assert values["probe"] > 0.9


def test_pooling_functions_with_one_name_are_cached_separately(states, splits):
    poolings = [
        lambda *arguments: pool_after_semicolon(*arguments),
        lambda text, states, _: states[0],
    ]
    first, second = (
        compute_recalls({"own": Cosine(states.vectors([0], p))}, splits) for p in poolings
    )
    assert first["own"] == 1 > 0.5 > second["own"]


def test_vectors_act_as_an_immutable_array(states):
    vectors, original = states.vectors(), np.array(states.vectors())
    vectors -= vectors.mean(axis=0)
    np.asarray(states.vectors())[:] = 0
    assert vectors == pytest.approx(original - original.mean(axis=0))
    assert np.array_equal(list(states.vectors()), original)


@pytest.mark.parametrize("estimator", [Ridge(), SVR()])  # the latter has one output
def test_probe_accepts_any_regressor(file_states, splits, estimator):
    methods = {
        "cosine": Cosine(file_states.vectors()),
        "own": Probe(file_states, estimator=estimator),
    }
    values = compute_recalls(methods, splits)
    assert values["own"] > 0.9 > 0.5 > values["cosine"] and not hasattr(estimator, "n_features_in_")


def test_rank_partners_accepts_wrappers_and_subclasses(file_states, labels, splits):
    class Wrapper:
        probe, sizes = Probe(file_states), []

        def fit(self, training):
            self.sizes.append(len(training))
            self.probe.fit(training)

        def scores(self, queries, kb):
            return self.probe.scores(queries, kb)

    class Opposite(Cosine):
        def scores(self, queries, kb):
            return -super().scores(queries, kb)

    assert compute_recalls({"cosine": Cosine(labels)}, splits)["cosine"] == 1
    assert compute_recalls({"opposite": Opposite(labels)}, splits)["opposite"] == 0
    assert compute_recalls({"wrapper": Wrapper()}, splits)["wrapper"] == 1
    assert Wrapper.sizes == [len(split.pool) for split in splits]


def test_score_ranks_pairs_methods_by_query(labels, splits):
    ranks = rank_partners(
        {"labels": Cosine(labels), "tied": Cosine(labels * 0)} | baselines(), splits
    )
    table = score_ranks(ranks, against="tied")
    assert len(ranks.groupby(["method", "split", "id"])) == len(ranks) == (len(table) - 1) * 80
    differences = table.drop("chance")
    assert list(differences["difference"]) == pytest.approx(list(differences["recall_at_10"]))
    assert (
        0.9 < table.loc["labels", "difference_low"] <= table.loc["labels", "difference_high"] == 1
    )
    assert "difference" not in score_ranks(ranks[ranks["split"] == 1])
    [axes] = plot_recall(ranks).axes
    assert len(axes.lines) == len(table) and list(axes.lines[0].get_ydata()) == [1] * 5


def test_trained_methods_need_a_smaller_test_size_on_a_small_dataset(problems, file_states):
    class Learner:
        scores = baselines()["bm25"].scores

        def fit(self, training):
            assert len(training) > 100

    with pytest.raises(MathsimError, match="probe cannot be measured.*test_size=N"):
        rank_partners({"probe": Probe(file_states)}, draw_splits(problems, 1))
    with pytest.raises(MathsimError, match="--test-size N, or test_size=N"):
        evaluate_retriever(Learner(), problems, splits=1)
    table = evaluate_retriever(Learner(), problems, splits=1, test_size=40)
    assert table.loc["retriever", "mrr"] == table.loc["bm25", "mrr"] > 0
    assert table.loc["word_probe", "recall_at_1"] > table.loc["chance", "recall_at_1"]


def test_public_functions_name_invalid_arguments(
    problems, splits, states, file_states, labels, builtin
):
    def rank(method, splits=splits):
        return rank_partners({"own": method}, splits)

    ranks, unlabelled = rank(Cosine(labels)), replace(problems, problems=problems.problems[:5])
    other_ranks = rank_partners({"other": Cosine(labels)}, splits[:1])
    invalid_calls = [
        ("as load_dataset returns", lambda: hidden_states("any", ["a text"])),
        ("no option layer", lambda: hidden_states("any", problems, layer=3)),
        ("a Dataset from load_dataset", lambda: draw_splits("builtin")),
        ("from 1 to 1,000", lambda: draw_splits(problems, 0)),
        ("test.size", lambda: draw_splits(problems, test_size=0.2)),
        ("indices from 0 to 2.*got 3", lambda: rank(Probe(states, layers=[3]))),
        ("layers must .*got 'all'", lambda: rank(Probe(states, layers="all"))),
        ("pooling must be one of mean.*got 'cls'", lambda: rank(Probe(states, pooling="cls"))),
        (
            r"each of 3 layers.*\(32,\)",
            lambda: rank(Probe(states, pooling=lambda _, s, __: s[0, 0])),
        ),
        ("only local weights", lambda: rank(Probe(file_states, pooling=[pool_after_semicolon]))),
        ("states must come from hidden_states", lambda: Probe(labels)),
        ("scikit-learn regressor", lambda: Probe(states, estimator=LogisticRegression())),
        ("scikit-learn regressor", lambda: Probe(states, estimator=Ridge)),
        (
            "own has too few",
            lambda: rank(Probe(file_states, source=replace(unlabelled, name="own"))),
        ),
        (r"must be states.vectors", lambda: Cosine(states)),
        ("dense array", lambda: Cosine(sparse.csr_array(labels))),
        ("249 rows, and the dataset has 250", lambda: rank(Cosine(labels[1:]))),
        ("NaN", lambda: rank(Cosine(labels * np.nan))),
        (r"pass Cosine\(vectors\)", lambda: rank(states.vectors())),
        ("with a method scores", lambda: rank(Cosine)),
        ("dict by name", lambda: rank_partners([Cosine(labels)], splits)),
        ("list of splits", lambda: rank(Cosine(labels), problems)),
        ("list of splits", lambda: rank(Cosine(labels), [])),
        ("distinct seeds", lambda: rank(Cosine(labels), splits + splits)),
        ("different datasets", lambda: sweep_layers(states, draw_splits(builtin, 1))),
        ("against must be one of own", lambda: score_ranks(ranks, against="probe")),
        ("same splits and queries", lambda: score_ranks(pd.concat([ranks, other_ranks]))),
        ("that rank_partners returns", lambda: score_ranks(ranks[:0])),
        ("that rank_partners returns", lambda: plot_recall(score_ranks(ranks))),
        ("one of none, random, oracle", lambda: select_examples("bm25", splits[0], 1)),
        ("count must be .* at least 1", lambda: select_examples("random", splits[0], -1)),
        ("split must be one Split", lambda: select_examples("random", splits, 1)),
        ("only 0 examples", lambda: select_examples("random", draw_splits(problems, 1)[0], 1)),
    ]
    for message, call in invalid_calls:
        with pytest.raises(MathsimError, match=message):
            call()


def test_solving_functions_score_a_served_model(problems, splits, labels):
    """The model solves half of the archetypes, and after examples it copies the last."""
    split, by_text = splits[0], {problem.text: problem for problem in problems.problems}

    def build_response(request, key):
        *previous_messages, last = (message["content"] for message in request["messages"])
        if previous_messages:
            return build_completion_response(previous_messages[-1])
        return build_completion_response(
            rf"\boxed{{{by_text[last].answer if 'take_wr' in last else -1}}}"
        )

    def get_model_scores(result):
        return result.to_dataframe().query("method == 'model'").groupby("metric").first()

    roles = dict.fromkeys(split.problems(split.partners), "kb")
    examples = select_examples(Cosine(labels), replace(split, test=split.test[:2]), 3)
    with serve_mock_api(build_response) as url:
        solver = load_solver("m", endpoint=url, prompt="{problem}")
        ungraded = solver.solve(roles | dict.fromkeys(split.queries, "test"))
        copied = solver.solve_after(examples)
    with pytest.raises(MathsimError, match="grade_replies first"):
        score_solving(ungraded, split)
    attempts = grade_replies(ungraded)
    accuracy = get_model_scores(score_solving(attempts, split)).loc["accuracy"]
    assert accuracy["value"] == np.mean(["take_wr" in problem.text for problem in split.queries])
    assert accuracy["low"] < accuracy["value"] < accuracy["high"] and accuracy["graded"] == 40
    values = get_model_scores(score_consistency(attempts, split))["value"]
    assert (values["inconsistency"], values["kappa"]) == (0, 1)
    for attempt, (problem, selected) in zip(copied, examples.by_problem.items(), strict=True):
        assert len(selected) == 3 and {example.archetype for example in selected} == {
            problem.archetype
        }
        assert (
            set(selected) <= set(split.pool) and selected[0].text.split()[0] in attempt.reply.text
        )


def test_python_docs_list_every_public_name():
    for module in (mathsim_utils, explorer):
        for name in module.__all__:
            assert getattr(module, name) and f"`{name}`" in MANUAL, name


@pytest.mark.real_model
def test_python_docs_examples_run(small_dataset_path, make_tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_solving_phase(
        {
            "model": make_tiny_model("llama"),
            "dataset": small_dataset_path,
            "limit": 2,
            "max_new_tokens": 1,
        }
    )
    code = "".join(re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL))
    replacements = {
        "builtin-2": small_dataset_path.as_posix(),
        "HuggingFaceTB/SmolLM2-135M-Instruct": make_tiny_model("llama").as_posix(),
        "limit=10": "limit=2",
        "count=2, test_size=200": "count=1, test_size=200",
        "max_new_tokens=128": "max_new_tokens=2",
    }
    for slow, quick in replacements.items():
        assert slow in code
        code = code.replace(slow, quick)
    exec(code, names := {})
    recall = names["scores"]["recall_at_1"]
    assert recall["probe"] > recall["last layer"] > recall["chance"]
    assert len(names["by_numbers"]) == 200 and len(names["sweep"].settings) == 7 * 4 * 2
    assert names["reranked"].loc["retriever", "mrr"] > 0 and len(names["matches"]) == 5
    assert len(names["judged"]) == 40 * (len(recall) + 1) and len(names["table"]) == 2
    assert all(len(names[table]) for table in ("solving", "consistency", "few_shot"))
