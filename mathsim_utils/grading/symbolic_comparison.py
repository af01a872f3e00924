"""Comparison of a marked answer with a gold that is no single number.

Structures are compared here, item by item. Numbers and texts are compared without the worker, and
the remaining elements by Math-Verify.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache

from mathsim_utils.core import cache
from mathsim_utils.core.arithmetic import Number, is_range, parse_number
from mathsim_utils.grading import text_answers
from mathsim_utils.grading.answer_structure import (
    INEQUALITY,
    Node,
    parse_structure,
    split_top_level,
)
from mathsim_utils.grading.numeric_comparison import matches_gold
from mathsim_utils.grading.question import (
    is_expansion_requested,
    is_factoring_requested,
    is_order_requested,
    is_rewriting_requested,
    is_tuple_requested,
)
from mathsim_utils.grading.unit_conversions import have_different_units, split_unit
from mathsim_utils.symbolic.latex_client import call_worker

_UNORDERED = ("list", "set")
_INTERVALS = ("()", "[]", "(]", "[)")
_REAL_SET = re.compile(rf"{INEQUALITY.pattern}|\\(?:cup|setminus|backslash|mathbb)")


def _parse_element_number(latex: str) -> Number | None:
    """Parse an element that is a number, with or without a unit."""
    number_latex, _ = split_unit(latex)
    return None if is_range(number_latex) else parse_number(number_latex)


@lru_cache(maxsize=65_536)
def _is_parsable(latex: str) -> bool:
    """Ask the worker whether a gold's element parses. The cache spares later processes a worker."""
    key = cache.make_key("grade", "is_parsable", latex)
    return bool(cache.get_or_compute(key, lambda: call_worker("is_parsable", latex)))


def is_comparable(gold: Node) -> bool:
    """Return whether every element of `gold` is a number, a short text or a formula that parses."""
    if text_answers.is_time(gold.latex) or text_answers.parse_option(gold.latex):
        return True
    if gold.children:
        text_flags = {text_answers.is_text(split_unit(child.latex)[0]) for child in gold.children}
        # Words among formulas are prose, as in "Domain: [0, 1]".
        return len(text_flags) == 1 and all(map(is_comparable, gold.children))
    if _parse_element_number(gold.latex) or text_answers.parse_numeral(gold.latex):
        return True
    if text_answers.is_text(gold.latex):
        return text_answers.is_short(gold.latex)
    return _is_parsable(split_unit(gold.latex)[0])


def _remove_spaces(latex: str) -> str:
    """Remove the spaces that carry no meaning; the one in the mixed number "1 1/2" does."""
    return re.sub(r"(?<!\d) | (?!\d)", "", latex)


def _compare_options(gold: Node, answer: Node, problem: str) -> bool | None:
    """Compare option letters. Return None if the gold is no option."""
    if not (gold_option := text_answers.parse_option(gold.latex)):
        return None
    letter, value = gold_option
    if answer.latex == letter.lower():
        return gold.latex != letter  # a bare capital may be a variable
    if option := text_answers.parse_option(answer.latex):
        names_another = re.search(r"\([A-Z]\)|\b(?:and|or) [A-Z]\b", option[1])
        return option[0] == letter and not names_another
    value_node = parse_structure(value)
    return bool(value_node and compare_answers(value_node, answer, problem))


def _compare_formulas(gold: str, answer: str, problem: str) -> bool:
    """Compare through the worker, in the form that the problem requests."""
    is_copied = len(answer) > len(gold) and _remove_spaces(answer) in _remove_spaces(problem)
    if is_copied and is_rewriting_requested(problem):
        return False
    if is_expansion_requested(problem) and re.search(r"\([^()]*[-+]", answer) and "(" not in gold:
        return False
    return bool(call_worker("compare_formulas", gold, answer, is_factoring_requested(problem)))


def _compare_elements(gold: Node, answer: Node, problem: str, is_item: bool = False) -> bool:
    gold_numeral = text_answers.parse_numeral(gold.latex)
    if gold_numeral and gold_numeral[1]:
        # The problem names the base, so the answer may omit it.
        return text_answers.parse_numeral(answer.latex) in (gold_numeral, (gold_numeral[0], None))
    if have_different_units(gold.latex, answer.latex):
        return False
    gold_number, number = _parse_element_number(gold.latex), _parse_element_number(answer.latex)
    if number and number.step and not gold_number:  # as 2.197 for \ln 9
        value = call_worker("evaluate_constant", gold.latex)
        gold_number = value and Number(Fraction(value))
    if gold_number and number:
        # A rounded end or coordinate gives another interval or point, so only 1e-6 is forgiven.
        return matches_gold(replace(number, digits=0) if is_item else number, gold_number)
    if not gold_number and (text_answers.is_text(gold.latex) or text_answers.is_text(answer.latex)):
        return text_answers.normalize_text(gold.latex) == text_answers.normalize_text(answer.latex)
    gold_latex, answer_latex = split_unit(gold.latex)[0], split_unit(answer.latex)[0]
    if "=" in gold_latex:
        equation = f"{answer.name} = {answer_latex}" if answer.name else answer_latex
        return _compare_formulas(gold_latex, equation, problem)
    is_rearranged = gold.name and "=" in answer_latex
    if is_rearranged and _compare_formulas(f"{gold.name} = {gold_latex}", answer_latex, problem):
        return True
    # Every side of "x(x + 3) = x^2 + 3x" must be the gold; the last one must have its form.
    *sides, last_side = split_top_level(answer_latex, "=")
    return _compare_formulas(gold_latex, last_side, problem) and all(
        _compare_formulas(gold_latex, side, "") for side in sides
    )


def _compare_in_order(golds: Sequence[Node], answers: Sequence[Node], problem: str) -> bool:
    return len(golds) == len(answers) and all(
        compare_answers(gold, answer, problem, is_item=True)
        for gold, answer in zip(golds, answers, strict=True)
    )


def _compare_in_any_order(golds: Sequence[Node], answers: Sequence[Node], problem: str) -> bool:
    """Return whether the items can be paired one to one."""
    if len(golds) != len(answers):
        return False
    unpaired = list(answers)
    for gold in golds:
        partner = next(
            (item for item in unpaired if compare_answers(gold, item, problem, is_item=True)), None
        )
        if partner is None:
            return False
        unpaired.remove(partner)
    return True


def _get_coordinates(node: Node, problem: str) -> Sequence[Node]:
    """Return the items of a tuple, a vector, or a list that stands for one; otherwise nothing."""
    names = [child.name for child in node.children]
    if node.kind == "()":
        return node.children
    if node.kind == "matrix" and all(len(row.children) == 1 for row in node.children):
        return [row.children[0] for row in node.children]
    if node.kind == "list" and all(names) and len(set(names)) == len(names):
        return sorted(node.children, key=lambda child: child.name)  # as in "y = 2, x = 1"
    return node.children if node.kind == "list" and is_tuple_requested(problem) else ()


def _compare_structures(gold: Node, answer: Node, problem: str) -> bool:
    if gold.kind in _UNORDERED and answer.kind in _UNORDERED:
        names = {child.name for child in gold.children}
        is_positional = len(names) > 1 and not any(child.name for child in answer.children)
        if gold.kind == "list" and (is_positional or is_order_requested(problem)):
            return _compare_in_order(gold.children, answer.children, problem)
        return _compare_in_any_order(gold.children, answer.children, problem)
    if gold.kind == answer.kind == "union":
        return _compare_in_any_order(gold.children, answer.children, problem)
    if gold.kind == answer.kind:
        return _compare_in_order(gold.children, answer.children, problem)
    if "set" in (gold.kind, answer.kind):  # a set of one element stands for that element
        golds, answers = ([*n.children] if n.kind == "set" else [n] for n in (gold, answer))
        return len(golds) == 1 and _compare_in_order(golds, answers, problem)
    coordinates = _get_coordinates(gold, problem)
    return bool(coordinates) and _compare_in_order(
        coordinates, _get_coordinates(answer, problem), problem
    )


def _describe_real_set(node: Node) -> tuple[str, bool]:
    """Return the arguments with which `compare_real_sets` takes one side."""
    parts = node.children if node.kind in ("list", "union") else (node,)
    is_union = node.kind == "union" or len(split_top_level(node.latex, "or")) > 1
    return ";".join(part.latex for part in parts), is_union


def _is_real_set(node: Node) -> bool:
    parts = node.children if node.kind == "list" else (node,)
    return all(part.kind in _INTERVALS or _REAL_SET.search(part.latex) for part in parts)


def _is_real_line(node: Node) -> bool:
    is_interval = re.fullmatch(r"\(-\\infty,\+?\\infty\)", _remove_spaces(node.latex))
    return bool(is_interval) or text_answers.normalize_text(node.latex) == "all real numbers"


def _get_variable(name: str) -> str:
    """Return a name without its arguments, so that y and y(x) are the same."""
    return re.sub(r"(?<!^)\(.*|[ {}]", "", name)


def compare_answers(gold: Node, answer: Node, problem: str = "", is_item: bool = False) -> bool:
    """Return whether `answer` equals `gold`, in the order and form that `problem` requests.

    `is_item` is set for the items of a container, which may not be rounded.
    """
    if gold.name and answer.name and _get_variable(gold.name) != _get_variable(answer.name):
        # x = y/2 is the line y = 2x, but y = 5 is not x = 5.
        equation = Node("element", f"{gold.name} = {gold.latex}")
        return gold.kind == answer.kind == "element" and _compare_elements(
            equation, answer, problem
        )
    if _remove_spaces(gold.latex) == _remove_spaces(answer.latex):
        return True
    if text_answers.is_time(gold.latex):
        return text_answers.is_same_time(gold.latex, answer.latex)
    if (has_same_option := _compare_options(gold, answer, problem)) is not None:
        return has_same_option
    if _is_real_line(gold) and _is_real_line(answer):
        return True
    if gold.kind == answer.kind == "element":
        is_equal = _compare_elements(gold, answer, problem, is_item)
    elif {gold.kind, answer.kind} == {"matrix", "element"}:  # a matrix with a factor in front
        is_equal = _compare_formulas(gold.latex, answer.latex, problem)
    else:
        is_equal = _compare_structures(gold, answer, problem)
    if is_equal or not (_is_real_set(gold) and _is_real_set(answer)):
        return is_equal
    # Two plain intervals are settled by their ends; inequalities and unions may be regrouped.
    return bool(_REAL_SET.search(gold.latex + answer.latex)) and bool(
        call_worker("compare_real_sets", *_describe_real_set(gold), *_describe_real_set(answer))
    )
