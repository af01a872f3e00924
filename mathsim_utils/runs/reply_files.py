"""A run's `replies/` directory, which holds each reply once for all the results that include it.

A result's table has the column `reply` in place of a reply's own columns. Its value is a digest of
those, and is the key of a row in one of these files. A file never changes, and is named by its checksum.
"""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from mathsim_utils.core.files import write_atomically
from mathsim_utils.runs.checksums import (
    compute_file_checksum,
    compute_text_checksum,
    memoize_by_file,
)
from mathsim_utils.runs.json_lines import Row, read_rows, serialize_rows
from mathsim_utils.runs.layout import REPLIES_DIRECTORY

_REPLY_COLUMNS = ("response", "finish", "tokens", "reasoning", "request", "log_probabilities")
_FILE_NAME_PATTERN = re.compile(r"[0-9a-f]{16}\.jsonl")


def list_reply_files(run_directory: Path) -> list[Path]:
    """List the run's reply files, intact or not."""
    paths = (run_directory / REPLIES_DIRECTORY).glob("*.jsonl")
    return sorted(path for path in paths if _FILE_NAME_PATTERN.fullmatch(path.name))


def is_reply_file_intact(path: Path) -> bool:
    """Return whether the file exists, and has the checksum that its name starts."""
    return (compute_file_checksum(path) or "").startswith(path.stem)


@memoize_by_file
def _read_keys(path: Path) -> frozenset[str]:
    return frozenset(entry["key"] for entry in read_rows(path))


def extract_replies(rows: Iterable[Row], is_custom: bool) -> tuple[list[Row], dict[str, Row]]:
    """Replace each row's reply columns by a key, and return the rows and the file entries by key.

    A custom result's replies get other keys, since they may come from another model.
    """
    reduced_rows, entries = [], {}
    for row in rows:
        reply = {column: row[column] for column in _REPLY_COLUMNS if column in row}
        if reply.get("tokens") is not None:  # pandas reads a column that has nulls as floats
            reply["tokens"] = int(reply["tokens"])
        entry = {"is_variant": is_custom, "reply": reply}
        key = compute_text_checksum(json.dumps(entry))[:20]
        entries[key] = {"key": key} | entry
        reduced_row = {}
        for column, value in row.items():
            if column in reply:
                reduced_row["reply"] = key
            else:
                reduced_row[column] = value
        reduced_rows.append(reduced_row)
    return reduced_rows, entries


def store_replies(run_directory: Path, entries: dict[str, Row]) -> list[str]:
    """Write the entries that the run lacks, and return the names of the files that hold any of them."""
    if not entries:
        return []
    file_names, missing_keys = [], set(entries)
    for path in filter(is_reply_file_intact, list_reply_files(run_directory)):
        if stored_keys := missing_keys & _read_keys(path):
            file_names.append(path.name)
            missing_keys -= stored_keys
    if missing_keys:
        text = serialize_rows(entry for key, entry in entries.items() if key in missing_keys)
        file_names.append(f"{compute_text_checksum(text)[:16]}.jsonl")
        write_atomically(run_directory / REPLIES_DIRECTORY / file_names[-1], text)
    return sorted(file_names)


def restore_replies(rows: Iterable[Row], reply_paths: Sequence[Path]) -> list[Row]:
    """Reverse `extract_replies`, with the entries in `reply_paths`."""
    replies = {entry["key"]: entry["reply"] for path in reply_paths for entry in read_rows(path)}
    restored_rows = []
    for row in rows:
        restored_row: Row = {}
        for column, value in row.items():
            restored_row |= replies[value] if column == "reply" else {column: value}
        restored_rows.append(restored_row)
    return restored_rows


def read_default_replies(path: Path) -> list[Row]:
    """Read the replies in a reply file, except those of custom results."""
    return [entry["reply"] for entry in read_rows(path) if not entry["is_variant"]]
