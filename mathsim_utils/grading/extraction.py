"""Extraction of a reply's numeric answer, without sight of the gold.

After preprocessing, the answer is the last box or answer tag, else the last answer statement, else
the value that a finished concluding sentence asserts.
"""

import re
from itertools import islice

from mathsim_utils.core.arithmetic import values_agree
from mathsim_utils.core.boxed_parser import Box, find_boxes
from mathsim_utils.grading import preprocessing
from mathsim_utils.grading.code_blocks import strip_code
from mathsim_utils.grading.marked_answers import PROSE_WINDOW, parse_last_box, parse_marked_answer
from mathsim_utils.grading.number_spans import Answer
from mathsim_utils.grading.question import rewrite_problem_terms
from mathsim_utils.grading.text_extraction import (
    CONTINUATION,
    NON_ANSWER,
    extract_conclusion,
    find_last_statement,
)

# An empty box, or one that only repeats the format that the prompt asked for.
_PLACEHOLDER = re.compile(
    r"(?:\\text|\\boxed|\\[,; _]|\\quad|\\ldots|[\s{}.<>\[\]_]"
    r"|\b(?:your|the|final|answer|number|value|result|here)(?![a-z])|(?<=_)(?:answer|here)|(?-i:\bX\b)){0,30}",
    re.I,
)
_TAG = re.compile(
    r"<(answer|final[_ ]?answer|result)>((?:(?!<\1>).){0,2000}?)</\1>"
    r"|(\[answer\])(.{0,200}?)\[/answer\]"
    # A JSON field. Its quotes may be escaped, and its value may be an expression without any.
    r"|[\"'](final[_ ]?answer|answer)\\?[\"'] ?: ?(\"(?:[^\"\\\n]|\\.){0,2000}\"|\\\"[^\"\n]{0,200}\\\""
    r"|'[^'\n]{0,200}'|[-+\d.($](?:[^,}\n\"#]|,\d){0,200}|\{[^{}]{0,200}\})",
    re.I | re.S,
)
RETRACTION = re.compile(
    r"\b(?:(?:that|this|which)(?:'s| is| was) (?:wrong|incorrect|not (?:right|correct))"
    r"|I (?:made an? (?:mistake|error)|was wrong|forgot|miscounted|miscalculated)|correction ?:"
    r"|(?<=[.!] )(?-i:No)[:,]|scratch that|wait,? no\b"
    r"|no,? wait|oops|actually,? (?:it|the answer)(?:'s| is| should)"
    # An objection that leads to another value.
    r"|(?:(?<=[.!] )|(?<=\n))(?-i:But|However|Wait|Actually)\b"
    r"(?=(?:(?!\bif\b)[^\n]){0,200}\b(?:so|therefore|thus|hence|leaving)\b[^.\n]{0,80}\d))",
    re.I,
)


CORRECTION = re.compile(r"(?i)\b(?:final|correct|corrected) answer|\bwait\b|\n#### ?-?\d")
# A story with numbers and then a question, in which the model neither speaks nor doubts.
_UNHEADED_PROBLEM = re.compile(
    r"\n\n(?![^\n]{0,400}\b(?:I|[Ww]e|Wait|But|However|Now|Next|Then|So)\b|[^\n]{0,400}=)"
    r"(?=[^\n]{0,200}\d)[A-Z][^\n]{10,400}\. (?:How|What)\b[^\n]{5,200}\?"
)
_FIRST_ANSWER = re.compile(r"(?i)\\boxed ?\{(?!\})|\banswer\W{0,3}(?:is|:)|答")
_ANSWER_MARKER = re.compile(rf"{_FIRST_ANSWER.pattern}|<answer>|####|\nA:")
_SETUP_PHRASE = re.compile(r"\b(?:given|let's|let me|let us|we know|restate|solve)\b", re.I)


def _is_preamble(text: str, question: str) -> bool:
    """Return whether `question`, which follows `text`, restates the problem that was asked."""
    if _ANSWER_MARKER.search(text) or NON_ANSWER.search(text):
        return False
    if re.search(r"\d ?[-+*/x×] ?\$?[\d.]{1,20} ?=|\b(?:So|Therefore|Thus)\b", text):
        return False
    is_introduction = _SETUP_PHRASE.search(text) or text.rstrip().endswith(("?", ":"))
    if is_introduction or not re.search(r"\d", text):
        return True
    # A question without numbers of its own, right under the text, is about that text.
    return not (text.endswith("\n\n") or re.search(r"\d", question.partition("\n")[0]))


def isolate_solution(reply: str, finish: str | None, problem: str) -> tuple[str, str | None]:
    """Remove thinking, invented questions, programs, confidence, and checks after an answer.

    Returns:
        The solution and its finish reason, which is "stop" if an invented question followed it.
    """
    if " " not in reply:  # byte-level tokens that were joined without being decoded
        reply = reply.replace("Ġ", " ").replace("Ċ", "\n")
    is_cut_off = finish not in (None, "stop")
    reply = preprocessing.strip_thinking(reply.replace("\r", "").lstrip(), is_cut_off)
    reply = re.sub(r"\s{12,}", lambda gap: "\n\n" if "\n" in gap[0] else " ", reply).lstrip()
    for start in islice(preprocessing.find_extra_questions(reply), 4):
        if not _is_preamble(reply[:start], reply[start : start + 500]):
            reply, finish = reply[:start], "stop"
            break
    reply = reply[-preprocessing.SEARCH_WINDOW :]
    reply = re.sub(r"<\|begin_of_box\|>(.{1,200}?)<\|end_of_box\|>", r"\\boxed{\1}", reply)
    reply = strip_code(rewrite_problem_terms(reply, problem))
    reply = preprocessing.strip_confidence(preprocessing.strip_special_tokens(reply))
    if first_answer := _FIRST_ANSWER.search(reply):
        if invented_problem := _UNHEADED_PROBLEM.search(reply, first_answer.end()):
            reply, finish = reply[: invented_problem.start()], "stop"
        reply = preprocessing.strip_remarks(reply, first_answer.end())
    return reply, finish


def find_answer_boxes(reply: str) -> tuple[list[Box], Box | None]:
    """Return the closed boxes that are no placeholders, and the box in which the reply ends."""
    boxes = find_boxes(reply)
    unclosed = boxes.pop() if boxes and not boxes[-1].is_closed else None
    return [box for box in boxes if not _PLACEHOLDER.fullmatch(box.content)], unclosed


def is_abandoned(box: Box, unclosed: Box, after: str) -> bool:
    """Return whether the reply ends inside another answer than that of its last closed `box`."""
    prefix = "".join(unclosed.content.split()).strip("$.")
    is_repetition = prefix and "".join(box.content.split()).startswith(prefix)
    return not is_repetition or bool(CONTINUATION.search(after))


def _unescape_json(text: str) -> str:
    r"""Decode JSON's line breaks and quotes. Its other escapes are left, since \times is no tab."""
    return re.sub(r"(?<!\\)\\n(?!eq?\b)", "\n", text).replace('\\"', '"')


def _get_tag_content(tag: re.Match[str]) -> str:
    json_value = (tag[6] or "").partition(" //")[0]
    return tag[2] or tag[4] or _unescape_json(json_value).strip("\"' ")


def find_last_tag(reply: str, boxes: list[Box]) -> tuple[str, str] | None:
    """Return the content of the last answer tag or JSON field, and the text after it.

    Return None if there is none, or if one of `boxes` comes later.
    """
    tags = [
        tag for tag in _TAG.finditer(reply) if not _PLACEHOLDER.fullmatch(_get_tag_content(tag))
    ]
    if not tags or (boxes and boxes[-1].start > tags[-1].end()):
        return None
    content = _get_tag_content(tags[-1])
    # Backslashes may be doubled as in JSON, but a matrix's rows also end in two.
    if not re.search(r"(?<!\\)\\begin", content):
        content = content.replace("\\\\", "\\")
    return content, reply[tags[-1].end() :]


def _parse_tag(content: str, reply: str, problem: str) -> Answer:
    if boxes := find_answer_boxes(content)[0]:
        return parse_last_box(content, boxes, problem)
    is_object = content.startswith("{") and '":' in content
    if is_object and content.count(":") > 1:
        return Answer(" ".join(content.split()), None)
    if is_object:
        return parse_marked_answer(content.partition(":")[2].strip('"} \n'), reply)
    if len(re.findall(r"(?<![\\\w])[^\W\d]{2,}", content)) > 2:
        if statement := find_last_statement(content, problem, is_cut_off=False):
            return statement.answer
        if conclusion := extract_conclusion(content, problem, is_complete=True):
            return conclusion
    return parse_marked_answer(content, reply)


def _apply_later_statement(
    boxed: Answer, after: str, problem: str, is_cut_off: bool
) -> tuple[Answer, str]:
    """Let a later statement of another answer overrule a box, which then held only a step."""
    if not re.search(r"(?i)answer|####|\nA:|答", after):
        return boxed, after
    correction = CORRECTION.search(after)
    start = correction.start() if correction else 0
    statement = find_last_statement(after[start:], problem, is_cut_off)
    if correction and not statement and len(after) - start > PROSE_WINDOW:
        return Answer(boxed.text, None), after  # the correction lies outside the window
    if not (statement and (correction or statement.is_unconditional) and statement.answer.number):
        return boxed, after
    # If the statement restates the box, the box counts: it is the more exact of the two.
    number = statement.answer.number
    is_repeated = values_agree(number, boxed.number) or values_agree(number, boxed.face_value)
    if is_repeated or values_agree(statement.answer.converted, boxed.number):
        return boxed, after
    return statement.answer, statement.after


def _extract_marked_answer(
    reply: str, finish: str | None, problem: str
) -> tuple[Answer | None, str] | None:
    """Return the answer that the reply marks as such, and the text that follows it."""
    is_cut_off = finish not in (None, "stop")
    boxes, unclosed = find_answer_boxes(reply)
    if tag := find_last_tag(reply, boxes):
        content, after = tag
        return _parse_tag(content, reply, problem), after
    if not boxes:
        statement = find_last_statement(reply, problem, is_cut_off)
        return (statement.answer, statement.after) if statement else None
    after = reply[boxes[-1].end + 1 :]
    if unclosed and finish != "loop" and is_abandoned(boxes[-1], unclosed, after):
        return None, ""
    return _apply_later_statement(parse_last_box(reply, boxes, problem), after, problem, is_cut_off)


def extract_answer(reply: str, finish: str | None = None, problem: str = "") -> Answer | None:
    """Return the reply's final answer, or None. `finish` is None where the reason is unknown."""
    reply, finish = isolate_solution(reply, finish, problem)
    is_cut_off = finish not in (None, "stop")
    if marked := _extract_marked_answer(reply, finish, problem):
        answer, after = marked
        retraction = RETRACTION.search(after)
        if finish == "loop":  # the answer itself recurs, with whatever led up to it
            return None if retraction else answer
        if is_cut_off:
            results = set(re.findall(r"= ?\\?\$?(\d[\d,./]*\d|\d)", after))
            is_unfinished = CONTINUATION.search(after) or (answer and results - {answer.text})
            return None if is_unfinished or retraction else answer
        if not retraction:
            return answer
        reply = after[retraction.end() :]
        if statement := find_last_statement(reply, problem, is_cut_off):
            return statement.answer
    if is_cut_off:
        return None
    if '"reasoning"' in reply:  # JSON that lacks its answer field
        reply = _unescape_json(reply).rstrip('"}`, \n')
    if digit := re.search(r"\d", reply):
        reply = preprocessing.strip_remarks(reply, digit.end())
    return extract_conclusion(reply, problem, is_complete=finish == "stop")
