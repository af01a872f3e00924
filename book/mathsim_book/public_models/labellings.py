"""How far the kappa of one archetype depends on the labelling of GSM8K."""

from contextlib import suppress
from pathlib import Path

import pandas as pd

from mathsim_utils.core.confidence_intervals import Estimate, compute_wilson_interval, estimate_rate
from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.problems import Dataset
from mathsim_utils.data.tables.read_table import read_table
from mathsim_utils.evaluate.results import Score, build_scores
from mathsim_utils.symbolic.equations import parse_calculation

from .kappa import resample_within_labels, select_shared_labels
from .resampling import estimate_average, resample_model_weights

# The model-made check of the labels in docs/data.md.
SAME_CALCULATION_COUNT, CHECKED_PAIR_COUNT = 37, 60


def read_second_labels(path: Path, dataset: Dataset) -> pd.Series:
    """Return the archetype of each `expression` in the table at `path`, indexed by `id`.

    As with `--columns equation=`, an expression that does not give the gold answer has no label.
    """
    labels = {}
    for row in read_table(path, ["id", "expression"]).rows:
        if not (problem := dataset.by_id.get(row.get_text("id"))):
            raise MathsimError(
                f"{row.location}: id {row.get_text('id')!r} is not in {dataset.name}"
            )
        with suppress(MathsimError):
            expression = parse_calculation(row.get_text("expression"), problem.text, problem.answer)
            labels[problem.id] = expression.masked
    return pd.Series(labels)


def _join_labels(first: pd.Series, second: pd.Series) -> pd.Series:
    """Return labels that are equal for two problems only if both labellings pair them."""
    return (first + " | " + second.reindex(first.index)).dropna()


def score_labellings(
    verdicts: pd.DataFrame, families: pd.Series, archetypes: pd.Series, second_labels: pd.Series
) -> list[Score]:
    """Score the average model's kappa by the second labelling, and on the pairs that both give."""
    weights, scores = resample_model_weights(families), []
    labellings = {"second": second_labels, "both": _join_labels(archetypes, second_labels)}
    for name, all_labels in labellings.items():
        labels = select_shared_labels(all_labels)
        kappa = estimate_average(weights, resample_within_labels(verdicts, labels).kappa)
        scores += build_scores("labellings", {name: {"kappa": kappa}}, len(labels))
    return scores


def score_label_precision(
    archetypes: pd.Series, second_labels: pd.Series, kappa: Score
) -> list[Score]:
    """Score how many of our pairs each check confirms, and the `kappa` that those pairs could have.

    If the unconfirmed pairs have a kappa of zero, the others have `kappa` divided by their
    fraction. Its interval divides the bounds crosswise, so it is conservative.
    """
    labels = select_shared_labels(archetypes[archetypes.index.isin(second_labels.index)])
    peer_counts, confirmed_counts = (
        series.groupby(series).transform("size") - 1
        for series in (labels, _join_labels(labels, second_labels))
    )
    checked_rate = SAME_CALCULATION_COUNT / CHECKED_PAIR_COUNT
    checks = {
        "second": (estimate_rate(confirmed_counts / peer_counts, list(labels)), len(labels)),
        "model_check": (
            Estimate(checked_rate, *compute_wilson_interval(checked_rate, CHECKED_PAIR_COUNT)),
            2 * CHECKED_PAIR_COUNT,
        ),
    }
    scores = []
    for name, (precision, problem_count) in checks.items():
        corrected = Estimate(
            kappa.value / precision.value,
            min(kappa.low / precision.high, kappa.low / precision.low),
            kappa.high / precision.low,
        )
        scores += build_scores("labellings", {name: {"confirmed_pairs": precision}}, problem_count)
        scores += build_scores("labellings", {name: {"kappa_corrected": corrected}}, kappa.graded)
    return scores
