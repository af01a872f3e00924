"""Extraction of the LaTeX or text that a reply marks as its answer, for a gold that is no number."""

import re

from mathsim_utils.core.boxed_parser import Box
from mathsim_utils.grading.extraction import (
    CORRECTION,
    RETRACTION,
    find_answer_boxes,
    find_last_tag,
    is_abandoned,
    isolate_solution,
)
from mathsim_utils.grading.marked_answers import BOX_CORRECTION, BOX_DERIVATION, PROSE_WINDOW
from mathsim_utils.grading.text_extraction import CONDITIONAL, CONTINUATION

MAX_BOXES = 12  # adjacent ones that form one answer

_MATH = re.compile(
    r"\$\$[^$]{1,1000}\$\$|\$[^$]{1,1000}\$|\\\(.{1,1000}?\\\)|\\\[.{1,1000}?\\\]", re.S
)
_STATEMENT = re.compile(
    r"(?i:\banswers?[ *]{0,3}(?:(?:is|are)\b ?:?|:))[\s*]*|(?<!#)#### |答案[是为]"
)
# Up to the end of the sentence or line. A formula may hold either.
_SENTENCE = re.compile(rf"(?:{_MATH.pattern}|[^\n.]|\.(?!\s|$)|\.(?= ?m\b)){{1,1000}}", re.S)
_CONCLUSION = re.compile(rf"\b(?:is|are):?\s+((?:{_MATH.pattern}))\.?\Z", re.S)
# A box that holds only part of its formula, as in $2\boxed{x}$ or $\boxed{x} + 1$.
_TERM_BEFORE = re.compile(r"(?:[-+^_/]|\\cdot|\\times|\\ne|\\neq|\bnot|\d(?=\\)) ?\$?\\boxed ?\{$")
_TERM_AFTER = re.compile(r"\} ?(?:[+^_/]|- ?[\d\\]|\\cdot|\\times)")


def _remove_markup(latex: str) -> str:
    r"""Remove what some models drop when they repeat an answer, as in \cosx for \cos x."""
    return re.sub(r"[\s$]|\\(?![{}])", "", latex)


def _get_box_content(box: Box, reply: str) -> str:
    """Return a box's content, or an ellipsis around it where the formula goes on outside."""
    before = reply[max(0, box.start - 20) : box.start]
    is_bullet = re.search(r"(?:^|\n) *- \$?\\boxed ?\{$", before)
    is_term = (_TERM_BEFORE.search(before) and not is_bullet) or _TERM_AFTER.match(reply, box.end)
    content = " ".join(box.content.split())
    return f"... {content} ..." if is_term else content


def _get_adjacent_boxes(reply: str, boxes: list[Box]) -> list[str]:
    """Return the last box, after the earlier ones that it neither corrects nor is derived from."""
    boxes = boxes[-MAX_BOXES:]
    first = len(boxes) - 1
    while first:
        between = reply[boxes[first - 1].end : boxes[first].start]
        if BOX_CORRECTION.search(between) or BOX_DERIVATION.search(between):
            break
        first -= 1
    contents = [_get_box_content(box, reply) for box in boxes]
    first_spellings = {_remove_markup(content): content for content in reversed(contents)}
    return list(dict.fromkeys(first_spellings[_remove_markup(text)] for text in contents[first:]))


def _find_last_statement(text: str, is_cut_off: bool) -> tuple[str, str] | None:
    """Return what follows the last unconditional "the answer is", and the text after that."""
    text = text[-PROSE_WINDOW:]
    for statement in reversed(list(_STATEMENT.finditer(text))[-8:]):
        if not (sentence := _SENTENCE.match(text, statement.end())):
            continue
        lead = re.split(r"[.\n]\s", text[max(0, statement.start() - 200) : statement.start()])[-1]
        is_incomplete = is_cut_off and sentence.end() == len(text) and text[-1] not in "$"
        if not (is_incomplete or CONDITIONAL.search(lead)):
            return " ".join(sentence[0].split()).strip("* "), text[sentence.end() :]
    return None


def _find_marked_parts(reply: str, finish: str | None, problem: str) -> tuple[list[str], str]:
    """Return the marked answer's parts, and the text that follows them."""
    is_cut_off = finish not in (None, "stop")
    boxes, unclosed = find_answer_boxes(reply)
    if tag := find_last_tag(reply, boxes):
        content, after = tag
        parts, _ = _find_marked_parts(content, "stop", problem)
        return parts or [content.strip()], after
    if not boxes:
        if statement := _find_last_statement(reply, is_cut_off):
            return [statement[0]], statement[1]
        sentence = re.split(r"[.\n]\s(?=[A-Z])", reply[-1_000:].strip())[-1]
        conclusion = None if is_cut_off else _CONCLUSION.search(sentence)
        return [conclusion[1]] if conclusion and not CONDITIONAL.search(sentence) else [], ""
    after = reply[boxes[-1].end + 1 :]
    if unclosed and finish != "loop" and is_abandoned(boxes[-1], unclosed, after):
        return [], ""
    parts = _get_adjacent_boxes(reply, boxes)
    statement = _find_last_statement(after, is_cut_off)
    if statement and (CORRECTION.search(after) or _MATH.fullmatch(statement[0])):
        text, after = statement
        if _remove_markup(text) != _remove_markup(parts[-1]):
            return [text], after
    return parts, after


def extract_expressions(reply: str, finish: str | None = None, problem: str = "") -> list[str]:
    """Return the reply's marked answer: one text, several for adjacent boxes, or none.

    Thinking, invented questions, checks, retractions and cut-off replies are treated as in
    `extract_answer`. An unmarked answer counts only as a formula that ends the reply, after "is".
    """
    reply, finish = isolate_solution(reply, finish, problem)
    parts, after = _find_marked_parts(reply, finish, problem)
    if finish == "length" and CONTINUATION.search(after):
        return []
    if retraction := RETRACTION.search(after):
        parts, _ = _find_marked_parts(after[retraction.end() :], finish, problem)
    return parts
