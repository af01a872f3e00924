"""Where a file of replies keeps each field: `--reply-columns`, and its values for known tools."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace

from mathsim_utils.data.tables.cells import Table, parse_columns

Paths = tuple[str, ...]


@dataclass(frozen=True)
class ReplyColumns:
    """Each field's dotted paths, of which the first that a row fills is used.

    A `*` stands for every item of a list, and each item is a sample.
    """

    id: Paths = ("custom_id", "id")
    response: Paths = ("response",)
    finish: Paths = ("finish", "finish_reason", "done_reason", "stop_reason")
    reasoning: Paths = ("reasoning", "reasoning_content", "thinking")
    tokens: Paths = ("completion_tokens", "eval_count")
    text: Paths = ("text",)  # the problem, or a prompt that holds it
    sample: Paths = ("sample", "sample_index", "sample_idx", "repeat")
    # These change what a run measures, so they are never detected.
    correct: Paths = ()
    model: Paths = ()


FIELDS = tuple(field.name for field in fields(ReplyColumns))
LM_EVAL = "resps"
_CHOICE = "response.body.choices.*"
_OPENAI_BATCH = ReplyColumns(
    id=("custom_id",),
    response=(f"{_CHOICE}.message.content", f"{_CHOICE}.text", "response.body.output"),
    finish=(
        f"{_CHOICE}.finish_reason",
        "response.body.incomplete_details.reason",
        "response.body.status",
    ),
    reasoning=(f"{_CHOICE}.message.reasoning", f"{_CHOICE}.message.reasoning_content"),
    tokens=("response.body.usage.completion_tokens", "response.body.usage.output_tokens"),
)

# Each tool's columns, under a path that only its files have. The first that matches is used.
TOOLS = {
    # Not `filtered_resps`, which holds only what the harness's own pattern found in the reply.
    LM_EVAL: ReplyColumns(response=("resps.0.*",)),
    "response.body": _OPENAI_BATCH,
    "response.status_code": _OPENAI_BATCH,
    # Gemini's batches
    "response.candidates": ReplyColumns(
        id=("key", "id"),
        response=("response.candidates.*.content.parts",),
        finish=("response.candidates.*.finishReason", "response.candidates.*.finish_reason"),
        tokens=("response.usageMetadata.candidatesTokenCount",),
    ),
    "response": ReplyColumns(),
    # Anthropic's batches
    "result.message.content": ReplyColumns(
        response=("result.message.content",),
        finish=("result.message.stop_reason",),
        tokens=("result.message.usage.output_tokens",),
    ),
    # Inspect
    "output.choices": ReplyColumns(
        response=("output.choices.*.message.content",),
        finish=("output.choices.*.stop_reason",),
        text=("input",),
        sample=("epoch",),
    ),
    # HELM
    "predicted_text": ReplyColumns(
        id=("instance_id",), response=("predicted_text",), sample=("train_trial_index",)
    ),
    # lighteval and OpenCompass, whose ids are indices into their own copy of the data
    "model_response.text": ReplyColumns(
        id=(), response=("model_response.text",), text=("doc.query",)
    ),
    "origin_prompt": ReplyColumns(id=(), response=("prediction",), text=("origin_prompt",)),
}


def parse_reply_columns(reply_columns: str | None) -> dict[str, str]:
    """Parse the value of `--reply-columns` into a column for each field that it names."""
    return parse_columns(reply_columns, FIELDS, "--reply-columns")


def has_verdict_column(reply_columns: str | None) -> bool:
    """Return whether the value of `--reply-columns` names `correct`."""
    return "correct" in parse_reply_columns(reply_columns)


def has_model_column(reply_columns: str | None) -> bool:
    """Return whether the value of `--reply-columns` names `model`."""
    return "model" in parse_reply_columns(reply_columns)


def resolve_reply_columns(table: Table, overrides: Mapping[str, str]) -> ReplyColumns:
    """Return the columns of the tool that wrote `table`, with the user's `overrides` applied."""
    detected = (columns for path, columns in TOOLS.items() if table.has(path))
    columns = next(detected, ReplyColumns(response=() if "correct" in overrides else ("response",)))
    # A column that holds the reply is not also the problem's text.
    if overrides.get("response") in columns.text:
        columns = replace(columns, text=())

    def select_present(paths: Paths) -> Paths:
        return tuple(path for path in paths if table.has(path.partition(".*")[0]))

    # Without the absent default columns, each row needs a few lookups in place of twenty.
    columns = replace(
        columns,
        finish=select_present(columns.finish),
        reasoning=select_present(columns.reasoning),
        tokens=select_present(columns.tokens),
        sample=select_present(columns.sample),
    )
    return replace(columns, **{field: (path,) for field, path in overrides.items()})
