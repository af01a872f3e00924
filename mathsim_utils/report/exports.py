"""Export of figures as PDF, and of tables as Markdown and LaTeX with every name escaped."""

import math
import re
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from mathsim_utils.core.errors import MathsimError

_LATEX_ESCAPES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    **{symbol: f"{{{symbol}}}" for symbol in "[]*"},
    **{symbol: f"\\{symbol}" for symbol in "&%$#_{}"},
}
_EXPORT_HEADER = b"model,dataset,dataset_digest,"

# The layout of a LaTeX table, for the text block of a 10-point `article`. Lengths are in points.
_TEXT_WIDTH, _FLOAT_BODY_HEIGHT = 345, 485  # the height that a float's rules and headings leave
_LINE_HEIGHT, _CAPTION_LINE_HEIGHT, _CAPTION_LINE_CHARACTERS = 9.5, 12, 70
_INLINE_STRETCH = 0.9
_CHARACTER_WIDTH, _SMALL_CHARACTER_WIDTH, _COLUMN_PADDING = 4.3, 3.5, 6
_MIN_NAME_WIDTH, _MAX_NAME_WIDTH = 69, 140
_HEADING_CHARACTERS = 11
_MAX_STACKED_ROWS = 22  # a longer table puts each interval on its value's line


def escape_markdown(text: object) -> str:
    """Escape `text` as one line of MyST Markdown."""
    return re.sub(r"[\\`*_{}\[\]<>|$#&!~:@]", r"\\\g<0>", " ".join(str(text).split()))


def escape_latex(text: object) -> str:
    """Escape `text` as one line of LaTeX."""
    return " ".join(str(text).split()).translate(str.maketrans(_LATEX_ESCAPES))


def render_markdown_table(table: pd.DataFrame) -> str:
    """Render a table of strings as Markdown, with the index as its first column."""
    escaped = table.map(escape_markdown).rename(index=escape_markdown, columns=escape_markdown)
    return escaped.to_markdown(disable_numparse=True) + "\n"


def _split_cell(cell: str, is_stacked: bool) -> list[list[str]]:
    """Split a formatted estimate into lines of parts: its value, interval and graded count."""
    parts = re.split(r" (?=[\[(]|graded)", cell)
    if is_stacked:
        return [[part] for part in parts]
    value_and_interval = [part for part in parts if not part.startswith(("(", "graded"))]
    graded_count = parts[len(value_and_interval) :]
    return [value_and_interval, graded_count] if graded_count else [value_and_interval]


def _stack_lines(lines: Sequence[str], alignment: str) -> str:
    if len(lines) == 1:
        return lines[0]
    content = r"\\".join(lines)
    return rf"\begin{{tabular}}[{alignment}]{{@{{}}r@{{}}}}{content}\end{{tabular}}"


def _format_latex_cell(cell: str, is_stacked: bool) -> str:
    """Format an estimate, with everything after its value in a smaller font."""
    escaped = cell.replace("-", "$-$").replace("%", r"\%")
    lines = [
        " ".join(part if escaped.startswith(part) else rf"{{\scriptsize {part}}}" for part in parts)
        for parts in _split_cell(escaped, is_stacked)
    ]
    return _stack_lines(lines, "t")


def _wrap_heading(heading: str) -> list[str]:
    return textwrap.wrap(heading, _HEADING_CHARACTERS, break_long_words=False) or [""]


def _estimate_column_width(column: pd.Series, is_stacked: bool) -> float:
    heading_length = max(map(len, _wrap_heading(str(column.name))))
    lines = [" ".join(parts) for cell in column for parts in _split_cell(cell, is_stacked)]
    cell_width = max(map(len, lines)) * _SMALL_CHARACTER_WIDTH + (0 if is_stacked else 8)
    return max(heading_length * _CHARACTER_WIDTH, cell_width) + _COLUMN_PADDING


def _split_columns(widths: pd.Series, max_width: float) -> list[pd.Series]:
    """Split the columns' `widths` into the fewest equally long blocks that each fit `max_width`."""
    for block_count in range(1, len(widths) + 1):
        size = math.ceil(len(widths) / block_count)
        blocks = [widths.iloc[start : start + size] for start in range(0, len(widths), size)]
        if all(block.sum() <= max_width for block in blocks):
            break
    return blocks


def _split_into_pages(
    table: pd.DataFrame, is_stacked: bool, max_lines: float
) -> Iterator[tuple[pd.DataFrame, float]]:
    """Yield parts of a table that each fit a page, with the width of the part's first column."""
    widths = table.apply(_estimate_column_width, is_stacked=is_stacked)
    longest_name = max(len(str(name)) for name in table.index) * _CHARACTER_WIDTH
    reserved_width = _MIN_NAME_WIDTH if is_stacked else min(longest_name, _MAX_NAME_WIDTH)
    for block_widths in _split_columns(widths, _TEXT_WIDTH - reserved_width):
        block = table[block_widths.index]
        block = block[(block != "").any(axis=1)]
        name_width = max(_MIN_NAME_WIDTH, min(longest_name, _TEXT_WIDTH - block_widths.sum()))
        line_counts = pd.Series(
            max(
                len(textwrap.wrap(str(name), int(name_width / _CHARACTER_WIDTH))),
                *(len(_split_cell(cell, is_stacked)) for cell in cells),
            )
            for name, *cells in block.itertuples()
        )
        page_count = math.ceil(line_counts.sum() / max_lines)
        pages = (line_counts.cumsum() - 1) * page_count // line_counts.sum()
        for _, rows in block.groupby(pages.to_numpy()):
            yield rows, name_width


def render_latex_table(table: pd.DataFrame, caption: str, label: str) -> str:
    """Render a table of formatted estimates as a LaTeX float, with the index as its first column.

    A table that is wider or longer than a page continues in further floats.
    """
    is_stacked, floats = len(table) <= _MAX_STACKED_ROWS, list[str]()
    stretch = 1 if is_stacked else _INLINE_STRETCH
    caption_height = _CAPTION_LINE_HEIGHT * math.ceil(len(caption) / _CAPTION_LINE_CHARACTERS)
    body_height = max(_FLOAT_BODY_HEIGHT - caption_height, _FLOAT_BODY_HEIGHT / 2)
    max_lines = body_height / (_LINE_HEIGHT * stretch)
    style = (
        r"\smallskip\centering\footnotesize\setlength{\tabcolsep}{3pt}"
        rf"\renewcommand{{\arraystretch}}{{{stretch}}}"
    )
    for part, name_width in _split_into_pages(table, is_stacked, max_lines):
        cells = part.map(_format_latex_cell, is_stacked=is_stacked).rename(index=escape_latex)
        cells.columns = [
            _stack_lines([*map(escape_latex, _wrap_heading(heading))], "b") for heading in part
        ]
        name_column = rf"p{{{name_width / _TEXT_WIDTH:.2f}\textwidth}}"
        latex = cells.to_latex(
            caption=rf"Continuation of Table~\ref{{{label}}}." if floats else escape_latex(caption),
            label=None if floats else label,
            position="tp",
            column_format=rf"@{{}}>{{\raggedright\arraybackslash}}{name_column}"
            + "r" * part.shape[1]
            + "@{}",
        )
        floats.append(latex.replace("\\begin{tabular}", style + "\n\\begin{tabular}", 1))
    return "% Needs \\usepackage{array,booktabs}\n" + "\n".join(floats)


def save_pdf(figure: Figure, path: Path) -> None:
    """Save a figure without a creation date, so that equal figures give equal files."""
    figure.savefig(path, metadata={"CreationDate": None})


def check_overwrite(csv_path: Path, sibling_names: Sequence[str]) -> None:
    """Raise `MathsimError` if an export would overwrite a file that mathsim did not write.

    An earlier export is recognised by the header of `csv_path`.
    """
    if csv_path.is_file():
        with csv_path.open("rb") as file:
            if file.read(len(_EXPORT_HEADER)) == _EXPORT_HEADER:
                return
    for path in (csv_path, *(csv_path.with_name(name) for name in sibling_names)):
        if path.exists():
            raise MathsimError(
                f"the export would overwrite {path}, which mathsim did not write; "
                "choose another --out"
            )
