"""Several checkpoints in one command, on two devices."""

import json
import shutil
from types import SimpleNamespace

import pytest

from mathsim_utils import Cosine, rank_partners
from mathsim_utils.report import comparison_exports, exports
from mathsim_utils.runs.selection import label_runs, select_runs
from mathsim_utils.study.study import Study
from tests.support.commands import run_mathsim
from tests.support.jsonl import write_jsonl
from tests.support.notebooks import render_page_text
from tests.support.runs import run_solving_phase

REVISIONS = ("step900", "broken", "step1000")  # not in alphabetical order


@pytest.fixture(scope="module")
def sweep(make_tiny_model, builtin, tmp_path_factory):
    """Run three revisions of a model from the hub's local cache, and a misspelt fourth."""
    root = tmp_path_factory.mktemp("sweep")
    repository = root / "hub" / "models--lab--tiny"
    (repository / "refs").mkdir(parents=True)
    for seed, revision in enumerate(REVISIONS):
        (repository / "refs" / revision).write_text(commit := str(seed) * 40)
        shutil.copytree(make_tiny_model("llama", seed), repository / "snapshots" / commit)
    (repository / "snapshots" / ("1" * 40) / "model.safetensors").write_bytes(b"cut short")
    rows = [
        {"text": text, "answer": n % 4, "archetype": f"class {n % 12}"}
        for n, text in enumerate(builtin.texts[:30])
    ]
    parameters = {"dataset": write_jsonl(root / "own.jsonl", rows), "max_new_tokens": 6}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in parameters.items()]
    flags += [f"--model=lab/tiny@{revision}" for revision in (*REVISIONS, "stpe")]
    flags += ["--device=cpu,cpu", "--dtype=float32", "--phases=solving,retrieval", "--no-book"]
    offline_environment = {"HF_HUB_CACHE": str(root / "hub"), "HF_HUB_OFFLINE": "1"}
    process = run_mathsim("run", *flags, "--json", "--out", root / "runs", **offline_environment)
    return SimpleNamespace(
        process=process, parameters=parameters | {"dtype": "float32"}, out=root / "runs"
    )


@pytest.mark.kernel
def test_run_models_continues_after_a_failed_checkpoint(sweep):
    log = sweep.process.stderr.splitlines()
    assert sweep.process.returncode == 1 and "Traceback" not in sweep.process.stderr, (
        sweep.process.stderr
    )
    assert log[0].startswith("lab/tiny@stpe is skipped: cannot find")  # before any work
    assert log[-1].startswith("mathsim: 2 of 4 models failed. lab/tiny@broken: cannot load the w")
    assert all(line.startswith("[cpu tiny@") for line in log[1:-1])
    summaries = json.loads(sweep.process.stdout)
    assert [s["provenance"]["model_revision"] for s in summaries] == ["0" * 40, "2" * 40]
    for revision in REVISIONS:  # once, although the model both solves and embeds
        assert (
            log.count(f"[cpu tiny@{revision}] Loading the weights of lab/tiny (float32, cpu).") == 1
        )


@pytest.mark.kernel
def test_run_models_matches_sequential_scores(sweep, make_tiny_model, tmp_path, empty_cache):
    first, _, last = select_runs(sweep.out)
    for seed, scheduled_run in ((0, first), (2, last)):
        parameters = sweep.parameters | {"model": make_tiny_model("llama", seed), "out": tmp_path}
        sequential_run, study = run_solving_phase(parameters), Study.from_parameters(parameters)
        assert scheduled_run.get_table("replies")["response"].equals(
            sequential_run.get_table("replies")["response"]
        )
        assert scheduled_run.results["solving"].scores == sequential_run.results["solving"].scores
        ranks = rank_partners(
            {"model": Cosine(study.states.vectors())}, study.inputs.draw_splits(20)
        )
        assert scheduled_run.get_recall() == study.store("retrieval", ranks).get_recall()
    assert not first.get_table("replies")["response"].equals(last.get_table("replies")["response"])


@pytest.mark.kernel
def test_comparison_plots_revisions_in_command_order(sweep, tmp_path, monkeypatch):
    runs = label_runs(select_runs(sweep.out))
    assert list(runs) == [f"tiny@{revision}" for revision in REVISIONS]
    assert "Each revision's scores" in render_page_text("comparison", {"out": sweep.out}, tmp_path)
    figures = []
    monkeypatch.setattr(exports, "save_pdf", lambda figure, _: figures.append(figure))
    comparison_exports.export_comparison(runs, tmp_path / "paper")
    recall = figures[0].axes[-1]
    assert [tick.get_text() for tick in recall.get_xticklabels()] == ["step900", "step1000"]
    assert list(recall.lines[0].get_ydata()) == [
        runs[name].get_recall().value for name in ("tiny@step900", "tiny@step1000")
    ]
