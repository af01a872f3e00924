"""The rows of a user's table, in the format that its file name gives."""

import zipfile
from pathlib import Path

from mathsim_utils.core.errors import MathsimError, wrap_errors
from mathsim_utils.data.tables import record_readers, tabular_readers
from mathsim_utils.data.tables.cells import RequiredColumns, Table
from mathsim_utils.data.tables.text_files import strip_gzip_suffix

_TEXT_READERS = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), tabular_readers.read_delimited),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), record_readers.read_json),
    ".xml": record_readers.read_xml,
}
READERS = _TEXT_READERS | {
    ".parquet": record_readers.read_parquet,
    ".xlsx": tabular_readers.read_workbook,
}
_PARSER_ERRORS = (OSError, ValueError, KeyError, TypeError, SyntaxError, zipfile.BadZipFile)


def read_table(path: Path, required: RequiredColumns) -> Table:
    """Read the non-empty rows of a table, which must have the `required` columns in any case."""
    suffix = strip_gzip_suffix(path).suffix.lower()
    if record_readers.is_saved_dataset(path):
        read, format_name = record_readers.read_saved_dataset, "a saved dataset"
    elif not path.is_file():
        raise MathsimError(f"there is no file {path}")
    elif suffix in (READERS if path == strip_gzip_suffix(path) else _TEXT_READERS):
        read, format_name = READERS[suffix], suffix[1:]
    else:
        raise MathsimError(f"cannot tell the format of {path}; use one of {', '.join(READERS)}")
    with wrap_errors(f"cannot read {path} as {format_name}", *_PARSER_ERRORS):
        table = read(path, required)
    if not table.rows:
        raise MathsimError(f"{path} has no rows")
    return table
