"""From the value of `--dataset` to problems, and from problems to an export."""

import json
import logging
from dataclasses import replace
from functools import cache, lru_cache
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any

from mathsim_utils.core.cache import compute_file_digest
from mathsim_utils.core.errors import MathsimError, format_truncated_list
from mathsim_utils.core.files import write_atomically
from mathsim_utils.core.problems import Dataset, LogIndex, Problem
from mathsim_utils.data import gsm8k
from mathsim_utils.data.generator.problem_ids import is_generated
from mathsim_utils.data.nlp4plp import ARCHIVE_SUFFIXES, fetch_nlp4plp, read_corpus
from mathsim_utils.data.outputs.reply_columns import has_model_column, has_verdict_column
from mathsim_utils.data.outputs.reply_log import load_reply_log
from mathsim_utils.data.problem_table import (
    GROUP_COLUMN,
    MissingAnswersError,
    index_log_rows,
    index_problem_rows,
    open_problem_table,
    parse_problem_columns,
    read_problem_records,
)
from mathsim_utils.data.tables.cells import MissingColumnsError, format_cell
from mathsim_utils.data.tables.limits import check_row_count
from mathsim_utils.data.tables.problem_validation import ProblemRecord, assemble_dataset
from mathsim_utils.data.tables.read_table import READERS
from mathsim_utils.data.tables.record_readers import is_saved_dataset
from mathsim_utils.data.tables.tabular_readers import DELIMITERS, split_top_lines
from mathsim_utils.data.tables.text_files import read_text, strip_gzip_suffix
from mathsim_utils.data.tables.variants import GROUP_ID_PREFIX

logger = logging.getLogger(__name__)

BUILTIN_FILES = {"builtin": "builtin-1.jsonl", "builtin-2": "builtin-2.jsonl"}

# What a problem needs in order not to be skipped, by the dataset's use.
_FIELDS_TO_GRADE = ("text", "answer", "label")
_FIELDS_TO_SEARCH = ("text",)
_FIELDS_WITH_VERDICTS = ("label",)


def _read_records(path: Path, columns: str | None, fields: tuple[str, ...]) -> list[ProblemRecord]:
    source = open_problem_table(path, columns, fields)
    return read_problem_records(source, index_problem_rows(source), fields == _FIELDS_TO_SEARCH)


def _split_lines(path: Path, text: str) -> list[str]:
    check_row_count(path, text.count("\n"))
    return [format_cell(line) for line in text.split("\n") if line.strip()]


def _read_line_records(path: Path) -> list[ProblemRecord]:
    """Return a record for each line of a .txt file that has no header, and otherwise none."""
    if strip_gzip_suffix(path).suffix.lower() != ".txt":
        return []
    text = read_text(path)
    if any("text" in line for delimiter in DELIMITERS for line in split_top_lines(text, delimiter)):
        return []
    lines = _split_lines(path, text)
    return [ProblemRecord(str(number), line, "") for number, line in enumerate(lines, 1)]


def read_queries(path: Path, columns: str | None) -> list[tuple[str | None, str]]:
    """Return the id and text of each row of a table, or None and each line of any other file.

    `columns` describes the bank. It applies to these rows too if they have its text and id.
    """
    suffix = strip_gzip_suffix(path).suffix.lower()
    if not is_saved_dataset(path) and (suffix == ".txt" or suffix not in READERS):
        return [(None, line) for line in _split_lines(path, read_text(path))]
    overrides = parse_problem_columns(columns)
    query_columns = ",".join(f"{f}={overrides[f]}" for f in ("text", "id") if f in overrides)
    try:
        records = _read_records(path, query_columns, _FIELDS_TO_SEARCH)
    except MathsimError as error:
        if not (query_columns and isinstance(error.__cause__, MissingColumnsError)):
            raise
        records = _read_records(path, None, _FIELDS_TO_SEARCH)
    if empty_ids := [record.id for record in records if not record.text]:
        raise MathsimError(f"{path} has no text for the id {format_truncated_list(empty_ids, 5)}")
    return [(record.id, record.text) for record in records]


def _warn_about_singleton_labels(dataset: Dataset) -> None:
    """Log a message if two thirds of the labelled problems are alone in their archetype."""
    sizes = [len(indices) for indices in dataset.by_archetype.values()]
    singleton_count, labelled_count = sizes.count(1), sum(sizes)
    if labelled_count < 20 or singleton_count < labelled_count * 2 / 3:
        return
    message = (
        f"In {dataset.name}, {singleton_count:,} of {labelled_count:,} labelled problems are "
        "alone in their archetype, so few problems have a partner."
    )
    if dataset.label_kind == "classes":
        message += " If the labels are equations, name their column with --columns equation=NAME."
    logger.info(message)


@cache
def _load_builtin(name: str) -> Dataset:
    """Load a bundled dataset, once in a process."""
    with as_file(files("mathsim_utils") / "resources" / BUILTIN_FILES[name]) as file:
        return assemble_dataset(name, _read_records(file, None, _FIELDS_TO_GRADE))


def _load_table(
    path: Path, columns: str | None, fields: tuple[str, ...], log_columns: str | None
) -> Dataset:
    """Load a table, which is a reply log with these `--reply-columns` if `log_columns` is set."""
    name = path.resolve().name if path.is_dir() else strip_gzip_suffix(path).stem
    if log_columns is None:
        dataset = assemble_dataset(name, _read_records(path, columns, fields), fields)
    else:
        log = load_reply_log(path, log_columns)
        source = open_problem_table(path, columns, fields, log)
        rows_by_id, row_ids = index_log_rows(source, log_columns)
        dataset = assemble_dataset(name, read_problem_records(source, rows_by_id), fields)
        dataset = replace(dataset, log_index=LogIndex(log.file_digest, tuple(row_ids)))
    _warn_about_singleton_labels(dataset)
    return dataset


@lru_cache(maxsize=1)
def _load_unchanged_table(file_digest: str, *arguments: Any) -> Dataset:
    """Call `_load_table`, unless the last call had the same arguments and file content."""
    return _load_table(*arguments)


def _is_same_file(path: Path, replies: str | Path | None) -> bool:
    replies_path = Path(replies or "").expanduser()
    return replies_path.is_file() and replies_path.samefile(path)


def load_dataset(
    dataset: str | Path = "builtin-2",
    columns: str | None = None,
    *,
    texts_only: bool = False,
    replies: str | Path | None = None,
    reply_columns: str | None = None,
) -> Dataset:
    """Load a named dataset, a table, or a directory or archive of `.pl` files.

    Args:
        dataset: "builtin", "builtin-2", "nlp4plp", "gsm8k", "gsm8k-train", or a path.
        columns: The table's column for each field, as in "text=Body+Question,archetype=Type".
        texts_only: Whether to accept problems with no answer or label, and a .txt file with one
            problem a line.
        replies: The run's file of replies. If that is the table itself, rows that repeat an id
            are one problem, and the columns that describe a reply are dropped.
        reply_columns: The columns of `replies`. If they name `correct`, a problem needs no text
            or answer.

    Returns:
        The usable problems. `skipped` lists the others, each with its reason.

    Raises:
        MathsimError: If the source is missing, malformed, ambiguous or past a limit.
    """
    if isinstance(dataset, str) and dataset in BUILTIN_FILES:
        return _load_builtin(dataset)
    if dataset == "nlp4plp":
        return assemble_dataset("nlp4plp", read_corpus(fetch_nlp4plp()))
    if isinstance(dataset, str) and dataset in gsm8k.FILES:
        records = _read_records(gsm8k.fetch_gsm8k(dataset), gsm8k.COLUMNS, _FIELDS_TO_GRADE)
        return assemble_dataset(dataset, records)
    path = Path(dataset).expanduser()
    if not str(dataset) or not path.exists():
        raise MathsimError(
            f"there is no dataset {str(dataset)!r}; "
            "give builtin, builtin-2, nlp4plp, gsm8k, gsm8k-train or a path"
        )
    name = path.resolve().name
    if path.is_dir() and not is_saved_dataset(path):
        return assemble_dataset(name, read_corpus(path))
    if path.is_file() and name.lower().endswith((*ARCHIVE_SUFFIXES, ".pl")):
        return assemble_dataset(name.partition(".")[0], read_corpus(path))
    if texts_only:
        if not columns and (records := _read_line_records(path)):
            return assemble_dataset(strip_gzip_suffix(path).stem, records, _FIELDS_TO_SEARCH)
        return _load_table(path, columns, _FIELDS_TO_SEARCH, None)
    fields = _FIELDS_WITH_VERDICTS if has_verdict_column(reply_columns) else _FIELDS_TO_GRADE
    log_columns = (reply_columns or "") if _is_same_file(path, replies) else None
    if path.is_file() and has_model_column(reply_columns):  # each model's run loads it again
        return _load_unchanged_table(compute_file_digest(path), path, columns, fields, log_columns)
    return _load_table(path, columns, fields, log_columns)


def load_dataset_or_bank(dataset: str, columns: str | None = None) -> Dataset:
    """Load a dataset, or else a bank of texts with no answers, which only `similar` can use."""
    path = Path(dataset).expanduser()
    if not columns and path.is_file() and _read_line_records(path):
        cause = f"{path} has no header with a column 'text', so each line is a problem"
    else:
        try:
            return load_dataset(dataset, columns)
        except MissingAnswersError as error:
            cause = str(error)
    bank = load_dataset(dataset, columns, texts_only=True)
    logger.info(f"{cause}. Without answers it can be searched with `mathsim similar`, but not run.")
    return bank


def load_generated_problems(count: int | None = None) -> Dataset:
    """Return builtin-2's programs to train on, each in its shortest and so quickest paraphrase."""
    problems = load_dataset("builtin-2").problems
    shortest_ids = {p.program: p.id for p in sorted(problems, key=lambda p: -len(p.text))}
    selected = tuple(problem for problem in problems if shortest_ids[problem.program] == problem.id)
    return Dataset("generated problems", selected[:count])


def check_export_name(path: Path) -> None:
    """Raise an error unless `path` ends in .jsonl."""
    if path.suffix.lower() != ".jsonl":
        raise MathsimError(f"an export is JSON Lines, so name it {path.stem}.jsonl")


def _build_export_row(problem: Problem, dataset: Dataset) -> dict[str, Any]:
    if is_generated(problem):  # its id and program already say what it is a variant of
        return replace(problem, variant_of=None, variation=None).as_row()
    if problem.variant_of and problem.variant_of not in dataset.by_id:
        group = problem.variant_of.removeprefix(GROUP_ID_PREFIX)
        return replace(problem, variant_of=None).as_row() | {GROUP_COLUMN: group}
    return problem.as_row()


def format_export(dataset: Dataset) -> str:
    """Return the dataset as JSON Lines that load without `--columns`."""
    rows = (_build_export_row(problem, dataset) for problem in dataset.problems)
    return "".join(json.dumps(row) + "\n" for row in rows)


def export_dataset(dataset: Dataset, path: Path) -> None:
    """Write the dataset to the .jsonl file at `path`."""
    check_export_name(path)
    write_atomically(path, format_export(dataset))
