"""The accuracy for each variation, and its paired difference from that on the originals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mathsim_utils.core.confidence_intervals import estimate_paired_difference, estimate_rate
from mathsim_utils.core.problems import ORIGINAL
from mathsim_utils.data.split import Split
from mathsim_utils.evaluate.results import Result, build_scores
from mathsim_utils.evaluate.solving.attempts import (
    Attempt,
    build_provenance,
    find_unparsed_problems,
    group_graded_attempts,
)
from mathsim_utils.evaluate.solving.problem_scores import score_mean_correct

OUTCOME_COLUMNS = ["id", "variation", "original", "cluster", "solved", "original_solved"]


def _summarize_instance_sets(graded: pd.DataFrame) -> dict[str, Any] | None:
    """Summarize the accuracies of GSM-Symbolic's sets. Set n has instance n of every template."""
    accuracies = graded.groupby("instance")["solved"].mean()
    if len(accuracies) < 2:
        return None
    return {"n": len(accuracies)} | accuracies.agg(["mean", "std", "min", "max"]).to_dict()


def score_variants(attempts: Sequence[Attempt], split: Split) -> Result:
    """Measure the accuracy for each variation, and its paired difference from the originals.

    The intervals resample originals together with their variants.

    Args:
        attempts: The result of `grade_replies`, at variants and at their originals.
        split: A split of a dataset with variants.

    Returns:
        The result `variants`. Its table `variant_outcomes` has one row for each graded problem,
        with the fraction of its samples that is `solved` and the same for its original.

    Raises:
        MathsimError: If no attempt is graded, or the attempts are not from the split's dataset.
    """
    provenance, dataset = build_provenance(attempts, split), split.dataset
    solved = {p.id: score_mean_correct(s) for p, s in group_graded_attempts(attempts).items()}
    problems = dict.fromkeys([*split.queries, *(attempt.problem for attempt in attempts)])
    unparsed_ids = {problem.id for problem in find_unparsed_problems(problems, attempts)}
    table = pd.DataFrame(
        {
            "id": problem.id,
            "variation": problem.variation if problem.variant_of else ORIGINAL,
            "original": problem.variant_of or problem.id,
            "cluster": dataset.get_group_id(problem),
            "solved": solved.get(problem.id, np.nan),
            "original_solved": solved.get(problem.variant_of or problem.id, np.nan),
            "instance": problem.extra_columns.get("instance") if problem.variant_of else None,
            "is_unparsed": problem.id in unparsed_ids,
        }
        for problem in problems
    )
    scores, counts = [], {}
    for variation in dict.fromkeys([ORIGINAL, *sorted(set(table["variation"]))]):
        rows = table[table["variation"] == variation]
        graded = rows.dropna(subset="solved")
        estimates = {"accuracy": estimate_rate(graded["solved"], list(graded["cluster"]))}
        scores += build_scores("variants", {variation: estimates}, len(rows), len(graded))
        counts[variation] = {"n": len(graded), "not_numeric": int(rows["is_unparsed"].sum())}
        if variation != ORIGINAL:
            paired = graded.dropna(subset="original_solved")
            difference = estimate_paired_difference(
                paired["solved"], paired["original_solved"], list(paired["cluster"])
            )
            estimates = {"minus_original": difference}
            scores += build_scores("variants", {variation: estimates}, len(rows), len(paired))
    graded = table.dropna(subset="solved").reset_index(drop=True)
    metadata = {"variants": counts, "instance_sets": _summarize_instance_sets(graded)}
    tables = {"variant_outcomes": graded[OUTCOME_COLUMNS]}
    return Result(name="variants", scores=scores, metadata=metadata, tables=tables, **provenance)
