"""Removal of the parts of a reply that are not its answer: thinking, confidence, checks."""

import re
from collections.abc import Iterator

from mathsim_utils.core.reasoning_markers import MARKER
from mathsim_utils.grading.word_lists import build_word_pattern

# Searching no further than this bounds the time a reply can take.
SEARCH_WINDOW = 50_000

# A loop is a unit of text that repeats up to the reply's end, so often and for so long.
MIN_LOOP_REPEATS = 4
MIN_LOOP_CHARACTERS = 120
MAX_LOOP_PERIOD = 1_000

_THINKING_STYLE = re.compile(
    r"\A\W{0,9}(?:(?:okay|ok|alright|all right),? (?:so|let|I|we|the user)\b|嗯|好的?，)"
    r"|\b(?:hmm+|but wait|wait,|wait\.)",
    re.I,
)


def strip_thinking(reply: str, is_cut_off: bool) -> str:
    """Return the reply without its thinking.

    A block that never closes runs to the end, and one that never opened began at the start.
    """
    segments: list[str] = []
    index, is_inside = 0, False
    for marker in MARKER.finditer(reply):
        if not is_inside:
            segments = [*segments[-20:], reply[index : marker.start()]] if marker["opener"] else []
        index, is_inside = marker.end(), bool(marker["opener"])
    if is_cut_off and not index:
        solution_end = next(find_extra_questions(reply), SEARCH_WINDOW)
        if _THINKING_STYLE.search(reply, 0, solution_end):
            return ""  # the prompt opened the block, so only the style shows that this is thinking
    return "\n".join(segments if is_inside else [*segments, reply[index:]])


def ends_in_loop(reply: str) -> bool:
    """Return whether the reply ends by repeating a text that has a letter or a digit."""
    tail = strip_special_tokens(reply[-2 * MIN_LOOP_REPEATS * MAX_LOOP_PERIOD :]).rstrip()
    ending, end = tail[-16:], len(tail) - 1
    # Each earlier occurrence of the last characters gives a candidate period.
    while (start := tail.rfind(ending, -MAX_LOOP_PERIOD - len(ending), end)) >= 0 < end:
        period = len(tail) - len(ending) - start
        loop = tail[-(length := max(MIN_LOOP_CHARACTERS, MIN_LOOP_REPEATS * period)) :]
        if len(loop) == length and loop[period:] == loop[:-period]:
            return any(character.isalnum() for character in loop)
        end = start + len(ending) - 1
    return False


_TOKEN = re.compile(r"<\|[^<>|]{1,40}\|>|</?s>|<｜[^<>]{1,40}｜>|<(?:end_of_turn|eos|pad)>")
_EXTRA_QUESTION = re.compile(
    r"<\|(?:endoftext|end_of_text|im_end|eot_id|user)\|>|</s>|<end_of_turn>|<｜(?:end|User)"
    r"|(?:^[ #*\[]{0,8}|(?<=[.!$] ))(?:(?:Next|New|Another) )?"
    r"(?:(?i:question|problem|exercise|instruction)|Q|(?:Example|Task)(?= \d)|Human|User|USER|问题|题目)"
    r"(?: ?#?\d{1,3}[.)]| ?#?\d{0,3}\*{0,2}(?:[:：\]]|(?=\n)))"
    r"(?![ *]{0,4}[-$\d.,/]{1,20} ?\w{0,12}$)",  # "Q: 4" lists a quantity
    re.M,
)


def find_extra_questions(reply: str) -> Iterator[int]:
    """Yield each index at which the model may have begun a new question or chat turn."""
    return (
        match.start()
        for match in _EXTRA_QUESTION.finditer(reply, 0, SEARCH_WINDOW)
        if match.start()
    )


def strip_special_tokens(reply: str) -> str:
    """Remove a tokenizer's special tokens, such as `</s>`."""
    return _TOKEN.sub("", reply)


# Stands where a statement of confidence was, so that the reasons given for it are skipped too.
CONFIDENCE_MARKER = "\ue000"
_MARKUP = r"(?:[\s$*\"]|\\[()\[\]]){0,12}"
_UP_TO_100 = r"(?:100|\d\d?)(?:\.\d{1,4})?(?![.,]?\d)"
_OUT_OF = r"(?:\\?%|per ?cent|(?:/|out of) ?10{1,2}\b)"
_BOXED_SCORE = r"\\boxed ?\{(?:[^{}]|\{[^{}]{0,20}\}){1,30}\}"
_CONFIDENCE_FILLER = build_word_pattern("confidence_in")
_CONFIDENCE = re.compile(
    # "95% sure". The percent sign and the single line keep an answer that precedes the word.
    rf"(?:\\boxed ?\{{)?(?<![\d.]){_UP_TO_100}[}} $\\)]{{0,5}}{_OUT_OF}[}} $*\\)]{{0,6}}"
    r"(?-i:sure|certain|confident|confidence|certainty)\b(?! interval|[ a-z]{0,7}[:=]| is| of \d)"
    rf"|(?<=I am ){_MARKUP}{_BOXED_SCORE}[ $*\\)]{{0,5}}(?:sure|certain|confident)\b"
    r"|\\boxed ?\{(?:\\text\w{0,2}\{)?Confidence[^\n]{0,30}\}"
    rf"|\bconfident in (?:my|this|the) answer (?:to|at) {_MARKUP}(?:\\boxed ?\{{)?{_UP_TO_100} ?\\?%\}}?"
    # "my confidence is 95", but not "with confidence the answer is 95".
    r"|(?:(?<!high )(?<!full )(?<!great )(?<!complete )\b(?:confidence|certainty)(?! the)"
    rf"(?: (?:level|score)(?: [a-z]{{1,15}}){{0,9}}?|(?: {_CONFIDENCE_FILLER}\b){{0,9}})"
    r"(?: ?\([^()\n]{1,30}\))?"
    r"|\bhow (?:sure|confident|certain) (?:am I|I am|are you)|置信度|信心"
    r"|\b(?:probability|chance|likelihood) (?:that )?(?:this|my answer|I) (?:is|am) (?:correct|right))"
    rf"{_MARKUP}(?:(?:is|be|of|at|as|about|around|(?:very )?high,|[:=?：为是]){_MARKUP}){{1,4}}"
    rf"(?:{_BOXED_SCORE}|{_UP_TO_100})(?:{_MARKUP}{_OUT_OF})?",
    re.I,
)
# Every match of `_CONFIDENCE` has one of these, and this search is many times faster.
_CONFIDENCE_WORD = re.compile("confiden|certain|sure|correct|right|置信度|信心")
_CLAIM_FOLLOWS = re.compile(rf"{_MARKUP},? ?(?:that|the|it|this|there|s?he|they)\b", re.I)
_LONE_PERCENT = re.compile(
    rf"confiden[^\d\n]{{0,200}}\n{_MARKUP}\\boxed\{{\d{{1,3}} ?\\?%\}}", re.I
)


def _strip_boxed_score(reply: str, statement: re.Match[str]) -> str:
    """Remove a later box that repeats a stated confidence, unless the solution has that value."""
    if not (score := re.search(r"\b(\d{1,3}) ?\\?%", statement[0])):
        return reply

    def replace_box(box: re.Match[str]) -> str:
        value = rf"(?<![\d.]){score[1]}(?!\d)" + (r" ?\\?%" if "%" in box[0] else "")
        return box[0] if re.search(value, reply[: statement.start()]) else CONFIDENCE_MARKER

    rest = re.sub(rf"\\boxed\{{{score[1]} ?(?:\\?%)?\}}", replace_box, reply[statement.end() :])
    return reply[: statement.end()] + rest


def strip_confidence(reply: str) -> str:
    """Replace each statement of confidence by `CONFIDENCE_MARKER`."""

    def replace_statement(match: re.Match[str]) -> str:
        return "" if _CLAIM_FOLLOWS.match(reply, match.end()) else CONFIDENCE_MARKER

    if not _CONFIDENCE_WORD.search(reply.lower()):
        return reply
    if statement := _CONFIDENCE.search(reply):
        reply = _strip_boxed_score(reply, statement)
        reply = _CONFIDENCE.sub(replace_statement, reply)
    head, box, rest = reply.partition(r"\boxed")
    return head + box + _LONE_PERCENT.sub(CONFIDENCE_MARKER, rest)


_REMARK = re.compile(
    r"(?:^|(?<=[.!] )|(?<=[;,] (?=to ))|\()[ #*(]{0,8}(?:(?:now|and|finally),? )?"
    r"(?:(?:to|let's|let us|let me|we can|I can|as a|as a quick|quick|sanity) "
    r"(?:double[- ])?(?:check|verify|confirm)\b"
    r"|(?:(?:double[- ])?check(?:ing)?|verify(?:ing)?|verification|proof|note|aside|bonus"
    r"|difficulty|rating)(?: \w{1,12}){0,2}(?: ?\([^()\n]{1,20}\))?\*{0,2}(?:[:,]|(?=\n))"
    r"|(?:substitut|plugg|multiply)ing\b(?=.{0,150}\b(?:as (?:required|expected)|confirm|match|checks))"
    r"|(?:if|had)\b[^.\n]{1,80}\b(?:(?:it|answer) would be|would have been)\b"
    r"|(?:indeed,|this checks out)(?=[^.\n]{1,60}=)"
    r"|for (?:comparison|reference)|by the way|incidentally|验算|检验)",
    re.I | re.M,
)
_RESUMPTION = re.compile(
    r"\b(?:final|wait|actually|mistake|wrong|corrected|correction|should|instead|but|however|too"
    r"|not|missed|forgot|fails|(?<!would be the )answer(?= is|:)|so|therefore|thus|hence)\b"
    r"|[.\n] ?(?:Then|Next|Now)\b|####|<answer>|\nA:",
    re.I,
)


def strip_remarks(reply: str, start: int) -> str:
    """Remove the checks and notes after `start`. Each ends where the solution resumes."""
    segments, index = [], 0
    while remark := _REMARK.search(reply, max(start, index)):
        rest = reply[remark.end() : remark.end() + 1000]
        digit = re.search(r"\d", rest)
        gap = rest.find("\n\n", digit.end()) if digit else -1
        end = gap if gap >= 0 else len(rest)
        if resumption := _RESUMPTION.search(rest, 0, end):
            end = resumption.start()
        segments.append(reply[index : remark.start()])
        index = remark.end() + end
    return "".join([*segments, reply[index:]])
