"""The figures that only the published book draws."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from mathsim_utils.core.confidence_intervals import Estimate
from mathsim_utils.report.accuracy_recall_tables import estimate_column_rate
from mathsim_utils.report.labels import get_label
from mathsim_utils.report.plots import figures

from .conditions import Conditions
from .paper import PAPER_SCORES

METHODS = ("model", "probe")


def plot_headline(
    solvers: Mapping[str, pd.DataFrame],
    conditions: Mapping[str, Conditions],
    baselines: Mapping[str, Estimate],
) -> Figure:
    """Plot recall against accuracy, from each solver's per-problem table and the paper's scores."""
    figure, [axes] = figures.create_figure("Do better solvers find better matches?", 3.3)
    tables = {
        conditions[name].mark_label(name.removesuffix("-Instruct")): table
        for name, table in solvers.items()
    }
    recalls = {}
    for method, marker in zip(METHODS, figures.MARKERS, strict=False):
        measured_tables = {
            name: table for name, table in tables.items() if table[method].notna().any()
        }
        recalls[method] = {
            name: estimate_column_rate(table, method) for name, table in measured_tables.items()
        }
        x, x_error = figures.compute_error_bars(
            [estimate_column_rate(table, "solved") for table in measured_tables.values()]
        )
        y, y_error = figures.compute_error_bars(list(recalls[method].values()))
        style = {"fmt": marker, "color": figures.get_method_colour(method), "elinewidth": 0.8}
        axes.errorbar(x, y, y_error, x_error, label=get_label(method), **style)
    for name, recall in recalls["probe"].items():
        position = (estimate_column_rate(tables[name], "solved").value, recall.high)
        size = name.rpartition("-")[2]
        axes.annotate(size, position, (0, 2), textcoords="offset points", fontsize=8, ha="center")
    for name in tables.keys() - recalls["probe"].keys():
        position = (
            estimate_column_rate(tables[name], "solved").value,
            recalls["model"][name].value,
        )
        axes.annotate(name, position, (3, 6), textcoords="offset points", fontsize=8)
    axes.scatter(
        [quoted.accuracy / 100 for quoted in PAPER_SCORES.values()],
        [quoted.recall_at_10 / 100 for quoted in PAPER_SCORES.values()],
        edgecolors=figures.get_method_colour("model"),
        facecolors="none",
        label="7B models, quoted",
    )
    figures.draw_baselines(axes.axhline, {name: score.value for name, score in baselines.items()})
    for line in axes.lines[-len(baselines) :]:  # labelled inline, in place of a legend entry
        position = (0.45, line.get_ydata()[0])
        axes.annotate(
            line.get_label(), position, (0, 3), textcoords="offset points", fontsize=9, ha="center"
        )
        line.set_label("")
    axes.set(xlabel="solving accuracy", ylabel="Recall@10", xlim=(-0.04, 1), ylim=(0, 0.92))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside lower center", ncols=3, handletextpad=0.2)
    accuracies = {name: estimate_column_rate(table, "solved") for name, table in tables.items()}
    figure.set_label(figures.describe_series({"accuracy": accuracies} | recalls))
    return figure


def plot_training(
    tables_by_step: Mapping[int, pd.DataFrame], baselines: Mapping[str, Estimate]
) -> Figure:
    """Plot accuracy and recall against the training step, from each step's per-problem table."""
    titles = {"solved": "accuracy"} | {method: method for method in METHODS}
    curves = {
        title: {step: estimate_column_rate(table, column) for step, table in tables_by_step.items()}
        for column, title in titles.items()
    }
    return figures.plot_curves(
        "Does recall rise as one model learns to solve?",
        {"": curves},
        ("training step", "accuracy, or Recall@10"),
        {name: score.value for name, score in baselines.items()},
    )
