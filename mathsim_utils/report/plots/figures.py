"""The figure types that the chapters share, and their colours."""

import base64
import html
import io
import textwrap
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator, PercentFormatter

from mathsim_utils.core.confidence_intervals import Estimate
from mathsim_utils.evaluate.results import Estimated
from mathsim_utils.report.formatting import format_decimal, format_percent
from mathsim_utils.report.labels import get_label

# The Okabe-Ito palette, whose colours stay distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY, NEUTRAL = "#999999", "#555555"
# A method has one colour in all figures. The lexical baselines and asking use Paul Tol's palette.
_COLOURED_METHODS = (
    "model",
    "probe",
    "chosen_layer",
    "best",
    "word_probe",
    "sentence_embedder",
    "frequency",
)
_METHOD_COLOURS = dict(zip(map(get_label, _COLOURED_METHODS), COLOURS, strict=True)) | {
    "chance": GREY
}
_METHOD_COLOURS |= {"word presence": "#332288", "TF-IDF": "#999933", "BM25": "#882255"}
_METHOD_COLOURS[get_label("asked")] = "#117733"
MARKERS = "os^Dv"
WIDTH_INCHES = 5.4  # a wider figure's labels are unreadable on a phone

matplotlib.rc("text", parse_math=False)  # dollar signs in a label are literal
matplotlib.rc("axes.spines", top=False, right=False)
matplotlib.rc("axes", titlesize=10)
matplotlib.rc("font", size=10)
matplotlib.rc("legend", frameon=False, fontsize=9)
matplotlib.rc("pdf", fonttype=42)

Curve = Mapping[float, Estimated]


def render_png(figure: Figure) -> bytes:
    """Return the figure as a PNG image."""
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=170)
    return image.getvalue()


def render_html_image(figure: Figure) -> str:
    """Return the figure as an inline PNG. Its title and its label form the alt text."""
    source = f"data:image/png;base64,{base64.b64encode(render_png(figure)).decode()}"
    alt_text = html.escape(" ".join(f"{figure.get_suptitle()} {figure.get_label()}".split()))
    return f'<img alt="{alt_text}" src="{source}" style="width:100%;max-width:38em">'


class NotebookFigure(Figure):
    """A figure that Jupyter displays as a cell's value without importing pyplot."""

    def _repr_png_(self) -> bytes:
        return render_png(self)

    def _repr_html_(self) -> str:  # unlike the PNG, it has alt text
        return render_html_image(self)


def create_figure(
    question: str, height: float = 3.8, panel_count: int = 1, **subplot_options: Any
) -> tuple[Figure, Any]:
    """Return a figure titled `question`, `height` inches high, and its row of axes."""
    figure = NotebookFigure(figsize=(WIDTH_INCHES, height), layout="constrained")
    if question:
        figure.suptitle(textwrap.fill(question, 54), fontweight="bold", fontsize=11)
    return figure, figure.subplots(1, panel_count, squeeze=False, **subplot_options)[0]


def shorten_label(name: str) -> str:
    """Return the display label of `name`, with its middle elided if it exceeds 56 characters."""
    text = get_label(name).lstrip("_")  # a legend hides what starts with an underscore
    return text if len(text) <= 56 else f"{text[:25]}…{text[-30:]}"


def get_method_colour(name: str, default: str = NEUTRAL) -> str:
    """Return the colour of the method whose key or display label is `name`."""
    return _METHOD_COLOURS.get(get_label(name), default)


def assign_series_colours(names: Collection[str]) -> dict[str, str]:
    """Give each method its fixed colour, and every other series a colour that those leave free."""
    unused = cycle([c for c in COLOURS if c not in map(get_method_colour, names)] or [NEUTRAL])
    return {name: get_method_colour(name, "") or next(unused) for name in names}


def describe_series(series: Mapping[str, Mapping[str, Estimated]], is_rate: bool = True) -> str:
    """List the plotted values in sentences, for a figure's alt text."""
    format_value, sentences = format_percent if is_rate else format_decimal, []
    for name, rows in series.items():
        values = (
            f"{get_label(row)} {format_value(Estimate(estimate.value))}"
            for row, estimate in rows.items()
        )
        sentences.append(f"{get_label(name) or 'Values'}: {'; '.join(values)}.")
    return " ".join(sentences)


def stack_estimates(estimates: Sequence[Estimated]) -> np.ndarray:
    """Return the values, lower and upper bounds as a (3, estimates) array, NaN where undefined."""
    return np.array([estimate[:3] for estimate in estimates], dtype=float).reshape(-1, 3).T


def compute_error_bars(estimates: Sequence[Estimated]) -> tuple[np.ndarray, np.ndarray]:
    """Return the values, and the (2, estimates) distances to their bounds for `errorbar`."""
    value, low, high = stack_estimates(estimates)
    return value, np.nan_to_num([value - low, high - value]).clip(min=0)


def draw_baselines(draw_line: Any, baselines: Mapping[str, float | None]) -> None:
    """Draw up to three `baselines` with `draw_line`, which is `axhline` or `axvline`."""
    for (name, value), style in zip(baselines.items(), (":", "--", "-."), strict=False):
        if value is not None:
            draw_line(
                value, color=get_method_colour(name), ls=style, lw=1.2, label=shorten_label(name)
            )


def draw_estimates(
    axes: Any,
    series: Mapping[str, Mapping[str, Estimated]],
    axis_label: str,
    baselines: Mapping[str, float | None] | None = None,
) -> None:
    """Draw `series`, keyed by series and then by row, as horizontal error bars on `axes`."""
    rows = list(dict.fromkeys(row for estimates in series.values() for row in estimates))
    colours = assign_series_colours(series)
    for index, (name, estimates) in enumerate(series.items()):
        # Where the rows are methods, colour encodes the row and the marker encodes the series.
        is_neutral = not name or any(get_label(row) in _METHOD_COLOURS for row in estimates)
        colour = get_method_colour(name) if is_neutral else colours[name]
        style = {
            "marker": MARKERS[index % 5],
            "ms": 5,
            "ls": "",
            "mfc": "white" if index % 2 else None,
        }
        axes.plot([], [], color=colour, label=shorten_label(name), **style)  # for the legend
        for row, estimate in estimates.items():
            value, error = compute_error_bars([estimate])
            y = rows.index(row) + (index - (len(series) - 1) / 2) * 0.6 / len(series)
            axes.errorbar(
                value, y, xerr=error, color=get_method_colour(row, colour), clip_on=False, **style
            )
    draw_baselines(axes.axvline, baselines or {})
    axes.set_yticks(range(len(rows)), [textwrap.fill(shorten_label(row), 26) for row in rows])
    left, right = axes.get_xlim()
    lows = [estimate.low or 0 for estimates in series.values() for estimate in estimates.values()]
    axes.set(
        xlabel=axis_label,
        ylim=(max(len(rows), 1) - 0.4, -0.6),
        xlim=(left if any(low < 0 for low in lows) else 0, min(right, 1)),
    )
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="x", alpha=0.25)


def add_legend(figure: Figure, *panels: Any) -> None:
    """Add one legend below the figure, with the distinct entries of all `panels`."""
    entries = {
        name: handle
        for axes in panels
        for handle, name in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if entries:
        column_count = max(1, 72 // (max(map(len, entries)) + 8))  # as many as fit
        figure.legend(entries.values(), entries, loc="outside lower center", ncols=column_count)


def plot_estimates(
    question: str,
    series: Mapping[str, Mapping[str, Estimated]],
    axis_label: str,
    baselines: Mapping[str, float | None] | None = None,
) -> Figure:
    """Plot rates with their intervals. `series` is keyed by series (marker) and then by row."""
    row_count = len({row for estimates in series.values() for row in estimates})
    figure, [axes] = create_figure(question, 1.6 + row_count * (0.25 + 0.08 * len(series)))
    draw_estimates(axes, series, f"{axis_label} (95% interval)", baselines)
    add_legend(figure, axes)
    figure.set_label(describe_series(series))
    return figure


def plot_curves(
    question: str,
    panels: Mapping[str, Mapping[str, Curve]],
    axis_labels: tuple[str, str],
    baselines: Mapping[str, float | None] | None = None,
    log: bool = False,
) -> Figure:
    """Plot rates against a numeric axis, with interval bands. `panels` maps titles to curves."""
    figure, all_axes = create_figure(question, 4.2, len(panels), sharey=True)
    names = list(dict.fromkeys(name for curves in panels.values() for name in curves))
    colours = assign_series_colours(names)
    for axes, (title, curves) in zip(all_axes, panels.items(), strict=True):
        for name in curves:
            index, colour = names.index(name), colours[name]
            x, (value, low, high) = list(curves[name]), stack_estimates(list(curves[name].values()))
            style = {
                "marker": MARKERS[index % 5],
                "ms": 3.5,
                "ls": "-" if index < len(COLOURS) else "--",
            }
            axes.plot(x, value, color=colour, label=shorten_label(name), **style)
            axes.fill_between(x, low, high, color=colour, alpha=0.1, linewidth=0)
            if log:
                axes.set_xscale("log")
                axes.set_xticks(x)
        draw_baselines(axes.axhline, baselines or {})
        if not log:
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.set(title=title, xlabel=axis_labels[0])
        axes.grid(alpha=0.25)
    all_axes[0].set(
        ylabel=f"{axis_labels[1]} (95% band)", ylim=(0, min(1.02, all_axes[0].get_ylim()[1]))
    )
    all_axes[0].yaxis.set_major_formatter(PercentFormatter(1))
    add_legend(figure, *all_axes)
    peaks = {
        title or "Highest point": {
            name: max(curve.values(), key=lambda point: point.value or 0)
            for name, curve in curves.items()
        }
        for title, curves in panels.items()
    }
    description = f"Curves of {axis_labels[1]} against {axis_labels[0]}, with these peaks."
    figure.set_label(f"{description} {describe_series(peaks)}")
    return figure


def plot_archetype_sizes(sizes: Sequence[int]) -> Figure:
    """Plot the problem count of each archetype in descending order, beside the mean."""
    figure, [axes] = create_figure("How evenly are problems spread over archetypes?", 3.2)
    edges = np.arange(len(sizes) + 1) + 0.5
    axes.stairs(sorted(sizes, reverse=True), edges, fill=True, color=COLOURS[0])
    draw_baselines(axes.axhline, {"an even spread": float(np.mean(sizes))})
    axes.set(xlabel="archetypes, largest first", ylabel="problems", ylim=(0, max(sizes) * 1.25))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(loc="upper right")
    figure.set_label(
        f"The sizes of {len(sizes)} archetypes, from {max(sizes)} problems down to {min(sizes)}."
    )
    return figure


def plot_co_occurrence(fractions: pd.DataFrame, part: str) -> Figure:
    """Plot a heat map of `fractions`: of the problems with a row's label, those with the column's."""
    import seaborn

    figure, [axes] = create_figure(
        "What occurs together in an archetype?", 2.6 + 0.11 * len(fractions)
    )
    legend = {"label": "fraction that also have the column's", "format": PercentFormatter(1)}
    ticks = dict.fromkeys(("xticklabels", "yticklabels"), list(map(shorten_label, fractions.index)))
    seaborn.heatmap(fractions, ax=axes, cmap="Blues", vmin=0, vmax=1, cbar_kws=legend, **ticks)
    axes.set(ylabel=f"problems with this {part}", xlabel="also have")
    axes.tick_params(labelsize=8)
    figure.set_label(
        f"A heat map of how often each of {len(fractions)} labels occurs with each other."
    )
    return figure


def assign_group_styles(groups: Sequence[str], max_count: int = 14) -> dict[str, tuple[str, str]]:
    """Return a colour and a marker for each of the `max_count` most frequent `groups`."""
    largest = [name for name, _ in Counter(groups).most_common() if name != "other"][:max_count]
    return {name: (COLOURS[index % 7], "o^"[index // 7]) for index, name in enumerate(largest)}


def plot_map(points: np.ndarray, colourings: Mapping[str, Sequence[str]]) -> Figure:
    """Plot `points`, of shape (problems, 2), with one panel for each of the `colourings`."""
    figure = NotebookFigure(
        figsize=(WIDTH_INCHES, 0.4 + 3.1 * len(colourings)), layout="constrained"
    )
    figure.suptitle("What do neighbouring problems have in common?", fontweight="bold", fontsize=11)
    panels = figure.subplots(len(colourings), squeeze=False)[:, 0]
    for axes, (title, groups) in zip(panels, colourings.items(), strict=True):
        styles = assign_group_styles(groups)
        legend_names = np.array([group if group in styles else "other" for group in groups])
        for name, (colour, marker) in ({"other": ("#CCCCCC", "o")} | styles).items():
            if (legend_names == name).any():
                style = {"s": 7, "c": colour, "marker": marker, "linewidths": 0, "alpha": 0.75}
                axes.scatter(
                    *points[legend_names == name].T, label=shorten_label(name)[:24], **style
                )
        axes.set(title=f"coloured by {title}", xlabel="UMAP 1", ylabel="UMAP 2")
        axes.set(xticks=[], yticks=[])
        axes.legend(
            loc="center left",
            bbox_to_anchor=(1, 0.5),
            markerscale=2.5,
            fontsize=8,
            handletextpad=0.1,
        )
    figure.set_label(
        f"A scatter plot of {len(points):,} problems, coloured by {' and by '.join(colourings)}."
    )
    return figure
