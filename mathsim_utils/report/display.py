"""HTML output of the notebooks. All text is escaped, so no problem or reply can act as markup."""

import html
import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import pandas as pd
from IPython.core.getipython import get_ipython
from IPython.display import display
from matplotlib.figure import Figure

from mathsim_utils.core.confidence_intervals import Estimate
from mathsim_utils.core.errors import StopNotebook
from mathsim_utils.evaluate.results import Score
from mathsim_utils.report.exports import save_pdf
from mathsim_utils.report.formatting import format_percent
from mathsim_utils.report.formulas import split_formulas
from mathsim_utils.report.labels import get_label
from mathsim_utils.report.plots.figures import render_html_image
from mathsim_utils.runs.run import Run

logger = logging.getLogger(__name__)

# The CSS classes that tell `convert_notebook_to_page` which cells to omit from the book.
OMITTED_SECTION_CLASS, CHAPTER_END_CLASS = "left-out", "chapter-ends"

Table: TypeAlias = pd.DataFrame | Mapping[str, Mapping[str, Any]]  # a frame, or rows by name

_INTERVAL_PATTERN = re.compile(r" (\[-?[\d.]+, -?[\d.]+\])(?=$| \()")


def escape_html(text: object) -> str:
    """Escape `text` for HTML, and wrap each dollar and backslash so that MathJax ignores it."""
    return re.sub(r"[$\\]", r"<span>\g<0></span>", html.escape(str(text)))


def render_text(text: str) -> str:
    """Render a problem, a reply or an answer as HTML: its formulas as MathML, the rest escaped."""
    return "".join(mathml or escape_html(part) for part, mathml in split_formulas(text))


def wrap_html_block(content: str) -> str:
    """Wrap HTML in the element that the book's stylesheet selects and MathJax skips."""
    return f'<div class="mathsim mathjax_ignore tex2jax_ignore">{content}</div>'


def show_html(content: str) -> None:
    """Display `content`, which must already be escaped."""
    display({"text/html": wrap_html_block(content)}, raw=True)


def show_paragraph(*sentences: str) -> None:
    """Display the non-empty `sentences` as one paragraph, or nothing if all are empty."""
    if text := " ".join(filter(None, sentences)):
        show_html(f"<p>{escape_html(text)}</p> ")


def _render_cell(value: Any) -> str:
    if isinstance(value, Estimate | Score):
        value = format_percent(value)
    elif pd.isna(value) is True:
        value = ""
    return _INTERVAL_PATTERN.sub(
        r' <br><small style="white-space:nowrap">\1</small>', render_text(str(value))
    )


def render_html_table(table: Table, caption: str = "", index: bool = True) -> str:
    """Render a table under its caption. With `index`, the row names form the first column."""
    if not isinstance(table, pd.DataFrame):
        table = pd.DataFrame(list(table.values()), index=list(table))
    # The book's search reads a page without its tags, so the cells need spaces between them.
    head = "".join(f"<th>{escape_html(column)}</th> " for column in table.columns)
    body = ""
    for name, *values in table.itertuples():
        heading = f"<th>{escape_html(get_label(name))}</th> " if index else ""
        body += (
            f"<tr>{heading}{''.join(f'<td>{_render_cell(value)}</td> ' for value in values)}</tr>"
        )
    if index:
        head = f"<th></th>{head}"
    caption_html = (
        f'<p class="figure-caption"><b>Table.</b> {escape_html(caption)}</p> ' if caption else ""
    )
    content = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    return f'{caption_html}<div style="overflow-x:auto">{content}</div>'


def show_table(table: Table, caption: str = "", index: bool = True) -> None:
    """Display a table as `render_html_table` renders it."""
    show_html(render_html_table(table, caption, index))


def show_cards(cards: Sequence[tuple[str, ...]]) -> None:
    """Display cards side by side. A card is a heading, followed by passages of text.

    Each passage is searched for formulas alone, so that two stray dollars in two passages never pair.
    """
    style = "flex:1 1 14em;min-width:0;border:1px solid #8886;padding:.6em;font-size:.85em"
    inner = "".join(
        f'<div style="{style}"><b>{escape_html(heading)}</b> '
        '<div style="white-space:pre-wrap;overflow-wrap:anywhere;max-height:28em;overflow:auto">'
        f"{''.join(map(render_text, passages))}</div></div> "
        for heading, *passages in cards
    )
    show_html(f'<div style="display:flex;flex-wrap:wrap;gap:.6em;margin:.6em 0">{inner}</div>')


def render_html_figure(figure: Figure, caption: str) -> str:
    """Render a figure above its caption."""
    return (
        f"<figure>{render_html_image(figure)}"
        f'<figcaption class="figure-caption"><b>Figure.</b> {escape_html(caption)}'
        "</figcaption></figure> "
    )


def show_figure(figure: Figure, caption: str, run: Run | None = None, name: str = "") -> None:
    """Display a figure. With `run`, also name the run in the caption and save `figures/NAME.pdf`.

    The PDF of a result that is not current goes in that result's directory, and not in the run's.
    """
    if run:
        embedder = run.manifest.other_embedder
        credit = f", with the embeddings of {embedder}" if embedder else ""
        caption = f"{run.label} on {run.manifest.dataset}{credit}. {caption}"
        directory = run.directory / "figures"
        for result_id in run.pinned_result_ids:
            if not run.is_current(result_id):
                directory = run.directory / "results" / result_id / "figures"
        directory.mkdir(exist_ok=True)
        save_pdf(figure, directory / f"{name}.pdf")
    show_html(render_html_figure(figure, caption))


def show_result_location(run: Run, result_id: str) -> None:
    """Display a result's path. The output's metadata links the executed notebook to the result."""
    text = f"Stored in {run.directory / 'results' / result_id}."
    if not run.is_current(result_id):
        if run.results_by_id[result_id].is_custom:
            text += " It has a custom method, so it is reported beside the default result."
        else:
            text += " An earlier result is at least as complete, so that one stays current."
        logger.info(text)
    bundle = {"text/plain": text, "text/html": f"<small>{escape_html(text)}</small>"}
    display(bundle, raw=True, metadata={"mathsim_result": result_id})


def omit_section(reason: str) -> None:
    """Display why the calling section does not apply, and mark it for omission from the book."""
    text = f"This section does not apply: {escape_html(reason)}."
    show_html(f'<p class="{OMITTED_SECTION_CLASS}">{text}</p> ')


def stop_notebook_if(reason: str | None) -> None:
    """End the notebook, or a script exported from it, without an error if `reason` is not empty."""
    if reason:
        text = f"This chapter is skipped: {escape_html(reason)}."
        show_html(f'<p class="{CHAPTER_END_CLASS}">{text}</p> ')
        raise StopNotebook if get_ipython() else SystemExit(0)
