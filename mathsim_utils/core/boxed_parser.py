r"""The contents of `\boxed{...}`, in replies and in the worked solutions of datasets."""

import re
from dataclasses import dataclass

_COMMAND = r"\\(?:boxed|fbox|framebox)"
_FIRST_BOX = re.compile(_COMMAND)
_TOKEN = re.compile(
    rf"(?P<opens>{_COMMAND}\s{{0,9}}\{{)"
    # Without braces, a box holds the rest of its formula or else the next number.
    rf"|{_COMMAND} {{1,9}}(?P<bare>[^\s{{$](?:(?! [A-Za-z]{{3}})[^$\n]){{0,80}}(?=\$)"
    r"|[-\d\\][^\s${}]{0,80}(?<![.,])(?![^\s$.,]))"
    r"|\\[{}]|[{}]"
)


@dataclass(frozen=True)
class Box:
    """The content of one box, and its offsets in the text."""

    content: str
    start: int  # of the content
    end: int
    is_closed: bool = True


def find_boxes(text: str) -> list[Box]:
    """Return the boxes in order. Of nested boxes, only the innermost is returned.

    If the text ends inside a box, that box comes last and is not closed.
    """
    if not (first := _FIRST_BOX.search(text)):
        return []
    boxes: list[Box] = []
    open_braces: list[re.Match[str]] = []  # those that are still open

    def is_innermost_box(brace: re.Match[str]) -> bool:
        return bool(brace["opens"]) and not (boxes and boxes[-1].start > brace.end())

    for token in _TOKEN.finditer(text, first.start()):
        if token["bare"]:
            boxes.append(Box(token["bare"], *token.span("bare")))
        elif token["opens"] or token[0] == "{":
            open_braces.append(token)
        elif token[0] == "}" and open_braces and is_innermost_box(brace := open_braces.pop()):
            boxes.append(Box(text[brace.end() : token.start()], brace.end(), token.start()))
    if unclosed := next(filter(is_innermost_box, reversed(open_braces)), None):
        boxes.append(Box(text[unclosed.end() :], unclosed.end(), len(text), is_closed=False))
    return boxes
