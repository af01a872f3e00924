"""Replies and embeddings that were made elsewhere, joined to a dataset's problems."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mathsim_utils.core.cache import compute_digest
from mathsim_utils.core.errors import MathsimError, format_truncated_list
from mathsim_utils.core.problems import ORIGINAL, Dataset, Reply
from mathsim_utils.data.outputs.id_matching import (
    find_distinct_filter_rows,
    iter_normalized_strings,
    join_lm_eval,
    match_prompts_to_ids,
    normalize_for_matching,
)
from mathsim_utils.data.outputs.replies import read_row_samples
from mathsim_utils.data.outputs.reply_columns import (
    LM_EVAL,
    ReplyColumns,
    has_model_column,
    parse_reply_columns,
    resolve_reply_columns,
)
from mathsim_utils.data.outputs.reply_log import load_reply_log
from mathsim_utils.data.outputs.vectors import read_array, read_vectors
from mathsim_utils.data.tables.cells import ROW_ORDER, Row, Table, get_row_id, split_column_names

logger = logging.getLogger(__name__)

_PRINTED_LIST = re.compile(r"""\[['"].*['"]\]""", re.S)


def _collect_dataset_ids(dataset: Dataset) -> set[str]:
    return {*dataset.by_id, *(problem.id for problem in dataset.skipped)}


def _has_row_numbers(dataset: Dataset) -> bool:
    """Return whether the dataset's ids are 1, 2, 3 and so on, apart from added originals."""
    ids = {key for key in _collect_dataset_ids(dataset) if not key.startswith(f"{ORIGINAL}-")}
    return ids == {str(number + 1) for number in range(len(ids))}


def check_ids(
    path: Path, file_ids: Collection[str], required_ids: Iterable[str], dataset: Dataset
) -> list[str]:
    """Return the `file_ids` that the dataset lacks; raise an error if a required id is missing."""
    dataset_ids = _collect_dataset_ids(dataset)
    unknown = [identifier for identifier in file_ids if identifier not in dataset_ids]
    if missing := [key for key in dict.fromkeys(required_ids) if key not in file_ids]:
        suffix = f"; unknown to {dataset.name}: {format_truncated_list(unknown)}" if unknown else ""
        raise MathsimError(
            f"{path} lacks {len(missing)} needed ids: {format_truncated_list(missing)}{suffix}"
        )
    return unknown


def _check_texts(path: Path, texts: Mapping[str, str], dataset: Dataset) -> None:
    """Check that each of `texts` contains its problem, which detects a re-sorted dataset."""
    mismatched_ids = [
        problem.id
        for problem in dataset.problems
        if texts.get(problem.id)
        and normalize_for_matching(problem.text) not in normalize_for_matching(texts[problem.id])
    ]
    if mismatched_ids:
        raise MathsimError(
            f"{path} has another text than {dataset.name} for {len(mismatched_ids)} ids "
            f"({format_truncated_list(mismatched_ids, 5)}); "
            "was the dataset re-sorted or edited after the file was made?"
        )
    if dataset.has_texts and not any(texts.values()) and _has_row_numbers(dataset):
        logger.info(
            f"{path} is joined to {dataset.name} by row number; "
            "give it a column `text` to have that checked."
        )


def _resolve_ids(
    path: Path, rows: list[Row], columns: ReplyColumns, prompts: list[str], dataset: Dataset
) -> list[str]:
    """Return the rows' own ids if they are the dataset's, and otherwise match their prompts."""
    candidates = map(split_column_names, columns.id)
    id_columns = next((c for c in candidates if any(row.get_text(c[0]) for row in rows)), None)
    ids = [get_row_id(row, *id_columns) for row in rows] if id_columns else []
    # Joining 0, 1, 2 to 1, 2, 3 would grade each reply against its neighbour's answer.
    counts_from_zero = "0" in ids and _has_row_numbers(dataset)
    if not counts_from_zero and not _collect_dataset_ids(dataset).isdisjoint(ids):
        return ids
    if any(prompts):
        samples = [row.get_first_text(*columns.sample) for row in rows]
        matched_ids = match_prompts_to_ids(prompts, samples, dataset)
        if not any(matched_ids):
            raise MathsimError(f"{path} has neither the ids nor the texts of {dataset.name}")
        return [key or row.position for key, row in zip(matched_ids, rows, strict=True)]
    if counts_from_zero:
        raise MathsimError(
            f"the ids in {path} count from 0, and those of {dataset.name} from 1; add 1 to them, "
            "or name the column of the problems' texts with --reply-columns text=NAME"
        )
    if not ids:
        raise MathsimError(
            f"{path} has no column 'id'; name the column of the ids with --reply-columns id=NAME, "
            "or that of the problems' texts with text=NAME"
        )
    return ids


def _match_rows(path: Path, rows: list[Row], columns: ReplyColumns, dataset: Dataset) -> list[str]:
    """Return the id of each row's problem, checked against the row's text where it has one."""
    prompts = [
        "".join(iter_normalized_strings([row.get(column) for column in columns.text]))
        for row in rows
    ]
    ids = _resolve_ids(path, rows, columns, prompts, dataset)
    _check_texts(path, dict(zip(ids, prompts, strict=True)), dataset)
    return ids


def _has_failed(replies: list[Reply]) -> bool:
    return all(reply.finish == "failed" for reply in replies)


def _build_duplicate_error(identifier: str, number: str, row: Row, first: Row) -> MathsimError:
    cause = f"{row.location}: duplicate id {identifier!r}"
    cause += f" and sample {number}" if number else ""
    cause += f", first used in {first.position}"
    if row.get_text("model") != first.get_text("model"):
        return MathsimError(f"{cause}; for a run of each model, pass --reply-columns model=model")
    if number:
        return MathsimError(cause)
    return MathsimError(
        f"{cause}; if the rows are samples, number them in a column `sample`, "
        f"or pass --reply-columns sample={ROW_ORDER}"
    )


def _collect_samples(identifier: str, rows: list[Row], columns: ReplyColumns) -> list[Reply]:
    """Return one problem's replies. Two rows are two samples only if their numbers differ."""
    samples: dict[str, tuple[Row, list[Reply]]] = {}
    for index, row in enumerate(rows):
        is_in_row_order = columns.sample == (ROW_ORDER,)
        number = str(index) if is_in_row_order else row.get_first_text(*columns.sample)
        replies = read_row_samples(row, columns)
        # A request that failed and was sent again occurs twice in the joined output files.
        if number not in samples or _has_failed(samples[number][1]):
            samples[number] = row, replies
        elif not _has_failed(replies):
            raise _build_duplicate_error(identifier, number, row, samples[number][0])
    if "" in samples and len(samples) > 1:
        raise MathsimError(
            f"{samples[''][0].location}: duplicate id {identifier!r}, "
            "and this row has no sample number"
        )
    numbers = sorted(samples, key=int) if all(map(str.isdecimal, samples)) else list(samples)
    return [reply for number in numbers for reply in samples[number][1]]


def _check_replies(source: str, replies: list[Reply], columns: ReplyColumns) -> None:
    """Raise an error if `replies` hold nothing to grade, which suggests a wrong column."""
    if columns.correct:
        if all(reply.verdict == "ungraded" for reply in replies):
            raise MathsimError(f"{source} has no verdict in the column {columns.correct[0]!r}")
    elif not any(reply.text or reply.finish in ("length", "loop") for reply in replies):
        raise MathsimError(
            f"{source} holds no reply at {' or '.join(columns.response)}; "
            "if it has them elsewhere, give their path with --reply-columns response=PATH"
        )
    if all(_PRINTED_LIST.fullmatch(reply.text) for reply in replies):
        raise MathsimError(
            f"each response in {source} is a printed list; "
            "save the file as JSON Lines or Parquet, or give each sample its own row"
        )


def list_reply_models(path: Path, reply_columns: str | None) -> list[str]:
    """Return a log's models in file order, or [] if `reply_columns` does not name `model`."""
    if not has_model_column(reply_columns):
        return []
    return list(load_reply_log(path, reply_columns).indices_by_model)


def read_replies(
    path: Path, dataset: Dataset, reply_columns: str | None = None, model: str | None = None
) -> dict[str, list[Reply]]:
    """Return each problem id's samples, in order.

    `model` selects rows only if `reply_columns`, the value of `--reply-columns`, names `model`.
    """
    overrides = parse_reply_columns(reply_columns)
    log = load_reply_log(path, reply_columns)
    indices = log.select_indices(model)
    rows = [log.table.rows[index] for index in indices]
    is_lm_eval = rows[0].has(LM_EVAL) and not {"id", "text"} & overrides.keys()
    if is_lm_eval:
        retained = find_distinct_filter_rows(rows, overrides.get("correct"))
        rows, indices = [rows[i] for i in retained], [indices[i] for i in retained]
    if dataset.log_index and dataset.log_index.file_digest == log.file_digest:
        columns = resolve_reply_columns(Table(rows), overrides)
        ids = [dataset.log_index.row_ids[index] for index in indices]
    else:
        rows = list(join_lm_eval(rows, dataset)) if is_lm_eval else rows
        columns = resolve_reply_columns(Table(rows), overrides)
        ids = _match_rows(path, rows, columns, dataset)
    rows_by_id = defaultdict(list)
    for identifier, row in zip(ids, rows, strict=True):
        rows_by_id[identifier].append(row)
    replies = {key: _collect_samples(key, group, columns) for key, group in rows_by_id.items()}
    source = f"{path}, for the model {model}," if model and columns.model else str(path)
    _check_replies(source, [reply for samples in replies.values() for reply in samples], columns)
    sample_count = max(map(len, replies.values()))
    for samples in replies.values():
        if len(samples) == 1 and _has_failed(samples):  # one request for all samples failed
            padding = replace(samples[0], verdict="ungraded" if columns.correct else None)
            samples += [padding] * (sample_count - 1)
    return replies


def compute_replies_digest(replies: Mapping[str, Sequence[Reply]]) -> str:
    """Return a digest of one model's replies that ignores row order and the file's other rows.

    It identifies stored runs, so its input must not change.
    """
    return compute_digest(
        {
            identifier: [[r.text, r.finish, r.tokens, r.reasoning, r.verdict] for r in samples]
            for identifier, samples in replies.items()
        }
    )


def read_embeddings(path: Path, dataset: Dataset) -> dict[str, np.ndarray]:
    """Return each id's vector, from a table, an .npz or .npy file, or an OpenAI batch's output."""
    if path.suffix.lower() == ".npy":
        ids, vectors = [problem.id for problem in dataset.problems], read_array(path)
        if len(vectors) != len(ids):
            raise MathsimError(
                f"{path} has {len(vectors)} vectors and no ids, and {dataset.name} has {len(ids)} "
                "problems; save them with np.savez(FILE, ids=ids, vectors=vectors)"
            )
        logger.info(
            f"{path} has no ids, so it is joined to the problems of {dataset.name} by order."
        )
    else:
        ids, vectors, texts = read_vectors(path)
        _check_texts(path, dict(zip(ids, texts, strict=False)), dataset)
    unique_ids, counts = np.unique(ids, return_counts=True)
    if duplicate_ids := unique_ids[counts > 1].tolist():
        raise MathsimError(f"{path} has duplicate ids: {format_truncated_list(duplicate_ids)}")
    if invalid_ids := [ids[i] for i in np.flatnonzero(~np.isfinite(vectors).all(axis=1))]:
        raise MathsimError(
            f"{path} has NaN or infinite values for: {format_truncated_list(invalid_ids)}"
        )
    if zero_ids := [ids[i] for i in np.flatnonzero(~vectors.any(axis=1))]:
        logger.info(
            f"{path} has only zeros, so every cosine counts as 0, "
            f"for: {format_truncated_list(zero_ids)}"
        )
    return dict(zip(ids, vectors, strict=True))
