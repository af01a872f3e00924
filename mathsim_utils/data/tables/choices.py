"""The options of multiple-choice problems, and the letters that name them."""

import re
from string import ascii_lowercase

from mathsim_utils.core.arithmetic import normalize_notation
from mathsim_utils.data.tables.cells import Row

COLUMNS = ("options", "choices", "answer_choices")

_QUOTED = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\"""", re.S)
_LABEL = r"\(? ?({}) ?(?:[):]|\.(?= ))"


def parse_printed_list(text: str) -> list[str] | None:
    """Return the strings of a list as Python, NumPy or JSON prints it, or None if it is no list."""
    if not text.startswith("[") or not re.fullmatch(r"\[[\s,]*\]", _QUOTED.sub("", text)):
        return None

    def decode_escape(match: re.Match[str]) -> str:
        return match[1] if len(match[1]) == 1 else chr(int(match[1][1:], 16))

    items = (single or double for single, double in _QUOTED.findall(text))
    return [re.sub(r"""\\([\\'"]|u[\da-f]{4})""", decode_escape, item) for item in items]


def parse_option_letter(answer: str) -> str | None:
    r"""Return the lower-case letter of an answer such as "B", "(b)" or "\text{(B)}", or None."""
    if len(answer) > 40:
        return None
    match = re.fullmatch(
        r"(?:option)?[ (\[{]*([a-j])[ ).\]}]*", normalize_notation(answer).lower().strip()
    )
    return match[1] if match else None


def _split_options(text: str) -> list[tuple[str, str]]:
    """Return the letters and options of a text such as "a ) 1 , b ) 2"."""
    _, *parts = re.split(rf"(?:^|[,;|\s])\s*{_LABEL.format('[a-jA-J]')}", text)
    return list(zip(parts[::2], parts[1::2], strict=True))


def _label_options(options: list[str]) -> list[tuple[str, str]]:
    """Pair each option with its own letter if all have one, and else with that of its position."""
    matches = [re.fullmatch(rf"\s*{_LABEL.format('[a-jA-J]')}(.*)", o, re.S) for o in options]
    pairs = [(match[1], match[2]) for match in matches if match]
    return (
        pairs if len(pairs) == len(options) else list(zip(ascii_lowercase, options, strict=False))
    )


def _read_option_pairs(row: Row) -> list[tuple[str, str]]:
    """Return the row's letters and options, from an options column or the columns A to E."""
    column = next(filter(row.get_text, COLUMNS), None)
    if column is None:
        cells = [(c, row.get_first_text(c, f"option_{c}", f"choice_{c}")) for c in "abcde"]
        return [pair for pair in cells if pair[1]]
    cell = row.get(column)
    if isinstance(cell, dict):
        labels, texts = cell.get("label"), cell.get("text")
        is_parallel = isinstance(labels, list) and isinstance(texts, list)
        pairs = zip(cell["label"], cell["text"], strict=False) if is_parallel else cell.items()
        return [(str(label), str(text)) for label, text in pairs]
    items = cell if isinstance(cell, list) else parse_printed_list(row.get_text(column))
    return (
        _split_options(row.get_text(column))
        if items is None
        else _label_options(list(map(str, items)))
    )


def read_options(row: Row) -> dict[str, str]:
    """Return the row's options by lower-case letter, omitting a letter that has two texts."""
    options: dict[str, set[str]] = {}
    for letter, text in _read_option_pairs(row):
        # AQuA and MathQA repeat the letter in some rows: "A)A)12".
        text = re.sub(rf"(?i)^\s*{_LABEL.format(re.escape(letter))}", "", text).strip(" ,;\n")
        if text:
            options.setdefault(letter.lower(), set()).add(text)
    return {letter: texts.pop() for letter, texts in options.items() if len(texts) == 1}
