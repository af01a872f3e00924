"""The tables of a stored result, which are read from their files on first use."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd

from mathsim_utils.runs.checksums import (
    compute_file_checksum,
    compute_text_checksum,
    memoize_by_file,
)
from mathsim_utils.runs.json_lines import read_rows, serialize_rows
from mathsim_utils.runs.reply_files import restore_replies


@memoize_by_file
def _compute_restored_checksum(path: Path, *reply_paths: Path) -> str:
    return compute_text_checksum(serialize_rows(restore_replies(read_rows(path), reply_paths)))


class StoredTables(Mapping[str, pd.DataFrame]):
    """A mapping from a table's name to a copy of the table.

    Attributes:
        paths: Each table's file, by name.
        reply_paths: The reply files that the tables in `reply_tables` refer to. There are none
            before run format 5, whose tables hold their replies.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        reply_tables: Collection[str] = (),
        reply_paths: Sequence[Path] = (),
    ) -> None:
        self.paths = {path.stem: path for path in sorted(paths)}
        self.reply_paths = reply_paths
        self._reply_tables = reply_tables if reply_paths else ()
        self._loaded_tables: dict[str, pd.DataFrame] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self.paths)

    def __len__(self) -> int:
        return len(self.paths)

    def __contains__(self, name: object) -> bool:
        return name in self.paths

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self._loaded_tables:
            rows = read_rows(self.paths[name])
            if name in self._reply_tables:
                rows = restore_replies(rows, self.reply_paths)
            self._loaded_tables[name] = pd.DataFrame(rows)
        return self._loaded_tables[name].copy()

    def export_text(self, name: str) -> str:
        """Return a table as JSON Lines, with its replies in place."""
        path = self.paths[name]
        if name in self._reply_tables:
            return serialize_rows(restore_replies(read_rows(path), self.reply_paths))
        return path.read_text(encoding="utf-8")

    def compute_export_checksum(self, name: str) -> str | None:
        """Compute the checksum of `export_text(name)`, without reading an unchanged file twice."""
        if name in self._reply_tables:
            return _compute_restored_checksum(self.paths[name], *self.reply_paths)
        return compute_file_checksum(self.paths[name])
