"""The rows of a table, and their cells by column name or by dotted path."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from mathsim_utils.core.errors import MathsimError, format_truncated_list

PANDAS_INDEX = "__index_level_0__"  # pandas' name in Parquet for an unnamed index
ROW_ORDER = "row"  # `id=row` and `sample=row` take the order of the rows in place of a column

# The columns that a table must have. A tuple lists aliases, of which one is enough.
RequiredColumns = Sequence[str | tuple[str, ...]]


@dataclass(frozen=True, slots=True)
class Row:
    """One row of a table. A column is a name in any case, or a path such as "prompt.0.content"."""

    location: str  # as in "problems.csv, row 7"
    cells: dict[str, Any]  # under the names that the file gives them

    def get(self, column: str) -> Any:
        """Return the cell's value, or None if the row lacks the column."""
        values = _find_path_values(self.cells, column)
        return values[0] if values else None

    def has(self, column: str) -> bool:
        """Return whether the row has the column, even with an empty cell."""
        return bool(_find_path_values(self.cells, column))

    def get_text(self, column: str) -> str:
        """Return the cell as text, which is empty if the row lacks the column."""
        return format_cell(self.get(column))

    def get_first_text(self, *columns: str) -> str:
        """Return the text of the first of `columns` whose cell is not empty."""
        return next(filter(None, map(self.get_text, columns)), "")

    def get_joined_text(self, columns: str) -> str:
        """Return the texts of `columns`, such as "Body+Question", joined by spaces."""
        return " ".join(filter(None, map(self.get_text, split_column_names(columns))))

    def with_cells(self, cells: Mapping[str, Any]) -> "Row":
        """Return a copy in which `cells` replace the columns of the same names, in any case."""
        replaced = set(map(normalize_column_name, cells))
        retained = {
            name: cell
            for name, cell in self.cells.items()
            if normalize_column_name(name) not in replaced
        }
        return Row(self.location, retained | dict(cells))

    @property
    def position(self) -> str:
        """Return the location without the file name, as in "row 7"."""
        return self.location.rpartition(", ")[2]


@dataclass(frozen=True)
class Table:
    """The non-empty rows of a file, and its delimiter if it is delimited text."""

    rows: list[Row]
    delimiter: str | None = None

    def has(self, column: str) -> bool:
        """Return whether any row has the column."""
        names = {normalize_column_name(name) for name in (column, column.partition(".")[0])}
        return not names.isdisjoint(self._names) and any(row.has(column) for row in self.rows)

    @cached_property
    def _names(self) -> set[str]:
        """Return the normalized top-level names, which rule out most absent columns at once."""
        return set(map(normalize_column_name, set().union(*(row.cells for row in self.rows))))


class MissingColumnsError(MathsimError):
    """A table lacks required columns. The caller appends which flag names other columns."""

    def __init__(self, path: Path, missing: list[str], present: Iterable[Any], cause: str = ""):
        names = [repr(str(name)[:60]) for name in dict.fromkeys(present) if not is_blank(name)]
        cause = cause or f"its columns are {format_truncated_list(names, 16) or 'empty'}"
        super().__init__(f"{path} has no column {' or '.join(map(repr, missing))}; {cause}")
        self.missing = missing


@lru_cache(maxsize=2**14, typed=True)
def normalize_column_name(name: Any) -> str:
    """Case-fold a column's name, and turn its hyphens and underscores into spaces."""
    return re.sub(r"[\s_-]+", " ", str(name)).strip().casefold()


@lru_cache(maxsize=256)
def _index_names(names: tuple[Any, ...]) -> dict[str, list[Any]]:
    """Group `names` by their normalized form. Most rows of a table share one result."""
    index: dict[str, list[Any]] = {}
    for name in names:
        index.setdefault(normalize_column_name(name), []).append(name)
    return index


def is_blank(cell: Any) -> bool:
    """Return whether `cell` is None, NaN or only whitespace."""
    return cell is None or cell != cell or (isinstance(cell, str) and not cell.strip())


def format_cell(cell: Any) -> str:
    """Return `cell` as stripped text, with Unix newlines and with 3.0 written as 3."""
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        cell = int(cell)
    return str(cell).replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ").strip()


def normalize_label(text: str) -> str:
    """Remove the differences of typing from `text`: case, spacing, typography and a full stop."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")


def _get_children(value: Any, key: str) -> list[Any]:
    """Return the items of a dict whose names match `key`, or a list's item at that index."""
    if isinstance(value, dict):
        names = _index_names(tuple(value)).get(normalize_column_name(key))
        return [value[name] for name in names] if names else []
    if isinstance(value, list) and key.isdecimal():
        return value[int(key) : int(key) + 1]
    return []


def _find_path_values(value: Any, path: str) -> list[Any]:
    """Return the values at a dotted path, after any whose name is the entire path.

    pandas' json_normalize writes such names.
    """
    values = _get_children(value, path)
    if "." in path:
        head, _, remainder = path.partition(".")
        for child in _get_children(value, head):
            values += _find_path_values(child, remainder)
    return values


def _iter_column_paths(cells: dict[str, Any]) -> Iterator[str]:
    """Yield the dotted paths of a row's cells, for an error message."""
    for name, cell in cells.items():
        if isinstance(cell, list) and cell and isinstance(cell[0], dict):
            cell = {"0": cell[0]}
        if isinstance(cell, dict) and cell:
            yield from (f"{name}.{path}" for path in _iter_column_paths(cell))
        else:
            yield name


def get_column_aliases(column: str | tuple[str, ...]) -> tuple[str, ...]:
    """Return the names that satisfy one entry of `RequiredColumns`."""
    return (column,) if isinstance(column, str) else column


def find_missing_columns(names: Iterable[Any], required: RequiredColumns) -> list[str]:
    """Return the first alias of each required column that is not among `names`."""
    present = set(map(normalize_column_name, names))
    return [
        aliases[0]
        for aliases in map(get_column_aliases, required)
        if present.isdisjoint(map(normalize_column_name, aliases))
    ]


def find_missing_paths(rows: list[Row], required: RequiredColumns) -> list[str]:
    """Return the first alias of each required column or dotted path that no row has."""
    table = Table(rows)
    return [
        aliases[0]
        for aliases in map(get_column_aliases, required)
        if not any(map(table.has, aliases))
    ]


def require_columns(path: Path, rows: list[Row], required: RequiredColumns) -> None:
    """Raise `MissingColumnsError` unless each required column is in some row."""
    if missing := find_missing_paths(rows, required):
        present = (name for row in rows for name in _iter_column_paths(row.cells))
        raise MissingColumnsError(path, missing, present)


def parse_columns(columns: str | None, fields: Sequence[str], flag: str) -> dict[str, str]:
    """Parse the value of `flag`, such as "text=Body+Question,archetype=Type", by field."""
    column_by_field = {}
    for pair in filter(str.strip, (columns or "").split(",")):
        field, _, column = map(str.strip, pair.partition("="))
        if field not in fields or not column:
            raise MathsimError(
                f"cannot read {pair!r} in {flag}; write FIELD=COLUMN, "
                f"where FIELD is one of {', '.join(fields)}"
            )
        column_by_field[field] = column
    return column_by_field


def split_column_names(columns: str) -> list[str]:
    """Split a value such as "Body+Question" into its column names."""
    return [name.strip() for name in columns.split("+")]


def get_row_id(row: Row, *columns: str, advice: str = "") -> str:
    """Join the row's cells in `columns` with hyphens. `advice` ends the error for an empty one."""
    parts = list(map(row.get_text, columns))
    if "" in parts:
        column = columns[parts.index("")]
        raise MathsimError(f"{row.location}: the id is empty (column {column!r}){advice}")
    return "-".join(parts)


def index_rows_by_id(rows: Iterable[Row], ids: Iterable[str], advice: str = "") -> dict[str, Row]:
    """Key `rows` by `ids`. `advice` ends the error for a duplicate id."""
    rows_by_id: dict[str, Row] = {}
    for row, identifier in zip(rows, ids, strict=True):
        if (first := rows_by_id.setdefault(identifier, row)) is not row:
            raise MathsimError(
                f"{row.location}: duplicate id {identifier!r}, first used in {first.position}{advice}"
            )
    return rows_by_id
