"""The figures of the public models."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from mathsim_utils.core.confidence_intervals import Estimate
from mathsim_utils.evaluate.results import Score
from mathsim_utils.report.formatting import format_percent
from mathsim_utils.report.labels import get_label
from mathsim_utils.report.plots.figures import (
    add_legend,
    compute_error_bars,
    create_figure,
    draw_baselines,
)

from ..paper import PAPER_SCORES
from .kappa import compute_chance_disagreement
from .relations import CHANGED_MATHEMATICS_VARIATIONS, SAME_ARCHETYPE, SAME_MATHEMATICS_VARIATIONS
from .sources import REASONING_PAIRS
from .store import GSM_PLUS_RUN, TEMPLATE_RUN, ZEROEVAL_RUN, PublicScores

TEAL, OCHRE = "#117777", "#AA7700"  # no retrieval method has either colour
SECOND_LABELLING = "second"
RELATION_GROUPS = {
    "Same story and mathematics": SAME_MATHEMATICS_VARIATIONS,
    "Same story, changed steps": CHANGED_MATHEMATICS_VARIATIONS,
    "Same mathematics, other story": {
        SAME_ARCHETYPE: "by our archetypes",
        SECOND_LABELLING: "by a second labelling",
    },
}
RELATIONS_CAPTION = (
    "Kappa between a model's verdicts on a GSM8K problem and on a related problem, with 95% "
    "intervals. It is 0 if one verdict says nothing about the other, and 1 if they always agree. The "
    "circles average the same 8 models on the same 855 problems; the second labelling pairs 920. The "
    "hollow markers are other models, and the triangle also has other problems. A grey bar ends at "
    "the highest kappa possible, which is lower where the second problem is harder."
)


def _collect_relation_series(scores: PublicScores) -> dict[str, dict[str, Score]]:
    """Return each group of models' kappa, by relation."""
    gsm_plus = scores.get_by_method(GSM_PLUS_RUN, "relations")
    gsm_plus[SECOND_LABELLING] = scores.get_by_method(GSM_PLUS_RUN, "labellings")[SECOND_LABELLING]
    zeroeval = scores.get_by_method(ZEROEVAL_RUN, "public_models")["model"]
    second = scores.get_by_method(ZEROEVAL_RUN, "labellings")[SECOND_LABELLING]
    templates = scores.get_by_method(TEMPLATE_RUN, "templates")["all"]
    return {
        "8 models of GSM-Plus": {name: metrics["kappa"] for name, metrics in gsm_plus.items()},
        "48 settings on templates": {"numerical substitution": templates["kappa"]},
        "43 models of ZeroEval": {
            SAME_ARCHETYPE: zeroeval["kappa_other_archetype"],
            SECOND_LABELLING: second["kappa"],
        },
    }


def plot_relations(scores: PublicScores) -> Figure:
    """Plot kappa for each relation between two problems, over a bar that ends at its ceiling."""
    figure, [axes] = create_figure("What do a model's errors follow?", 4.7)
    titles = {}
    for heading, relations in RELATION_GROUPS.items():
        titles |= {heading: heading} | relations
    positions = {name: index for index, name in enumerate(titles)}
    axes.set_yticks(range(len(titles)), titles.values(), fontsize=9)
    axes.tick_params(axis="y", length=0)
    for name, label in zip(titles, axes.get_yticklabels(), strict=True):
        label.set_fontweight("bold" if name in RELATION_GROUPS else "normal")

    series, descriptions = _collect_relation_series(scores), []
    styles = [("o", TEAL, TEAL, 0), ("^", OCHRE, "white", 0.33), ("s", "#555555", "white", 0.33)]
    for (name, kappas), (marker, colour, fill, offset) in zip(series.items(), styles, strict=True):
        values, errors = compute_error_bars(list(kappas.values()))
        y = [positions[relation] + offset for relation in kappas]
        style = {"fmt": marker, "ms": 5, "color": colour, "mfc": fill, "elinewidth": 1.2}
        axes.errorbar(values, y, xerr=errors, label=name, **style)
        points = (f"{titles[relation]} {kappa.value:.2f}" for relation, kappa in kappas.items())
        descriptions.append(f"{name}: {'; '.join(points)}.")

    ceilings = dict.fromkeys(RELATION_GROUPS["Same mathematics, other story"], 1.0)
    for name, metrics in scores.get_by_method(GSM_PLUS_RUN, "relations").items():
        ceilings.setdefault(name, metrics.get("kappa_ceiling", Score()).value)
    y = [positions[name] for name in ceilings]
    axes.barh(y, list(ceilings.values()), 0.4, color="#E6E6E6", label="highest kappa possible")
    axes.axvline(0, color="#555555", linewidth=0.8)
    axes.set(xlabel="kappa (0 is chance)", xlim=(-0.05, 1), ylim=(len(titles) - 0.3, -0.6))
    axes.spines["left"].set_visible(False)
    add_legend(figure, axes)
    figure.set_label(f"Kappa by relation. {' '.join(descriptions)}")
    return figure


def _draw_models(
    axes: Any, accuracies: Mapping[str, Score], points: Mapping[str, Score], **style: Any
) -> None:
    """Draw each model's score in `points`, with its interval, against its accuracy."""
    values, errors = compute_error_bars(list(points.values()))
    x = [accuracies[model].value for model in points]
    style = {"fmt": "o", "color": TEAL, "label": "a public model on GSM8K"} | style
    axes.errorbar(x, values, errors, ms=3.5, ecolor=f"{style['color']}40", elinewidth=1, **style)
    axes.set_xlabel("accuracy")
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.grid(alpha=0.25)


def _describe_extremes(
    accuracies: Mapping[str, Score], points: Mapping[str, Score], name: str
) -> str:
    """Describe the least and the most accurate model, for the alt text."""
    ranked = sorted(points, key=lambda model: accuracies[model].value)
    worst, best = (
        f"{points[model].value:.1%} at an accuracy of {accuracies[model].value:.1%}"
        for model in (ranked[0], ranked[-1])
    )
    return f"{len(points)} models. The worst solver has a {name} of {worst}, and the best {best}."


def plot_disagreement(scores: PublicScores) -> Figure:
    """Plot disagreement against accuracy, with the chance level and the paper's quoted models."""
    figure, [axes] = create_figure("Are better solvers more consistent than chance?", 4.2)
    grid = np.linspace(0.5, 1, 100)
    curve = compute_chance_disagreement(grid, grid)
    axes.plot(grid, curve, color="#555555", linewidth=1.2, label="chance, 2p(1 − p)")
    accuracies = scores.get_by_model("gsm8k", "model", "accuracy_paired_problems")
    points = scores.get_by_model("gsm8k", "model", "disagreement_within")
    _draw_models(axes, accuracies, points)
    quoted = {
        name: (row.accuracy / 100, row.inconsistency / 100) for name, row in PAPER_SCORES.items()
    }
    style = {"marker": "D", "s": 26, "facecolors": "white", "edgecolors": "black", "zorder": 3}
    axes.scatter(
        *np.array(list(quoted.values())).T, **style, label="quoted from the paper, on NLP4PLP"
    )
    for name, (accuracy, inconsistency) in quoted.items():
        is_above = inconsistency > compute_chance_disagreement(accuracy, accuracy)
        offset = (5, 5) if is_above else (-2, -16)
        axes.annotate(
            name, (accuracy, inconsistency), offset, textcoords="offset points", fontsize=9
        )
    axes.set(ylabel="disagreement (95% interval)", xlim=(0.5, 1), ylim=(0, 0.6))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    add_legend(figure, axes)
    figure.set_label(
        f"{_describe_extremes(accuracies, points, 'disagreement')} "
        "The curve of chance and the paper's three models are drawn too."
    )
    return figure


def plot_templates(scores: PublicScores) -> Figure:
    """Plot each setting's kappa on the templates against its accuracy."""
    figure, [axes] = create_figure("Does kappa within a template rise with accuracy?", 4.0)
    accuracies = scores.get_by_model("gsm8k-templates", "model", "accuracy_all")
    kappas = scores.get_by_model("gsm8k-templates", "model", "kappa_all")
    pairs = [pair for family_pairs in REASONING_PAIRS.values() for pair in family_pairs]
    reasoning = {on for on, _ in pairs} | {model for model in kappas if "reasoning on" in model}
    remaining = {model: kappa for model, kappa in kappas.items() if model not in reasoning}
    _draw_models(axes, accuracies, remaining, label="reasoning off, or no such mode")
    points = {model: kappa for model, kappa in kappas.items() if model in reasoning}
    _draw_models(axes, accuracies, points, label="reasoning on", fmt="^", color=OCHRE)
    draw_baselines(axes.axhline, {"chance": 0})
    axes.set(ylabel="kappa (95% interval)", xlim=(0, 1), ylim=(-0.1, 1))
    add_legend(figure, axes)
    values = [kappa.value for kappa in kappas.values()]
    figure.set_label(
        f"Kappa against accuracy for {len(values)} settings. It ranges from {min(values):z.2f} to "
        f"{max(values):.2f}, and the least accurate settings have the lowest values."
    )
    return figure


def plot_operator_recall(scores: PublicScores) -> Figure:
    """Plot the recall of each model's replies against its accuracy, with three baselines."""
    figure, [axes] = create_figure("Do better solvers' solutions find better matches?", 4.2)
    accuracies = scores.get_by_model("gsm8k", "model", "accuracy_all")
    points = scores.get_by_model("gsm8k", "operators", "recall")
    _draw_models(axes, accuracies, points)
    averages = scores.get_by_method(ZEROEVAL_RUN, "public_models")["operators"]
    titles = {"chance": "chance", "words": get_label("word_presence"), "frequency": "frequency"}
    baselines = {title: averages[name].value for name, title in titles.items()}
    draw_baselines(axes.axhline, baselines)
    axes.set(ylabel="Recall@10 (95% interval)", xlim=(0.5, 1), ylim=(0, None))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    add_legend(figure, axes)
    lines = "; ".join(
        f"{name} {format_percent(Estimate(value))}" for name, value in baselines.items()
    )
    figure.set_label(f"{_describe_extremes(accuracies, points, 'Recall@10')} Baselines: {lines}.")
    return figure
