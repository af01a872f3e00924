"""The plot of recall at every cutoff."""

import pandas as pd
from matplotlib.figure import Figure

from mathsim_utils.core.confidence_intervals import get_primary_cutoff
from mathsim_utils.evaluate.retrieval.recall import (
    compute_chance_recall,
    estimate_recall,
    get_kb_size,
    group_by_method,
)
from mathsim_utils.report.plots.figures import describe_series, plot_curves


def plot_recall(ranks: pd.DataFrame) -> Figure:
    """Plot Recall@k against k, with a line for each method and for chance.

    Args:
        ranks: A table that `rank_partners` returned.

    Returns:
        A Matplotlib figure with 95% intervals as bands.
    """
    kb_size = get_kb_size(ranks)
    cutoffs = [k for k in (1, 2, 3, 5, 10, 20, 50, 100) if k <= kb_size]
    curves = {
        name: {float(k): estimate_recall(table, k) for k in cutoffs}
        for name, table in group_by_method(ranks).items()
    }
    curves["chance"] = {float(k): compute_chance_recall(kb_size, k) for k in cutoffs}
    question = "Is the partner among the nearest problems?"
    figure = plot_curves(question, {"": curves}, ("k", "Recall@k"), log=True)
    cutoff = get_primary_cutoff(kb_size)
    recalls = {f"Recall@{cutoff}": {name: curve[cutoff] for name, curve in curves.items()}}
    figure.set_label(f"Curves of Recall@k against k. {describe_series(recalls)}")
    return figure
