"""Removal of programs from a reply. Their source is never an answer, but their output may be."""

import re

from mathsim_utils.grading.number_normalization import normalize_numbers
from mathsim_utils.grading.number_spans import find_chains
from mathsim_utils.grading.word_lists import build_word_pattern

# Stands where a program was, as a sentence of its own.
PROGRAM_MARKER = "\ue001"

_BLOCK = re.compile(
    r"^(?P<heading>[ *#]{0,6}(?i:output|stdout)[:* ]{0,5}\n{1,2})?"
    r" {0,8}```(?P<language>[\w+-]{0,20}) ?\n(?P<fenced>.*?)(?:^ {0,8}```|```$|\Z)"
    r"|<(?P<tag>llm-code(?:-output)?|code|python|output|interpreter|tool_(?:call|response))>"
    r"(?P<tagged>.*?)(?:</(?P=tag)>|\Z)",
    re.M | re.S,
)
_OUTPUT = re.compile(r".*output|stdout|result|console|interpreter|tool_response")
_LANGUAGE = re.compile(build_word_pattern("programming_languages"))
_SOURCE = re.compile(
    r"\bprint ?\(|^ {0,12}(?:import \w|from \w+ import|def \w+\(|(?:for|while) .{1,80}:$)", re.M
)
_LINE_OF_CODE = re.compile(
    r"^ {0,12}(?:[a-z_]\w{0,40} ?(?:[-+*/%]{1,2})?= ?\S|print\(|return |# "
    r"|(?:for|while|if|def) .{1,200}:$).*",
    re.M,
)
_ERROR = re.compile(r"Traceback|Error\b|Exception\b|(?i:timed? ?out)")


def _format_output_sentence(output: str) -> str:
    """Return a program's output as a sentence, with a value only if its last line has one."""
    if re.search(r"(?i)\\boxed|answer", output) and not _ERROR.search(output):
        return output
    *previous_lines, last_line = output.strip().split("\n")
    value = re.split(r"[:=]", last_line[:200])[-1]
    is_list = previous_lines and value == last_line
    if _ERROR.search(output) or is_list or len(find_chains(normalize_numbers(value))) != 1:
        return "The result is unknown."
    return f"The result is {value.strip()}."


def _strip_unfenced_code(reply: str) -> str:
    """Replace lines of Python outside any fence by `PROGRAM_MARKER`."""
    if not re.search(r"(?m)^ {0,12}(?:print\(|return \w)", reply):
        return reply
    return _LINE_OF_CODE.sub(f"{PROGRAM_MARKER}.", reply)


def strip_code(reply: str) -> str:
    """Replace each program by `PROGRAM_MARKER`, and its output by a sentence."""
    if "```" not in reply and "<" not in reply:
        return _strip_unfenced_code(reply)
    blocks = list(_BLOCK.finditer(reply))[-20:]
    segments, index, follows_program = [], 0, False
    for block in blocks:
        kind = (block["language"] or block["tag"] or "").lower()
        body = block["fenced"] or block["tagged"] or ""
        between = reply[index : block.start()]
        has_no_language = kind in ("", "text", "plaintext", "code")
        is_program = bool(_LANGUAGE.fullmatch(kind) or (has_no_language and _SOURCE.search(body)))
        is_unlabelled_output = follows_program and has_no_language and len(between) < 60
        if body.startswith(">>>"):  # an interactive session
            _, _, output = body.rpartition(">>>")[2].partition("\n")
            replacement = f"\n{_format_output_sentence(output)}\n"
        elif is_program and not block["heading"]:
            replacement = f"\n{PROGRAM_MARKER}.\n"
        elif block["heading"] or _OUTPUT.fullmatch(kind) or is_unlabelled_output:
            replacement = f"\n{_format_output_sentence(body)}\n"
        else:
            replacement = block[0]
        segments += [between, replacement]
        index, follows_program = block.end(), is_program
    return "".join([*segments, reply[index:]])
