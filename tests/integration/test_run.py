"""`mathsim run` and its notebooks, as users run them."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mathsim_utils import MathsimError, load_run
from mathsim_utils.backends.local.model_spec import identify_model
from mathsim_utils.core.parameter_validation import check_parameters
from mathsim_utils.core.settings import SENTENCE_MODEL, Settings
from mathsim_utils.experiments.registry import PHASES
from mathsim_utils.runs.selection import select_runs
from tests.support.commands import run_mathsim
from tests.support.jsonl import write_jsonl
from tests.support.models import SMALL_MODEL
from tests.support.notebooks import render_page_text
from tests.support.paths import DATA_DIRECTORY, FORMAT_1_DIRECTORY, REPOSITORY_ROOT

NOTEBOOKS = [phase.notebook for phase in PHASES.values()]


def run_papermill(name, target, expected_status=0, **parameters):
    flags = [str(argument) for item in parameters.items() for argument in ("-p", *item)]
    command = [
        sys.executable,
        "-m",
        "papermill",
        REPOSITORY_ROOT / "notebooks" / name,
        target,
        *flags,
    ]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    process = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"PATH": path}
    )
    assert process.returncode == expected_status, process.stderr[-3000:]
    return target.read_text()


@pytest.mark.kernel
def test_papermill_rejects_a_misspelt_parameter(tmp_path):
    notebook_text = run_papermill(
        "01_dataset.ipynb", tmp_path / "out.ipynb", 1, sede=3, out=tmp_path / "runs"
    )
    assert (
        "there is no parameter sede; write seed" in notebook_text
        and not (tmp_path / "runs").exists()
    )
    for notebook in ("dataset", "comparison"):  # as typed into a cell in JupyterLab
        with pytest.raises(MathsimError, match="no parameter sead; write seed"):
            render_page_text(notebook, {"sead": 5, "out": tmp_path / "runs"}, tmp_path)
    with pytest.raises(MathsimError, match="no parameter phases; choose from"):
        check_parameters({"In": ["# Parameters\nphases = 'x'\n"], "phases": "x"}, ["out", "limit"])
    check_parameters({"folder": "/data", "my_notes": 3}, list(vars(Settings())))


def test_run_executes_default_phases_and_builds_the_book(real_model_run):
    [summary] = json.loads(real_model_run.process.stdout)
    assert (summary["model"], summary["n_test"], summary["n_kb"]) == (SMALL_MODEL, 4, 12)
    assert sum(summary["solving"]["outcomes"].values()) == 4
    assert summary["baselines"]["chance"] == pytest.approx(10 / 12)
    assert {
        "tfidf",
        "bm25",
        "word_presence",
        "frequency",
        "sentence_embedder",
        "always_half",
    } < set(summary["baselines"])
    assert re.fullmatch("[0-9a-f]{40}", summary["provenance"]["model_revision"])
    assert summary["structure"]["splits"] == 10 and summary["chosen_setting"]["splits"] == 10
    table = load_run(real_model_run.output_directory)
    assert summary["accuracy"] == table["is_correct"].mean()
    assert summary["recall_at_10"] == (table["rank"] <= 10).mean()
    assert [partner in top for partner, top in table[["partner", "top"]].to_numpy()] == list(
        table["rank"] <= 10
    )
    assert table["response"].str.len().min() > 20
    assert " left" in real_model_run.process.stderr
    pages = {
        path.stem
        for path in (real_model_run.output_directory / "book/_build/html/yours").glob("*/*.html")
    }
    assert pages == {"index", *NOTEBOOKS[:6]}
    [run] = select_runs(real_model_run.output_directory)
    # A notebook whose methods differ from its experiment's defaults would store a custom result.
    assert not any(result.is_custom for result in run.journal)


def test_notebook_runs_alone_from_the_cache(real_model_run, tmp_path):
    parameters = real_model_run.parameters | {"out": tmp_path}
    notebook_text = run_papermill("05_retrieval.ipynb", tmp_path / "out.ipynb", **parameters)
    assert "Loading the weights" not in notebook_text and "The partner (rank" in notebook_text
    [notebook_run], [full_run] = select_runs(tmp_path), select_runs(real_model_run.output_directory)
    [result] = notebook_run.directory.glob("results/retrieval-*")
    assert f"Stored in {result}." in notebook_text
    assert notebook_run.summary["retrieval"] == full_run.summary["retrieval"]
    assert notebook_run.summary["accuracy"] is None


def test_run_keeps_released_summary_keys_and_files(real_model_run):
    def list_key_paths(value, prefix=()):
        for key, child in value.items() if isinstance(value, dict) else ():
            yield from ((*prefix, key), *list_key_paths(child, (*prefix, key)))

    [summary] = json.loads(real_model_run.process.stdout)
    released_keys = json.loads((FORMAT_1_DIRECTORY / "summary_keys.json").read_text())
    assert set(list_key_paths(released_keys)) - set(list_key_paths(summary)) == set()
    [directory] = (FORMAT_1_DIRECTORY.with_name("format-3") / "runs").glob("four/*/*")
    assert json.loads((directory / "summary.json").read_text()).keys() <= summary.keys()
    [run] = select_runs(real_model_run.output_directory)
    tables = ["problems", "replies", "grades", "pairs", "archetypes", "ranks", "probe_ranks"]
    names = [f"{name}.jsonl" for name in tables] + ["weak_archetypes.csv", "figures/recall.pdf"]
    names += [f"results/{notebook[3:]}.json" for notebook in NOTEBOOKS[:6]]
    assert [name for name in names if not (run.directory / name).exists()] == []


@pytest.mark.real_model
def test_run_skips_solving_for_an_encoder(run_mathsim_in_process, small_dataset_path, tmp_path):
    flags = [
        "--model",
        SENTENCE_MODEL,
        "--dataset",
        small_dataset_path,
        "--out",
        tmp_path,
        "--no-book",
    ]
    process = run_mathsim_in_process("run", *flags, "--phases", "solving,consistency,retrieval")
    assert process.returncode == 0 and process.stderr.count("is an encoder") == 2
    assert "Accuracy" not in process.stdout and re.search(r"Recall@10 +\d", process.stdout)
    parameters = {"model": SENTENCE_MODEL, "dataset": small_dataset_path, "out": tmp_path}
    text = render_page_text("solving", parameters, tmp_path)
    assert "This chapter is skipped" in text and "##" not in text


def test_run_skips_phases_that_need_labels(run_mathsim_in_process, tmp_path):
    layouts = DATA_DIRECTORY / "layouts"
    rows = [{"id": n, "response": r"\boxed{18}", "vector": [n, 1]} for n in range(1, 5)]
    outputs = write_jsonl(tmp_path / "outputs.jsonl", rows)
    dataset = write_jsonl(
        tmp_path / "four.jsonl", [*map(json.loads, (layouts / "gsm8k.jsonl").open())][:4]
    )
    flags = [
        "--dataset",
        dataset,
        "--columns",
        "text=question",
        "--replies",
        outputs,
        "--embeddings",
        outputs,
    ]
    process = run_mathsim_in_process("run", *flags, "--out", tmp_path, "--no-book", "--json")
    assert process.returncode == 0, process.stderr
    [summary] = json.loads(process.stdout)
    assert (summary["accuracy"], summary["n_graded"], summary["n_kb"]) == (0.25, 4, 0)
    assert list(summary["skipped_phases"]) == ["consistency", "retrieval", "structure"]
    assert (
        process.stderr.count("has no labels") == 3 and load_run(tmp_path)["solution"].notna().all()
    )


def test_run_measures_each_model_of_a_preset(
    run_mathsim_in_process, make_tiny_model, small_dataset_path, tmp_path
):
    models = [str(make_tiny_model(name)) for name in ("qwen2", "mistral")]
    entries = "".join(
        f"[models.'{model}']\nmax_new_tokens = {n}\n" for n, model in enumerate(models, 2)
    )
    (tmp_path / "mine.toml").write_text(f"[presets]\ntiny = {models}\n{entries}")
    flags = [
        "--preset",
        "tiny",
        "--recipes",
        tmp_path / "mine.toml",
        "--dataset",
        small_dataset_path,
        "--out",
        tmp_path,
    ]
    process = run_mathsim_in_process(
        "run", *flags, "--limit", 2, "--phases", "solving", "--no-book", "--json"
    )
    summaries = json.loads(process.stdout)
    assert [(s["model"], s["provenance"]["prompt"]["max_new_tokens"]) for s in summaries] == [
        (models[0], 2),
        (models[1], 3),
    ]


@pytest.mark.kernel
def test_run_reports_a_notebook_error_in_one_line(make_tiny_model, small_dataset_path, tmp_path):
    directory = shutil.copytree(make_tiny_model("llama"), tmp_path / "model")
    (directory / "model.safetensors").write_bytes(b"cut short")
    flags = ["--dataset", small_dataset_path, "--phases", "solving", "--out", tmp_path]
    # With the architecture cached and the device named, only the kernel imports torch.
    identify_model(str(directory))
    process = run_mathsim("run", "--model", directory, "--device=cpu", "--dtype=float32", *flags)
    assert process.returncode == 1 and "Traceback" not in process.stderr
    assert process.stderr.splitlines()[-1].startswith("mathsim: cannot load the weights")
