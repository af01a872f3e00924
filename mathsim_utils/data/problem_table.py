"""From a user's table and `--columns` to problem records."""

import logging
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.problems import Archetype
from mathsim_utils.data.outputs.log_problems import (
    list_reply_paths,
    merge_log_rows,
    number_log_rows,
)
from mathsim_utils.data.outputs.reply_columns import parse_reply_columns, resolve_reply_columns
from mathsim_utils.data.outputs.reply_log import ReplyLog
from mathsim_utils.data.tables.answers import (
    extract_marked_gold,
    read_gold_answers,
    unwrap_single_item,
)
from mathsim_utils.data.tables.cells import (
    ROW_ORDER,
    MissingColumnsError,
    RequiredColumns,
    Row,
    Table,
    format_cell,
    get_row_id,
    index_rows_by_id,
    normalize_label,
    parse_columns,
    require_columns,
    split_column_names,
)
from mathsim_utils.data.tables.layouts import TEXT_COLUMNS, Layout, find_layout
from mathsim_utils.data.tables.problem_validation import ProblemRecord, label_by_equations
from mathsim_utils.data.tables.read_table import read_table
from mathsim_utils.data.tables.variants import add_original_rows, link_groups

logger = logging.getLogger(__name__)

# By default each of these fields is read from the column of its name.
_SELF_NAMED_FIELDS = (
    *("id", "text", "answer", "program", "archetype", "equation", "story", "solution"),
    *("variant_of", "variation"),
)
FIELDS = (*_SELF_NAMED_FIELDS, "group", "original_text", "original_answer")
# The default column of `group`, which exports write. A column `group` may mean anything.
GROUP_COLUMN = "variant_group"
SOLUTION_COLUMNS = ("rationale", "extra_info.answer")  # MathQA's and AQuA's name, and verl's

_DEFAULT_COLUMNS = {field: field for field in _SELF_NAMED_FIELDS} | {"group": GROUP_COLUMN}
_JOINABLE_FIELDS = ("id", "text", "group", "original_text")  # these accept COLUMN+COLUMN
_EXCLUSIVE_FIELDS = (("archetype", "equation"), ("variant_of", "group", "original_text"))


class MissingAnswersError(MathsimError):
    """A table has texts, but no column of answers or only an empty one."""


@dataclass(frozen=True)
class ProblemTable:
    """A table, with the columns that `--columns` or a published layout gives its fields."""

    path: Path
    table: Table
    overrides: dict[str, str]
    required_fields: Collection[str]  # of "text" and "answer", those that every problem needs
    layout: Layout | None

    @property
    def columns(self) -> dict[str, str]:
        """Return the column of every field."""
        return _DEFAULT_COLUMNS | self.overrides


def parse_problem_columns(columns: str | None) -> dict[str, str]:
    """Parse the value of `--columns` into a column for each field that it names."""
    overrides = parse_columns(columns, FIELDS, "--columns")
    for fields in _EXCLUSIVE_FIELDS:
        if len(named := [field for field in fields if field in overrides]) > 1:
            raise MathsimError(f"--columns names both {named[0]} and {named[1]}; give only one")
    return overrides


def _list_columns(column_by_field: Mapping[str, str]) -> list[str]:
    """Return the single columns in `column_by_field`, with each COLUMN+COLUMN split."""
    return [
        name
        for field, column in column_by_field.items()
        for name in (split_column_names(column) if field in _JOINABLE_FIELDS else [column])
        if (field, name) != ("id", ROW_ORDER)
    ]


def _list_required_columns(overrides: Mapping[str, str], fields: Collection[str]) -> list[str]:
    defaults = {field: field for field in ("text", "answer") if field in fields}
    return _list_columns(defaults | dict(overrides))


def _read_rows(path: Path, overrides: dict[str, str], required_fields: Collection[str]) -> Table:
    """Read a table that has the required columns, or else one that may have a published layout."""
    required: RequiredColumns = _list_required_columns(overrides, required_fields)
    try:
        return read_table(path, required or [("id", "text", *TEXT_COLUMNS)])
    except MissingColumnsError:
        if "text" not in overrides:
            with suppress(MissingColumnsError):
                return read_table(path, [TEXT_COLUMNS, *_list_columns(overrides)])
        raise


def _apply_layout(table: Table, overrides: dict[str, str]) -> tuple[Layout | None, dict[str, str]]:
    """Return the table's published layout, and `overrides` completed by that layout's columns."""
    if table.has("text") and "text" not in overrides:
        return None, overrides
    layout, defaults = find_layout(table)
    if "text" in overrides:
        # The table is read as it is, except that a layout's groups need its row adapter.
        return layout if "group" in overrides.keys() & defaults.keys() else None, overrides
    for fields in _EXCLUSIVE_FIELDS:
        if overrides.keys() & fields:
            defaults = {field: defaults[field] for field in defaults if field not in fields}
    return layout, defaults | overrides


def open_problem_table(
    path: Path, columns: str | None, required_fields: Collection[str], log: ReplyLog | None = None
) -> ProblemTable:
    """Read the table at `path`, or take it from `log`, and check that it has the needed columns."""
    overrides = parse_problem_columns(columns)
    try:
        table = log.table if log else _read_rows(path, overrides, required_fields)
        layout, overrides = _apply_layout(table, overrides)
        require_columns(path, table.rows, _list_required_columns(overrides, required_fields))
    except MissingColumnsError as error:
        error_type = MissingAnswersError if error.missing == ["answer"] else MathsimError
        raise error_type(
            f"{error}; name yours with --columns, as in text=Body+Question,archetype=Type"
        ) from error
    column = overrides.get("answer", "answer")
    if "answer" in required_fields and not any(row.get_text(column) for row in table.rows):
        raise MissingAnswersError(f"{path} has no answer in the column {column!r}")
    return ProblemTable(path, table, overrides, required_fields, layout)


def _read_ids(table: Table, override: str | None) -> list[str] | None:
    """Return each row's id, or None if the rows have none and are to be numbered."""
    rows, columns = table.rows, split_column_names(override or "id")
    first_parts = [row.get_text(columns[0]) for row in rows]
    if not any(first_parts):  # this includes id=row, unless a column has that name
        return None
    # In sets made from templates, such as GSM-Symbolic, `id` names the template.
    has_repeats = len(set(first_parts)) < len(rows)
    if (
        not override
        and has_repeats
        and table.has("instance")
        and any(row.get_text("instance") for row in rows)
    ):
        columns.append("instance")
    advice = f"; to number the rows instead, pass --columns id={ROW_ORDER}"
    return [get_row_id(row, *columns, advice=advice) for row in rows]


def index_problem_rows(source: ProblemTable) -> dict[str, Row]:
    """Key the rows of a table that has one row a problem by their ids."""
    rows = source.table.rows
    ids = _read_ids(source.table, source.overrides.get("id")) or map(str, range(1, len(rows) + 1))
    advice = f"; pass --columns id=A+B to join columns, or id={ROW_ORDER} to number the rows"
    return index_rows_by_id(rows, ids, advice)


def index_log_rows(
    source: ProblemTable, reply_columns: str | None
) -> tuple[dict[str, Row], list[str]]:
    """Return one row for each problem of a reply log, by id, and the id of each of its rows."""
    rows, reply_overrides = source.table.rows, parse_reply_columns(reply_columns)
    columns = resolve_reply_columns(source.table, reply_overrides)
    id_override = source.overrides.get("id")
    if not id_override and (columns.model or columns.correct):
        id_override = reply_overrides.get("id")
    text_columns = source.columns["text"]
    if not (ids := _read_ids(source.table, id_override)):
        has_texts = any(row.get_joined_text(text_columns) for row in rows)
        if columns.model and not has_texts and id_override != ROW_ORDER:
            raise MathsimError(
                f"{source.path} has neither ids nor texts to match its models' problems by; pass "
                f"--columns id=NAME, or id={ROW_ORDER} if every model has the same order"
            )
        ids = number_log_rows(rows, text_columns, columns)
    # Unless it is named or required, a column `answer` or `solution` may be the model's own.
    default_fields = ["text", "program", "archetype", "story", "variant_of", "variation", "group"]
    defaults = {field: _DEFAULT_COLUMNS[field] for field in default_fields}
    reply_paths = list_reply_paths(columns)
    problem_columns = [
        *(
            column
            for column in _list_columns(defaults | source.overrides)
            if column not in reply_paths
        ),
        *_list_required_columns(source.overrides, source.required_fields),
    ]
    return merge_log_rows(rows, ids, problem_columns, columns), ids


def _adapt_rows(source: ProblemTable, rows_by_id: dict[str, Row]) -> dict[str, Row]:
    """Apply the row adapter of the table's published layout, and report the rows that it skips."""
    if not source.layout:
        return rows_by_id
    adapted = {key: source.layout.adapt_row(row) for key, row in rows_by_id.items()}
    retained = {key: row for key, row in adapted.items() if row}
    if skipped_count := len(adapted) - len(retained):
        logger.info(
            f"{source.path} is read as {source.layout.name}: {skipped_count:,} rows are left out, "
            "since their task is not to solve the problem."
        )
    return retained


def _replace_surrogates(text: str) -> str:
    """Replace lone surrogates, which JSON allows but which cannot be tokenized or saved."""
    return text.encode(errors="replace").decode()


def _read_text(row: Row, columns: str) -> str:
    if any(isinstance(row.get(column), dict | list) for column in split_column_names(columns)):
        raise MathsimError(
            f"{row.location}: the text is a list or an object; "
            "give the path to it, as in --columns text=prompt.0.content"
        )
    return _replace_surrogates(row.get_joined_text(columns))


def _read_label(row: Row, column: str) -> Archetype:
    label, text = row.get(column), row.get_text(column)
    if isinstance(label, str) and text.startswith("[") and text.endswith("]"):
        # A list that went through a CSV writer, with either kind of quotes.
        label = [name.strip(" '\"") for name in text[1:-1].split(",") if name.strip()]
    names = label if isinstance(label, list) else [text] if text else []
    return tuple(dict.fromkeys(str(name).strip() for name in names))


def _read_solution(row: Row, override: str | None, answer_column: str) -> str:
    if override:
        return row.get_text(override)
    answer = row.get_text(answer_column)
    is_bare_answer = re.fullmatch(r"\W*(?:#|\\boxed|The answer).*", answer)
    has_working = extract_marked_gold(answer) and not is_bare_answer
    candidates = map(row.get_text, ("solution", answer_column, *SOLUTION_COLUMNS))
    # A column that only repeats the answer holds no working.
    return next((text for text in candidates if text and (has_working or text != answer)), "")


def _unify_label_spellings(records: list[ProblemRecord]) -> list[ProblemRecord]:
    """Give labels that differ only in case, spacing or a full stop the first one's spelling."""
    spellings: dict[tuple[str, str], str] = {}

    def get_first_spelling(field: str, name: str) -> str:
        return spellings.setdefault((field, normalize_label(name)), name)

    def normalize_record(record: ProblemRecord) -> ProblemRecord:
        label = record.label
        if not record.is_arithmetic:
            label = tuple(sorted({get_first_spelling("label", name) for name in sorted(label)}))
        return replace(
            record,
            label=label,
            story=get_first_spelling("story", record.story),
            variation=get_first_spelling("variation", record.variation),
        )

    return list(map(normalize_record, records))


def _apply_equations(
    source: ProblemTable, records: list[ProblemRecord], rows: list[Row]
) -> list[ProblemRecord]:
    column = source.columns["equation"]
    equations = [format_cell(unwrap_single_item(row, column)) for row in rows]
    records = label_by_equations(records, equations)
    if not any(record.label for record in records):
        raise MathsimError(
            f"{source.path} has no usable equation in the column {column!r} "
            f"({records[0].id}: {records[0].unlabelled_reason})"
        )
    return records


def read_problem_records(
    source: ProblemTable, rows_by_id: dict[str, Row], texts_only: bool = False
) -> list[ProblemRecord]:
    """Return a record for each row, and for each original that a row gives only as text."""
    overrides, columns = source.overrides, source.columns
    rows_by_id = _adapt_rows(source, rows_by_id)
    if "original_text" in overrides:
        needs_answers = "answer" in source.required_fields
        rows_by_id, original_ids = add_original_rows(rows_by_id, columns, needs_answers)
    else:
        original_ids = link_groups(rows_by_id, columns)
    rows = list(rows_by_id.values())
    texts = [_read_text(row, columns["text"]) for row in rows]
    try:
        answers = read_gold_answers(Table(rows, source.table.delimiter), columns["answer"], texts)
    except MathsimError:
        if not texts_only:
            raise
        answers = [""] * len(texts)  # a search of the texts needs no answers
    has_named_labels = "archetype" in overrides or "equation" in overrides
    reads_variant_of = not {"group", "original_text"} & overrides.keys()
    field_columns = {field for field in _SELF_NAMED_FIELDS if columns[field] == field}
    records = [
        ProblemRecord(
            id=identifier,
            text=text,
            answer=_replace_surrogates(answer),
            program=row.get_text(columns["program"]),
            label=_read_label(row, columns["archetype"]),
            story=row.get_text(columns["story"]),
            solution=_replace_surrogates(
                _read_solution(row, overrides.get("solution"), columns["answer"])
            ),
            is_arithmetic="archetype" not in overrides
            and row.get_text("label_kind") == "equations",
            unlabelled_reason="" if has_named_labels else row.get_text("why_unlabelled"),
            extra_columns={str(k): v for k, v in row.cells.items() if k not in field_columns},
            variant_of=original_ids.get(
                identifier, row.get_text(columns["variant_of"]) if reads_variant_of else ""
            ),
            variation=row.get_text(columns["variation"]),
            is_grouped=identifier in original_ids,
        )
        for (identifier, row), text, answer in zip(rows_by_id.items(), texts, answers, strict=True)
    ]
    if "equation" in overrides:
        records = _apply_equations(source, records, rows)
    if "archetype" in overrides and not any(record.label or record.program for record in records):
        raise MathsimError(f"{source.path} has no label in the column {overrides['archetype']!r}")
    return _unify_label_spellings(records)
