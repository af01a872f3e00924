"""Writing one result's directory, and verifying it when it is read.

A result's id ends in the checksum of its `result.json`, which lists the checksums of its tables and
the reply files that they refer to. In format 4, the id ends in one digest of all the result's files.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic_core import to_json

from mathsim_utils.core import cache
from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.files import write_atomically
from mathsim_utils.evaluate.results import Result
from mathsim_utils.experiments.registry import EXPERIMENTS
from mathsim_utils.runs.checksums import (
    compute_file_checksum,
    compute_text_checksum,
    memoize_by_file,
)
from mathsim_utils.runs.json_lines import Row, serialize_rows
from mathsim_utils.runs.layout import RECORD_FILE, REPLIES_DIRECTORY, RESULTS_DIRECTORY
from mathsim_utils.runs.reply_files import extract_replies, is_reply_file_intact, store_replies
from mathsim_utils.runs.stored_tables import StoredTables

_DIGEST_LENGTH = 8
# The tables that format 4's experiments had. Its records do not list them.
_FORMAT_4_TABLES = {
    *("problems", "other_problems", "grades", "pairs", "archetypes", "ranks", "probe_ranks"),
    *("examples", "triplets", "minimal_pairs"),
    *("replies", "forced", "example_replies", "triplet_replies", "minimal_pair_replies"),
}


class DamagedResultError(MathsimError):
    """A result's file is missing, or differs from what was stored."""


def _convert_to_rows(table: pd.DataFrame) -> list[Row]:
    return table.astype(object).where(table.notna(), None).to_dict("records")


def write_result(run_directory: Path, result: Result) -> str:
    """Write `result` unless the run has it already, and return its id. The caller holds the lock."""
    files: dict[str, str] = {}
    reply_entries: dict[str, Row] = {}
    reply_tables = [name for name in result.tables if name in EXPERIMENTS[result.name].reply_tables]
    for name, table in result.tables.items():
        rows = _convert_to_rows(table)
        if name in reply_tables:
            rows, entries = extract_replies(rows, result.is_custom)
            reply_entries |= entries
        files[f"{name}.jsonl"] = serialize_rows(rows)
    record = result.to_record() | {
        "checksums": {name: compute_text_checksum(text) for name, text in files.items()},
        "reply_tables": reply_tables,
        "reply_files": store_replies(run_directory, reply_entries),
    }
    files[RECORD_FILE] = to_json(record, inf_nan_mode="null").decode() + "\n"
    prefix = f"{result.name}-variant" if result.is_custom else result.name
    result_id = f"{prefix}-{compute_text_checksum(files[RECORD_FILE])[:_DIGEST_LENGTH]}"
    directory = run_directory / RESULTS_DIRECTORY / result_id
    if not directory.exists():
        temporary_directory = directory.with_name(".unfinished")
        shutil.rmtree(temporary_directory, ignore_errors=True)
        for name, text in files.items():
            write_atomically(temporary_directory / name, text)
        temporary_directory.rename(directory)
    return result_id


@memoize_by_file
def _compute_format_4_digest(*paths: Path) -> str:
    texts = {path.name: path.read_text(encoding="utf-8", errors="replace") for path in paths}
    return cache.compute_digest(texts)


def _verify_format_4_tables(directory: Path) -> StoredTables:
    """Return the tables that match the id: all of them, or else those that a user has not added."""
    all_paths = list(directory.glob("[!.]*.jsonl"))
    for paths in (all_paths, [path for path in all_paths if path.stem in _FORMAT_4_TABLES]):
        digest = _compute_format_4_digest(directory / RECORD_FILE, *paths)
        if directory.name.endswith(digest[:_DIGEST_LENGTH]):
            return StoredTables(paths)
    raise DamagedResultError(f"the files in {directory} do not match the digest in its name")


def _verify_tables(directory: Path, record: dict[str, Any]) -> StoredTables:
    """Return the tables of a format 5 result, after checking the record and every file it lists."""
    reply_directory = directory.parents[1] / REPLIES_DIRECTORY
    record_checksum = compute_file_checksum(directory / RECORD_FILE) or ""
    if record_checksum[:_DIGEST_LENGTH] != directory.name[-_DIGEST_LENGTH:]:
        raise DamagedResultError(f"{directory / RECORD_FILE} does not match its checksum")
    checksums = {directory / name: checksum for name, checksum in record["checksums"].items()}
    reply_paths = [reply_directory / name for name in record["reply_files"]]
    damaged_paths = [path for path in checksums if compute_file_checksum(path) != checksums[path]]
    damaged_paths += [path for path in reply_paths if not is_reply_file_intact(path)]
    if damaged_paths:
        fault = "does not match its checksum" if damaged_paths[0].exists() else "is missing"
        raise DamagedResultError(f"{damaged_paths[0]} {fault}")
    return StoredTables(list(checksums), record["reply_tables"], reply_paths)


def read_result(directory: Path) -> Result:
    """Verify and read the result in `directory`. Its tables are parsed on first use.

    Raises:
        DamagedResultError: If a file is missing or altered. The message names it.
    """
    record_path = directory / RECORD_FILE
    try:
        record = json.loads(record_path.read_bytes())
    except FileNotFoundError as error:
        raise DamagedResultError(f"{record_path} is missing") from error
    except ValueError as error:
        raise DamagedResultError(f"{record_path} is not valid JSON") from error
    if isinstance(record, dict) and "checksums" in record:
        return Result.from_record(record, _verify_tables(directory, record))
    return Result.from_record(record, _verify_format_4_tables(directory))
