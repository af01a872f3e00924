"""The layouts of published problem sets that load without `--columns`."""

from collections.abc import Callable
from dataclasses import dataclass

from mathsim_utils.core.problems import ORIGINAL
from mathsim_utils.data.tables.cells import Row, Table, split_column_names

# Each layout has one of these columns.
TEXT_COLUMNS = ("question", "problem", "new_question")


@dataclass(frozen=True)
class Layout:
    """A published set's columns. It matches a table that has them all."""

    name: str
    columns: dict[str, tuple[str, ...]]  # by field, the alternatives in order of preference
    is_typical_row: Callable[[Row], bool] = lambda row: True  # must hold for most rows
    # Rewrites a row so that the fields read as usual, or returns None to skip it.
    adapt_row: Callable[[Row], Row | None] = lambda row: row

    def match_columns(self, table: Table) -> dict[str, str] | None:
        """Return each field's column in `table`, or None if the table has another layout."""
        sample = Table(table.rows[:100])
        column_by_field = {}
        for field, alternatives in self.columns.items():
            present = [c for c in alternatives if all(map(sample.has, split_column_names(c)))]
            if not present:
                return None
            column_by_field[field] = present[0]
        is_typical = 2 * sum(map(self.is_typical_row, sample.rows)) > len(sample.rows)
        return column_by_field if is_typical else None


def _set_gsm_variation(row: Row) -> Row:
    return row.with_cells({"variation": row.get_text("perturbation_type") or "instance"})


def _set_putnam_variation(row: Row) -> Row:
    """Name the kind of variant, since Putnam-AXIOM numbers its instances from the original, 0."""
    number = row.get_text("variation")
    kind = ORIGINAL if number == "0" else "instance"
    return row.with_cells({"variation": kind, "instance": number})


def _select_solving_task(row: Row) -> Row | None:
    """Skip MathCheck's judging tasks, which repeat each problem with answers such as "Step 2"."""
    return row if row.get_text("task_type") == "solving" else None


# The first that matches is used.
LAYOUTS = (
    Layout(
        "GSM-Symbolic",
        {"text": ("question",), "original_text": ("original_question",), "id": ("id+instance",)},
        adapt_row=_set_gsm_variation,
    ),
    Layout(
        "GSM-Plus",
        {"text": ("question",), "original_text": ("seed_question", "original_question")},
        adapt_row=_set_gsm_variation,
    ),
    Layout("GSM-IC", {"text": ("new_question",), "original_text": ("original_question",)}),
    Layout(
        "MathCheck",
        {"text": ("question",), "group": ("group_id",), "variation": ("question_type",)},
        is_typical_row=lambda row: row.has("task_type"),
        adapt_row=_select_solving_task,
    ),
    Layout(
        "Putnam-AXIOM",
        {
            "text": ("problem",),
            "answer": ("solution",),
            "id": ("year+id+variation",),
            "group": ("year+id",),
        },
        is_typical_row=lambda row: row.has("isOriginal"),
        adapt_row=_set_putnam_variation,
    ),
    Layout(
        "GSM8K",
        {"text": ("question",), "equation": ("answer",)},
        is_typical_row=lambda row: all(mark in row.get_text("answer") for mark in ("<<", "####")),
    ),
    Layout(
        "MATH",
        {
            "text": ("problem",),
            "answer": ("answer", "gold", "solution"),
            "archetype": ("type", "subject"),
        },
    ),
)


def find_layout(table: Table) -> tuple[Layout | None, dict[str, str]]:
    """Return the first layout that matches `table` and its columns by field, or None and {}."""
    for layout in LAYOUTS:
        if column_by_field := layout.match_columns(table):
            return layout, column_by_field
    return None, {}
