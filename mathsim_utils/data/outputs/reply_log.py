"""A file of replies, parsed once and indexed by model."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from mathsim_utils.core.cache import compute_file_digest
from mathsim_utils.core.errors import MathsimError, format_truncated_list
from mathsim_utils.data.outputs.reply_columns import TOOLS, parse_reply_columns
from mathsim_utils.data.tables.cells import (
    ROW_ORDER,
    MissingColumnsError,
    Table,
    split_column_names,
)
from mathsim_utils.data.tables.read_table import read_table


@dataclass(frozen=True)
class ReplyLog:
    """The rows of a file of replies."""

    path: Path
    file_digest: str
    table: Table
    indices_by_model: dict[str, list[int]]  # empty unless `--reply-columns` names `model`

    def select_indices(self, model: str | None) -> list[int]:
        """Return the indices of `model`'s rows, or of all rows if no column names models."""
        models = list(self.indices_by_model)
        if not models:
            return list(range(len(self.table.rows)))
        if model is None and len(models) == 1:
            model = models[0]
        if model not in self.indices_by_model:
            cause = f"has no model {model!r}" if model else f"holds {len(models)} models"
            raise MathsimError(
                f"{self.path} {cause}; give --model one of {format_truncated_list(models)}"
            )
        return self.indices_by_model[model]


def _list_required_columns(overrides: dict[str, str]) -> list[str | tuple[str, ...]]:
    required: list[str | tuple[str, ...]] = []
    if not {"response", "correct"} & overrides.keys():
        required.append(("response", *TOOLS))
    for field, column in overrides.items():
        if field == "id":
            required += split_column_names(column)
        elif (field, column) != ("sample", ROW_ORDER):
            required.append(column.partition(".*")[0])
    return required


@lru_cache(maxsize=1)
def _parse_reply_log(path: Path, file_digest: str, reply_columns: str) -> ReplyLog:
    overrides = parse_reply_columns(reply_columns)
    try:
        table = read_table(path, _list_required_columns(overrides))
    except MissingColumnsError as error:
        raise MathsimError(
            f"{error}; name yours with --reply-columns, as in response=generation,id=task_id, "
            "or a column of verdicts with correct=NAME"
        ) from error
    indices_by_model: dict[str, list[int]] = {}
    if column := overrides.get("model"):
        for index, row in enumerate(table.rows):
            if not (model := row.get_text(column)):
                raise MathsimError(f"{row.location}: the model is empty (column {column!r})")
            indices_by_model.setdefault(model, []).append(index)
    return ReplyLog(path, file_digest, table, indices_by_model)


def load_reply_log(path: Path, reply_columns: str | None) -> ReplyLog:
    """Parse a file of replies, or return the last one parsed if its content is the same."""
    if not path.is_file():
        raise MathsimError(f"there is no file {path}")
    if path.suffix.lower() == ".eval":
        raise MathsimError(
            f"{path} is in Inspect's own binary format; "
            f"convert it with `inspect log dump {path.name} > log.json`, and give log.json"
        )
    return _parse_reply_log(path, compute_file_digest(path), reply_columns or "")
