"""The journal: the order in which a run's results were stored, which decides the current ones."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mathsim_utils.core.files import write_atomically
from mathsim_utils.evaluate.results import Result
from mathsim_utils.runs.checksums import compute_file_checksum
from mathsim_utils.runs.layout import JOURNAL_FILE, RECORD_FILE, RESULTS_DIRECTORY


def read_journal(run_directory: Path, results: Mapping[str, Result]) -> list[str]:
    """Return the ids of `results` in storage order. An id recurs if its result was stored again.

    If the file is missing or truncated, the unlisted results follow in order of modification time.
    A copy of the run may not preserve those times, so the results that `results/NAME.json` shows as
    current then come last, which makes their settings the latest.
    """
    path, results_directory = run_directory / JOURNAL_FILE, run_directory / RESULTS_DIRECTORY
    text = path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""
    journal = [result_id for result_id in text.split() if result_id in results]
    if not (unlisted_ids := results.keys() - set(journal)):
        return journal
    record_paths = {result_id: results_directory / result_id / RECORD_FILE for result_id in results}
    journal += sorted(
        unlisted_ids, key=lambda result_id: (record_paths[result_id].stat().st_mtime_ns, result_id)
    )
    return journal + [
        result_id
        for result_id, result in results.items()
        if compute_file_checksum(record_paths[result_id])
        == compute_file_checksum(results_directory / f"{result.name}.json")
    ]


def write_journal(run_directory: Path, result_ids: Sequence[str]) -> None:
    """Replace the journal with `result_ids`."""
    text = "".join(f"{result_id}\n" for result_id in result_ids)
    write_atomically(run_directory / JOURNAL_FILE, text)
