"""The JSON Lines encoding of a run's tables."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mathsim_utils.core.errors import MathsimError

Row = dict[str, Any]


def serialize_rows(rows: Iterable[Row]) -> str:
    """Serialize one row to a line. A value that JSON lacks, such as a date, becomes a string."""
    encode = json.JSONEncoder(default=str).encode
    return "".join(f"{encode(row)}\n" for row in rows)


def read_rows(path: Path) -> list[Row]:
    """Read the rows of a JSON Lines file, or raise a `MathsimError` that names it."""
    try:
        with path.open(encoding="utf-8") as lines:
            return [json.loads(line) for line in lines]
    except ValueError as error:
        raise MathsimError(f"{path} is damaged: {error}") from error
