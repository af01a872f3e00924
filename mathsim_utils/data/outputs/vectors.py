"""The vectors in a file: arrays, printed arrays, a column a dimension, or a batch's output."""

import base64
import logging
import re
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from mathsim_utils.core.errors import (
    MathsimError,
    format_truncated_list,
    get_first_line,
    wrap_errors,
)
from mathsim_utils.data.tables.cells import (
    PANDAS_INDEX,
    Row,
    Table,
    get_row_id,
    index_rows_by_id,
    is_blank,
    normalize_column_name,
)
from mathsim_utils.data.tables.limits import check_size
from mathsim_utils.data.tables.read_table import read_table

logger = logging.getLogger(__name__)

_ID_COLUMNS = ("custom_id", "id", PANDAS_INDEX, "Unnamed: 0")
_BATCH_PATH = "response.body.data"
_VECTOR_COLUMNS = ("vector", "embedding", "vectors", "embeddings")
_NUMPY_ERRORS = (OSError, EOFError, TypeError, ValueError, MemoryError)
_PRINTED_VECTOR = re.compile(
    r"(?:(?:array|tensor)\()?(?:\[\[(?P<row>[^][]*)\]\]|\[(?P<flat>[^][]*)\])(?:,[^][]*)?\)?"
)
_EXPECTED_LAYOUT = (
    "it needs one vector an id, as the columns `id` and `vector`, as `id` and a numbered column a "
    "dimension, or in an .npz file as the plain arrays `ids` and `vectors`"
)


def _parse_printed_vector(location: str, text: str) -> list[str]:
    """Return the numbers of a list, a NumPy array or a tensor as Python prints it."""
    if "..." in text or "…" in text or text.count("[") > text.count("]"):
        raise MathsimError(
            f"{location}: values were lost, since the vector was truncated when it was saved; "
            "save it again as a list (vector.tolist()), or in Parquet or .npz"
        )
    if not (match := _PRINTED_VECTOR.fullmatch(re.sub(r"np\.\w+\(([^()]*)\)", r"\1", text))):
        raise ValueError("not one list in square brackets")
    numbers = match["row"] or match["flat"] or ""
    return numbers.split(",") if "," in numbers else numbers.split()


def _find_dimension_columns(path: Path, table: Table) -> list[str]:
    """Return the columns 0, 1, 2 or dim_1, dim_2, dim_3, in the order of their numbers."""
    names_by_prefix: dict[str, dict[int, str]] = defaultdict(dict)
    for name in dict.fromkeys(name for row in table.rows for name in row.cells):
        match = re.fullmatch(r"(\D*)(\d+)", normalize_column_name(name))
        if match and name not in _ID_COLUMNS:
            names_by_prefix[match[1]][int(match[2])] = name
    series = [names for names in names_by_prefix.values() if len(names) > 1]
    if len(series) != 1:
        raise MathsimError(f"cannot read {path}: {_EXPECTED_LAYOUT}")
    (columns,) = series
    if missing := set(range(1, min(max(columns), len(columns) + 1) + 1)) - set(columns):
        raise MathsimError(
            f"{path} has no column for dimension {min(missing)}, so values were lost"
        )
    return [columns[number] for number in sorted(columns)]


def _read_vector_values(row: Row, column: str | list[str], decimal_commas: bool) -> Any:
    """Return the values in the row's one vector column, or in its list of dimension columns."""
    if isinstance(column, list):
        cells = [row.cells.get(name) for name in column]
        if any(map(is_blank, cells)):
            raise ValueError("a cell is empty")
        return [str(cell).replace(",", ".") for cell in cells] if decimal_commas else cells
    if column == _BATCH_PATH:
        if row.has(f"{_BATCH_PATH}.1"):
            raise ValueError("the request had several inputs, and its id names one problem")
        cell = row.get(f"{_BATCH_PATH}.0.embedding")
        return np.frombuffer(base64.b64decode(cell), "<f4") if isinstance(cell, str) else cell
    cell = row.get(column)
    return _parse_printed_vector(row.location, cell.strip()) if isinstance(cell, str) else cell


def _read_vector(row: Row, column: str | list[str], decimal_commas: bool) -> np.ndarray:
    try:
        vector = np.asarray(_read_vector_values(row, column, decimal_commas), np.float32)
        if vector.ndim == 2 and len(vector) == 1:
            vector = vector[0]
        if vector.ndim != 1 or not vector.size:
            raise ValueError("not one list of numbers")
    except (TypeError, ValueError, OverflowError) as error:
        cause = get_first_line(error)[:80]
        raise MathsimError(f"{row.location}: cannot read the vector ({cause})") from error
    return vector


def _read_vector_table(path: Path) -> tuple[list[str], np.ndarray, list[str]]:
    table = read_table(path, [("id", *_ID_COLUMNS)])
    id_column = next(filter(table.has, _ID_COLUMNS))
    column = next(filter(table.has, (_BATCH_PATH, *_VECTOR_COLUMNS)), None)
    rows = [row for row in table.rows if column != _BATCH_PATH or row.has(_BATCH_PATH)]
    vector_columns = column or _find_dimension_columns(path, table)
    rows_by_id = index_rows_by_id(rows, (get_row_id(row, id_column) for row in rows))
    if failed_ids := sorted({row.get_text(id_column) for row in table.rows} - set(rows_by_id)):
        logger.info(
            f"{path} has a failed request, and no vector, for: {format_truncated_list(failed_ids)}"
        )
    vectors: list[np.ndarray] = []
    for row in rows:
        vectors.append(_read_vector(row, vector_columns, table.delimiter in (";", "\t")))
        if len(vectors[-1]) != len(vectors[0]):
            raise MathsimError(
                f"{row.location}: the vector has {len(vectors[-1])} values, "
                f"and the first {len(vectors[0])}"
            )
    return list(rows_by_id), np.stack(vectors), [row.get_text("text") for row in rows]


def read_array(path: Path) -> np.ndarray:
    """Return the array of an .npy file as float32, with shape (problems, dimensions)."""
    with wrap_errors(f"cannot read {path}", *_NUMPY_ERRORS), path.open("rb") as file:
        vectors = np.lib.format.read_array(file).astype(np.float32)
    if vectors.ndim != 2 or not vectors.size:
        raise MathsimError(f"{path} has the shape {vectors.shape}, and not one vector a problem")
    return vectors


def read_vectors(path: Path) -> tuple[list[str], np.ndarray, list[str]]:
    """Return a table's or .npz file's ids, a float32 row for each, and any texts that it has."""
    if path.suffix.lower() != ".npz":
        return _read_vector_table(path)
    try:
        with np.load(path) as arrays:
            # Dense arrays may be large on disk too, so only their growth is limited.
            unpacked_size = sum(member.file_size for member in arrays.zip.infolist())
            check_size(path, unpacked_size - path.stat().st_size)
            texts = [arrays[n].astype(str).tolist() for n in ("texts", "text") if n in arrays]
            ids = arrays["ids" if "ids" in arrays else "id"].astype(str).tolist()
            name = next((name for name in _VECTOR_COLUMNS if name in arrays), "vectors")
            vectors = arrays[name].astype(np.float32)
        if vectors.ndim != 2 or len(vectors) != len(ids) or not vectors.size:
            raise ValueError
    except (*_NUMPY_ERRORS, KeyError, zipfile.BadZipFile) as error:
        raise MathsimError(f"cannot read {path}: {_EXPECTED_LAYOUT}") from error
    return ids, vectors, next(iter(texts), [])
