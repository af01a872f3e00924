"""The figures that compare runs."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, ScalarFormatter

from mathsim_utils.evaluate.results import Score
from mathsim_utils.report import headline
from mathsim_utils.report.comparison import (
    Metric,
    collect_metrics,
    select_runs_with_accuracy_and_recall,
)
from mathsim_utils.report.formatting import format_graded_count
from mathsim_utils.report.plots import figures
from mathsim_utils.runs.selection import Runs

_MAX_SPACED_ROWS = 16  # a figure with more rows is sorted, and has small one-line labels
_EXTRA_PANEL_INCHES = 1.0


def _create_panels(question: str, height: float, metrics: Sequence[Metric], **options: Any) -> Any:
    """Return a figure with alt text, and its axes: one for each metric."""
    figure, panels = figures.create_figure(question, height, max(1, len(metrics)), **options)
    figure.set_figwidth(figures.WIDTH_INCHES + _EXTRA_PANEL_INCHES * max(0, len(metrics) - 1))
    descriptions = [
        figures.describe_series({metric.title: metric.scores}, metric.is_rate) for metric in metrics
    ]
    figure.set_label(" ".join(descriptions))
    return figure, panels


def _format_axis(axis: Any, metric: Metric) -> None:
    axis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    if metric.is_rate:
        axis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
    else:
        axis.set_major_formatter(ScalarFormatter())


def _annotate_values(axes: Any, metric: Metric, rows: Sequence[str]) -> None:
    """Write each value above its marker, since a narrow interval is hard to read off the axis."""
    left, right = axes.get_xlim()
    for row, score in metric.scores.items():
        alignment = "left" if score.value < left + 0.1 * (right - left) else "center"
        text = format(score.value, ".1%" if metric.is_rate else "z.2f")
        position = score.value, rows.index(row)
        axes.annotate(text, position, (0, 5), textcoords="offset points", ha=alignment, fontsize=8)


def plot_runs(runs: Runs) -> Figure:
    """Plot accuracy, kappa and recall in a panel each, with a row for each run."""
    runs = {
        name + "".join(format_graded_count(a.score) for a in headline.get_accuracies(run)[:1]): run
        for name, run in runs.items()
    }
    metrics = collect_metrics(runs)
    measured = dict.fromkeys(row for metric in metrics for row in metric.rows)
    rows = [row for row in dict.fromkeys([*runs, *measured]) if row in measured]
    is_dense = len(rows) > _MAX_SPACED_ROWS
    if is_dense and metrics:
        scores = metrics[0].scores
        rows.sort(key=lambda row: -(scores.get(row, Score()).value or 0))
    labels = [
        figures.shorten_label(row) if is_dense else textwrap.fill(row, 26, max_lines=5)
        for row in rows
    ]
    line_count = max((label.count("\n") + 1 for label in labels), default=1)
    row_height = 0.15 if is_dense else max(0.42, 0.18 * line_count)
    figure, panels = _create_panels("", 1.5 + row_height * len(rows), metrics, sharey=True)
    for axes, metric in zip(panels, metrics, strict=False):
        series = {"": dict.fromkeys(rows, Score()) | metric.scores}
        title = metric.title.replace(", ", ",\n")
        figures.draw_estimates(axes, series, f"{title}\n(95% interval)", metric.baselines)
        _format_axis(axes.xaxis, metric)
        if not metric.is_rate:  # a margin keeps the line of chance off the axis
            left, right = axes.get_xlim()
            axes.set_xlim(min(left, -0.05 * right), right)
        axes.grid(axis="y", alpha=0.15)
        if not is_dense:
            _annotate_values(axes, metric, rows)
    panels[0].set_yticks(range(len(rows)), labels, fontsize=7 if is_dense else 10)
    figures.add_legend(figure, *panels)
    return figure


def plot_training(revisions: Runs) -> Figure:
    """Plot accuracy, kappa and recall in a panel each, along the revisions of one model."""
    metrics = collect_metrics(revisions)
    model = Path(next(iter(revisions.values())).manifest.model).name
    figure, panels = _create_panels(f"How does {model} change over training?", 4.2, metrics)
    labels = [textwrap.fill(name, 20) for name in revisions]
    for axes, metric in zip(panels, metrics, strict=False):
        scores = [metric.scores.get(name, Score()) for name in revisions]
        values, errors = figures.compute_error_bars(scores)
        axes.errorbar(range(len(values)), values, errors, fmt="o-", color=figures.COLOURS[0])
        figures.draw_baselines(axes.axhline, metric.baselines)
        axes.set_xticks(range(len(labels)), labels, rotation=45, ha="right", rotation_mode="anchor")
        axes.set(xlabel="revision", ylabel=f"{metric.title}\n(95% interval)")
        if metric.is_rate:
            axes.set_ylim(0, None)
        _format_axis(axes.yaxis, metric)
    figures.add_legend(figure, *panels)
    return figure


def plot_accuracy_against_recall(group: Runs) -> Figure:
    """Plot each run's recall against the accuracy that all of the plotted runs have."""
    runs = select_runs_with_accuracy_and_recall(group)
    *_, accuracy, recall = (metric for metric in collect_metrics(runs) if metric.is_rate)
    figure, [axes] = figures.create_figure(
        "Do better solvers find better matches?", 3.8 + 0.18 * len(runs)
    )
    for index, name in enumerate(runs):
        x, x_error = figures.compute_error_bars([accuracy.scores[name]])
        y, y_error = figures.compute_error_bars([recall.scores[name]])
        style = {"fmt": figures.MARKERS[index % 5], "color": figures.COLOURS[index % 7]}
        axes.errorbar(x, y, y_error, x_error, label=figures.shorten_label(name), **style)
    figures.draw_baselines(axes.axhline, recall.baselines)
    axes.set(xlabel=f"{accuracy.title} (95% interval)", ylabel=f"{recall.title} (95% interval)")
    axes.set(xlim=(0, None), ylim=(0, None))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    figures.add_legend(figure, axes)
    figure.set_label(
        figures.describe_series({accuracy.title: accuracy.scores, recall.title: recall.scores})
    )
    return figure
