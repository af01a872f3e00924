"""Paired differences between two runs on one dataset, from their stored tables of grades."""

import pandas as pd

from mathsim_utils.core.confidence_intervals import estimate_paired_difference
from mathsim_utils.evaluate.clusters import read_clusters
from mathsim_utils.evaluate.consistency.all_pairs_kappa import estimate_kappa_all_difference
from mathsim_utils.evaluate.consistency.disagreement import drop_singleton_archetypes
from mathsim_utils.evaluate.results import Score


def summarize_grades(grades: pd.DataFrame) -> pd.DataFrame:
    """Reduce a table of grades to `solved`, `cluster` and `archetype`, indexed by problem id.

    `solved` is the fraction of graded samples that are correct, and NaN if none is graded. The
    partner's id identifies the archetype. In a dataset without labels, the group of variants
    takes the place of the archetype.
    """
    by_problem = grades.astype({"is_correct": float}).groupby("id", sort=False)
    clusters, partners = read_clusters(grades), by_problem["partner"].first()
    return pd.DataFrame(
        {
            "solved": by_problem["is_correct"].mean(),
            "cluster": clusters,
            "archetype": partners if partners.notna().any() else clusters,
        }
    )


def _join_grades(first: pd.DataFrame, second: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """Return the problems that both runs graded, and the larger number that a run attempted."""
    table, second_table = summarize_grades(first), summarize_grades(second)
    table["second_solved"] = second_table["solved"].reindex(table.index)
    return table.dropna(subset=["solved", "second_solved"]), max(len(table), len(second_table))


def compare_accuracy(first: pd.DataFrame, second: pd.DataFrame, role: str | None = None) -> Score:
    """Estimate the accuracy in `first` minus that in `second`, on the problems graded in both.

    With `role="test"` this is the difference in `accuracy`, and by default in `accuracy_all`.
    """
    if role:
        first, second = first[first["role"] == role], second[second["role"] == role]
    table, attempted_count = _join_grades(first, second)
    difference = estimate_paired_difference(
        table["solved"], table["second_solved"], list(table["cluster"])
    )
    return Score(*difference, asked=attempted_count, graded=len(table))


def compare_kappa_all(first: pd.DataFrame, second: pd.DataFrame) -> Score:
    """Estimate `kappa_all` in `first` minus that in `second`, on the problems graded in both."""
    table = drop_singleton_archetypes(_join_grades(first, second)[0].dropna(subset="archetype"))
    difference = estimate_kappa_all_difference(table, table.assign(solved=table["second_solved"]))
    return Score(*difference, asked=len(table), graded=len(table))
