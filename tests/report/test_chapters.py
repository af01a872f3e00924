"""The chapters say only what is true of a run, and omit the sections that do not apply."""

import random
import re
from pathlib import Path

import numpy as np
import pytest

from mathsim_utils.core.settings import SENTENCE_MODEL
from mathsim_utils.experiments.inputs import ExperimentInputs
from mathsim_utils.experiments.registry import PHASES
from mathsim_utils.report import display
from mathsim_utils.runs.selection import select_runs
from tests.support.jsonl import write_jsonl
from tests.support.mock_api import build_completion_response, serve_mock_api
from tests.support.notebooks import render_page_text
from tests.support.paths import REPOSITORY_ROOT

pytestmark = pytest.mark.slow

PROGRAM_TERMS = ("predicate", "program", "ProbLog", "always 1/2", "answering 1/2")
OPERATIONS = {
    "gains": "{0}+{1}",
    "loses": "{0}-{1}",
    "multiplies": "{0}*{1}",
    "doubles": "{0}*2+{1}",
}


@pytest.fixture(autouse=True)
def skip_costly_output(monkeypatch):
    monkeypatch.setattr("mathsim_utils.report.plots.figures.render_png", lambda figure: b"")
    monkeypatch.setattr(display, "save_pdf", lambda figure, path: None)
    monkeypatch.setattr(ExperimentInputs, "sentence_baseline", {})


def write_input_files(directory, count, label_columns):
    """Write a dataset, replies that fail every subtraction, and noisy one-hot vectors."""
    generator, rows, replies = random.Random(0), [], []
    for n in range(count):
        verb, first, second = (
            list(OPERATIONS)[n % 4],
            generator.randrange(50, 90),
            generator.randrange(3, 40),
        )
        value = [first + second, first - second, first * second, first * 2 + second][n % 4]
        labels = {"archetype": verb, "equation": OPERATIONS[verb].format(first, second)}
        text = f"w{n} has {first} v{n} and {verb} {second}"
        rows.append(
            {"id": f"p{n}", "text": text, "answer": value}
            | {key: labels[key] for key in label_columns}
        )
        replies.append({"id": f"p{n}", "response": rf"\boxed{{{0 if verb == 'loses' else value}}}"})
    vectors = np.eye(4)[np.arange(count) % 4] + np.random.RandomState(0).normal(0, 0.1, (count, 4))
    np.savez(directory / "v.npz", ids=[row["id"] for row in rows], vectors=vectors)
    return {
        "dataset": write_jsonl(directory / "own.jsonl", rows),
        "columns": "equation=equation" if "equation" in label_columns else None,
        "replies": write_jsonl(directory / "r.jsonl", replies),
        "embeddings": directory / "v.npz",
        "out": directory / "runs",
    }


def render_pages(parameters, directory, names):
    return {name: render_page_text(name, parameters, directory) for name in names.split()}


def test_chapters_with_class_labels_and_a_vectors_file(tmp_path):
    texts = render_pages(
        write_input_files(tmp_path, 48, ["archetype"]),
        tmp_path,
        "dataset solving consistency embeddings retrieval structure comparison",
    )
    all_text = " ".join(texts.values())
    assert [
        word for word in (*PROGRAM_TERMS, "n/a", "does not apply", "greedy") if word in all_text
    ] == []
    assert "by layer" not in texts["embeddings"] and "better layer" not in texts["retrieval"]
    assert "This chapter is skipped" in texts["structure"] and "##" not in texts["structure"]
    assert "steps" not in texts["consistency"] and "this model" not in texts["retrieval"]
    assert "has the highest" not in texts["comparison"]
    assert "Recall@1 " in texts["comparison"] and "Figure 1." in texts["dataset"]
    [run] = select_runs(tmp_path / "runs")
    assert (
        run.summary["weak_archetypes"] == ["loses"]
        and run.summary["disagreement"]["same_problem"] is None
    )
    assert (
        (run.directory / "weak_archetypes.csv")
        .read_text()
        .splitlines()[1]
        .startswith("loses,12,0.0,")
    )


def test_chapters_with_equation_labels(tmp_path):
    parameters = write_input_files(tmp_path, 80, ["equation"]) | {"test_size": 30}
    texts = render_pages(parameters, tmp_path, "dataset solving consistency retrieval structure")
    all_text = " ".join(texts.values()).replace("Where the labels are programs", "")
    assert [word for word in PROGRAM_TERMS if word in all_text] == []
    assert "arithmetic expression" in texts["dataset"] and "n - n" in texts["consistency"]
    [run] = select_runs(tmp_path / "runs")
    assert run.get_recall("probe", "text_only").value > 0.95 and run.summary["n_graded_all"] == 80


def test_chapters_without_labels_omit_archetypes(tmp_path):
    texts = render_pages(
        write_input_files(tmp_path, 12, []), tmp_path, "dataset solving embeddings retrieval"
    )
    assert "## Archetypes" not in texts["dataset"] and "knowledge base" not in texts["dataset"]
    assert (
        "by type of problem" not in texts["solving"]
        and "nearest neighbour" not in texts["embeddings"]
    )
    assert "has no labels" in texts["retrieval"] and "##" not in texts["retrieval"]


def test_chapters_credit_another_models_embeddings(make_tiny_model, tmp_path):
    embedder = make_tiny_model("llama")
    parameters = write_input_files(tmp_path, 24, ["archetype"])
    parameters |= {"model": "mine", "embeddings": None, "embeddings_model": embedder}
    texts = render_pages(parameters, tmp_path, "retrieval comparison")
    name = Path(embedder).name
    assert f"Its embeddings come from {name}." in texts["retrieval"]
    assert f"mine on own, with the embeddings of {name}." in texts["retrieval"]
    assert f"The embeddings of mine come from {name}." in texts["comparison"]
    [run] = select_runs(tmp_path / "runs")
    assert run.summary["provenance"]["embeddings_model"] == name


def test_chapters_with_a_replies_file_claim_no_decoding_or_recall(tmp_path):
    parameters = write_input_files(tmp_path, 24, ["equation"]) | {"embeddings": None}
    texts = render_pages(parameters, tmp_path, "dataset solving comparison")
    assert "with no finish reason is cut off only if it ends in a loop" in texts["solving"]
    assert "greedy" not in texts["solving"]
    assert "recall" not in texts["dataset"]
    assert "Recall@" not in texts["comparison"]


@pytest.mark.real_model
def test_chapters_of_an_encoders_quick_run(small_dataset_path, tmp_path):
    parameters = {
        "model": SENTENCE_MODEL,
        "dataset": small_dataset_path,
        "out": tmp_path,
        "quick": True,
    }
    texts = render_pages(parameters, tmp_path, "solving retrieval comparison")
    structure_text = render_page_text(
        "structure", parameters | {"layers": [2, 0.5], "pooling": "last"}, tmp_path
    )
    assert (
        " probe 2, 3 last ridge" in structure_text
        and "probe 2, 3, 4, 5 weighted, max, last" in structure_text
    )
    assert all("This is a quick run" in text[:700] for text in (structure_text, texts["retrieval"]))
    assert "is an encoder" in texts["solving"] and "##" not in texts["solving"]
    assert "most often is layer" in texts["retrieval"] and "mean over" not in texts["retrieval"]
    assert "equivalent archetype has a gain of 1" in texts["retrieval"]
    assert "come from" not in texts["retrieval"]
    assert "Accuracy" not in texts["comparison"]


def test_every_chapter_ends_with_its_result():
    paths = sorted((REPOSITORY_ROOT / "notebooks").glob("[0-9]*.ipynb"))
    chapters = [path for path in paths if path.stem != "07_comparison"]
    assert len(chapters) == len(PHASES)
    for path in chapters:
        assert re.findall(r'"## (.*?)(?:\\n)?"', path.read_text())[-1] == "The result", path.name


def test_recognition_chapter_with_only_a_server(small_dataset_path, tmp_path, monkeypatch):
    requests = []

    def handle_request(request, key):
        requests.append(request)
        return build_completion_response("Answer: A")

    with serve_mock_api(handle_request) as url:
        parameters = {
            "model": "m",
            "endpoint": url,
            "dataset": small_dataset_path,
            "out": tmp_path,
            "ask": 4,
        }
        render_page_text("recognition", parameters, tmp_path)
        monkeypatch.setenv("MATHSIM_CACHE", str(tmp_path / "another machine"))
        text = render_page_text("recognition", parameters | {"ask": 6}, tmp_path)
    [run] = select_runs(tmp_path)
    recognition = run.summary["recognition"]
    assert (
        len(requests),
        recognition["n"],
        recognition["asked"][0],
        recognition["chose_first"][0],
    ) == (24, 6, 0.5, 1)
    assert recognition["embedding"] is recognition["probe"] is None and "(6 triplets)" in text


def test_recognition_chapter_judges_the_same_triplets_with_every_method(
    make_tiny_model, small_dataset_path, tmp_path
):
    parameters = {
        "model": make_tiny_model("llama"),
        "dataset": small_dataset_path,
        "out": tmp_path,
        "ask": 4,
        "max_new_tokens": 2,
    }
    assert "not shown to understand the question" in render_page_text(
        "recognition", parameters, tmp_path
    )
    [run] = select_runs(tmp_path)
    recognition, triplets = run.summary["recognition"], run.get_table("triplets")
    assert [recognition[name][0] for name in ("embedding", "probe")] == [
        triplets[f"correct_{name}"].mean() for name in ("embedding", "probe")
    ]


@pytest.mark.parametrize("has_texts", [False, True])
def test_chapters_on_a_logs_verdicts_say_so_and_describe_no_grader(has_texts, tmp_path):
    """The log accepts p0's wrong reply, and agrees with our grader on the other 23."""
    rows = []
    for index in range(24):
        row = {"id": f"p{index}", "archetype": f"k{index % 4}", "verdict": index % 4 != 1}
        if has_texts:
            answer = rf"\sqrt{{{index}}} x" if index == 2 else str(index + 1)
            response = rf"\boxed{{{answer if index % 4 != 1 and index else -1}}}"
            row |= {"text": f"w{index}", "answer": answer, "response": response}
        rows.append(row)
    log = write_jsonl(tmp_path / "log.jsonl", rows)
    parameters = {"dataset": log, "replies": log, "reply_columns": "correct=verdict"}
    parameters |= {"model": "mine", "out": tmp_path / "runs"}
    texts = render_pages(parameters, tmp_path, "dataset solving consistency comparison")
    for name in ("solving", "comparison"):
        assert "The verdicts are the log's own" in texts[name]
        assert "Accuracy, all 24 problems" in texts[name] and "75.0%" in texts[name]
    all_text = " ".join(texts.values())
    assert not re.search("last box|tolerance|cut off|None|n/a|Gold: \\.", all_text)
    assert ("Our grader agrees on 95.8%" in texts["solving"]) == has_texts
    assert ("p0 correct wrong 1 -1" in texts["solving"]) == has_texts
    assert ("near-duplicate is" in texts["dataset"]) == has_texts
    assert "All-pairs kappa is 1.00" in texts["consistency"]


def test_chapters_on_groups_without_originals_omit_the_papers_pairs(tmp_path):
    rows = [{"id": index, "template": index % 4, "ok": index % 4 > 0} for index in range(16)]
    log = write_jsonl(tmp_path / "log.jsonl", rows)
    parameters = {"dataset": log, "columns": "group=template", "model": "mine", "out": tmp_path}
    parameters |= {"replies": log, "reply_columns": "correct=ok"}
    text = render_page_text("consistency", parameters, tmp_path)
    assert "All-pairs kappa is 1.00" in text and "are variants of each other" in text
    assert not re.search("paper's (method|inconsistency)|n/a|undefined", text)
