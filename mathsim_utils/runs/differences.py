"""Paired differences between two stored runs, on the problems that both have a result for."""

import pandas as pd
from scipy.linalg import block_diag

from mathsim_utils.core.confidence_intervals import bootstrap, estimate_paired_difference
from mathsim_utils.evaluate.consistency.pairs import (
    CONTINGENCY_CELLS,
    build_pair_indicators,
    compute_kappa,
)
from mathsim_utils.evaluate.paired_differences import compare_accuracy, compare_kappa_all
from mathsim_utils.evaluate.results import Score
from mathsim_utils.runs.run import Run

DIFFERENCE_METRICS = ("accuracy", "kappa", "recall", "accuracy_all", "kappa_all")
# The stored ranks of each retriever: their table and column.
RANK_COLUMNS = {
    "model": ("ranks", "rank"),
    "sentence_embedder": ("ranks", "rank_sentence_embedder"),
    "probe": ("probe_ranks", "rank_probe"),
    "word_probe": ("probe_ranks", "rank_word_probe"),
}


def build_per_problem_table(run: Run) -> pd.DataFrame:
    """Build a table of the run's outcomes, indexed by the id of each test problem.

    The columns are `partner`, the fraction of replies `solved`, the partner's `frequency` rank and,
    for each retriever, whether it retrieved the partner. Values that were not measured are NaN.
    """
    columns: dict[str, pd.Series] = {}
    if (grades := run.get_table("grades")) is not None:
        tests = (
            grades[grades["role"] == "test"].astype({"is_correct": float}).groupby("id", sort=False)
        )
        columns = {"partner": tests["partner"].first(), "solved": tests["is_correct"].mean()}
    for retriever, (name, column) in RANK_COLUMNS.items():
        ranks = run.get_table(name)
        if ranks is not None and column in ranks:
            ranks = ranks.set_index("id")
            columns |= {
                "partner": ranks["partner"],
                retriever: (ranks[column] <= run.cutoff).astype(float),
            }
            if "rank_frequency" in ranks:  # it is equal where the archetypes are equally common
                columns["frequency"] = ranks["rank_frequency"]
    table = pd.DataFrame(columns).reindex(columns=["partner", "solved", "frequency", *RANK_COLUMNS])
    partners = table["partner"].astype(object)
    return table.assign(partner=partners.where(partners.notna(), table.index))


def compute_paired_difference(first: pd.DataFrame, second: pd.DataFrame, column: str) -> Score:
    """Estimate `first` minus `second` in one `column` of two per-problem tables."""
    shared_ids = first[column].dropna().index.intersection(second[column].dropna().index)
    difference = estimate_paired_difference(
        first.loc[shared_ids, column],
        second.loc[shared_ids, column],
        list(first.loc[shared_ids, "partner"]),
    )
    return Score(*difference, asked=max(len(first), len(second)), graded=len(shared_ids))


def _compute_kappa_difference(first: Run, second: Run) -> Score:
    """Estimate the difference in partner kappa, on the pairs that both runs graded."""
    first_pairs, second_pairs = first.get_table("pairs"), second.get_table("pairs")
    if first_pairs is None or second_pairs is None or first_pairs.empty or second_pairs.empty:
        return Score()
    # The bootstrap sums each column over an archetype, so the two runs' rows need not line up.
    first_pairs, second_pairs = (
        first_pairs[first_pairs["id"].isin(second_pairs["id"])],
        second_pairs[second_pairs["id"].isin(first_pairs["id"])],
    )
    difference = bootstrap(
        block_diag(build_pair_indicators(first_pairs), build_pair_indicators(second_pairs)),
        [*first_pairs["cluster"], *second_pairs["cluster"]],
        lambda sums: compute_kappa(sums[:4]) - compute_kappa(sums[4:]),
        block_diag(CONTINGENCY_CELLS, CONTINGENCY_CELLS),
    )
    asked = max(first.manifest.n_test, second.manifest.n_test)
    return Score(*difference, asked=asked, graded=first_pairs["id"].nunique())


def have_same_split(first: Run, second: Run) -> bool:
    """Return whether two runs have one split. `--limit` may shorten the test set of either."""
    return first.manifest.split_key[:-1] == second.manifest.split_key[:-1]


def compute_run_difference(first: Run, second: Run, metric: str) -> Score:
    """Estimate `first` minus `second` in one of the `DIFFERENCE_METRICS`.

    The score is undefined unless both runs have the metric. A metric over all problems needs the
    same dataset, and any other the same split.
    """
    is_same_dataset = first.manifest.dataset_digest == second.manifest.dataset_digest
    if not (is_same_dataset if metric.endswith("_all") else have_same_split(first, second)):
        return Score()
    if metric == "kappa":
        return _compute_kappa_difference(first, second)
    if metric == "recall":
        if None in (first.get_recall().value, second.get_recall().value):
            return Score()
        tables = build_per_problem_table(first), build_per_problem_table(second)
        return compute_paired_difference(*tables, "model")
    first_grades, second_grades = first.get_table("grades"), second.get_table("grades")
    if first_grades is None or second_grades is None:
        return Score()
    if metric == "kappa_all":
        kappas = [run.get_score("consistency", "model", metric).value for run in (first, second)]
        return Score() if None in kappas else compare_kappa_all(first_grades, second_grades)
    return compare_accuracy(first_grades, second_grades, "test" if metric == "accuracy" else None)


def compute_run_differences(first: Run, second: Run) -> dict[str, Score]:
    """Estimate `first` minus `second` in each of the `DIFFERENCE_METRICS` that is defined."""
    scores = {name: compute_run_difference(first, second, name) for name in DIFFERENCE_METRICS}
    return {metric: score for metric, score in scores.items() if score.value is not None}
