"""Accuracy by label, by a column of the user's table, and by the grader's tolerance."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from mathsim_utils.core.arithmetic import TOLERANCE
from mathsim_utils.core.confidence_intervals import Estimate
from mathsim_utils.core.errors import MathsimError, format_truncated_list
from mathsim_utils.core.problems import Dataset, Problem
from mathsim_utils.data.split import Split
from mathsim_utils.data.statistics import get_archetype_parts, get_column_value
from mathsim_utils.evaluate.clusters import assign_clusters, read_clusters
from mathsim_utils.evaluate.results import Result, Score, build_scores
from mathsim_utils.evaluate.solving.attempts import (
    Attempt,
    build_provenance,
    find_unparsed_problems,
    group_graded_attempts,
)
from mathsim_utils.evaluate.solving.problem_scores import (
    GradedProblems,
    estimate_accuracy,
    find_modal_answer,
    make_constant_scorer,
    make_tolerance_scorer,
)

TOLERANCES = (TOLERANCE, 1e-4, 1e-3, 1e-2, 0.1)
MAX_LABELS = 20
MAX_COLUMN_VALUES = 1_000
BLANK_VALUE = "(blank)"


def list_reported_problems(attempts: Sequence[Attempt], split: Split) -> list[Problem]:
    """Return the problems behind `accuracy_all`, including those that could not be graded.

    A problem whose gold cannot be parsed has no attempt. All such problems are included if every
    other problem was attempted, and otherwise those among the test problems and their partners.
    """
    problems, reported_ids = split.dataset.problems, {a.problem.id for a in attempts}
    unparsed_ids = {problem.id for problem in find_unparsed_problems(problems, attempts)}
    if len(reported_ids | unparsed_ids) < len(problems):
        unparsed_ids &= {p.id for p in (*split.queries, *split.problems(split.partners))}
    reported_ids |= unparsed_ids
    return [problem for problem in problems if problem.id in reported_ids]


def _select_graded(problems: Iterable[Problem], graded: GradedProblems) -> GradedProblems:
    return {problem: graded[problem] for problem in problems if problem in graded}


def score_labels(
    problems: Sequence[Problem],
    graded: GradedProblems,
    clusters: Mapping[str, str],
    guess: str | None,
) -> list[Score]:
    """Score the model and the constant `guess` on each of the most frequent labels."""
    problems_by_label = defaultdict(list)
    for problem in problems:
        for label in get_archetype_parts(problem):
            problems_by_label[label].append(problem)
    scores = []
    for label in sorted(problems_by_label, key=lambda x: -len(problems_by_label[x]))[:MAX_LABELS]:
        members = problems_by_label[label]
        subset = _select_graded(members, graded)
        estimates = {"accuracy": estimate_accuracy(subset, clusters)}
        if guess is not None:
            scorer = make_constant_scorer(guess)
            estimates["constant_guess"] = estimate_accuracy(subset, clusters, scorer)
        scores += build_scores("accuracy_by_label", {label: estimates}, len(members), len(subset))
    return scores


def _group_by_column(problems: Iterable[Problem], column: str) -> dict[str, list[Problem]]:
    """Group the problems by their value in `column`, with shorter numerals first."""
    groups = defaultdict(list)
    for problem in problems:
        groups[get_column_value(problem, column) or BLANK_VALUE].append(problem)
    order = sorted(groups, key=lambda value: (len(value) if value.isdigit() else 0, value))
    return {value: groups[value] for value in order}


def validate_group_columns(dataset: Dataset, columns: Sequence[str]) -> None:
    """Raise an error unless each of `columns` has between 1 and `MAX_COLUMN_VALUES` values."""
    for column in columns:
        values = {get_column_value(problem, column) for problem in dataset.problems} - {""}
        if not values:
            names = dict.fromkeys(name for p in dataset.problems for name in p.extra_columns)
            hint = f"; its other columns are {format_truncated_list(names)}" if names else ""
            raise MathsimError(f"--group-by: {dataset.name} has no column {column!r}{hint}")
        if len(values) > MAX_COLUMN_VALUES:
            raise MathsimError(
                f"--group-by: the column {column!r} has {len(values):,} distinct values, "
                f"and the limit is {MAX_COLUMN_VALUES:,}"
            )


def score_accuracy_by(attempts: Sequence[Attempt], split: Split, columns: Sequence[str]) -> Result:
    """Measure the accuracy for each value of each column, over all graded problems.

    Args:
        attempts: The result of `grade_replies`.
        split: A split of the dataset that has the columns.
        columns: Names of columns in the dataset's table. Empty cells form the value "(blank)".

    Returns:
        The result `accuracy_by`. A score's method is the column, and its metric is the value.

    Raises:
        MathsimError: If a column is missing or has over 1,000 values, if no attempt is graded, or
            if the attempts are not from the split's dataset.
    """
    provenance = build_provenance(attempts, split)
    validate_group_columns(split.dataset, columns)
    problems, clusters = list_reported_problems(attempts, split), assign_clusters(split.dataset)
    graded, scores = group_graded_attempts(attempts), []
    counts: dict[str, dict[str, dict[str, int]]] = {column: {} for column in columns}
    for column in counts:
        for value, members in _group_by_column(problems, column).items():
            subset = _select_graded(members, graded)
            estimates = {column: {value: estimate_accuracy(subset, clusters)}}
            scores += build_scores("accuracy_by", estimates, len(members), len(subset))
            counts[column][value] = {"n": len(subset)}
    return Result(name="accuracy_by", scores=scores, metadata={"accuracy_by": counts}, **provenance)


def estimate_accuracy_by_tolerance(
    attempts: Sequence[Attempt], grades: pd.DataFrame
) -> dict[str, dict[float, Estimate]]:
    """Estimate the accuracy of the `solver` and the `constant_guess` at each of `TOLERANCES`.

    `grades` is the stored table of the same attempts, which holds their clusters.
    """
    graded, clusters = group_graded_attempts(attempts), read_clusters(grades).to_dict()
    scorers = {"solver": {t: make_tolerance_scorer(t) for t in TOLERANCES}}
    if (guess := find_modal_answer(attempts)) is not None:
        scorers["constant_guess"] = {t: make_constant_scorer(guess, t) for t in TOLERANCES}
    return {
        method: {t: estimate_accuracy(graded, clusters, scorer) for t, scorer in curve.items()}
        for method, curve in scorers.items()
    }
