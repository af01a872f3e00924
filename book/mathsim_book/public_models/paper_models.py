"""Paired differences between the runs of the paper's models on GSM8K."""

import pandas as pd

from mathsim_utils.core.confidence_intervals import estimate_paired_difference
from mathsim_utils.evaluate.paired_differences import (
    compare_accuracy,
    compare_kappa_all,
    summarize_grades,
)
from mathsim_utils.evaluate.results import Score, build_scores
from mathsim_utils.runs.run import Run

from .kappa import resample_within_labels, select_shared_labels
from .resampling import summarize_resamples


def score_run_difference(first: Run, second: Run) -> list[Score]:
    """Score `first` minus `second`, in accuracy and in both measures of consistency.

    Both runs must have one reply to every problem, and the same split.
    """
    experiment, method = "model_minus", second.label
    grades = [run.get_table("grades") for run in (first, second)]
    scores = [
        score._replace(experiment=experiment, method=method, metric=metric)
        for metric, score in [
            ("accuracy_all", compare_accuracy(*grades)),
            ("kappa_all", compare_kappa_all(*grades)),
        ]
    ]

    outcomes = [summarize_grades(table) for table in grades]
    archetypes = select_shared_labels(outcomes[0]["archetype"].dropna())
    verdicts = pd.DataFrame({"first": outcomes[0]["solved"], "second": outcomes[1]["solved"]})
    rates = resample_within_labels(verdicts, archetypes)
    estimates = {
        metric: summarize_resamples(values[:, 0] - values[:, 1])
        for metric, values in [
            ("disagreement_within", rates.observed),
            ("disagreement_between", rates.chance),
        ]
    }
    scores += build_scores(experiment, {method: estimates}, len(archetypes))

    pairs = first.get_table("pairs")
    is_inconsistent = (
        verdicts.loc[pairs["id"]].to_numpy() != verdicts.loc[pairs["partner"]].to_numpy()
    )
    inconsistency = estimate_paired_difference(*is_inconsistent.T, list(pairs["cluster"]))
    return scores + build_scores(experiment, {method: {"inconsistency": inconsistency}}, len(pairs))
