"""Tables whose rows are objects: JSON, JSON Lines, XML, Parquet and Hugging Face's Arrow files."""

import json
import logging
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.data.tables.cells import (
    PANDAS_INDEX,
    RequiredColumns,
    Row,
    Table,
    find_missing_columns,
    find_missing_paths,
    is_blank,
    require_columns,
)
from mathsim_utils.data.tables.limits import check_row_count, check_size
from mathsim_utils.data.tables.text_files import read_text, strip_gzip_suffix

logger = logging.getLogger(__name__)

MAX_NESTING = 20
# Each required column must occur in this many first rows. A log may open with failed requests.
COLUMN_CHECK_ROWS = 10_000
ARROW_BATCH_ROWS = 256

LocatedRecord = tuple[str, Any]  # a location, such as "log.jsonl, line 3", and the value there


def _add_row_locations(path: Path, records: Iterable[Any]) -> Iterator[LocatedRecord]:
    return ((f"{path}, row {number}", record) for number, record in enumerate(records, 1))


def _check_nesting(location: str, value: Any, depth: int = 0) -> None:
    if depth > MAX_NESTING:
        raise MathsimError(f"{location}: nested deeper than {MAX_NESTING} levels")
    for child in value.values() if isinstance(value, dict) else value:
        if isinstance(child, dict | list):
            _check_nesting(location, child, depth + 1)


def _build_table(path: Path, records: Iterable[LocatedRecord], required: RequiredColumns) -> Table:
    """Collect the non-empty records, and stop early if the first ones lack a required column."""
    rows = []
    for record_count, (location, record) in enumerate(records, 1):
        check_row_count(path, record_count)
        if not isinstance(record, dict):
            raise MathsimError(f"{location}: expected an object with named fields")
        _check_nesting(location, record)
        if not all(map(is_blank, record.values())):
            rows.append(Row(location, record))
        if record_count == COLUMN_CHECK_ROWS:
            require_columns(path, rows, required)
    if rows:
        require_columns(path, rows, required)
    return Table(rows)


def _iter_json_values(path: Path, text: str) -> Iterator[LocatedRecord]:
    """Yield the top-level JSON values of `text`, which follow one another."""
    decoder, non_space = json.JSONDecoder(), re.compile(r"\S")
    offset, line_number = 0, 1
    while start := non_space.search(text, offset):
        line_number += text.count("\n", offset, start.start())
        try:
            value, offset = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise MathsimError(
                f"{path}, line {error.lineno}: not valid JSON ({error.msg})"
            ) from error
        except RecursionError as error:
            raise MathsimError(
                f"{path}, line {line_number}: nested deeper than {MAX_NESTING} levels"
            ) from error
        yield f"{path}, line {line_number}", value
        line_number += text.count("\n", start.start(), offset)


def _extract_records(path: Path, document: dict[str, Any], required: RequiredColumns) -> list[Any]:
    """Return the rows of a .json file whose top level is one object."""

    def count_missing(records: list[Any]) -> int:
        rows = [Row("", record) for record in records if isinstance(record, dict)]
        return len(find_missing_paths(rows, required))

    values = list(document.values())
    if not count_missing([document]) and not all(isinstance(value, dict) for value in values):
        return [document]
    # {"p1": [0.1, 0.2], "p2": ...}
    lists = [value for value in values if isinstance(value, list) and value]
    if lists == values and any(isinstance(items[0], int | float) for items in lists):
        return [{"id": key, "vector": vector} for key, vector in document.items()]
    if all(isinstance(value, dict) for value in values):
        # {"p1": {"text": ...}, "p2": ...}; a row's own id takes precedence over its key.
        keyed = [
            row | {"id": key} if find_missing_columns(row, ["id"]) else row
            for key, row in document.items()
        ]
        if not values or any(value.keys() != values[0].keys() for value in values):
            return keyed
        # {"text": {"0": ..., "1": ...}, "answer": ...}, which pandas writes by default.
        by_column = [
            {PANDAS_INDEX: index} | {name: column[index] for name, column in document.items()}
            for index in values[0]
        ]
        return min(by_column, keyed, key=count_missing)
    # {"version": 2, "samples": [{...}, ...]}
    tables = [items for items in lists if isinstance(items[0], dict)]
    candidates = [records for records in tables if not count_missing(records)] or tables
    if len(candidates) != 1:
        return [document]
    for key, value in document.items():
        if isinstance(value, dict) and not count_missing([value]):
            logger.info(
                f"{path}: the object {key!r} has the columns of a row but is outside the list of "
                "rows, so it is left out; move it into the list to include it."
            )
    return candidates[0]


def read_json(path: Path, required: RequiredColumns) -> Table:
    """Read a list of objects, consecutive objects or, in a .json file, an object of rows."""
    text, is_document = read_text(path), strip_gzip_suffix(path).suffix.lower() == ".json"
    if not is_document:
        check_row_count(path, text.count("\n{"))
    values = _iter_json_values(path, text)
    first_values = list(islice(values, 2))
    document = first_values[0][1] if len(first_values) == 1 else None
    if isinstance(document, dict) and is_document:
        document = _extract_records(path, document, required)
    if isinstance(document, list):
        return _build_table(path, _add_row_locations(path, document), required)
    return _build_table(path, chain(first_values, values), required)


def _is_wrapper(element: ElementTree.Element) -> bool:
    """Return whether `element` holds rows, as ASDiv's <ProblemSet> does, and not text cells."""
    return len(element) > 0 and not any((child.text or "").strip() for child in element)


def _iter_xml_records(path: Path, parent: ElementTree.Element) -> Iterator[LocatedRecord]:
    for location, element in _add_row_locations(path, parent):
        cells = {cell.tag.rpartition("}")[2]: "".join(cell.itertext()).strip() for cell in element}
        if len(cells) < len(element):
            raise MathsimError(f"{location}: two of its elements have the same name")
        yield location, element.attrib | cells


def read_xml(path: Path, required: RequiredColumns) -> Table:
    """Read sibling elements as rows, with their attributes and children as the columns."""
    parent = ElementTree.fromstring(read_text(path).lstrip())
    while len(parent) == 1 and _is_wrapper(parent[0]):
        parent = parent[0]
    return _build_table(path, _iter_xml_records(path, parent), required)


def _iter_arrow_records(path: Path, batches: Iterable[Any]) -> Iterator[dict[str, Any]]:
    """Yield the rows of Arrow record batches, within the limits on decoded bytes and rows."""
    byte_count = row_count = 0
    for batch in batches:
        byte_count, row_count = byte_count + batch.nbytes, row_count + batch.num_rows
        check_size(path, byte_count)
        check_row_count(path, row_count)
        yield from batch.to_pylist()


def read_parquet(path: Path, required: RequiredColumns) -> Table:
    """Read a Parquet file in batches, since its metadata gives only the encoded size."""
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        check_row_count(path, file.metadata.num_rows)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_size(path, sum(group.total_byte_size for group in groups))
        records = _iter_arrow_records(path, file.iter_batches(ARROW_BATCH_ROWS))
        return _build_table(path, _add_row_locations(path, records), required)


def is_saved_dataset(path: Path) -> bool:
    """Return whether `path` is a directory from `save_to_disk` of Hugging Face's `datasets`."""
    return (path / "state.json").is_file() or (path / "dataset_dict.json").is_file()


def read_saved_dataset(path: Path, required: RequiredColumns) -> Table:
    """Read the Arrow shards of one split that `save_to_disk` wrote."""
    import pyarrow.ipc

    if splits := sorted(str(state.parent) for state in path.glob("*/state.json")):
        raise MathsimError(f"{path} holds a directory for each split; give {' or '.join(splits)}")
    state = json.loads(read_text(path / "state.json"))
    shards = [path / shard["filename"] for shard in state["_data_files"]]
    check_size(path, sum(shard.stat().st_size for shard in shards))
    batches = chain.from_iterable(pyarrow.ipc.open_stream(shard.read_bytes()) for shard in shards)
    records = _iter_arrow_records(path, batches)
    return _build_table(path, _add_row_locations(path, records), required)
