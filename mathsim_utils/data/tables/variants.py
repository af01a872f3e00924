"""Links from variants to their originals, given by id, by group or by the original's text."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from mathsim_utils.core.errors import MathsimError, format_truncated_list
from mathsim_utils.core.problems import ORIGINAL, Dataset, Problem
from mathsim_utils.data.generator.problem_ids import link_generated_variants
from mathsim_utils.data.tables.cells import Row, normalize_label, split_column_names

logger = logging.getLogger(__name__)

# The variations that mark a group's original. The last is MathCheck's.
ORIGINAL_VARIATIONS = (ORIGINAL, "seed", "seed_question")
# The variants of a group that has no original link to this prefix plus the group's value.
GROUP_ID_PREFIX = "group-"
_ORIGINAL_ANSWER_COLUMNS = ("seed_answer", "original_answer")
_ORIGINAL_SOLUTION_COLUMNS = ("seed_solution", "original_solution")


def _is_original(row: Row, columns: Mapping[str, str]) -> bool:
    return normalize_label(row.get_text(columns["variation"])) in ORIGINAL_VARIATIONS


def _get_shared_text(rows: list[Row], column: str) -> str:
    """Return the text of the non-empty cells of `rows` in `column`, or "" if they differ."""
    texts = [text for row in rows if (text := row.get_text(column))]
    return texts[0] if len(set(map(normalize_label, texts))) == 1 else ""


def _read_original_answers(
    groups: Mapping[str, list[Row]], columns: Mapping[str, str], needs_answers: bool
) -> dict[str, str]:
    """Return each original's answer: from its own column, or else the one its variants share."""
    answer_columns: tuple[str, ...] = (*_ORIGINAL_ANSWER_COLUMNS, *_ORIGINAL_SOLUTION_COLUMNS)
    if "original_answer" in columns:
        answer_columns = (columns["original_answer"],)
    answers = {text: rows[0].get_first_text(*answer_columns) for text, rows in groups.items()}
    if not groups or any(answers.values()):
        return answers
    # As in GSM-IC. A single variant cannot show that the variants keep their original's answer.
    shared = {text: _get_shared_text(rows, columns["answer"]) for text, rows in groups.items()}
    if all(shared.values()) and any(len(rows) > 1 for rows in groups.values()):
        logger.info(
            "The originals have no answer column, so each takes the answer of its variants."
        )
        return shared
    if needs_answers:
        row = groups[min(shared, key=lambda text: bool(shared[text]))][0]
        raise MathsimError(
            f"{row.location}: the original has no answer, and its variants do not agree on one; "
            "pass --columns original_answer=NAME, with the variants' own answer column if they "
            "keep the answer"
        )
    return answers


def add_original_rows(
    rows_by_id: dict[str, Row], columns: Mapping[str, str], needs_answers: bool
) -> tuple[dict[str, Row], dict[str, str]]:
    """Append a row for each distinct text in the column `original_text`, unless it has one.

    Return all rows by id, and each variant's original's id.
    """
    groups: dict[str, list[Row]] = defaultdict(list)
    original_ids, original_texts = {}, {}
    for identifier, row in rows_by_id.items():
        original_text = row.get_joined_text(columns["original_text"])
        row_text = row.get_joined_text(columns["text"])
        if not original_text or _is_original(row, columns):
            original_ids[row_text] = identifier
        elif row_text:  # a row with no text, such as a sheet's total, has no original either
            groups[original_text].append(row)
            original_texts[identifier] = original_text
    groups = {text: rows for text, rows in groups.items() if text not in original_ids}
    answers = _read_original_answers(groups, columns, needs_answers)
    all_rows = dict(rows_by_id)
    for number, (text, variant_rows) in enumerate(groups.items(), 1):
        first = variant_rows[0]
        identifier = original_ids[text] = f"{ORIGINAL}-{first.get_text('original_id') or number}"
        if identifier in all_rows:
            raise MathsimError(f"{first.location}: its original's id {identifier!r} is in use")
        cells = {split_column_names(columns["text"])[0]: text, columns["answer"]: answers[text]}
        if solution := first.get_first_text(*_ORIGINAL_SOLUTION_COLUMNS):
            cells[columns["solution"]] = solution
        if label := _get_shared_text(variant_rows, columns["archetype"]):
            cells[columns["archetype"]] = label
        all_rows[identifier] = Row(first.location, cells)
    links = {identifier: original_ids[text] for identifier, text in original_texts.items()}
    return all_rows, links


def link_groups(rows_by_id: dict[str, Row], columns: Mapping[str, str]) -> dict[str, str]:
    """Return each variant's original's id, where rows with one value of `group` are variants."""
    groups: dict[str, list[str]] = defaultdict(list)
    group_columns = split_column_names(columns["group"])
    for identifier, row in rows_by_id.items():
        # pandas writes a column of integers that has gaps as 1.0, 2.0 and so on.
        parts = [
            normalize_label(row.get_text(column)).removesuffix(".0") for column in group_columns
        ]
        if any(parts):
            groups["-".join(parts)].append(identifier)
    links: dict[str, str] = {}
    for group, ids in groups.items():
        original_ids = [key for key in ids if _is_original(rows_by_id[key], columns)]
        if len(original_ids) > 1:
            first, second = (rows_by_id[key] for key in original_ids[:2])
            raise MathsimError(
                f"{second.location}: the group {group!r} already has an original, in "
                f"{first.position}; keep one, or join more columns as in --columns group=A+B"
            )
        original_id = original_ids[0] if original_ids else GROUP_ID_PREFIX + group
        if not original_ids and original_id in rows_by_id:
            raise MathsimError(
                f"{rows_by_id[original_id].location}: the id {original_id!r} is reserved for the "
                f"group {group!r}, which has no original; change the id"
            )
        links |= {key: original_id for key in ids if key != original_id}
    return links


def _resolve_link(problem: Problem, dataset: Dataset, group_ids: frozenset[str]) -> Problem:
    """Return `problem` with `variant_of` checked, and spelled as its original's id."""
    if not problem.variant_of:
        return problem
    # pandas writes a column of integers that has gaps as 1.0, 2.0 and so on.
    candidates = problem.variant_of, problem.variant_of.removesuffix(".0")
    original_id = next((id_ for id_ in candidates if id_ in dataset.by_id or id_ in group_ids), "")
    if not original_id:
        reasons = [f", as {entry.reason}" for entry in dataset.skipped if entry.id in candidates]
        advice = "; if the column names groups and not problems, use --columns group=NAME"
        raise MathsimError(
            f"{problem.id} is a variant of {problem.variant_of!r}, "
            f"but {dataset.name} has no problem with that id{''.join(reasons) or advice}"
        )
    is_marked_original = (problem.variation or "").casefold() == ORIGINAL
    if original_id == problem.id and (is_marked_original or not problem.variation):
        return replace(problem, variant_of=None)
    if is_marked_original:
        raise MathsimError(f"{problem.id} is called an original, but is a variant of {original_id}")
    return replace(problem, variant_of=original_id, variation=problem.variation or "variant")


def _check_acyclic(dataset: Dataset) -> None:
    """Raise an error if following `variant_of` from any problem returns to it."""
    verified_ids: set[str] = set()
    for problem in dataset.problems:
        chain: dict[str, int] = {}
        while problem.variant_of in dataset.by_id and problem.id not in verified_ids:
            if problem.id in chain:
                cycle = format_truncated_list(list(chain)[chain[problem.id] :])
                raise MathsimError(
                    f"in {dataset.name}, variant_of forms a cycle through {cycle}; leave it empty "
                    "for the original or, if the column names groups, use --columns group=NAME"
                )
            chain[problem.id] = len(chain)
            problem = dataset.by_id[problem.variant_of]
        verified_ids.update(chain)


def link_variants(dataset: Dataset, group_ids: frozenset[str] = frozenset()) -> Dataset:
    """Check that every variant's links lead to an original, or to one of `group_ids`."""
    if not dataset.has_variants:
        return link_generated_variants(dataset)
    problems = tuple(_resolve_link(problem, dataset, group_ids) for problem in dataset.problems)
    linked = replace(dataset, problems=problems)
    _check_acyclic(linked)
    return linked
