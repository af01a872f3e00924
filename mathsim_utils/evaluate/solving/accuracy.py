"""The solving experiment: accuracy on the test problems and on all graded problems."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from mathsim_utils.core import cache
from mathsim_utils.core.confidence_intervals import (
    Estimate,
    estimate_paired_difference,
    estimate_rate,
)
from mathsim_utils.core.problems import UNGRADED_FINISH_REASONS
from mathsim_utils.data.split import Split
from mathsim_utils.evaluate.clusters import assign_clusters
from mathsim_utils.evaluate.results import Result, Score, build_scores
from mathsim_utils.evaluate.solving.attempts import (
    EMPTY_VERDICT,
    Attempt,
    build_attempt_tables,
    build_provenance,
    find_unparsed_problems,
    group_graded_attempts,
)
from mathsim_utils.evaluate.solving.breakdowns import list_reported_problems, score_labels
from mathsim_utils.evaluate.solving.problem_scores import (
    GradedProblems,
    estimate_accuracy,
    find_modal_answer,
    make_constant_scorer,
    score_any_correct,
    score_majority_vote,
    score_mean_correct,
)
from mathsim_utils.grading.grader import OUTCOMES


def select_test_attempts(attempts: Sequence[Attempt]) -> list[Attempt]:
    """Return the attempts whose role is "test"."""
    return [attempt for attempt in attempts if attempt.role == "test"]


def _compare_with_guess(
    graded: GradedProblems, clusters: Mapping[str, str], guess: str | None, suffix: str = ""
) -> dict[str, dict[str, Estimate]]:
    """Estimate the accuracy of the model and of `guess`, and their paired difference.

    `suffix` is appended to the names of the metrics.
    """
    solved = [score_mean_correct(samples) for samples in graded.values()]
    cluster_ids = [clusters[problem.id] for problem in graded]
    baseline = difference = Estimate()
    if guess is not None:
        guessed = list(map(make_constant_scorer(guess), graded.values()))
        baseline = estimate_rate(guessed, cluster_ids)
        difference = estimate_paired_difference(solved, guessed, cluster_ids)
    accuracy = estimate_rate(solved, cluster_ids)
    return {
        "model": {f"accuracy{suffix}": accuracy, f"minus_guess{suffix}": difference},
        "constant_guess": {f"accuracy{suffix}": baseline},
    }


def _estimate_sample_metrics(
    graded: GradedProblems, clusters: Mapping[str, str], sample_count: int
) -> dict[str, Estimate]:
    """Estimate `pass_at_n` and `majority`. A vote needs the answers, which verdicts lack."""
    has_answers = all(
        attempt.grader_outcome
        for samples in graded.values()
        for attempt in samples
        if attempt.reply.verdict == "correct"
    )
    majority = Estimate()
    if has_answers or sample_count == 1:
        majority = estimate_accuracy(graded, clusters, score_majority_vote)
    pass_at_n = estimate_accuracy(graded, clusters, score_any_correct)
    return {"pass_at_n": pass_at_n, "majority": majority}


def _is_grader_in_agreement(attempt: Attempt) -> bool:
    return (attempt.grader_outcome == "correct") == attempt.is_correct


def _score_grader_agreement(
    compared: Sequence[Attempt], clusters: Mapping[str, str], problem_count: int
) -> list[Score]:
    """Score how often our grader agrees with the log's verdict, with equal weight a problem."""
    graded = group_graded_attempts(compared)
    agreement = estimate_accuracy(
        graded, clusters, lambda samples: sum(map(_is_grader_in_agreement, samples)) / len(samples)
    )
    estimates = {"model": {"grader_agreement": agreement}}
    return build_scores("solving", estimates, problem_count, len(graded))


def _build_disagreement_table(compared: Sequence[Attempt]) -> pd.DataFrame:
    """List the replies on which our grader and the log's verdict differ."""
    rows = [
        (
            attempt.problem.id,
            attempt.sample,
            attempt.reply.verdict,
            attempt.grader_outcome,
            attempt.problem.answer,
            attempt.grade and attempt.grade.extracted,
        )
        for attempt in compared
        if not _is_grader_in_agreement(attempt)
    ]
    columns = ["id", "sample", "log_verdict", "outcome", "gold", "extracted"]
    return pd.DataFrame(rows, columns=columns, dtype=object)


def _count_outcomes(attempts: Sequence[Attempt], split: Split) -> dict[str, Any]:
    """Return the counts under `solving` in summary.json."""
    tests = select_test_attempts(attempts)
    outcomes = Counter(attempt.outcome for attempt in tests)
    has_verdicts = any(attempt.reply.verdict for attempt in attempts)
    names = [*OUTCOMES, *UNGRADED_FINISH_REASONS, *([EMPTY_VERDICT] if has_verdicts else [])]
    parsed_grades = [a.grade for a in tests if a.grade and (a.grader_outcome or not has_verdicts)]
    return {
        "outcomes": {name: outcomes[name] for name in names},
        "finishes": dict(Counter(attempt.reply.finish or "unknown" for attempt in tests)),
        "not_numeric": len(find_unparsed_problems(split.queries, attempts)),
        "not_numeric_all": len(find_unparsed_problems(split.dataset.problems, attempts)),
        "no_value": sum(not grade.number and not grade.expression for grade in parsed_grades),
        "invalid_programs": sum(attempt.is_invalid_program for attempt in tests),
        "grader": cache.VERSIONS["grade"],
        "verdicts": "log" if has_verdicts else "grader",
        "empty_verdicts": sum(attempt.reply.verdict == EMPTY_VERDICT for attempt in attempts),
    }


def score_solving(attempts: Sequence[Attempt], split: Split) -> Result:
    """Measure the accuracy beside that of the best constant guess.

    `accuracy` is over the test problems. `accuracy_all` and the accuracy by label are over all
    graded problems. Each score's `asked` also counts the problems whose gold cannot be parsed.

    Args:
        attempts: The result of `grade_replies`.
        split: The split that defines the test problems.

    Returns:
        The result `solving` or, for attempts with forced answers, the result `forced`.

    Raises:
        MathsimError: If no attempt is graded, or the attempts are not from the split's dataset.
    """
    provenance, clusters = build_provenance(attempts, split), assign_clusters(split.dataset)
    tests, test_count = select_test_attempts(attempts), len(split.test)
    graded_tests = group_graded_attempts(tests)
    if attempts[0].is_forced:
        estimates = {"model": {"accuracy_forced": estimate_accuracy(graded_tests, clusters)}}
        endings = build_attempt_tables([a for a in tests if a.request.prefill], split)["replies"]
        scores = build_scores("solving", estimates, test_count, len(graded_tests))
        return Result(name="forced", scores=scores, tables={"forced": endings}, **provenance)

    guess, half = find_modal_answer(tests), Estimate()
    if guess is not None:
        half = estimate_accuracy(graded_tests, clusters, make_constant_scorer("1/2"))
    estimates = _compare_with_guess(graded_tests, clusters, guess)
    estimates["always_half"] = {"accuracy": half}
    scores = build_scores("solving", estimates, test_count, len(graded_tests))

    # A problem with an ungraded sample would bias pass@n and the majority vote downwards.
    sample_count = 1 + max(attempt.sample for attempt in attempts)
    complete = {p: samples for p, samples in graded_tests.items() if len(samples) == sample_count}
    estimates = {"model": _estimate_sample_metrics(complete, clusters, sample_count)}
    scores += build_scores("solving", estimates, test_count, len(complete))

    problems, graded = list_reported_problems(attempts, split), group_graded_attempts(attempts)
    guess_all = find_modal_answer(attempts)
    estimates = _compare_with_guess(graded, clusters, guess_all, "_all")
    scores += build_scores("solving", estimates, len(problems), len(graded))
    scores += score_labels(problems, graded, clusters, guess_all)

    tables = build_attempt_tables(attempts, split)
    if compared := [attempt for attempt in attempts if attempt.grader_outcome]:
        scores += _score_grader_agreement(compared, clusters, len(problems))
        tables["grader_disagreements"] = _build_disagreement_table(compared)

    solving = {
        "guess": guess,
        "guess_all": guess_all,
        "graded": len(graded_tests),
        "n_problems": len(split.dataset.problems),
    }
    metadata = {
        "n_graded": len(graded_tests),
        "n_graded_all": len(graded),
        "solving": solving | _count_outcomes(attempts, split),
        "samples": {"n": sample_count, "n_complete": len(complete)},
    }
    return Result(name="solving", scores=scores, metadata=metadata, tables=tables, **provenance)
