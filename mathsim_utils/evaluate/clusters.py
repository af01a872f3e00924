"""The clusters that the bootstrap resamples for an accuracy or an all-pairs kappa."""

import pandas as pd

from mathsim_utils.core.problems import Dataset

# With fewer archetypes, a cluster bootstrap undercovers and the labels are usually a complete
# taxonomy, such as MATH's seven subjects, and not a sample.
MIN_RESAMPLED_ARCHETYPES = 30
CLUSTER_COLUMN = "bootstrap_cluster"


def assign_clusters(dataset: Dataset) -> dict[str, str]:
    """Map each problem's id to the id of its cluster.

    The cluster is the archetype if the dataset has at least `MIN_RESAMPLED_ARCHETYPES`. Otherwise
    it is the problem together with its variants. The rule depends on the dataset alone, so it is
    the same for every model, split and subset.
    """
    clusters = {problem.id: dataset.get_group_id(problem) for problem in dataset.problems}
    if len(dataset.by_archetype) >= MIN_RESAMPLED_ARCHETYPES:
        for indices in dataset.by_archetype.values():
            ids = [dataset.problems[index].id for index in indices]
            clusters |= dict.fromkeys(ids, ids[0])
    return clusters


def read_clusters(grades: pd.DataFrame) -> pd.Series:
    """Return the cluster of each problem in a stored table of grades, indexed by id.

    Rows that were stored without a cluster fall back to the partner, and then to the problem.
    """
    candidates = grades.reindex(columns=[CLUSTER_COLUMN, "partner"]).astype(object)
    candidates = candidates.groupby(grades["id"], sort=False).first()
    clusters = candidates[CLUSTER_COLUMN]
    clusters = clusters.where(clusters.notna(), candidates["partner"])
    return clusters.where(clusters.notna(), clusters.index)
