"""Grading a reply: extract its answer without sight of the gold, then compare the two."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

from mathsim_utils.core import cache
from mathsim_utils.core.arithmetic import Number, is_range, parse_number
from mathsim_utils.core.errors import MathsimError
from mathsim_utils.data.tables.answers import read_gold_answers
from mathsim_utils.data.tables.cells import Row, Table
from mathsim_utils.data.tables.problem_validation import normalize_gold
from mathsim_utils.grading.answer_structure import Node, parse_structure
from mathsim_utils.grading.expression_extraction import extract_expressions
from mathsim_utils.grading.extraction import extract_answer
from mathsim_utils.grading.marked_answers import parse_marked_answer
from mathsim_utils.grading.number_normalization import SCALE, SCALES
from mathsim_utils.grading.number_spans import Answer
from mathsim_utils.grading.numeric_comparison import matches_gold
from mathsim_utils.grading.preprocessing import ends_in_loop
from mathsim_utils.grading.question import is_percentage_requested, is_scale_requested
from mathsim_utils.grading.symbolic_comparison import compare_answers, is_comparable
from mathsim_utils.grading.text_answers import unwrap_text
from mathsim_utils.grading.unit_conversions import have_different_units, split_unit

OUTCOMES = ("correct", "wrong", "no answer", "cut off")

_RANGE_END = r"[\d./]+(?:,\d{3})* ?%?"
# A cell that a spreadsheet damaged, a missing value, a truncated solution, a range such as 10-12.
# GSM-Plus writes None where a problem cannot be solved, which a reply may say in many ways.
_UNGRADABLE_GOLD = re.compile(
    rf"the date |#|(?:None|(?i:nan|n/?a|null))$|.*\.\.\.$"
    rf"|{_RANGE_END} ?(?:to|[-–]) ?{_RANGE_END}(?: [a-z]{{3,}})?$"
)


@dataclass(frozen=True)
class Grade:
    """The verdict on one reply.

    Attributes:
        outcome: One of `OUTCOMES`, or "failed" where there is no reply to grade.
        extracted: The reply's answer, for display.
        number: Its value, where the gold is a number.
        expression: Its whole LaTeX, where the gold is no number.
    """

    outcome: str
    extracted: str | None = None
    number: Number | None = None
    expression: str | None = None

    @property
    def is_correct(self) -> bool:
        """Whether the outcome is "correct"."""
        return self.outcome == "correct"

    def to_record(self) -> dict[str, Any]:
        """Serialize for the cache."""
        return {
            "outcome": self.outcome,
            "extracted": self.extracted,
            "number": self.number and self.number.to_record(),
            "expression": self.expression,
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Grade":
        """Deserialize the result of `to_record`."""
        number = record["number"] and Number.from_record(record["number"])
        return cls(record["outcome"], record["extracted"], number, record["expression"])


class GradingInput(NamedTuple):
    """The arguments of `grade`, with a gold that is final, as `Problem.answer` is."""

    response: str
    gold: str | float | Fraction
    finish: str | None = None
    problem: str = ""


@dataclass(frozen=True)
class _Gold:
    """A gold's value, its structure, or both for a number with a unit or a name, such as x = 5."""

    number: Number | None
    node: Node | None = None


@lru_cache(maxsize=65_536, typed=True)
def _parse_gold(gold: str | float | Fraction) -> _Gold | None:
    """Parse a final gold. Return None if it cannot be graded."""
    if isinstance(gold, Fraction):
        return _Gold(Number(gold))
    text = str(gold)
    if number := parse_number(text):
        # A decimal is respelt as in a dataset, where its trailing zeros do not count as digits.
        return _Gold(parse_number(normalize_gold(text)) if number.step else number)
    node = parse_structure(text)
    if not node or _UNGRADABLE_GOLD.match(text):
        return None
    if node.kind == "element":
        number_latex, _ = split_unit(node.latex)
        if not is_range(number_latex) and (number := parse_number(number_latex)):
            return _Gold(number, node)
        if re.fullmatch(rf"[\d.,]+ {SCALE}", unwrap_text(node.latex)):
            return _Gold(parse_marked_answer(text, "").number)
    return _Gold(None, node) if is_comparable(node) else None


def is_gradable(gold: str | float | Fraction) -> bool:
    """Return whether replies can be graded against a final gold, such as `Problem.answer`.

    Only a gold with a formula in it needs the LaTeX worker, and that result is cached.
    """
    return _parse_gold(gold) is not None


def _get_alternative_values(answer: Answer, gold: Fraction, problem: str) -> list[Number]:
    """Return the answer in the other units that the reply or the problem names."""
    values = [answer.converted] if answer.converted else []
    # A gold of 1 or less may be a probability, and 0.5% is not one half.
    if answer.face_value and abs(gold) > 1:
        values.append(answer.face_value)
    if answer.number and answer.is_bare and abs(gold) < 1 and is_percentage_requested(problem):
        values.append(answer.number.apply_percent())
    return values


def _get_unscaled_values(
    response: str, finish: str | None, problem: str, number: Number
) -> list[Number]:
    """Return the 7 of "7 dozen", where the problem may ask for a number of dozens."""
    for scale, size in SCALES.items():
        if scale in response and is_scale_requested(scale, problem):
            unscaled = extract_answer(re.sub(rf"\b{scale}s?\b", "units", response), finish, problem)
            if unscaled and unscaled.number and unscaled.number.value * size == number.value:
                return [unscaled.number]
    return []


def _contradicts_label(gold: Node, answer_text: str) -> bool:
    """Return whether the answer has another variable or unit than the gold `x = 5` or `5 cm`."""
    answer = parse_structure(answer_text)
    if not answer:
        return False
    has_other_name = len(gold.name) == len(answer.name) == 1 and gold.name != answer.name
    return has_other_name or have_different_units(gold.latex, answer.latex)


def _grade_number(
    response: str, finish: str | None, problem: str, gold: Number, gold_node: Node | None
) -> Grade | None:
    """Grade against a numeric gold. Return None if the reply has no answer."""
    answer = extract_answer(response, finish, problem)
    if answer is None:
        return None
    if answer.number is None or (gold_node and _contradicts_label(gold_node, answer.text)):
        return Grade("wrong", answer.text)
    values = [
        answer.number,
        *_get_alternative_values(answer, gold.value, problem),
        *_get_unscaled_values(response, finish, problem, answer.number),
    ]
    number = min(values, key=lambda value: abs(value.value - gold.value))
    return Grade("correct" if matches_gold(number, gold) else "wrong", answer.text, number)


def _grade_expression(response: str, finish: str | None, problem: str, gold: Node) -> Grade | None:
    """Grade against a gold that is no number. Return None if the reply marks no answer."""

    def is_right(latex: str) -> bool:
        answer = parse_structure(latex)
        return bool(answer and compare_answers(gold, answer, problem))

    if not (parts := extract_expressions(response, finish, problem)):
        return None
    expression = ", ".join(parts)
    # Adjacent boxes hold the items of one list, or one answer in several forms.
    if len(parts) > 1 and all(map(is_right, parts)):
        expression = parts[-1]
    outcome = "correct" if is_right(expression) else "wrong"
    return Grade(outcome, expression[:200], expression=expression)


def _grade_input(grading_input: GradingInput) -> Grade:
    response, gold_answer, finish, problem = grading_input
    if not (gold := _parse_gold(gold_answer)):
        raise MathsimError(
            f"gold {str(gold_answer)[:60]!r} cannot be parsed as a number, a formula or a short text"
        )
    if finish == "failed":
        return Grade("failed")
    if finish is None and ends_in_loop(response):
        finish = "loop"
    if gold.number:
        verdict = _grade_number(response, finish, problem, gold.number, gold.node)
    else:
        assert gold.node
        verdict = _grade_expression(response, finish, problem, gold.node)
    return verdict or Grade("no answer" if finish in (None, "stop") else "cut off")


def _make_cache_key(grading_input: GradingInput) -> str:
    response, gold, finish, problem = grading_input
    gold_record = Number(gold).to_record() if isinstance(gold, Fraction) else str(gold)
    return cache.make_key("grade", response, gold_record, finish, problem)


def grade_batch(inputs: Sequence[GradingInput]) -> list[Grade]:
    """Grade many replies. Grades are cached, so each distinct input is graded once.

    Unlike `grade`, this does not read a gold as a table's cell: its column has already settled
    whether `0,6` is a decimal or two roots.

    Raises:
        MathsimError: If a gold fails `is_gradable`.
    """
    keys = list(map(_make_cache_key, inputs))
    records = cache.get_json(keys)
    missing = {key: item for key, item in zip(keys, inputs, strict=True) if key not in records}
    new_records = {key: _grade_input(item).to_record() for key, item in missing.items()}
    cache.put_json(new_records)
    records |= new_records
    return [Grade.from_record(records[key]) for key in keys]


def grade(
    response: str, gold: str | float | Fraction, finish: str | None = None, problem: str = ""
) -> Grade:
    """Grade a reply against the gold answer.

    Args:
        response: The reply's text.
        gold: A number, a LaTeX formula or a short text. It is read as a dataset's answer, so it
            may have a unit or be a worked solution. A `Fraction` is exact.
        finish: "stop", "length" or "loop", or None where the finish reason is unknown.
        problem: The problem's text, which says which quantity is requested, and in which form.

    Returns:
        The `outcome`, `is_correct`, and the answer that was `extracted`.

    Raises:
        MathsimError: If `gold` cannot be parsed.
    """
    if not isinstance(gold, Fraction):
        table = Table([Row("the gold answer", {"gold": gold})])
        [gold] = read_gold_answers(table, "gold", [problem], strict=False)
    return _grade_input(GradingInput(response, gold, finish, problem))
