"""Tables that have a header row: CSV, TSV and xlsx."""

import csv
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.data.tables import limits
from mathsim_utils.data.tables.cells import (
    PANDAS_INDEX,
    MissingColumnsError,
    RequiredColumns,
    Row,
    Table,
    find_missing_columns,
    get_column_aliases,
    is_blank,
    normalize_column_name,
)
from mathsim_utils.data.tables.text_files import read_text

HEADER_ROWS = 20  # the header is among this many first non-empty rows
DELIMITERS = ",;\t|"

Line = Sequence[Any]


def _count_filled_cells(line: Line) -> int:
    return sum(not is_blank(cell) for cell in line)


def _find_header(path: Path, lines: list[Line], required: RequiredColumns) -> tuple[int, Line]:
    """Return the index and the names of the first line that has the required columns."""
    headers = lines
    if all(find_missing_columns(line, required) for line in lines) and any(
        PANDAS_INDEX in get_column_aliases(column) for column in required
    ):
        # pandas leaves the name of an index blank.
        headers = [[PANDAS_INDEX, *line[1:]] if is_blank(line[0]) else line for line in lines]
    for index, header in enumerate(headers):
        if not find_missing_columns(header, required):
            return index, header
    widest = max(lines, key=_count_filled_cells)
    missing = find_missing_columns(widest, required)
    if len(missing) == len(required) and any(len(str(cell).split()) > 6 for cell in widest):
        cause = "it seems to have no header, so add a first row that names the columns"
        raise MissingColumnsError(path, missing, widest, cause)
    raise MissingColumnsError(path, missing, widest)


def _iter_filled_lines(path: Path, lines: Iterable[Line]) -> Iterator[tuple[int, Line]]:
    """Yield each non-empty line with its row number, within the row limit."""
    for number, line in enumerate(lines, 1):
        limits.check_row_count(path, number)
        if not all(map(is_blank, line)):
            yield number, line


def _build_rows(path: Path, lines: Iterable[Line], required: RequiredColumns) -> list[Row]:
    """Return the rows under the header, without any title or notes above it."""
    numbered_lines = _iter_filled_lines(path, lines)
    top_lines = list(islice(numbered_lines, HEADER_ROWS))
    if not top_lines:
        return []
    header_index, header = _find_header(path, [line for _, line in top_lines], required)
    header_number = top_lines[header_index][0]
    names = {index: str(name) for index, name in enumerate(header) if not is_blank(name)}
    if len(set(map(normalize_column_name, names.values()))) < len(names):
        raise MathsimError(f"{path}, row {header_number}: two columns have the same name")
    for number, line in top_lines[:header_index]:
        # Sorting a sheet together with its header leaves rows of data above the header.
        if len(names) > 1 and all(i < len(line) and not is_blank(line[i]) for i in names):
            raise MathsimError(
                f"{path}, row {number}: a full row stands above the header in row "
                f"{header_number}; move it below the header, or delete it"
            )
    rows, width = [], max(names) + 1
    for number, line in chain(top_lines[header_index + 1 :], numbered_lines):
        location = f"{path}, row {number}"
        if list(line) == list(header):
            raise MathsimError(f"{location} repeats the header row; delete it")
        if _count_filled_cells(line[width:]):
            raise MathsimError(
                f"{location}: more cells than the header has names; name every "
                "column, and put quotes around a cell that holds the separator"
            )
        cells = {name: line[i] if i < len(line) else None for i, name in names.items()}
        rows.append(Row(location, cells))
    return rows


def split_top_lines(text: str, delimiter: str) -> list[list[str]]:
    """Split the lines that may be the header into normalized names, ignoring quoting."""
    lines = [line for line in text[:200_000].split("\n") if line.strip(f" {DELIMITERS}")]
    return [
        [normalize_column_name(cell).strip('"') for cell in line.split(delimiter)]
        for line in lines[:HEADER_ROWS]
    ]


def read_delimited(path: Path, required: RequiredColumns) -> Table:
    """Read a table with the delimiter that splits some line into the required columns."""
    text = re.sub(r"\Asep=.\n", "\n", read_text(path))  # a line that only Excel reads
    csv.field_size_limit(limits.MAX_BYTES)

    def score_delimiter(delimiter: str) -> tuple[int, int]:
        lines = split_top_lines(text, delimiter)
        header = min(lines, key=lambda line: len(find_missing_columns(line, required)), default=[])
        return -len(find_missing_columns(header, required)), len(header)

    def create_reader() -> Any:
        # StringIO would copy the text, at four bytes a character.
        lines = (match[0] for match in re.finditer(r".*\n|.+", text))
        return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)

    delimiter = max(DELIMITERS, key=score_delimiter)
    reader = create_reader()
    try:
        if text.count("\n") > limits.MAX_ROWS:  # count the rows before storing any
            limits.check_row_count(path, sum(1 for _ in islice(reader, limits.MAX_ROWS + 1)))
            reader = create_reader()
        return Table(_build_rows(path, reader, required), delimiter)
    except csv.Error as error:
        raise MathsimError(
            f"{path}, line {reader.line_num}: unbalanced quotes ({error})"
        ) from error


def read_workbook(path: Path, required: RequiredColumns) -> Table:
    """Read the one sheet of an .xlsx file that has the required columns."""
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        limits.check_unpacked_size(path, sum(member.file_size for member in archive.infolist()))
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook:
        matching_sheets = []
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()  # some writers state a wrong size, which would hide rows
            top_lines = islice(sheet.values, HEADER_ROWS)
            if any(not find_missing_columns(line, required) for line in top_lines):
                matching_sheets.append(sheet)
        if len(matching_sheets) > 1:
            titles = ", ".join(sheet.title for sheet in matching_sheets)
            raise MathsimError(f"{path} has a table on each of the sheets {titles}; keep one")
        sheet = (matching_sheets or workbook.worksheets)[0]
        return Table(_build_rows(path, sheet.values, required))
