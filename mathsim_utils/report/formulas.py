"""Finding the LaTeX in a text, and converting it to MathML, which needs no script or network."""

import html
import re
from collections.abc import Iterator
from functools import lru_cache
from xml.etree.ElementTree import SubElement, tostring

from latex2mathml.converter import convert_to_element
from pylatexenc.latexwalker import LatexWalker, LatexWalkerError
from pylatexenc.macrospec import EnvironmentSpec, LatexContextDb, MacroSpec

# These bound the search for closing delimiters, which is quadratic in a reply that loops.
MAX_FORMULA_LENGTH = 3_000  # in characters
MAX_UNCLOSED_FORMULAS = 20

_ENVIRONMENTS = r"(?:align(?:ed)?|array|cases|eqnarray|equation|gather(?:ed)?|[bBpvV]?matrix|split)"
# The group `escape` consumes `\\` and `\$`, so that their second character opens nothing.
_OPENING_PATTERN = re.compile(
    rf"(?P<escape>\\[\\$])|\$\$?|\\[(\[]|\\boxed(?=\s*\{{[^}}])|\\begin\{{{_ENVIRONMENTS}\*?\}}"
)
_LATEX_SYNTAX_PATTERN = re.compile(r"\\[a-zA-Z{]|[\^_]")
_DOLLAR_PATTERN = re.compile(r"(?<!\\)\$")
_PROSE_PATTERN = re.compile(r"^\s|\s$|\n|[a-zA-Z]{2} [a-zA-Z]{2}")
_MACRO_DEFINITION_PATTERN = re.compile(r"\\(def|new|Declare)")  # one can expand without end
_LAYOUT_ATTRIBUTES = {
    *("accent", "displaystyle", "linethickness", "mathvariant"),
    *("minsize", "maxsize", "stretchy", "width"),
}
# Chromium implements MathML Core, which lacks these attributes, so CSS replaces them.
_CSS_BY_ATTRIBUTE = {
    ("columnalign", "left"): "text-align:left",
    ("columnalign", "right"): "text-align:right;text-align:-webkit-right",
    ("linebreak", "newline"): "width:2em",
    ("notation", "box"): "border:1px solid;padding:.15em",
    ("notation", "updiagonalstrike"): "text-decoration:line-through",
}
# The converter lays out only the environments on the right as rows without equation numbers.
_ENVIRONMENT_REPLACEMENTS = {
    "align|aligned|eqnarray": "align*",
    "equation|gather|gathered": "matrix",
}

_LATEX_CONTEXT = LatexContextDb()
_LATEX_CONTEXT.add_context_category("answers", macros=[MacroSpec("boxed", "{")])
_LATEX_CONTEXT.set_unknown_macro_spec(MacroSpec(""))
_LATEX_CONTEXT.set_unknown_environment_spec(EnvironmentSpec(""))


@lru_cache(maxsize=4_096)
def convert_to_mathml(latex: str, is_display: bool = False) -> str | None:
    """Convert undelimited LaTeX to MathML with no links or markup, or return None if it is invalid."""
    if _MACRO_DEFINITION_PATTERN.search(latex):
        return None
    source = re.sub(r"(?<!\\)[%$]", r"\\\g<0>", latex)  # in a reply, both signs are literal
    for names, replacement in _ENVIRONMENT_REPLACEMENTS.items():
        source = re.sub(rf"(\\begin|\\end)\{{(?:{names})\*?\}}", rf"\1{{{replacement}}}", source)
    try:
        math = convert_to_element(source)
    except Exception:  # the converter's errors have no common base class
        return None
    for element in math.iter():
        element.text = html.unescape(element.text or "")
        if "\\" in element.text:  # a command that the converter does not know
            return None
        css = ";".join(
            _CSS_BY_ATTRIBUTE[pair] for pair in element.items() if pair in _CSS_BY_ATTRIBUTE
        )
        element.attrib = {key: value for key, value in element.items() if key in _LAYOUT_ATTRIBUTES}
        if css:
            element.set("style", css)
    if is_display:
        math.set("displaystyle", "true")
    # JupyterLab strips these tags from an untrusted notebook, where a half would then read "12".
    semantics = SubElement(math, "semantics")
    semantics.append(math[0])
    SubElement(semantics, "annotation").text = f" (LaTeX: {latex})"
    del math[0]
    return tostring(math, "unicode", method="html")


def _read_formula(window: str, opening: str) -> str | None:
    """Return the formula that starts `window`, with its delimiters, or None if it never closes."""
    if opening == "$" and (closing := _DOLLAR_PATTERN.search(window, 1)):
        window = window[: closing.end()]  # the converter has no nested formulas
    # A percent sign opens no comment, and between other delimiters a dollar is a currency sign.
    masked = re.sub("%" if "$" in opening else "[%$]", " ", window)
    walker = LatexWalker(masked, _LATEX_CONTEXT, tolerant_parsing=False)
    try:
        [node], _, _ = walker.get_latex_nodes(read_max_nodes=1)
    except (LatexWalkerError, RecursionError):
        return None
    return window[: node.len]


def _read_complete_rows(window: str, opening: str) -> str | None:
    """Return the complete rows of an environment in which a reply was cut off, if there are any."""
    if not opening.startswith(r"\begin") or r"\end" in window:
        return None
    return "".join(window.partition("\n\n")[0].rpartition("\\\\")[:2]) or None


def _is_currency(text: str, start: int, end: int) -> bool:
    """Return whether the single dollars around `text[start:end]` are currency signs.

    This extends Pandoc's rule: prose is never a formula, and LaTeX syntax may be padded with
    spaces, as it is in MATH.
    """
    content = text[start + 1 : end - 1]
    if text[start - 1 : start].isdigit() or text[end : end + 1].isdigit() or "\n\n" in content:
        return True
    return bool(_PROSE_PATTERN.search(content)) and not _LATEX_SYNTAX_PATTERN.search(content)


def _convert_formula(formula: str, opening: str) -> str | None:
    if opening == r"\boxed":
        return convert_to_mathml(formula)
    if opening.startswith(r"\begin"):
        closing = opening.replace("begin", "end")
        return convert_to_mathml(formula.removesuffix(closing) + closing, is_display=True)
    return convert_to_mathml(formula[len(opening) : -len(opening)], opening in ("$$", r"\["))


def split_formulas(text: str) -> Iterator[tuple[str, str | None]]:
    r"""Split `text` into consecutive parts, each with its MathML, or None if it is no formula.

    A formula stands between `$`, `$$`, `\(` or `\[` and its counterpart, or is a mathematical
    environment or a `\boxed{}`. One that is unclosed or invalid stays text, except for the
    complete rows of an environment.
    """
    text_start = position = unclosed_count = 0
    while unclosed_count < MAX_UNCLOSED_FORMULAS and (
        match := _OPENING_PATTERN.search(text, position)
    ):
        start, position = match.span()
        if match["escape"]:
            continue
        opening, window = match[0], text[start : start + MAX_FORMULA_LENGTH]
        formula = _read_formula(window, opening) or _read_complete_rows(window, opening)
        if not formula:
            unclosed_count += opening != "$"  # a currency sign is never closed
            continue
        if opening == "$" and _is_currency(text, start, start + len(formula)):
            continue
        position = start + len(formula)
        if mathml := _convert_formula(formula, opening):
            yield text[text_start:start], None
            yield formula, mathml
            text_start = position
    yield text[text_start:], None


def delimit_answer(answer: str) -> str:
    """Put a gold or extracted answer between delimiters if it is bare LaTeX."""
    is_delimited = re.search(r"(?<!\\)(\$.+\$|\\[(\[])", answer)
    is_latex = re.search(r"[\\^_]", answer) and not is_delimited and convert_to_mathml(answer)
    return rf"\({answer}\)" if is_latex else answer
