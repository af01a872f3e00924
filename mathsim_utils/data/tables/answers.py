"""Gold answers, which may stand in a solution, a list or an option, or have a unit."""

import logging
import re
from collections.abc import Sequence
from typing import Any

from mathsim_utils.core.arithmetic import is_pair, is_range, normalize_notation, parse_number
from mathsim_utils.core.boxed_parser import find_boxes
from mathsim_utils.core.errors import MathsimError, format_truncated_list
from mathsim_utils.data.tables import choices
from mathsim_utils.data.tables.cells import Row, Table, format_cell
from mathsim_utils.data.tables.spreadsheet_numbers import read_answer_column
from mathsim_utils.data.tables.units import strip_gold_unit

logger = logging.getLogger(__name__)

_OPTIONS_IN_TEXT = re.compile(r"\bA ?[).:].*\bB ?[).:]|\ba ?\).*\bb ?\)", re.S)


def _extract_boxes(text: str) -> list[str]:
    # A solution that was truncated inside a box has no last answer.
    return [box.content.strip() if box.is_closed else "..." for box in find_boxes(text)]


def extract_marked_gold(solution: str) -> str:
    """Return what follows "####" on the last line, or is boxed, or follows a last "the answer is".

    Boxes that differ are all returned, since the last of "x = 2 or x = 3" is not the answer.
    The result is empty if `solution` marks no answer.
    """
    if last_line := re.search(r"(?<!#)#### *([^#\n]+)\Z", solution):
        return "; ".join(_extract_boxes(last_line[1])) or last_line[1].strip()
    boxes = {}
    for box in filter(None, _extract_boxes(solution)):
        number = parse_number(box)
        boxes[number.value if number else box] = box
    statement = re.search(r"(?i)\bthe (?:final )?answer is:? ([^\n]{1,100}?)\.?\Z", solution)
    return statement[1] if statement and not boxes else "; ".join(boxes.values())


def _format_unambiguously(answer: str) -> str:
    """Respell a range or a pair, such as 10-12 or (1,200), so that it cannot parse as a number."""
    if is_range(answer) and parse_number(answer):
        return re.sub(" *--? *", " to ", normalize_notation(answer).strip())
    if is_pair(answer) and parse_number(answer):
        return re.sub(r",|(?<=[\d.]) (?=-)", ", ", normalize_notation(answer).strip())
    return answer


def unwrap_single_item(row: Row, column: str) -> Any:
    """Return the cell, or its item if it is a list of one, as MAWPS's answers and equations are."""
    cell = row.get(column)
    items = cell if isinstance(cell, list) else choices.parse_printed_list(row.get_text(column))
    if items is None or len(items) > 1:
        return cell
    return unwrap_single_item(Row(row.location, {"item": next(iter(items), None)}), "item")


def _extract_answer_cell(row: Row, column: str, problem_text: str) -> Row:
    """Return a row with the one cell `answer`, taken out of its list and without its unit."""
    cell = unwrap_single_item(row, column)
    text = format_cell(cell)
    # LaTeX stays as written: the digest of MATH-500, which names its runs, holds such units.
    if isinstance(cell, str) and "\\" not in text and "####" not in text:
        cell = strip_gold_unit(text, problem_text)
    return Row(row.location, {"answer": cell})


def _resolve_option(letter: str, options: dict[str, str], problem_text: str) -> str:
    """Return the option's number, or else its text behind its letter, which parses as none."""
    option = options[letter]
    # MathQA puts spaces around every sign, and "33 1 / 3" is a mixed number.
    text = strip_gold_unit(re.sub(r"(?<=\d) ?/ ?(?=\d)", "/", option).rstrip(" ."), problem_text)
    # Beside "90,60", the option "120,180" is two numbers as well.
    is_list = "," in text and any(re.search(r"\d ?,(?!\d{3}\b)", o) for o in options.values())
    is_non_numeric = is_list or is_pair(text) or is_range(text) or choices.parse_option_letter(text)
    return text if parse_number(text) and not is_non_numeric else f"{letter.upper()}) {option}"


def _reject_option_indices(
    table: Table, answers: Sequence[str], problem_texts: Sequence[str]
) -> None:
    """Raise an error if the answers are indices of options, which may count from 0 or from 1."""
    mismatches = []
    for row, answer, problem_text in zip(table.rows, answers, problem_texts, strict=True):
        has_option_column = any(map(row.get_text, choices.COLUMNS))
        if not has_option_column or not (options := choices.read_options(row)):
            continue
        if answer not in map(str, range(len(options) + 1)):
            return
        if answer not in [_resolve_option(letter, options, problem_text) for letter in options]:
            mismatches.append(f"{row.location}: the answer {answer}")
    if mismatches:
        raise MathsimError(
            f"{mismatches[0]} is not among the options, and seems to be an option's position; "
            "give its letter or its value"
        )


def _resolve_letters(
    table: Table, answers: list[str], problem_texts: Sequence[str]
) -> tuple[list[str], list[Row]]:
    """Replace each multiple-choice letter by the option that the row's columns give it.

    Return the answers, and the rows whose letter has no option in those columns or in the text.
    """
    letters = [choices.parse_option_letter(answer) for answer in answers]
    only_letters = all(letter for letter, answer in zip(letters, answers, strict=True) if answer)
    has_letters = only_letters or not {"a", "b", "c", "d"}.isdisjoint(answers)
    resolved, unresolved_rows = list(answers), []
    for index, (row, letter) in enumerate(zip(table.rows, letters, strict=True)):
        if not letter:
            continue
        options, problem_text = choices.read_options(row), problem_texts[index]
        if letter in options:
            resolved[index] = _resolve_option(letter, options, problem_text)
            continue
        is_choice = only_letters or options or re.search(r"\bd ?\).*\be ?\)", problem_text, re.S)
        # Among numbers, and with no sign of options, a bare e is Euler's number.
        if parse_number(answers[index]) and (is_choice or has_letters or answers[index] != "e"):
            resolved[index], is_choice = f"option {letter}", True
        if is_choice and (options or not _OPTIONS_IN_TEXT.search(problem_text)):
            unresolved_rows.append(row)
    return resolved, unresolved_rows


def _report_unresolved_letters(rows: list[Row], answer_count: int, column: str) -> None:
    """Raise an error if all `answer_count` answers are letters of no option, or else log `rows`."""
    if len(rows) == answer_count:
        raise MathsimError(
            f"{rows[0].location}: the answers in {column!r} are multiple-choice letters, and no "
            "option has that letter; put the options in a column `options`"
        )
    locations = [rows[0].location, *(row.position for row in rows[1:])]
    logger.info(
        "No option has the answer's letter, so the gold stays a letter: "
        f"{format_truncated_list(locations, 5)}"
    )


def read_gold_answers(
    table: Table, column: str, problem_texts: Sequence[str], strict: bool = True
) -> list[str]:
    """Return each row's gold: a bare number, or a text that `parse_number` does not accept.

    With `strict`, a date, a spreadsheet error or a column of letters with no options is an error.
    """
    answer_rows = [
        _extract_answer_cell(row, column, text)
        for row, text in zip(table.rows, problem_texts, strict=True)
    ]
    cell_texts = read_answer_column(Table(answer_rows, table.delimiter), "answer", strict)
    _reject_option_indices(table, cell_texts, problem_texts)
    answers = []
    for cell_text, problem_text in zip(cell_texts, problem_texts, strict=True):
        marked = extract_marked_gold(cell_text)
        answers.append(
            _format_unambiguously(strip_gold_unit(marked, problem_text) if marked else cell_text)
        )
    answers, unresolved_rows = _resolve_letters(table, answers, problem_texts)
    if strict and unresolved_rows:
        _report_unresolved_letters(unresolved_rows, sum(map(bool, answers)), column)
    return answers
