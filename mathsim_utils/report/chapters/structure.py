"""The structure chapter: the probes beside their controls."""

from collections.abc import Mapping

from mathsim_utils.evaluate.retrieval.recall import compute_chance_recall
from mathsim_utils.report.chapters.retrieval import show_metrics
from mathsim_utils.report.display import omit_section, show_figure, show_table
from mathsim_utils.report.formatting import format_count
from mathsim_utils.report.labels import get_part_label
from mathsim_utils.report.plots.figures import plot_estimates
from mathsim_utils.retrieval.probe import Probe
from mathsim_utils.runs.details import TransferDetails
from mathsim_utils.runs.run import Run


def show_probe_settings(probes: Mapping[str, object]) -> None:
    """Display the layers, pooling and estimator of each probe on hidden states."""
    rows = {
        name: {
            "Layers": ", ".join(map(str, probe.vectors.layer_indices)),
            "Pooling": ", ".join(
                getattr(pooling, "__name__", str(pooling)) for pooling in probe.vectors.poolings
            ),
            "Estimator": "ridge" if probe.estimator is None else repr(probe.estimator),
        }
        for name, probe in probes.items()
        if isinstance(probe, Probe) and probe.vectors.states.has_layers
    }
    if rows:
        show_table(rows, "What each probe reads. Layer 0 is the token embeddings.")


def show_text_only_recall(run: Run) -> None:
    """Display the recall of the probes and their baselines, with no labels on the KB."""
    recall, series = f"Recall@{run.cutoff}", {}
    for title, prefix in (("per query", ""), ("per archetype (macro)", "macro_")):
        metric = f"{prefix}recall_at_{run.cutoff}"
        series[title] = run.get_scores_by_method("text_only", metric, over_splits=True)
        chance = series[title].pop("chance")
    question = "Does a probe find the same mathematics?"
    figure = plot_estimates(question, series, recall, {"chance": chance.value})
    splits = format_count(chance.splits, "split")
    caption = f"{recall} of the probes from text alone, and of their baselines, over {splits}."
    show_figure(figure, caption, run, "structure")
    show_metrics(run, "text_only", "Retrieval from text alone")


def show_unseen_archetypes(run: Run) -> None:
    """Display the recall on queries whose archetype no training problem has."""
    recalls = run.get_scores_by_method("unseen_archetypes", "recall", over_splits=True)
    recalls.pop("frequency", None)  # it ranks these archetypes last by construction
    if not recalls:
        omit_section("every tested archetype occurs in training")
        return
    rows = recalls | {"chance": compute_chance_recall(run.manifest.n_kb, run.cutoff)}
    show_table(
        {name: {f"Recall@{run.cutoff}": recall} for name, recall in rows.items()},
        f"Retrieval for the {format_count(next(iter(recalls.values())).asked, 'test problem')} whose "
        "archetype is unseen in some split.",
    )


def show_label_auc(run: Run) -> None:
    """Plot the probe's area under the ROC curve for each label."""
    if not (areas := run.get_scores_by_method("readability", "roc_auc", over_splits=True)):
        omit_section("no label tells the test problems apart")
        return
    question, part = "Which labels can the probe read?", get_part_label(run.manifest.label_kind)
    figure = plot_estimates(question, {"": areas}, "area under the ROC curve", {"chance": 0.5})
    caption = f"How often the probe scores a problem with each {part} above one without it."
    show_figure(figure, caption, run, "readability")


def show_transfer(run: Run) -> None:
    """Display the metrics of the probe that was trained on another dataset."""
    source = TransferDetails.from_run(run).source_dataset
    show_metrics(run, "transfer", f"Trained on {source}")
