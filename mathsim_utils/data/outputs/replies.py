"""The replies in one row of a table, a harness's log or a batch's output."""

from dataclasses import replace
from typing import Any

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.finish_reasons import parse_finish_reason
from mathsim_utils.core.problems import Reply, Verdict
from mathsim_utils.data.outputs.reply_columns import (
    LM_EVAL,
    Paths,
    ReplyColumns,
    resolve_reply_columns,
)
from mathsim_utils.data.outputs.verdicts import parse_verdict
from mathsim_utils.data.tables.cells import Row, Table, format_cell, is_blank


def _build_non_text_error(row: Row) -> MathsimError:
    if row.has(LM_EVAL):
        return MathsimError(
            f"{row.location}: `resps` holds no written reply; mathsim needs the JSON Lines log of "
            "a generate_until task"
        )
    return MathsimError(
        f"{row.location}: the response is a list or an object, not one text; "
        "give the path to the text, as in --reply-columns response=response.message.content"
    )


def _is_list_of_texts(cell: Any) -> bool:
    return isinstance(cell, list) and all(item is None or isinstance(item, str) for item in cell)


def _count_samples(row: Row, columns: ReplyColumns) -> int:
    for path in columns.response:
        cell = row.get(path.partition(".*")[0])
        if _is_list_of_texts(cell) or (".*" in path and isinstance(cell, list)):
            return max(len(cell), 1)
    return 1


def _get_sample_cell(row: Row, paths: Paths, sample: int) -> Any:
    """Return one sample's value. A list of texts has one for each sample, even without a `*`."""
    blank_text = None
    for path in paths:
        cell = row.get(path.replace("*", str(sample)))
        if "*" not in path and _is_list_of_texts(cell):
            cell = cell[sample] if sample < len(cell) else None
        if not is_blank(cell):
            return cell
        if isinstance(cell, str):
            blank_text = cell
    return blank_text


def _read_blocks(row: Row, blocks: list[Any], in_thinking: bool = False) -> list[tuple[bool, str]]:
    """Return, for each of a message's content blocks, whether it is thinking, and its text."""
    texts = []
    for block in blocks:
        if not isinstance(block, dict) or not {"type", "text"} & set(block):
            raise _build_non_text_error(row)
        is_thinking = in_thinking or block.get("type") in ("thinking", "reasoning")
        is_thinking = is_thinking or bool(block.get("thought"))
        keys = ("text", "thinking", "reasoning", "content", "summary")
        content = next((block[key] for key in keys if block.get(key)), None)
        if isinstance(content, list):  # an item of the Responses API has blocks of its own
            texts += _read_blocks(row, content, is_thinking)
        elif content and (is_thinking or "text" in block):
            texts.append((is_thinking, format_cell(content)))
    return texts


def _read_sample(row: Row, columns: ReplyColumns, sample: int, is_only_sample: bool) -> Reply:
    finish_text = format_cell(_get_sample_cell(row, columns.finish, sample))
    finish = parse_finish_reason(finish_text) if finish_text else None
    if finish_text and not finish and finish_text.casefold() != "unknown":
        raise MathsimError(
            f"{row.location}: the finish {finish_text!r} is not stop, length, loop or error"
        )
    content = _get_sample_cell(row, columns.response, sample)
    reasoning = format_cell(_get_sample_cell(row, columns.reasoning, sample))
    if isinstance(content, dict):
        raise _build_non_text_error(row)
    if isinstance(content, list):
        blocks = _read_blocks(row, content)
        reasoning = reasoning or "\n".join(text for is_thinking, text in blocks if is_thinking)
        content = "\n".join(text for is_thinking, text in blocks if not is_thinking) or None
    # A model that spent all its tokens on thinking did respond, and counts in accuracy.
    if content is None and columns.response and finish not in ("length", "loop"):
        finish = "failed"
    # With several samples, a token count outside the list is their total.
    token_paths = tuple(path for path in columns.tokens if is_only_sample or "*" in path)
    tokens = format_cell(_get_sample_cell(row, token_paths, sample))
    token_count = int(tokens) if tokens.isdecimal() else None
    return Reply(format_cell(content), finish, token_count, reasoning or None)


def _read_verdicts(row: Row, path: str) -> list[Verdict]:
    """Return the verdict at `path`, or one for each item if that is a list or has a `*`."""
    cell = row.get(path.partition(".*")[0])
    if not isinstance(cell, list):
        cells = [cell]
    elif "*" in path:
        cells = [row.get(path.replace("*", str(index))) for index in range(len(cell))]
    else:
        cells = cell
    return [parse_verdict(cell, row.location) for cell in cells] or ["ungraded"]


def _check_response(row: Row) -> None:
    """Raise an error if a known tool's response is not in the form that holds texts."""
    if row.has(LM_EVAL) and not isinstance(row.get(f"{LM_EVAL}.0"), list):
        raise _build_non_text_error(row)
    response = row.get("response")
    if isinstance(response, str) and response.startswith("{'status_code'"):
        raise MathsimError(f"{row.location}: the response is a printed object; give the .jsonl")


def read_row_samples(row: Row, columns: ReplyColumns) -> list[Reply]:
    """Return the row's replies, in order. A failed request gives one, with the finish "failed"."""
    if columns.response:
        _check_response(row)
    verdicts = _read_verdicts(row, columns.correct[0]) if columns.correct else []
    count = _count_samples(row, columns) if columns.response else len(verdicts)
    replies = [_read_sample(row, columns, sample, count == 1) for sample in range(count)]
    if not verdicts:
        return replies
    if verdicts == ["ungraded"]:
        verdicts *= count
    if len(verdicts) != count:
        raise MathsimError(
            f"{row.location}: the row has {count} replies and {len(verdicts)} verdicts in "
            f"{columns.correct[0]!r}; give one verdict for each reply"
        )
    return [
        replace(reply, verdict=verdict) for reply, verdict in zip(replies, verdicts, strict=True)
    ]


def read_single_reply(row: Row) -> Reply:
    """Return the reply of a row that must hold exactly one."""
    replies = read_row_samples(row, resolve_reply_columns(Table([row]), {}))
    if len(replies) > 1:
        raise MathsimError(
            f"{row.location}: the response is a list of replies; give each its own row"
        )
    return replies[0]
