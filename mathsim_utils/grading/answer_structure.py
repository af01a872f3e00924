r"""The outer structure of an answer that is no single number: lists, tuples, intervals, matrices.

Math-Verify's grammar turns `(1, 2)`, `\{1, 2\}` and `1, 2` into objects that it finds equal, and
`4:30` into a quotient. So the structure is parsed here, and the grammar sees only its elements.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

MAX_CHARACTERS = 1_000
MAX_DEPTH = 6


@dataclass(frozen=True)
class Node:
    r"""An element with its `latex`, or a container with its `children`.

    Attributes:
        kind: "element", "list" (no brackets), "set", "union", "ratio", "matrix", "row", or the
            two brackets of a tuple or an interval, such as "(]".
        latex: The normalized source, without `name`.
        children: The items of a container.
        name: The `x` of `x = 3` or `x \in [0, 1]`.
    """

    kind: str
    latex: str
    children: tuple["Node", ...] = ()
    name: str = ""


_UNICODE = str.maketrans(
    {
        **dict.fromkeys("−–", "-"),
        **dict.fromkeys("×·⋅", r"\cdot "),
        **dict(zip("，；：（）＝", ",;:()=", strict=True)),
        "≤": r"\le ",
        "≥": r"\ge ",
        "≠": r"\ne ",
        "≈": r"\approx ",
        "±": r"\pm ",
        "∞": r"\infty ",
        "∪": r"\cup ",
        "∈": r"\in ",
        "∅": r"\emptyset ",
        "ℝ": r"\mathbb{R}",
        "π": r"\pi ",
        "θ": r"\theta ",
        "√": r"\sqrt",
        "°": r"^\circ ",
        "²": "^2",
        "³": "^3",
    }
)
_END = r"(?![a-zA-Z])"
_FUNCTIONS = "(?:arc)?(?:sin|cos|tan|cot|sec|csc)h?|log|ln|exp|sqrt|pi"
_TEXT_STYLES = "text|textbf|textit|textrm|textnormal|textsf|mbox|mathrm"
_REWRITES: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"\s+", " "),
    (r"\\\\(?:\[\w{1,5}\])?", r" \\cr "),
    (r"(?<=\d)(?:\{,\}|, ?\\!) ?(?=\d{3}(?!\d))", ""),
    (rf"\\(?:left|right)\.|\\(?:left|right|[bB]igg?[lr]?|displaystyle|bf|rm){_END}|\\!", ""),
    (r"\\[,;: ]|\\q?quad|~|\\?\$|\\[()\[\]]|`", " "),
    (r"(?<=[\w)])\*\*(?=[\d(])", "^"),
    (r"\*\*", ""),
    (r"\\[dtc]frac", r"\\frac"),
    (r"\\[dt]binom", r"\\binom"),
    (rf"\\([lg]e)(?:q|qslant){_END}", r"\\\1 "),
    (rf"\\neq{_END}|!=(?= ?-?\d)(?<![\dn]!=)", r"\\ne "),
    (r"<=", r"\\le "),
    (r">=", r"\\ge "),
    (rf"\\lt{_END}", "<"),
    (rf"\\gt{_END}", ">"),
    (r"\\%", "%"),
    (r"\\overline ?\{([A-Z]{2})\}", r"\1"),  # a line segment
    (r"\\langle", "("),
    (r"\\rangle", ")"),
    (r"\\varnothing|\\\{ ?\\\}", r"\\emptyset "),
    (r"\^ ?\{ ?\\circ ?\}|\\degree", r"^\\circ "),
    (r"\\(?:mathbf|boldsymbol|mathit) ?(?:\{([^{}]*)\}|(?<= )(\w))", r" \1\2"),
    (rf"\\(?:{_TEXT_STYLES}|operatorname) ?\{{ ?({_FUNCTIONS}) ?\}}", r"\\\1 "),
    (r"\\mathrm ?\{ ?([dei]) ?\}", r" \1"),
    (rf"\\(?:{_TEXT_STYLES}) ?\{{", r"\\text{"),
    (r"\\text\{([ ,]*(?:(?:and|or) ?)?)\}", r" \1 "),
    (rf"(?<![\\a-zA-Z])({_FUNCTIONS}){_END}", r"\\\1"),
    (r"\\text\{ ?infinity ?\}|(?<![\\a-zA-Z{])(?:infinity|inf)\b", r"\\infty "),
    (r"\^\{((?:\\prime ?)+)\}", lambda primes: "'" * primes[1].count("prime")),
    (r"(?<=[)\]]) ?U ?(?=[(\[])", r" \\cup "),
    (
        r"[(\[] ?\\begin\{(?:array\} ?\{[lcr]+|matrix)\}(.*?)\\end\{\w+\} ?[)\]]",
        r"\\begin{pmatrix}\1\\end{pmatrix}",
    ),
    (r"\{bmatrix\}", "{pmatrix}"),
    (r" +", " "),
]
_TOKEN = re.compile(
    r"(?P<opener>\\begin\{\w+\}|\\?\{|[(\[])|(?P<closer>\\end\{\w+\}|\\?\}|[)\]])|\\[a-zA-Z]+"
    r"|[a-zA-Z]+|\S"
)
_GREEK = r"\\(?:alpha|beta|gamma|delta|theta|lambda|mu|rho|sigma|phi|varphi|omega)"
_VARIABLE = rf"(?:[a-zA-Z]|{_GREEK}|\\vec ?\{{\w\}})(?:_\w|_\{{[\w\\+ -]{{1,9}}\}})?"
# A variable, a function's value such as f^{-1}(x), a tuple of variables, or a derivative.
_NAME = re.compile(
    rf"{_VARIABLE}(?:'*|\^\{{-1\}})(?: ?\([\w, ]{{1,9}}\))?"
    rf"|\( ?{_VARIABLE}(?: ?, ?{_VARIABLE})+ ?\)|\\frac\{{d ?\w\}}\{{d ?\w\}}"
    r"|[A-Z] ?[A-Z]|\\angle[ A-Z]+"
)
INEQUALITY = re.compile(rf"[<>]|\\[lgn]e{_END}")
_MATRIX = re.compile(r"\\begin\{pmatrix\}(.*?)(?:\\cr ?)?\\end\{pmatrix\}")
_SET_BUILDER = re.compile(r"\\\{ ?[a-z](?: ?\\in ?\\mathbb\{R\})? ?(?:\\mid|\||:)(.*)\\\}")


def normalize_latex(latex: str) -> str:
    """Remove delimiters, spacing and styles, and reduce synonymous commands to one."""
    latex = latex.translate(_UNICODE)
    for pattern, replacement in _REWRITES:
        latex = re.sub(pattern, replacement, latex)
    if ", " in latex and not re.search(r"[(\[]", latex):  # as in "1,000, 2,000"
        latex = re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", latex)
    return latex.strip(" ,;").removesuffix(".").strip()


def split_top_level(latex: str, *separators: str) -> list[str]:
    """Split `latex` at each separator token that lies outside all brackets."""
    parts, start, depth = [], 0, 0
    for token in _TOKEN.finditer(latex):
        depth += bool(token["opener"]) - bool(token["closer"])
        if depth == 0 and token[0] in separators:
            parts.append(latex[start : token.start()].strip())
            start = token.end()
    return [*parts, latex[start:].strip()]


def _split_enclosure(latex: str) -> tuple[str, str]:
    """Return the two brackets that enclose all of `latex` and their content, or empty strings."""
    depth, opener = 0, ""
    for token in _TOKEN.finditer(latex):
        opener = opener or token[0]
        depth += bool(token["opener"]) - bool(token["closer"])
        if depth == 0:
            if token["closer"] and token.end() == len(latex):
                return opener + token[0], latex[len(opener) : token.start()].strip()
            break
    return "", ""


def _expand_plus_minus(latex: str) -> list[str]:
    """Return both signs of an item that has one ±. With several, their pairing is ambiguous."""
    parts = re.split(rf"\\(?:pm|mp){_END}", latex)
    return [sign.join(parts) for sign in "+-"] if len(parts) == 2 else [latex]


def _parse_items(latex: str, depth: int) -> tuple[Node, ...]:
    items = filter(None, split_top_level(latex, ",", ";", "and", "or"))
    return tuple(_parse_item(text, depth) for item in items for text in _expand_plus_minus(item))


def _parse_enclosure(latex: str, depth: int) -> Node | None:
    """Parse a matrix, a set, a tuple or an interval. Return None for anything else."""
    brackets, content = _split_enclosure(latex)
    if brackets and (matrix := _MATRIX.fullmatch(latex)):
        rows = [
            Node("row", row, tuple(_parse_item(cell, depth) for cell in split_top_level(row, "&")))
            for row in split_top_level(matrix[1], r"\cr")
        ]
        return Node("matrix", latex, tuple(rows))
    if brackets == r"\{\}":
        if condition := _SET_BUILDER.fullmatch(latex):
            return _parse_list(condition[1].strip(), depth)
        return Node("set", latex, _parse_items(content, depth))
    if brackets in ("{}", "()", "[]", "(]", "[)"):
        if len(items := split_top_level(content, ",")) > 1:
            kind = "set" if brackets == "{}" else brackets
            return Node(kind, latex, tuple(_parse_item(item, depth) for item in items))
        if brackets == "{}" or content.startswith(r"\text"):
            return _parse_item(content, depth)
    return None


def _parse_item(latex: str, depth: int) -> Node:
    """Parse one item of a list."""
    if depth >= MAX_DEPTH:
        return Node("element", latex)
    name, *values = split_top_level(latex, "=", r"\in", r"\approx")
    if values and _NAME.fullmatch(name):
        # In a chain such as "x = 6/4 = 3/2 ≈ 1.5", the last exact value is the answer.
        exact_values = split_top_level(split_top_level(latex, r"\approx")[0], "=", r"\in")[1:]
        return replace(_parse_item((exact_values or values)[-1], depth + 1), name=name)
    if len(sides := split_top_level(latex, r"\approx")) == 2:
        return _parse_item(sides[0] or sides[1], depth + 1)
    if len(sides := split_top_level(latex, ":")) == 2 and INEQUALITY.search(sides[0]):
        return _parse_item(sides[0], depth + 1)  # a set in two notations, as in "x < 3: (-∞, 3)"
    for kind, separator in (("union", r"\cup"), ("ratio", ":")):
        if len(parts := split_top_level(latex, separator)) > 1:
            return Node(kind, latex, tuple(_parse_item(part, depth + 1) for part in parts))
    return _parse_enclosure(latex, depth + 1) or Node("element", latex)


def _parse_list(latex: str, depth: int) -> Node:
    items = _parse_items(latex, depth)
    return items[0] if len(items) == 1 else Node("list", latex, items)


def parse_structure(latex: str) -> Node | None:
    """Parse a gold or a marked answer. Return None if it is empty or exceeds `MAX_CHARACTERS`."""
    if len(latex) > MAX_CHARACTERS:
        return None
    latex = normalize_latex(latex)
    if text := re.fullmatch(r"\\text\{([^{}]*)\}", latex):
        # The text may be a list of its own, as in \text{A, C, F}.
        items = filter(None, split_top_level(text[1], ",", "and"))
        latex = ", ".join(rf"\text{{{item}}}" for item in items)
    node = _parse_list(latex, 0)
    return node if node.latex and (node.children or node.kind == "element") else None
