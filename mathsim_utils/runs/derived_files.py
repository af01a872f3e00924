"""The files that are derived from a run's current results: the summary, and copies under fixed names."""

import json
from pathlib import Path

from mathsim_utils.core.files import save_csv, write_atomically
from mathsim_utils.evaluate.results import Result
from mathsim_utils.experiments.registry import EXPERIMENTS
from mathsim_utils.runs.checksums import compute_file_checksum
from mathsim_utils.runs.layout import RECORD_FILE, RESULTS_DIRECTORY, SUMMARY_FILE
from mathsim_utils.runs.run import Run
from mathsim_utils.runs.stored_tables import StoredTables


def _list_copied_tables(result: Result) -> list[str]:
    return [name for name in result.tables if name not in EXPERIMENTS[result.name].internal_tables]


def _list_copies(run: Run, result: Result) -> set[Path]:
    """List the paths of the copies that `result` has while it is current."""
    table_paths = {run.directory / f"{name}.jsonl" for name in _list_copied_tables(result)}
    return table_paths | {run.directory / RESULTS_DIRECTORY / f"{result.name}.json"}


def _update_copies(run: Run, result_id: str) -> None:
    """Rewrite each copy of a result's record and tables that is missing or has other content."""
    result, results_directory = run.results_by_id[result_id], run.directory / RESULTS_DIRECTORY
    assert isinstance(result.tables, StoredTables)
    for name in _list_copied_tables(result):
        path = run.directory / f"{name}.jsonl"
        checksum = compute_file_checksum(path)
        if checksum is None or checksum != result.tables.compute_export_checksum(name):
            write_atomically(path, result.tables.export_text(name))
    record_path = results_directory / result_id / RECORD_FILE
    copy_path = results_directory / f"{result.name}.json"
    if compute_file_checksum(copy_path) != compute_file_checksum(record_path):
        write_atomically(copy_path, record_path.read_bytes())


def _write_csv_exports(run: Run) -> None:
    for name, experiment in EXPERIMENTS.items():
        for file_name, build_table in experiment.csv_exports.items():
            table = build_table(run.results[name]) if name in run.results else None
            if table is None:
                (run.directory / file_name).unlink(missing_ok=True)
            else:
                save_csv(table, run.directory / file_name)


def write_derived_files(run: Run) -> None:
    """Bring the derived files up to date with `run`. The caller holds the run's lock."""
    current_paths, stale_paths = set(), set()
    for result_id, result in run.results_by_id.items():
        if run.results.get(result.name) is result:
            _update_copies(run, result_id)
            current_paths |= _list_copies(run, result)
        elif result.name in EXPERIMENTS:
            stale_paths |= _list_copies(run, result)
    for path in stale_paths - current_paths:
        path.unlink(missing_ok=True)
    _write_csv_exports(run)
    summary_text = json.dumps(run.summary, indent=1, allow_nan=False) + "\n"
    write_atomically(run.directory / SUMMARY_FILE, summary_text)
