"""The retrieval chapter: cosine beside its baselines."""

import pandas as pd
from matplotlib.figure import Figure

from mathsim_utils.core.confidence_intervals import get_primary_cutoff
from mathsim_utils.core.problems import Dataset
from mathsim_utils.data.statistics import format_archetype
from mathsim_utils.report.display import omit_section, show_cards, show_figure, show_table
from mathsim_utils.report.formatting import format_count, format_decimal, format_percent
from mathsim_utils.report.plots.figures import plot_estimates
from mathsim_utils.runs.details import LayerDetails, WorkedSolutionDetails
from mathsim_utils.runs.run import Run


def show_metrics(run: Run, experiment: str, caption: str, over_splits: bool = True) -> None:
    """Display each method's ranking metrics, without a recall that is 100% for any ranking."""
    if not (mrr_by_method := run.get_scores_by_method(experiment, "mrr", over_splits)):
        omit_section(f"the run has no scores of the experiment {experiment}")
        return
    kb_size = run.manifest.n_kb
    if experiment == WorkedSolutionDetails.result_name:
        kb_size = WorkedSolutionDetails.from_run(run).kb_size or kb_size
    cutoff = get_primary_cutoff(kb_size)
    columns = {f"Recall@{cutoff}": f"recall_at_{cutoff}", "Macro": f"macro_recall_at_{cutoff}"}
    columns |= {f"Recall@{k}": f"recall_at_{k}" for k in (1, 5) if k < kb_size}
    rows = {}
    for method, mrr in mrr_by_method.items():
        rows[method] = {
            title: format_percent(run.get_score(experiment, method, metric, over_splits))
            for title, metric in columns.items()
        }
        ndcg = run.get_score(experiment, method, "ndcg_at_10", over_splits)
        rows[method] |= {"MRR": format_decimal(mrr), "nDCG@10": format_decimal(ndcg)}
    chance = mrr_by_method["chance"]
    splits = (
        f"as the mean over {chance.splits} splits" if chance.splits > 1 else "on the run's split"
    )
    queries = format_count(chance.asked, "query", "queries")
    show_table(rows, f"{caption}, {splits}: {queries}, and a KB of {kb_size}.")


def show_recall_curves(run: Run, figure: Figure) -> None:
    """Display the `figure` of `plot_recall`, and the metrics over all splits if there are several."""
    split_count = run.get_recall("chance", over_splits=True).splits
    splits = format_count(split_count, "split")
    caption = f"How often each ranking has the partner among its first k, over {splits}."
    show_figure(figure, caption, run, "recall")
    if split_count > 1:
        show_metrics(run, "retrieval", "Retrieval")


def show_example_query(run: Run, ranks: pd.DataFrame, dataset: Dataset) -> None:
    """Display the first query whose partner was missed, or else the first query."""
    first_method_ranks = ranks[: run.manifest.n_test]  # on the first split
    row = first_method_ranks.iloc[(first_method_ranks["rank"] > run.cutoff).argmax()]
    problem_ids = {
        "The query": row["id"],
        "Retrieved first": row["top"][0],
        f"The partner (rank {row['rank']} of {row['kb_size']})": row["partner"],
    }
    cards = []
    for title, problem_id in problem_ids.items():
        problem = dataset.by_id[problem_id]
        cards.append((title, f"{problem.text}\n\nArchetype: {format_archetype(problem)}"))
    show_cards(cards)


def show_story_preference(run: Run) -> None:
    """Plot how often each method puts the same mathematics nearer than the same story."""
    if not (scores := run.get_scores_by_method("story", "mathematics_nearer")):
        omit_section("no archetype of the dataset occurs in several stories")
        return
    question = "Is the same mathematics nearer than the same story?"
    queries = format_count(next(iter(scores.values())).asked, "query", "queries")
    figure = plot_estimates(
        question, {"": scores}, "same mathematics is nearer", {"no preference": 0.5}
    )
    caption = f"How often the same mathematics in another story is the nearer, for {queries}."
    show_figure(figure, caption, run, "story-or-mathematics")


def show_hard_negatives(run: Run, name: str = "hard_negatives") -> None:
    """Display how often each method of the result `name` prefers a hard negative."""
    if name not in run.results:
        omit_section("no test problem has a hard negative")
        return
    scores = run.results[name].scores
    show_table(
        {score.method: {"Prefers the hard negative": score} for score in scores},
        "How often a hard negative scores higher than a paraphrase, for "
        f"{format_count(scores[0].asked, 'query', 'queries')}. A tie counts a half.",
    )


def show_selected_layer(run: Run) -> None:
    """Display the metrics of the layer that the training problems selected."""
    caption = "The chosen layer and its baselines"
    setting = LayerDetails.from_run(run).modal_setting
    if setting and "given pooling" not in setting:  # a file or a server has no layers
        caption += f" (the setting chosen most often is {setting})"
    show_metrics(run, "layers", caption)
