"""Graded attempts from replies in memory, without a backend or a run."""

from mathsim_utils import grade_replies
from mathsim_utils.backends.base import Request
from mathsim_utils.core.problems import Reply
from mathsim_utils.evaluate.solving.attempts import Attempt, assign_roles

VERDICTS = {True: "correct", False: "wrong", None: "ungraded"}


def build_verdict(is_correct, text=""):
    """Return a reply with a log's verdict. None is an empty verdict."""
    return Reply(text, None, verdict=VERDICTS[is_correct])


def build_boxed_reply(answer):
    """Return a complete reply with `answer` in a box."""
    return Reply(rf"\boxed{{{answer}}}", "stop")


def grade_dataset(split, samples_by_problem, solve_all=True):
    """Grade one list of replies for each problem of the split's dataset, in the dataset's order."""
    problems = split.dataset.problems
    has_verdicts = bool(samples_by_problem[0][0].verdict)
    roles = assign_roles(split, 0, problems if solve_all else (), has_verdicts)
    return grade_replies(
        [
            Attempt(problem, roles[problem], Request([], 1, sample=sample), reply)
            for problem, samples in zip(problems, samples_by_problem, strict=True)
            if problem in roles
            for sample, reply in enumerate(samples)
        ]
    )


def get_scores(result, experiment, method="model"):
    """Return the result's scores of one experiment and method, by metric."""
    return {s.metric: s for s in result.scores if (s.experiment, s.method) == (experiment, method)}
