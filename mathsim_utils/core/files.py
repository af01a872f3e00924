"""Atomic file writes, and checks that protect a user's existing files."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from mathsim_utils.core.errors import MathsimError

if TYPE_CHECKING:
    import pandas as pd


def check_writable(path: Path) -> None:
    """Raise if no file can be written at `path`. Call it before any slow work."""
    if path.is_dir():
        raise MathsimError(f"{path} is a directory; give the path of a file")
    directory = next(parent for parent in path.resolve().parents if parent.exists())
    if not directory.is_dir() or not os.access(directory, os.W_OK):
        raise MathsimError(f"cannot write {path}: {directory} is not a writable directory")


def has_other_content(path: Path, text: str = "") -> bool:
    """Return whether `path` is a non-empty file whose content differs from `text`."""
    if not path.is_file() or not path.stat().st_size:
        return False
    return not text or path.read_text(encoding="utf-8", errors="replace") != text


def write_atomically(path: Path, content: str | bytes) -> None:
    """Write `content` to a temporary file and rename it, so that `path` is never partly written."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        if isinstance(content, bytes):
            temporary_path.write_bytes(content)
        else:
            temporary_path.write_text(content, encoding="utf-8")
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _escape_formula(cell: object) -> object:
    """Prefix a quote to a string that a spreadsheet would evaluate as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell


def save_csv(table: "pd.DataFrame", path: Path) -> None:
    """Write `table` to `path` as CSV, atomically and with formulas escaped."""
    write_atomically(path, table.map(_escape_formula).to_csv(index=False))
