"""Datasets with variants: their links, accuracies and minimal pairs."""

import json

import numpy as np
import pytest

from mathsim_utils import (
    MathsimError,
    draw_splits,
    draw_triplets,
    judge_triplets,
    load_dataset,
    shortcuts,
)
from mathsim_utils.data.datasets import export_dataset
from mathsim_utils.evaluate.retrieval.scorers import score_minimal_pairs
from mathsim_utils.runs.selection import require_runs
from mathsim_utils.study.study import Study
from tests.support.jsonl import write_jsonl
from tests.support.notebooks import render_page_text
from tests.support.paths import require_shared_data

# For each variation of GSM-Plus, how many of its ten variants are solved.
SOLVED_COUNTS = {
    "numerical substitution": 9,
    "adding operation": 3,
    "reversing operation": 5,
    "problem understanding": 8,
    "distraction insertion": 6,
    "critical thinking": 0,
}


@pytest.fixture
def gsm_plus_path(tmp_path):
    rows = [
        {
            "question": f"Ann has {seed} pens and gets {index} more by {kind}. How many now?",
            "solution": "She adds them.",
            "answer": "None" if kind == "critical thinking" else str(seed + index),
            "perturbation_type": kind,
            "seed_question": f"Ann has {seed} pens and gets 9 more. How many now?",
            "seed_solution": f"{seed}+9=<<{seed}+9={seed + 9}>>{seed + 9}\n#### {seed + 9}",
            "seed_answer": str(seed + 9),
        }
        for seed in range(10)
        for index, kind in enumerate(SOLVED_COUNTS)
    ]
    return write_jsonl(tmp_path / "plus.jsonl", rows)


def write_replies(problems, is_solved, path):
    rows = [
        {"id": p.id, "response": f"\\boxed{{{p.answer if is_solved(p) else -1}}}"} for p in problems
    ]
    return str(write_jsonl(path, rows))


def write_csv(tmp_path, *lines):
    (path := tmp_path / "own.csv").write_text("\n".join(lines))
    return path


def load_summary(output_directory):
    [run] = require_runs(output_directory)
    return run.summary


def test_run_recovers_the_accuracy_of_each_variation(
    run_mathsim_in_process, gsm_plus_path, tmp_path
):
    def is_solved(problem):
        return int(problem.text.split()[2]) < SOLVED_COUNTS.get(problem.variation, 8)

    dataset = load_dataset(gsm_plus_path)
    replies = write_replies(dataset.problems, is_solved, tmp_path / "replies.jsonl")
    vectors = [{"id": p.id, "embedding": [1, len(p.text) / 50]} for p in dataset.problems]
    process = run_mathsim_in_process(
        *("run", "--dataset", gsm_plus_path, "--replies", replies, "--test-size", 5, "--no-book"),
        *(
            "--embeddings",
            write_jsonl(tmp_path / "vectors.jsonl", vectors),
            "--out",
            tmp_path / "o",
        ),
        *("--phases", "solving,consistency,minimal_pairs"),
    )
    assert process.returncode == 0, process.stderr
    assert (
        "not graded: no gold answer can be parsed" in process.stdout
        and "Minimal pairs: length" in process.stdout
    )
    summary = load_summary(tmp_path / "o")
    scores = summary["variants"]
    assert (summary["n_test"], summary["n_kb"], summary["n_pairs"]) == (70, 0, 50)
    assert (scores["original"]["n"], scores["original"]["accuracy"][0]) == (10, 0.8)
    assert (scores["critical thinking"]["n"], scores["critical thinking"]["accuracy"][0]) == (
        0,
        None,
    )
    for kind, solved in list(SOLVED_COUNTS.items())[:-1]:
        rate = solved / 10
        assert scores[kind]["accuracy"][0] == pytest.approx(rate)
        assert scores[kind]["minus_original"][0] == pytest.approx(rate - 0.8)
        assert scores[kind]["inconsistency"][0] == pytest.approx(abs(rate - 0.8))
        assert scores[kind]["inconsistency_chance"][0] == pytest.approx(0.8 - 0.6 * rate)
    assert summary["inconsistency"] == pytest.approx(11 / 50)
    assert summary["minimal_pairs"]["model"] == summary["minimal_pairs"]["length"]
    assert len(summary["minimal_pairs"]["model"]) == 7


@pytest.mark.slow
def test_score_variants_accepts_replies_without_the_originals(gsm_plus_path, tmp_path):
    variants = [p for p in load_dataset(gsm_plus_path).problems if p.variant_of]
    replies = write_replies(variants, bool, tmp_path / "replies.jsonl")
    parameters = {"dataset": str(gsm_plus_path), "replies": replies, "out": str(tmp_path / "o")}
    assert "not graded: no reply" in render_page_text("solving", parameters, tmp_path)
    scores = load_summary(tmp_path / "o")["variants"]["adding operation"]
    assert (scores["accuracy"][0], scores["minus_original"][0]) == (1, None)


@pytest.mark.slow
def test_score_variants_summarizes_gsm_symbolic_instance_sets(tmp_path):
    dataset = load_dataset(path := require_shared_data("gsm_symbolic_p2_sample.jsonl"))
    assert len(dataset.problems) == 306 and dataset.by_id["original-473"].answer == "10"
    replies = write_replies(
        dataset.problems, lambda p: p.extra_columns.get("instance", 0) < 10, tmp_path / "r.jsonl"
    )
    render_page_text(
        "solving", {"dataset": path, "replies": replies, "out": tmp_path / "o"}, tmp_path
    )
    summary = load_summary(tmp_path / "o")
    spread = {"n": 50, "mean": 0.2, "std": np.std([1] * 10 + [0] * 40, ddof=1), "min": 0, "max": 1}
    assert summary["instance_sets"] == pytest.approx(spread)
    assert summary["variants"]["instance"]["minus_original"][0] == pytest.approx(-0.8)
    assert len(load_dataset(path, "text=question,archetype=original_id").problems) == 300


@pytest.mark.slow
def test_shortcuts_reproduce_their_scores_on_gsm_plus():
    [split] = draw_splits(load_dataset(require_shared_data("gsm_plus/dev.jsonl")), 1)
    scores = score_minimal_pairs(judge_triplets(shortcuts(), draw_triplets(split))).scores
    scores = {(s.method, s.metric): s.value for s in scores}
    assert scores["tfidf", "problem understanding vs adding operation"] == pytest.approx(0.03)
    assert scores["length", "distraction insertion vs reversing operation"] == pytest.approx(0.17)
    means = [scores[method, "mean"] for method in ("tfidf", "length", "shared_numbers")]
    assert means == pytest.approx([0.395, 0.583, 0.497], abs=0.01)


def test_draw_splits_with_a_limit_keeps_variants_with_their_original(gsm_plus_path):
    dataset = load_dataset(gsm_plus_path)
    [split] = draw_splits(dataset, 1, limit=42)
    assert len({dataset.get_root_original(problem) for problem in split.queries}) == 6
    first = draw_triplets(split, count=6)
    assert len({t.anchor for t in first}) == len({t.contrast for t in first}) == 6
    assert len({(t.anchor, t.contrast) for t in draw_triplets(split)}) == 36


@pytest.mark.slow
def test_export_dataset_preserves_variant_links(gsm_plus_path, tmp_path):
    for name in (gsm_plus_path, "builtin-2"):
        export_dataset(dataset := load_dataset(name), path := tmp_path / "export.jsonl")
        links = [
            [(p.variant_of, p.variation) for p in d.problems] for d in (dataset, load_dataset(path))
        ]
        assert links[0] == links[1]
    assert "variant_of" not in path.read_text()


def test_load_dataset_resolves_links_that_pandas_wrote_as_floats(tmp_path):
    lines = (
        "id,text,answer,parent,how",
        "1,One,1,,",
        "2,Two,2,1.0,Reworded",
        "3,Three,3,1.0,reworded ",
    )
    path = write_csv(tmp_path, *lines, "4,Four,4,4.0,original", "5,Five,5,4,")
    problems = load_dataset(path, "variant_of=parent,variation=how").problems
    assert [p.variant_of for p in problems] == [None, "1", "1", None, "4"]
    assert [p.variation for p in problems if p.variant_of] == ["Reworded", "Reworded", "variant"]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (
            ["a,One,1,,", "b,Two,2,z,x"],
            "b is a variant of 'z', but own has no problem with that id",
        ),
        (["a,One,,,", "b,Two,2,a,x"], "no problem with that id, as no answer is stated"),
        (["c,Three,3,a,x", "a,One,1,b,x", "b,Two,2,a,x"], "a cycle through a.* b;"),
        (["a,One,1,a,x"], "forms a cycle"),
        (["a,One,1,,", "b,Two,2,a,original"], "b is called an original"),
    ],
)
def test_load_dataset_rejects_broken_links(tmp_path, lines, message):
    with pytest.raises(MathsimError, match=message):
        load_dataset(write_csv(tmp_path, "id,text,answer,variant_of,variation", *lines))


@pytest.mark.parametrize(
    ("line", "message"),
    [("One, ,Three,", "row 2: the positive is empty"), ("One,Two,Three,mean", "rename it")],
)
def test_study_rejects_an_invalid_triplet_before_the_run(gsm_plus_path, tmp_path, line, message):
    path = write_csv(tmp_path, "anchor,positive,negative,contrast", line)
    with pytest.raises(MathsimError, match=message):
        Study.from_parameters({"triplets": path, "dataset": gsm_plus_path, "out": tmp_path / "o"})


def test_score_minimal_pairs_weights_contrasts_equally(tmp_path):
    lines = ["aa,bb,cccc,near"] * 3 + ["aa,dddd,ee,far", "ff,gg,hh,far"]
    triplets = draw_triplets(write_csv(tmp_path, "Anchor,Positive,Negative,Contrast", *lines))
    result = score_minimal_pairs(judge_triplets(shortcuts(), triplets))
    scores = {s.metric: s.value for s in result.scores if s.method == "length"}
    assert scores == pytest.approx({"near": 1, "far": 0.25, "mean": 0.625})
    assert len(result.tables["minimal_pairs"]) == 5


@pytest.mark.slow
def test_minimal_pairs_phase_holds_out_a_table_of_triplets(make_tiny_model, builtin, tmp_path):
    texts = sorted(
        {problem.text for problem in builtin.problems[:150]}, key=lambda text: (len(text), text)
    )[:9]
    rows = [
        dict(zip(("anchor", "positive", "negative"), texts[index::3], strict=True))
        for index in range(3)
    ]
    path = write_jsonl(tmp_path / "own.jsonl", rows)
    assert not set(texts) & {
        builtin.problems[index].text
        for index in draw_triplets(path)[0].split.get_pool_indices(builtin)
    }
    bank = write_jsonl(tmp_path / "bank.jsonl", [p.as_row() for p in builtin.problems[:150]])
    parameters = {"dataset": bank, "triplets": path, "ask": 2, "out": tmp_path / "o"}
    text = render_page_text(
        "minimal_pairs",
        parameters | {"model": make_tiny_model("qwen2", max_position_embeddings=2048)},
        tmp_path,
    )
    assert "The model is not shown to understand the question" in text
    scores = load_summary(tmp_path / "o")["minimal_pairs"]
    assert {"model", "probe", "word_probe", "tfidf", "asked", "asked_easy"} < scores.keys()
    [replies] = (tmp_path / "o").glob("*/*/*/minimal_pair_replies.jsonl")
    assert json.loads(replies.read_text().splitlines()[0])["log_probabilities"].keys() == {"A", "B"}
