"""A problem's score from its graded samples, and the mean of that score over problems."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from mathsim_utils.core.arithmetic import TOLERANCE, Number, parse_number
from mathsim_utils.core.confidence_intervals import Estimate, estimate_rate
from mathsim_utils.core.problems import Problem
from mathsim_utils.evaluate.solving.attempts import Attempt, format_gold
from mathsim_utils.grading.grader import is_gradable
from mathsim_utils.grading.voting import group_equal_answers

# Maps the graded samples of one problem to its score, between 0 and 1.
Scorer = Callable[[Sequence[Attempt]], float]
GradedProblems = Mapping[Problem, Sequence[Attempt]]


def score_mean_correct(samples: Sequence[Attempt]) -> float:
    """Return the fraction of the samples that are correct."""
    return sum(bool(attempt.is_correct) for attempt in samples) / len(samples)


def score_any_correct(samples: Sequence[Attempt]) -> float:
    """Return 1 if any sample is correct, and otherwise 0."""
    return float(any(attempt.is_correct for attempt in samples))


def score_majority_vote(samples: Sequence[Attempt]) -> float:
    """Return the probability that the modal answer is correct, with ties broken at random."""
    if len({attempt.is_correct for attempt in samples}) == 1:
        return score_mean_correct(samples)
    tallies = group_equal_answers([attempt.grade for attempt in samples if attempt.grade])
    top_count = max(map(len, tallies), default=0)
    winners = [grade for tally in tallies if len(tally) == top_count for grade in tally]
    return float(np.mean([grade.is_correct for grade in winners])) if winners else 0.0


def make_constant_scorer(answer: str, tolerance: float = TOLERANCE) -> Scorer:
    """Return the scorer of the baseline that gives `answer` to every problem.

    Plain numbers are compared by value, and other answers by their text without whitespace.
    """
    number, text = parse_number(answer), "".join(answer.split())

    def score_guess(samples: Sequence[Attempt]) -> float:
        gold = samples[0].gold
        if number and gold is not None:
            return float(Number(number.value).matches(gold, tolerance))
        return float(text == "".join(samples[0].problem.answer.split()))

    return score_guess


def make_tolerance_scorer(tolerance: float) -> Scorer:
    """Return a scorer that also accepts a number within the relative `tolerance` of the gold."""

    def is_accepted(attempt: Attempt) -> bool:
        number = attempt.grade.number if attempt.grade else None
        if attempt.is_correct or not number or attempt.gold is None:
            return bool(attempt.is_correct)
        return number.matches(attempt.gold, tolerance)

    return lambda samples: float(np.mean([is_accepted(attempt) for attempt in samples]))


def find_modal_answer(attempts: Sequence[Attempt]) -> str | None:
    """Return the most frequent gold answer, or None if no gold can be parsed.

    This is the best constant guess. As a baseline, it may see the answers that it is scored on.
    """
    counts: Counter[str] = Counter()
    for answer, count in Counter(attempt.problem.answer for attempt in attempts).items():
        if is_gradable(answer):
            number = parse_number(answer)
            counts[format_gold(number.value if number else None, answer)] += count
    return counts.most_common(1)[0][0] if counts else None


def estimate_accuracy(
    graded: GradedProblems, clusters: Mapping[str, str], scorer: Scorer = score_mean_correct
) -> Estimate:
    """Estimate the mean score, with equal weight for each problem. `clusters` is by problem id."""
    scores = [scorer(samples) for samples in graded.values()]
    return estimate_rate(scores, [clusters[problem.id] for problem in graded])
