"""A damaged file never gives a wrong score, never loses other results, and is never deleted."""

import json
import os
import shutil
from types import SimpleNamespace

import pytest

from mathsim_utils import MathsimError, load_run
from mathsim_utils.runs.run import Run
from mathsim_utils.runs.selection import select_runs
from tests.support.counting_task import store_retrieval, write_replies, write_vectors
from tests.support.paths import DATA_DIRECTORY
from tests.support.runs import run_solving_phase

FORMAT_4_DIRECTORY = DATA_DIRECTORY / "released" / "format-4"


@pytest.fixture
def format_5_run(counting_parameters, tmp_path):
    parameters = counting_parameters | {
        "replies": write_replies(tmp_path / "replies.jsonl"),
        "embeddings": write_vectors(tmp_path / "vectors.jsonl"),
    }
    store_retrieval(parameters)
    run = Run(run_solving_phase(parameters).directory)
    return SimpleNamespace(directory=run.directory, summary=run.summary, parameters=parameters)


@pytest.fixture
def format_4_run(tmp_path, empty_cache):
    output_directory = shutil.copytree(FORMAT_4_DIRECTORY / "runs", tmp_path / "runs")
    parameters = {"model": "logged", "test_size": 6, "out": output_directory}
    file_names = {
        "dataset": "problems.jsonl",
        "replies": "replies.jsonl",
        "embeddings": "vectors.npz",
    }
    parameters |= {name: FORMAT_4_DIRECTORY / file_name for name, file_name in file_names.items()}
    shutil.rmtree(*output_directory.glob("problems/Hugging*"))
    [run] = select_runs(output_directory)
    return SimpleNamespace(directory=run.directory, summary=run.summary, parameters=parameters)


@pytest.fixture(params=["format_5_run", "format_4_run"])
def stored(request):
    return request.getfixturevalue(request.param)


def drop_last_lines(path):
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(lines[: len(lines) // 2]))


def truncate_bytes(path):
    path.write_bytes(path.read_bytes()[:50])


def flip_verdicts(path):
    path.write_text(path.read_text().replace("false", "true"))


def assert_solving_is_recomputed(stored):
    run = Run(run_solving_phase(stored.parameters).directory)
    assert run.directory == stored.directory and not run.damage_by_id
    assert len(run.get_table("grades")) == stored.summary["n_graded_all"]
    assert load_run(run.directory)["is_correct"].mean() == pytest.approx(stored.summary["accuracy"])
    assert (run.directory / "grades.jsonl").read_text().count("\n") == len(run.get_table("grades"))
    summary = json.loads((run.directory / "summary.json").read_text())
    for key in ("accuracy", "recall_at_10"):
        assert summary[key] == stored.summary[key]


@pytest.mark.parametrize(
    ("file_name", "damage"),
    [
        ("grades.jsonl", drop_last_lines),
        ("grades.jsonl", truncate_bytes),
        ("grades.jsonl", flip_verdicts),
        ("grades.jsonl", os.remove),
        ("result.json", truncate_bytes),
        ("result.json", flip_verdicts),
        ("result.json", os.remove),
    ],
)
def test_damaged_result_is_named_omitted_quarantined_and_recomputed(
    stored, file_name, damage, capsys
):
    [path] = stored.directory.glob(f"results/solving-*/{file_name}")
    damage(path)
    damaged_files = {file.name: file.read_bytes() for file in path.parent.iterdir()}
    intact_copy = (stored.directory / "grades.jsonl").read_bytes()
    capsys.readouterr()

    table = load_run(stored.parameters["out"])
    assert "is_correct" not in table and table["rank"].notna().all()
    assert table.attrs["summary"]["accuracy"] is None
    # Format 4 has one digest for all files, so only an unreadable record can be singled out.
    is_unreadable_record = file_name == "result.json" and damage is not flip_verdicts
    names_file = stored.summary["format"] == 5 or is_unreadable_record
    assert str(path if names_file else path.parent) in capsys.readouterr().err

    assert_solving_is_recomputed(stored)
    quarantine_directory = stored.directory / "damaged" / path.parent.name
    for name, content in (damaged_files | {"copy-of-grades.jsonl": intact_copy}).items():
        assert (quarantine_directory / name).read_bytes() == content


@pytest.mark.parametrize("damage", [drop_last_lines, os.remove])
def test_damaged_reply_file_is_named_and_rewritten(format_5_run, damage, capsys):
    [path] = format_5_run.directory.glob("replies/*")
    content = path.read_bytes()
    damage(path)
    assert "response" not in load_run(format_5_run.directory)
    assert str(path) in capsys.readouterr().err
    assert_solving_is_recomputed(format_5_run)
    assert path.read_bytes() == content
    assert (format_5_run.directory / "damaged" / path.name).exists() == (damage is not os.remove)


def test_result_that_is_damaged_twice_is_quarantined_twice(format_5_run):
    for _ in range(2):
        truncate_bytes(*format_5_run.directory.glob("results/solving-*/grades.jsonl"))
        assert_solving_is_recomputed(format_5_run)
    assert len(list(format_5_run.directory.glob("damaged/*solving-*"))) == 2


@pytest.mark.parametrize("damage", [drop_last_lines, truncate_bytes, os.remove])
def test_journal_is_rebuilt_from_the_results(stored, damage):
    result_ids = set(Run(stored.directory).results_by_id)
    damage(stored.directory / "results/journal.txt")
    assert Run(stored.directory).summary == stored.summary
    run_solving_phase(stored.parameters)
    assert set((stored.directory / "results/journal.txt").read_text().split()) >= result_ids


@pytest.mark.parametrize("pattern", ["results/journal.txt", "results/solving-*/grades.jsonl"])
def test_server_is_not_asked_again_after_damage(
    counting_parameters, counting_server, pattern, tmp_path, monkeypatch
):
    parameters = counting_parameters | {"endpoint": counting_server.url}
    run = run_solving_phase(parameters)
    accuracy = run.summary["accuracy"]
    os.remove(*run.directory.glob(pattern))
    monkeypatch.setenv("MATHSIM_CACHE", str(tmp_path / "another cache"))
    counting_server.prompts.clear()
    assert run_solving_phase(parameters).summary["accuracy"] == accuracy
    assert counting_server.prompts == []


def test_rebuilt_journal_keeps_the_latest_settings(counting_parameters, counting_server):
    parameters = counting_parameters | {"endpoint": counting_server.url, "limit": 2}
    for samples in (2, 3, 2):
        directory = run_solving_phase(parameters | {"samples": samples}).directory
    (directory / "results/journal.txt").unlink()
    assert Run(directory).summary["samples"]["n"] == 2


@pytest.mark.parametrize("name", ["summary.json", "grades.jsonl", "replies.jsonl"])
@pytest.mark.parametrize("damage", [truncate_bytes, os.remove])
def test_derived_files_are_not_read_and_are_rebuilt(format_5_run, name, damage):
    path = format_5_run.directory / name
    content = path.read_bytes()
    damage(path)
    assert load_run(format_5_run.parameters["out"]).attrs["summary"] == format_5_run.summary
    run_solving_phase(format_5_run.parameters)
    assert path.read_bytes() == content


def test_foreign_files_are_ignored(stored, capsys):
    output_directory = stored.parameters["out"]
    [result_directory] = stored.directory.glob("results/solving-*")
    foreign_files = {
        result_directory / "._grades.jsonl": b"\x00\x05\x16\x07\xff",
        result_directory / "notes.jsonl": b"mine",
        stored.directory / "results/._solving-0123abcd": b"\x00\xff",
        stored.directory / "replies/._0123456789abcdef.jsonl": b"\x00\xff",
        stored.directory / "notebooks/02_solving-Copy1.ipynb": b"",
        stored.directory / "notes.json": b"{",
        output_directory / "summary.json": b'{"format": "mine", "mean": 0.5}',
        output_directory / "manifest.json": b"[]",
        output_directory / "paper/summary.json": json.dumps(stored.summary).encode(),
    }
    for path, content in foreign_files.items():
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
    shutil.copytree(result_directory, f"{result_directory}.bak")
    capsys.readouterr()
    [run] = select_runs(output_directory)
    assert run.summary == stored.summary and run.notebooks == []
    assert capsys.readouterr().err == ""
    assert_solving_is_recomputed(stored)
    assert {path: path.read_bytes() for path in foreign_files} == foreign_files


@pytest.mark.slow
def test_empty_notebook_is_ignored_and_replaced(format_5_run, run_without_kernel, capsys):
    path = format_5_run.directory / "notebooks/01_dataset.ipynb"
    path.parent.mkdir()
    path.touch()
    [run] = select_runs(format_5_run.parameters["out"])
    assert run.notebooks == [] and f"{path} is damaged" in capsys.readouterr().err
    run_without_kernel(format_5_run.parameters, phases="dataset")
    assert Run(run.directory).notebooks == [path]
    assert len(list(path.parent.glob("other/01_dataset-*"))) == 1


@pytest.mark.parametrize("depth", [0, 1, 2], ids=["run", "model", "dataset"])
def test_backup_copy_receives_no_results(counting_parameters, tmp_path, depth):
    parameters = counting_parameters | {"replies": write_replies(tmp_path / "replies.jsonl")}
    directory = run_solving_phase(parameters).directory
    source = [directory, *directory.parents][depth]
    backup = shutil.copytree(source, f"{source}.bak", copy_function=shutil.copy)
    run = store_retrieval(parameters | {"embeddings": write_vectors(tmp_path / "vectors.jsonl")})
    assert run.directory == directory and "rank" in load_run(parameters["out"])
    [backup_run] = select_runs(backup)
    assert "retrieval" not in backup_run.results
    if depth == 0:
        assert select_runs(parameters["out"]) == [run]


@pytest.mark.parametrize("damage", [truncate_bytes, os.remove])
def test_damaged_manifest_is_named_and_never_overwritten(format_5_run, damage, capsys):
    path = format_5_run.directory / "manifest.json"
    damage(path)
    assert select_runs(format_5_run.parameters["out"]) == []
    assert str(path) in capsys.readouterr().err
    with pytest.raises(MathsimError, match="manifest.json is missing, damaged or different"):
        run_solving_phase(format_5_run.parameters)


def test_format_4_run_gains_results_and_keeps_its_files(format_4_run):
    paths = list(format_4_run.directory.glob("results/*/*"))
    contents = [path.read_bytes() for path in paths]
    run = run_solving_phase(format_4_run.parameters)
    assert run.manifest.format == 5 and [path.read_bytes() for path in paths] == contents
    assert run.summary["structure"] == format_4_run.summary["structure"]
