"""The embeddings chapter: the map of the problems, and retrieval at each layer."""

import numpy as np

from mathsim_utils.core.confidence_intervals import Estimate
from mathsim_utils.data.statistics import build_colour_groups, format_archetype
from mathsim_utils.evaluate.retrieval.layer_sweep import Sweep
from mathsim_utils.evaluate.retrieval.projection import measure_neighbour_agreement, project_vectors
from mathsim_utils.report.chapters.problem_map import show_interactive_map
from mathsim_utils.report.display import omit_section, show_figure, show_paragraph, show_table
from mathsim_utils.report.formatting import format_count, format_percent, join_with_and
from mathsim_utils.report.plots.figures import plot_curves, plot_map
from mathsim_utils.retrieval.states import Vectors
from mathsim_utils.runs.details import EmbeddingDetails
from mathsim_utils.runs.run import Run


def show_truncation_notice(run: Run) -> None:
    """Display how many texts exceed the embedder's context, if any do."""
    if truncated_ids := EmbeddingDetails.from_run(run).truncated_ids:
        texts = format_count(len(truncated_ids), "text")
        show_paragraph(f"The embedder truncates {texts} that its context cannot hold.")


def show_projection(run: Run, vectors: Vectors) -> np.ndarray:
    """Display the 2D map of `vectors`, and return the indices of the problems on it."""
    indices, points = project_vectors(np.asarray(vectors), run.manifest.seed)
    problems = [vectors.states.dataset.problems[index] for index in indices]
    caption = f"Each point is one of {len(problems):,} problems, placed by UMAP from its embedding."
    show_figure(plot_map(points, build_colour_groups(problems)), caption, run, "map")
    show_interactive_map(points, problems)
    return indices


def show_nearest_neighbours(vectors: Vectors, indices: np.ndarray) -> None:
    """Display how often a mapped problem shares its archetype or story with its nearest neighbour."""
    problems = [vectors.states.dataset.problems[index] for index in indices]
    groupings = {
        "archetype": [format_archetype(p) if p.is_labelled else None for p in problems],
        "story": [problem.story for problem in problems],
    }
    rows = {}
    for name, groups in groupings.items():
        labelled_indices = [index for index, group in enumerate(groups) if group]
        if len(labelled_indices) > 1:
            labels = [str(groups[index]) for index in labelled_indices]
            observed, chance = map(
                Estimate, measure_neighbour_agreement(vectors[indices[labelled_indices]], labels)
            )
            rows[f"the same {name}"] = {
                "The nearest neighbour": observed,
                "A random problem": chance,
            }
    if not rows:
        omit_section("the problems have neither archetypes nor stories")
        return
    show_table(rows, "What a problem on the map shares with its nearest neighbour by cosine.")
    clauses = [
        f"{name} in {format_percent(row['The nearest neighbour'])}" for name, row in rows.items()
    ]
    show_paragraph(f"A problem's nearest neighbour has {join_with_and(clauses)} of cases.")


def _build_layer_curves(sweep: Sweep, column: str) -> dict[str, dict[str, dict[float, Estimate]]]:
    """Arrange a `column` of the sweep as a panel for each scaling and a curve for each pooling."""
    panels: dict[str, dict[str, dict[float, Estimate]]] = {"raw": {}, "standardised": {}}
    for row in sweep.settings.to_dict("records"):
        curves = panels["standardised" if row["standardised"] else "raw"]
        curves.setdefault(row["pooling"], {})[row["layer"]] = Estimate(*row[column])
    return panels


def show_recall_by_layer(run: Run, sweep: Sweep | None) -> None:
    """Plot the recall of cosine at each layer and pooling."""
    if not sweep:
        omit_section("it needs the model's layers, and labelled problems to train on")
        return
    recall, chance = f"Recall@{run.cutoff}", {"chance": run.cutoff / run.manifest.n_kb}
    question = "Which layer retrieves the same mathematics?"
    figure = plot_curves(question, _build_layer_curves(sweep, "recall"), ("layer", recall), chance)
    splits = format_count(sweep.ranks["split"].nunique(), "split")
    caption = f"{recall} by cosine at each layer and pooling, over {splits}."
    show_figure(figure, caption, run, "recall-by-depth")


def show_story_by_layer(run: Run, sweep: Sweep | None) -> None:
    """Plot how often the same mathematics is nearer than the same story, at each layer."""
    if not sweep or "mathematics_nearer" not in sweep.settings:
        omit_section("it needs the model's layers, and archetypes that are told in several stories")
        return
    question = "At which depth does mathematics outweigh story?"
    panels, labels = (
        _build_layer_curves(sweep, "mathematics_nearer"),
        ("layer", "same mathematics is nearer"),
    )
    figure = plot_curves(question, panels, labels, {"no preference": 0.5})
    caption = "How often the same mathematics in another story is the nearer, by layer."
    show_figure(figure, caption, run, "story-by-depth")
