"""The problems that a run solves, their graded attempts, and the tables that store them."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import pandas as pd

from mathsim_utils.backends.base import Request
from mathsim_utils.core import cache
from mathsim_utils.core.errors import MathsimError, format_truncated_list
from mathsim_utils.core.problems import UNGRADED_FINISH_REASONS, Problem, Reply
from mathsim_utils.data.split import Split
from mathsim_utils.evaluate.clusters import CLUSTER_COLUMN, assign_clusters
from mathsim_utils.evaluate.solving.paraphrases import draw_paraphrases
from mathsim_utils.evaluate.solving.program_grading import grade_programs
from mathsim_utils.grading.grader import Grade, GradingInput, grade_batch, is_gradable
from mathsim_utils.symbolic.audit import get_gold_values

logger = logging.getLogger(__name__)

REPLY_COLUMNS = ["response", "finish", "tokens", "reasoning", "request"]
EMPTY_VERDICT = "ungraded"


@dataclass(frozen=True)
class Attempt:
    """One reply to one problem. `grade_replies` sets the fields from `gold` on."""

    problem: Problem
    role: str  # test, kb, retelling (a paraphrase), or other
    request: Request
    reply: Reply
    solver: str = ""  # the solver's definition
    is_program: bool = False  # if so, the answer is the value that ProbLog computes for the reply
    is_forced: bool = False
    gold: Fraction | None = None  # None if the gold answer is not a plain number
    grade: Grade | None = None  # None if the request failed, or the log's verdict is empty
    grader_outcome: str | None = None  # our grader's outcome, where a log's verdict replaces it
    is_invalid_program: bool = False

    @property
    def sample(self) -> int:
        """The index of this reply among the problem's samples."""
        return self.request.sample

    @property
    def outcome(self) -> str | None:
        """The grade's outcome or, without a grade, the reason for that."""
        return self.grade.outcome if self.grade else self.reply.verdict or self.reply.finish

    @property
    def is_correct(self) -> bool | None:
        """Whether the reply is correct, or None if it is not graded."""
        return self.grade.is_correct if self.grade else None


def assign_roles(
    split: Split,
    paraphrase_count: int,
    other_problems: Iterable[Problem] = (),
    has_verdicts: bool = False,
) -> dict[Problem, str]:
    """Map the test problems, their partners and paraphrases, and `other_problems` to their roles.

    A problem whose gold answer cannot be parsed is omitted, unless a log's verdicts grade it.
    """
    paraphrases = [p for group in draw_paraphrases(split, paraphrase_count) for p in group]
    problems_by_role = {
        "test": split.queries,
        "kb": split.problems(split.partners),
        "retelling": paraphrases,
        "other": other_problems,
    }
    roles: dict[Problem, str] = {}
    for role, problems in problems_by_role.items():
        for problem in problems:
            if has_verdicts or is_gradable(problem.answer):
                roles.setdefault(problem, role)
    return roles


def _has_failed(reply: Reply) -> bool:
    return not reply.verdict and reply.finish in UNGRADED_FINISH_REASONS


def _report_ungraded(attempts: Sequence[Attempt]) -> None:
    """Log the attempts that get no grade, and raise an error if none can be graded."""
    if failures := {a.problem.id: a.reply for a in attempts if _has_failed(a.reply)}:
        first = next(iter(failures.values()))
        cause = f"{format_truncated_list(failures)} ({first.text or first.finish})"
        if all(_has_failed(attempt.reply) for attempt in attempts):
            raise MathsimError(f"no problem got a reply: {cause}")
        logger.warning(f"Not graded, because there is no reply: {cause}")
    if empty_ids := [a.problem.id for a in attempts if a.reply.verdict == EMPTY_VERDICT]:
        if len(empty_ids) == len(attempts):
            raise MathsimError("every verdict is empty; check correct= in --reply-columns")
        ids = format_truncated_list(dict.fromkeys(empty_ids))
        logger.warning(f"Not graded, because the log's verdict is empty: {ids}")


def _needs_text_grading(attempt: Attempt) -> bool:
    """Return whether our grader reads the reply, for its grade or to check a log's verdict."""
    reply = attempt.reply
    if not reply.verdict:
        return not attempt.is_program and not _has_failed(reply)
    is_comparable = reply.verdict != EMPTY_VERDICT and reply.finish not in UNGRADED_FINISH_REASONS
    return is_comparable and bool(reply.text) and is_gradable(attempt.problem.answer)


def _build_grading_input(attempt: Attempt, gold: Fraction | None) -> GradingInput:
    """Use the gold's text, which shows whether it is rounded, unless ProbLog has refined it."""
    problem, reply = attempt.problem, attempt.reply
    answer = problem.answer if gold is None or gold == problem.value else float(gold)
    return GradingInput(reply.text, answer, reply.finish, problem.text)


def grade_replies(attempts: Sequence[Attempt]) -> list[Attempt]:
    """Grade each attempt's reply against its problem's gold answer.

    Where a reply comes from a log with verdicts of its own, the log's verdict is the grade. A
    failed request and an empty verdict get no grade, and never count as wrong.

    Args:
        attempts: The result of `solver.solve` or `solver.solve_after`.

    Returns:
        Copies of the attempts, in the same order, with their `outcome` and `is_correct`.

    Raises:
        MathsimError: If every request failed, or every verdict is empty.
    """
    _report_ungraded(attempts)
    problems = list(dict.fromkeys(a.problem for a in attempts if a.problem.answer))
    gold_by_problem = dict(zip(problems, get_gold_values(problems), strict=True))
    golds = [gold_by_problem.get(attempt.problem) for attempt in attempts]
    inputs = {
        index: _build_grading_input(attempt, golds[index])
        for index, attempt in enumerate(attempts)
        if _needs_text_grading(attempt)
    }
    grades = dict(zip(inputs, grade_batch(list(inputs.values())), strict=True))
    programs = {
        index: attempt.reply
        for index, attempt in enumerate(attempts)
        if attempt.is_program and not attempt.reply.verdict and not _has_failed(attempt.reply)
    }
    results = grade_programs(list(programs.values()), [golds[index] for index in programs])
    program_grades = dict(zip(programs, results, strict=True))

    graded = []
    for index, attempt in enumerate(attempts):
        grade, is_invalid = program_grades.get(index, (grades.get(index), False))
        verdict, grader_outcome = attempt.reply.verdict, None
        if verdict and verdict != EMPTY_VERDICT:
            grader_outcome = grade.outcome if grade else None
            grade = replace(grade, outcome=verdict) if grade else Grade(verdict)
        graded.append(
            replace(
                attempt,
                gold=golds[index],
                grade=grade,
                grader_outcome=grader_outcome,
                is_invalid_program=is_invalid,
            )
        )
    return graded


def get_partner_ids(split: Split) -> dict[str, str]:
    """Map each labelled problem's id to the id of the KB problem with its archetype."""
    kb_ids = {problem.archetype: problem.id for problem in split.problems(split.kb)}
    return {
        p.id: kb_ids[p.archetype]
        for p in split.dataset.problems
        if p.is_labelled and p.archetype in kb_ids
    }


def compute_request_digest(request: Request) -> str:
    """Return the key under which a run stores the reply to `request`."""
    return cache.compute_digest(request.content)[:16]


def build_reply_row(request: Request, reply: Reply) -> dict[str, Any]:
    """Serialize a reply with its request's digest, so that it can be reused without the cache."""
    cells = reply.text, reply.finish, reply.tokens, reply.reasoning, compute_request_digest(request)
    return dict(zip(REPLY_COLUMNS, cells, strict=True))


def read_stored_replies(table: pd.DataFrame) -> dict[str, Reply]:
    """Deserialize a table of replies, keyed by request digest. Failed requests are omitted."""
    table = table.reindex(columns=[*REPLY_COLUMNS, "log_probabilities"])
    rows = table.astype(object).where(table.notna(), None).itertuples(index=False)
    return {
        request: Reply(text, finish, tokens and int(tokens), reasoning, log_probabilities)
        for text, finish, tokens, reasoning, request, log_probabilities in rows
        if finish != "failed"
    }


def format_gold(gold: Fraction | None, answer: str) -> str:
    """Format a gold's value, or return its text `answer` if it is symbolic or beyond a float."""
    if gold is None or max(abs(gold.numerator), gold.denominator) >= 2**1000:
        return answer
    return str(gold) if gold.denominator < 2**40 else repr(float(gold))


def build_attempt_tables(attempts: Sequence[Attempt], split: Split) -> dict[str, pd.DataFrame]:
    """Build the tables `replies` and `grades`. The latter quotes no reply, so it is publishable."""
    partner_ids, clusters = get_partner_ids(split), assign_clusters(split.dataset)
    has_samples = any(attempt.sample for attempt in attempts)
    reply_rows, grade_rows = [], []
    for attempt in attempts:
        problem, reply = attempt.problem, attempt.reply
        key: dict[str, object] = {"id": problem.id}
        if has_samples:
            key["sample"] = attempt.sample
        extracted = {"extracted": attempt.grade and attempt.grade.extracted}
        grade_cells = {
            "role": attempt.role,
            "partner": partner_ids.get(problem.id),
            "gold": format_gold(attempt.gold, problem.answer),
            "finish": reply.finish,
            "tokens": reply.tokens,
            "outcome": attempt.outcome,
            "is_correct": attempt.is_correct,
            CLUSTER_COLUMN: clusters[problem.id],
        }
        reply_rows.append(key | build_reply_row(attempt.request, reply) | extracted)
        grade_rows.append(key | grade_cells)
    return {
        "replies": pd.DataFrame(reply_rows, dtype=object),
        "grades": pd.DataFrame(grade_rows, dtype=object),
    }


def group_graded_attempts(attempts: Iterable[Attempt]) -> dict[Problem, list[Attempt]]:
    """Group the attempts that have a grade by problem."""
    graded: dict[Problem, list[Attempt]] = {}
    for attempt in attempts:
        if attempt.grade:
            graded.setdefault(attempt.problem, []).append(attempt)
    return graded


def find_unparsed_problems(
    problems: Iterable[Problem], attempts: Sequence[Attempt]
) -> list[Problem]:
    """Return the `problems` that cannot be graded because their gold answer cannot be parsed."""
    if any(attempt.reply.verdict for attempt in attempts):
        return []
    return [problem for problem in problems if not is_gradable(problem.answer)]


def build_provenance(attempts: Sequence[Attempt], split: Split) -> dict[str, Any]:
    """Validate the attempts, and return the `methods` and `reply_count` of their result."""
    dataset = split.dataset
    if foreign_ids := [
        a.problem.id for a in attempts if dataset.by_id.get(a.problem.id) != a.problem
    ]:
        raise MathsimError(
            f"attempts and split come from different datasets: the split's dataset {dataset.name} "
            f"lacks or differs in the problems {format_truncated_list(foreign_ids, 5)}"
        )
    graded_count = sum(attempt.grade is not None for attempt in attempts)
    if not graded_count:
        raise MathsimError("no reply is graded; pass the attempts through grade_replies first")
    return {"methods": {"solver": attempts[0].solver}, "reply_count": graded_count}
