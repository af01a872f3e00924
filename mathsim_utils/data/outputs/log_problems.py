"""The distinct problems of a reply log that is also the dataset."""

import re
from collections import Counter
from collections.abc import Iterable

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.data.outputs.reply_columns import ReplyColumns
from mathsim_utils.data.tables.cells import ROW_ORDER, Row, normalize_column_name, normalize_label


def _get_top_level_names(paths: Iterable[str]) -> set[str]:
    """Return the normalized names of the cells in which `paths` may be found."""
    return {normalize_column_name(name) for p in paths for name in (p, p.partition(".")[0])}


def list_reply_paths(columns: ReplyColumns) -> list[str]:
    """Return the paths of the fields that describe a reply, and not its problem."""
    return [
        *(*columns.response, *columns.finish, *columns.reasoning, *columns.tokens),
        *(*columns.sample, *columns.correct, *columns.model),
    ]


def number_log_rows(rows: list[Row], text_columns: str, columns: ReplyColumns) -> list[str]:
    """Return ids from 1 for a log that has none.

    The n-th row with a text is the same problem for every model and sample number.
    """
    occurrences: Counter[tuple[str, str, str]] = Counter()
    numbers: dict[tuple[str, int], int] = {}
    ids = []
    for row in rows:
        text = row.get_joined_text(text_columns)
        key = text, row.get_first_text(*columns.model), row.get_first_text(*columns.sample)
        if columns.sample != (ROW_ORDER,):
            occurrences[key] += 1
        ids.append(str(numbers.setdefault((text, occurrences[key]), len(numbers) + 1)))
    return ids


def _get_natural_sort_key(identifier: str) -> tuple[list[str], str]:
    """Return a key under which "p2" sorts before "p10"."""
    parts = re.split(r"([0-9]+)", identifier)
    return [part.zfill(30) if index % 2 else part for index, part in enumerate(parts)], identifier


def merge_log_rows(
    rows: list[Row], ids: list[str], problem_columns: list[str], columns: ReplyColumns
) -> dict[str, Row]:
    """Return one row for each id, without the columns that belong to a reply.

    Those are the fields of `columns`, and any column that varies within an id. It is an error if
    one of `problem_columns` varies. A log of several models is sorted by id, so that the dataset's
    digest and splits do not depend on which model's rows come first.
    """
    first_rows: dict[str, Row] = {}
    varying_names: set[str] = set()
    protected = _get_top_level_names(problem_columns)
    for identifier, row in zip(ids, rows, strict=True):
        first = first_rows.setdefault(identifier, row)
        if first is row:
            continue
        names = {
            normalize_column_name(name)
            for name in first.cells.keys() | row.cells.keys()
            if first.cells.get(name) != row.cells.get(name)
        }
        varying_names |= names
        if protected.isdisjoint(names):
            continue
        for column in problem_columns:
            first_text, text = first.get_text(column), row.get_text(column)
            if normalize_label(first_text) != normalize_label(text):
                raise MathsimError(
                    f"{row.location}: the id {identifier!r} has {text[:40]!r} in the column "
                    f"{column!r}, but {first_text[:40]!r} in {first.position}; if these are two "
                    "problems, join more columns into the id, as in --columns id=A+B"
                )
    dropped = (varying_names | _get_top_level_names(list_reply_paths(columns))) - protected
    merged = {}
    for identifier in (
        sorted(first_rows, key=_get_natural_sort_key) if columns.model else first_rows
    ):
        row = first_rows[identifier]
        cells = {k: v for k, v in row.cells.items() if normalize_column_name(k) not in dropped}
        merged[identifier] = Row(row.location, cells)
    return merged
