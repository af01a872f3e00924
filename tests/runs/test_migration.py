"""Runs and caches of formats 1 to 3."""

import json
import shutil

import pytest

from mathsim_utils import grade_replies, load_run
from mathsim_utils.backends.caching import get_or_compute_embeddings
from mathsim_utils.backends.local.backend import LocalBackend
from mathsim_utils.core.settings import SENTENCE_MODEL
from mathsim_utils.report.book.index_pages import render_index_page, render_run_page
from mathsim_utils.report.book.notebook_pages import convert_notebook_to_page
from mathsim_utils.report.numeric_tables import build_numeric_table
from mathsim_utils.report.tables import build_main_table
from mathsim_utils.runs.selection import label_runs, select_runs
from mathsim_utils.study.study import Study
from tests.support.models import SMALL_MODEL
from tests.support.notebooks import render_page_text
from tests.support.paths import FORMAT_1_DIRECTORY
from tests.support.runs import run_solving_phase

FORMAT_2, FORMAT_3 = (
    FORMAT_1_DIRECTORY.with_name("format-2"),
    FORMAT_1_DIRECTORY.with_name("format-3"),
)
FIXTURES = pytest.mark.parametrize(
    "directory", [FORMAT_1_DIRECTORY, FORMAT_2, FORMAT_3], ids=lambda p: p.name
)


def flatten_json(value, path=()):
    if isinstance(value, dict):
        return {k: v for key in value for k, v in flatten_json(value[key], (*path, key)).items()}
    return {} if value is None else {path: value}


@pytest.mark.slow
@FIXTURES
def test_legacy_runs_open_with_all_tables_and_pages(directory, tmp_path):
    runs = select_runs(directory / "runs")
    assert len(runs) == 2
    for run in runs:
        table = load_run(run.directory)
        assert table.attrs["summary"] == json.loads((run.directory / "summary.json").read_text())
        assert table.index.nunique() == run.manifest.n_test
        for path in run.directory.glob("*.jsonl"):
            assert len(run.get_table(path.stem)) == len(path.read_text().splitlines())
        for name in {"replies", "ranks", "probe_ranks"} & {p.stem for p in run.directory.iterdir()}:
            stored = run.get_table(name).set_index("id").loc[table.index.unique()]
            assert table[stored.columns].to_dict("list") == stored.to_dict("list")
        assert all(
            json.loads(convert_notebook_to_page(notebook))["cells"] for notebook in run.notebooks
        )
    assert (
        len(build_numeric_table(label_runs(runs))) == 2
        and not build_main_table(label_runs(runs)).empty
    )
    assert "## Side by side" in render_index_page(label_runs(runs))
    assert any(
        " is 0.0%" in render_run_page(run.label, run).partition("Accuracy")[2] for run in runs
    )
    text = render_page_text(
        "comparison", {"out": directory / "runs", "exports": tmp_path}, tmp_path
    )
    assert all(run.label in text for run in runs)


@FIXTURES
def test_read_legacy_run_keeps_every_summary_value(directory):
    for run in select_runs(directory / "runs"):
        stored, derived = (
            json.loads((run.directory / "summary.json").read_text()),
            flatten_json(run.summary),
        )
        lost_paths = {
            path for path, value in flatten_json(stored).items() if derived.get(path) != value
        }
        # A run with no replies has no decoding, and the samples are now among the settings.
        assert {path[-1] for path in lost_paths} <= {"decoding", "samples"}
        assert all(path[0] == "provenance" for path in lost_paths)


@pytest.mark.slow
def test_comparison_reports_a_format_1_run_without_frequency(tmp_path):
    output_directory = shutil.copytree(FORMAT_1_DIRECTORY / "runs", tmp_path / "runs")
    [path] = output_directory.glob("*/sentence*/*/summary.json")
    summary = json.loads(path.read_text())
    for section in (
        summary["baselines"],
        summary["retrieval"]["split"],
        summary["retrieval"]["redrawn"],
    ):
        del section["frequency"]
    path.write_text(json.dumps(summary))
    assert "baseline: chance" in render_page_text("comparison", {"out": output_directory}, tmp_path)


@pytest.mark.real_model
@FIXTURES
def test_legacy_cache_is_reused_and_legacy_runs_are_never_written(
    directory, empty_cache, tmp_path, monkeypatch
):
    empty_cache.mkdir()
    shutil.copy(directory / "cache.sqlite", empty_cache)
    output_directory = shutil.copytree(directory / "runs", tmp_path / "runs")
    original_contents = {
        path: path.read_bytes() for path in output_directory.rglob("*.*") if path.is_file()
    }
    [stored] = select_runs(*output_directory.glob("four/Hugging*"))
    monkeypatch.setattr(LocalBackend, "generate_replies", None)
    monkeypatch.setattr(LocalBackend, "embed_texts", None)
    parameters = {
        "model": SMALL_MODEL,
        "dtype": "float32",
        "max_new_tokens": 16,
        "out": output_directory,
    }
    parameters |= {
        "dataset": directory / "four.jsonl",
        "samples": 2 if directory is FORMAT_3 else None,
    }
    run = run_solving_phase(parameters)
    assert list(run.get_table("replies")["response"]) == list(
        stored.get_table("replies")["response"]
    )
    study = Study.from_parameters(parameters)
    if directory is FORMAT_1_DIRECTORY:
        embedder = LocalBackend.from_model(SENTENCE_MODEL, dtype="float32")
        assert get_or_compute_embeddings(
            embedder, study.dataset.texts
        ).get_default_vectors().shape == (4, 384)
    else:
        forced = study.solver.force_answers(grade_replies(study.solver.solve(study.split.queries)))
        assert [a.reply.text for a in forced] == list(stored.get_table("forced")["response"])
    assert {path: path.read_bytes() for path in original_contents} == original_contents
