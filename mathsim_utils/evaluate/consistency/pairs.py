"""The consistency experiment, and the paper's statistic on pairs of a problem and its partner."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mathsim_utils.core.confidence_intervals import Estimate, bootstrap, estimate_rate
from mathsim_utils.core.problems import Dataset, Problem
from mathsim_utils.data.split import Split
from mathsim_utils.evaluate.clusters import assign_clusters
from mathsim_utils.evaluate.consistency.all_pairs_kappa import count_pairs, estimate_kappa_all
from mathsim_utils.evaluate.consistency.disagreement import (
    build_archetype_table,
    build_outcome_table,
    drop_singleton_archetypes,
    estimate_disagreement,
)
from mathsim_utils.evaluate.results import Result, Score, build_scores
from mathsim_utils.evaluate.solving.attempts import (
    Attempt,
    build_provenance,
    get_partner_ids,
    group_graded_attempts,
)
from mathsim_utils.evaluate.solving.paraphrases import draw_paraphrases
from mathsim_utils.evaluate.solving.problem_scores import score_mean_correct

PAIR_COLUMNS = ["id", "partner", "cluster", "solved", "partner_solved"]
# The `build_pair_indicators` of one pair from each cell of the 2x2 table.
CONTINGENCY_CELLS = np.array([[1, 1, 1, 1], [0, 0, 1, 1], [0, 1, 0, 1], [0, 1, 1, 0]])


def build_pair_table(
    pairs: Iterable[tuple[Problem, Problem]], attempts: Sequence[Attempt], split: Split
) -> pd.DataFrame:
    """Build one row for each pair and sample in which both problems are graded.

    `cluster` is the id of the archetype's KB problem or, without one, of the group of variants.
    """
    verdicts = {(a.problem.id, a.sample): a.is_correct for a in attempts if a.grade}
    partner_ids, samples = get_partner_ids(split), sorted({a.sample for a in attempts})
    rows = []
    for first, second in pairs:
        cluster = partner_ids.get(first.id) or split.dataset.get_group_id(first)
        for sample in samples:
            outcomes = verdicts.get((first.id, sample)), verdicts.get((second.id, sample))
            if None not in outcomes:
                rows.append((first.id, second.id, cluster, *outcomes, sample))
    table = pd.DataFrame(rows, columns=[*PAIR_COLUMNS, "sample"])
    table = table.astype({"solved": bool, "partner_solved": bool})
    return table if len(samples) > 1 else table[PAIR_COLUMNS]


def build_pair_indicators(pairs: pd.DataFrame) -> list[np.ndarray]:
    """Return four columns: ones, first solved, second solved, and exactly one solved."""
    first, second = pairs["solved"].to_numpy(), pairs["partner_solved"].to_numpy()
    return [np.ones(len(pairs)), first, second, first != second]


def compute_chance_inconsistency(sums: np.ndarray) -> np.ndarray:
    """Return the inconsistency of independent errors, from the sums of the pair indicators."""
    test, partner = sums[1] / sums[0], sums[2] / sums[0]
    return test * (1 - partner) + partner * (1 - test)


def compute_kappa(sums: np.ndarray) -> np.ndarray:
    """Return Cohen's kappa, from the sums of the pair indicators.

    It is NaN where one side is constant, because the formula then gives 0 for any model.
    """
    varies = (sums[1:3] > 0).all(axis=0) & (sums[1:3] < sums[0]).all(axis=0)
    return np.where(varies, 1 - sums[3] / sums[0] / compute_chance_inconsistency(sums), np.nan)


def estimate_consistency(pairs: pd.DataFrame) -> dict[str, Estimate]:
    """Estimate the inconsistency, its chance level and kappa from a `build_pair_table`."""
    columns, clusters = build_pair_indicators(pairs), list(pairs["cluster"])
    return {
        "inconsistency": estimate_rate(columns[3], clusters, problem_count=pairs["id"].nunique()),
        "inconsistency_chance": bootstrap(
            columns, clusters, compute_chance_inconsistency, CONTINGENCY_CELLS
        ),
        "kappa": bootstrap(columns, clusters, compute_kappa, CONTINGENCY_CELLS),
    }


def _build_all_pairs_table(attempts: Sequence[Attempt], dataset: Dataset) -> pd.DataFrame:
    """Build the table of `estimate_kappa_all`. Without labels, groups of variants are used."""
    clusters = assign_clusters(dataset)
    rows = [
        (
            problem.archetype if dataset.has_labels else dataset.get_group_id(problem),
            score_mean_correct(samples),
            clusters[problem.id],
        )
        for problem, samples in group_graded_attempts(attempts).items()
        if problem.is_labelled or not dataset.has_labels
    ]
    return drop_singleton_archetypes(pd.DataFrame(rows, columns=["archetype", "solved", "cluster"]))


def _score_variant_pairs(pairs: pd.DataFrame, dataset: Dataset) -> list[Score]:
    """Score the pairs of a variant and its original, separately for each variation."""
    scores = []
    variations = [dataset.by_id[problem_id].variation for problem_id in pairs["id"]]
    for variation, rows in pairs.groupby(pd.Series(variations, index=pairs.index, dtype=object)):
        estimates = {variation: estimate_consistency(rows)}
        scores += build_scores("variant_pairs", estimates, rows["id"].nunique())
    return scores


def score_consistency(attempts: Sequence[Attempt], split: Split, retellings: int = 100) -> Result:
    """Measure how often exactly one of two related problems is solved, beside the chance level.

    `kappa` pairs each test problem with its partner, and `kappa_all` uses all pairs of graded
    problems with one archetype. A test problem is also paired with paraphrases that change only its
    story or only its numbers, and a tested variant with its original. In a dataset without labels,
    the original is the partner and a group of variants counts as an archetype.

    Args:
        attempts: The result of `grade_replies`, including the attempts at the partners.
        split: The split that defines the test problems and their partners.
        retellings: The maximum number of additional problems that the paraphrases may need.

    Returns:
        The result `consistency`, which is marked as skipped if no pair is graded.

    Raises:
        MathsimError: If no attempt is graded, or the attempts are not from the split's dataset.
    """
    provenance, dataset = build_provenance(attempts, split), split.dataset
    by_id = dataset.by_id
    with_original = [(p, by_id[p.variant_of]) for p in split.queries if p.variant_of in by_id]
    with_partner = list(zip(split.queries, split.problems(split.partners), strict=False))
    variant_pairs = build_pair_table(with_original, attempts, split)
    pairs = build_pair_table(with_partner, attempts, split) if with_partner else variant_pairs
    all_pairs = _build_all_pairs_table(attempts, dataset)
    if pairs.empty and all_pairs.empty:
        return Result(name="consistency", skipped="no test problem and its partner are both graded")

    estimates = {"model": estimate_consistency(pairs)}
    pair_count = len(with_partner or with_original)
    scores = build_scores("consistency", estimates, pair_count, pairs["id"].nunique())
    scores += build_scores("consistency", {"model": estimate_kappa_all(all_pairs)}, len(all_pairs))
    scores += _score_variant_pairs(variant_pairs, dataset)
    metadata: dict[str, Any] = {"n_pairs": len(pairs), "n_pairs_all": count_pairs(all_pairs)}
    tables = {"pairs": pairs}
    if not with_partner:
        return Result(
            name="consistency", scores=scores, metadata=metadata, tables=tables, **provenance
        )

    outcomes = build_outcome_table(attempts)
    rates, archetypes = estimate_disagreement(outcomes), build_archetype_table(outcomes)
    estimates = {"model": {name: rate for name, rate in rates.items() if rate}}
    scores += build_scores("disagreement", estimates, len(all_pairs))
    metadata["disagreement"] = dict.fromkeys(rates)
    metadata["weak_archetypes"] = list(archetypes.loc[archetypes["is_weak"], "archetype"])
    tables["archetypes"] = archetypes

    groups = draw_paraphrases(split, retellings)
    pairs_by_change = {
        "another_story": [(group.original, group.paraphrase) for group in groups],
        "other_numbers": [(group.original, group.renumbered) for group in groups],
    }
    changes = {name: build_pair_table(p, attempts, split) for name, p in pairs_by_change.items()}
    if all(map(len, changes.values())):
        metadata["retellings"] = {"pairs": changes["another_story"]["id"].nunique()}
        for change, rows in changes.items():
            estimates = {change: estimate_consistency(rows)}
            scores += build_scores("paraphrases", estimates, len(groups), rows["id"].nunique())
    return Result(name="consistency", scores=scores, metadata=metadata, tables=tables, **provenance)
