"""The interactive map of a dataset's problems. Its page embeds Bokeh, so it needs no network."""

import html
from collections.abc import Sequence
from typing import Any

import numpy as np

from mathsim_utils.core.problems import Problem
from mathsim_utils.data.statistics import build_colour_groups, format_archetype
from mathsim_utils.report.display import render_text, show_html
from mathsim_utils.report.plots.figures import GREY, assign_group_styles, shorten_label

_MARKERS = {"o": ("circle", "●"), "^": ("triangle", "▲")}  # Bokeh's marker, and the legend's
_DEFAULT_STYLE = (GREY, "o")
_HEIGHT, _LIST_HEIGHT = 860, 230
_SELECTED_SIZE = 12
_HINT = "Search above, or click a dot, to read problems here. The toolbar zooms and pans."

_RECOLOUR_SCRIPT = """
const colouring = colourings[this.options.indexOf(this.value)]
source.data = {...source.data, colour: colouring.colour, shape: colouring.shape}
legend.text = colouring.legend
"""
# A click on a dot lists its problem, and a click beside the dots restores the search.
_SELECT_SCRIPT = r"""
const {id, archetype, text, text_html} = source.data
const query = search.value_input.trim().toLowerCase(), words = query.split(/[\s,]+/)
if (this === search || !source.selected.indices.length) {
    const indices = query ? [...id.keys()] : []
    const exactMatches = indices.filter(index => id[index].toLowerCase() == query)
    const wordMatches = indices.filter(index => {
        const content = `${id[index]} ${archetype[index]} ${text[index]}`.toLowerCase()
        return words.every(word => content.includes(word))
    })
    source.selected.indices = [...new Set([...exactMatches, ...wordMatches])]
}
const selected = [...source.selected.indices]
// Setting textContent makes the browser escape the text.
const renderElement = (tag, textContent) =>
    Object.assign(document.createElement(tag), {textContent}).outerHTML
const renderEntry = index => `<article style="margin-bottom:.8em">${renderElement("b", id[index])} `
    + renderElement("i", archetype[index])
    + (text_html[index] ? `<div>${text_html[index]}</div>` : renderElement("div", text[index]))
    + "</article>"
list.text = selected.map(renderEntry).join("")
const count = `${selected.length} of ${id.length} problems`
if (selected.length) status.text = `<b>${count}</b>, outlined on the map:`
else status.text = query ? "No problem has all of those words in its text, id or archetype." : hint
"""
# While a drag tool is active, Bokeh keeps a swipe from scrolling the page.
_ENABLE_PAN_SCRIPT = """
if (!matchMedia("(any-pointer: coarse)").matches) toolbar.active_drag = pan
"""


def _build_colouring(groups: Sequence[str]) -> dict[str, Any]:
    """Return each dot's colour and shape, and an HTML legend, which wraps on a narrow screen."""
    styles = assign_group_styles(groups)
    dot_styles = [styles.get(group, _DEFAULT_STYLE) for group in groups]
    if _DEFAULT_STYLE in dot_styles:
        styles["other"] = _DEFAULT_STYLE
    entries = [
        f'<span style="display:inline-block;margin-right:.8em"><span style="color:{colour}">'
        f"{_MARKERS[marker][1]}</span> {html.escape(shorten_label(name))}</span>"
        for name, (colour, marker) in styles.items()
    ]
    return {
        "colour": [colour for colour, _ in dot_styles],
        "shape": [_MARKERS[marker][0] for _, marker in dot_styles],
        "legend": " ".join(entries),
    }


def _build_scatter_plot(source: Any, point_count: int) -> Any:
    """Build the plot of `source`, with tools to zoom, hover and select."""
    from bokeh import models, plotting

    plot = plotting.figure(
        sizing_mode="stretch_both",
        tools="pan,box_zoom,wheel_zoom,zoom_in,zoom_out,reset",
        active_drag=None,
        toolbar_location="above",
        min_border=2,
    )
    plot.axis.visible = plot.grid.visible = False
    plot.toolbar.logo = None
    style = {"source": source, "x": "x", "y": "y", "marker": "shape", "fill_color": "colour"}
    size = float(np.clip(220 / np.sqrt(point_count), 4, 9))
    dots = plot.scatter(**style, size=size, line_color=None, alpha=0.8, nonselection_alpha=0.15)
    # The outlines are invisible until selected. They are larger, and so also the touch targets.
    outlines = plot.scatter(
        **style,
        size=_SELECTED_SIZE,
        line_color="black",
        line_width=2,
        alpha=0,
        nonselection_alpha=0,
        selection_alpha=1,
    )
    plot.add_tools(
        models.TapTool(renderers=[outlines], mode="replace", visible=False),
        models.HoverTool(renderers=[dots], tooltips="@id @archetype", limit=5, visible=False),
    )
    return plot


def _render_if_formulas(text: str) -> str:
    """Render a text that has formulas. Any other gives "", so that the page holds it only once."""
    text_html = render_text(text)
    return text_html if "<math" in text_html else ""


def _render_page(points: np.ndarray, problems: Sequence[Problem]) -> str:
    """Render a standalone HTML page. `points` has the shape (problems, 2)."""
    from bokeh import document, embed, layouts, models, resources

    groupings = build_colour_groups(problems)
    colourings = [_build_colouring(groups) for groups in groupings.values()]
    source = models.ColumnDataSource(
        {
            "x": points[:, 0].tolist(),
            "y": points[:, 1].tolist(),
            "id": [problem.id for problem in problems],
            "text": [problem.text for problem in problems],
            "text_html": [_render_if_formulas(problem.text) for problem in problems],
            "archetype": [format_archetype(p) if p.is_labelled else "" for p in problems],
            "colour": colourings[0]["colour"],
            "shape": colourings[0]["shape"],
        }
    )
    plot = _build_scatter_plot(source, len(problems))
    full_width = {"sizing_mode": "stretch_width"}
    text_options = full_width | {"disable_math": True}
    search = models.TextInput(placeholder="Find problems by words, id or archetype", **full_width)
    legend = models.Div(text=colourings[0]["legend"], **text_options)
    status = models.Div(text=_HINT, **text_options)
    list_styles = {"overflow-y": "auto", "overflow-wrap": "anywhere", "font-size": "14px"}
    problem_list = models.Div(height=_LIST_HEIGHT, styles=list_styles, **text_options)
    titles = [f"Colour by {title}" for title in groupings]
    menu = models.Select(options=titles, value=titles[0], disabled=len(titles) == 1, **full_width)

    arguments = {"source": source, "legend": legend, "colourings": colourings}
    menu.js_on_change("value", models.CustomJS(args=arguments, code=_RECOLOUR_SCRIPT))
    arguments = {"source": source, "search": search, "status": status, "list": problem_list}
    update_selection = models.CustomJS(args=arguments | {"hint": _HINT}, code=_SELECT_SCRIPT)
    search.js_on_change("value_input", update_selection)
    source.selected.js_on_change("indices", update_selection)
    page = document.Document()
    page.add_root(
        layouts.column(menu, legend, search, plot, status, problem_list, sizing_mode="stretch_both")
    )
    arguments = {"toolbar": plot.toolbar, "pan": plot.select_one(models.PanTool)}
    page.js_on_event("document_ready", models.CustomJS(args=arguments, code=_ENABLE_PAN_SCRIPT))
    return str(embed.file_html(page, resources.INLINE, "Map of the problems"))


def show_interactive_map(points: np.ndarray, problems: Sequence[Problem]) -> None:
    """Display the map in a sandboxed frame. `points` has the shape (problems, 2)."""
    page = html.escape(_render_page(points, problems))
    show_html(
        f'<iframe title="Map of the problems" sandbox="allow-scripts" srcdoc="{page}" '
        f'style="width:100%;height:{_HEIGHT}px;box-sizing:border-box;background:#fff;'
        'color-scheme:light;border:1px solid #8886"></iframe>'
    )
