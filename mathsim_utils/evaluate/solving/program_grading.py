"""Grading a reply that is a program: ProbLog runs it, and its value is the answer."""

import logging
import re
from collections.abc import Sequence
from fractions import Fraction

from mathsim_utils.core.arithmetic import Number
from mathsim_utils.core.problems import Reply
from mathsim_utils.grading.grader import Grade
from mathsim_utils.grading.preprocessing import strip_thinking
from mathsim_utils.symbolic.shorthand import from_shorthand
from mathsim_utils.symbolic.solver import solve_programs

logger = logging.getLogger(__name__)

_FENCE = re.compile(r"(?m)^[ \t]*(?:```|~~~)[\w+-]*[ \t]*$")
_LABEL = re.compile(r"^\W*Program\W*:[\s*]*", re.I)
_STATEMENT = re.compile(r"[A-J]\d*(?: size \S+)?:.*|[a-z_]+\(.*\)")


def extract_program(reply: str) -> str:
    """Extract the shorthand program from a reply, without its thinking, code fence or prose.

    Of several fenced programs, the last is used. A non-statement between two statements is
    retained, and makes the program invalid.
    """
    text = strip_thinking(reply.replace("\r", "").lstrip(), False)
    fenced = [block for block in _FENCE.split(text)[1::2] if "probability(" in block]
    lines = (fenced[-1] if fenced else text).splitlines()
    lines = [_LABEL.sub("", line).strip(" \t`").removesuffix(".") for line in lines]
    statement_indices = [index for index, line in enumerate(lines) if _STATEMENT.fullmatch(line)]
    if not statement_indices:
        return ""
    return "\n".join(lines[statement_indices[0] : statement_indices[-1] + 1])


def grade_programs(
    replies: Sequence[Reply], golds: Sequence[Fraction | None]
) -> list[tuple[Grade, bool]]:
    """Return each reply's grade, and whether the reply is complete but has no valid program."""
    if not replies:
        return []
    completions = [reply.finish in ("stop", None) for reply in replies]
    programs = [
        from_shorthand(extract_program(reply.text)) if is_complete else ""
        for reply, is_complete in zip(replies, completions, strict=True)
    ]
    solutions = solve_programs(programs)
    if crashes := [solution.reason for solution in solutions if solution.status == "crashed"]:
        logger.warning(
            f"{len(crashes)} programs count as wrong since ProbLog crashed ({crashes[0]})."
        )
    results = []
    for solution, gold, is_complete in zip(solutions, golds, completions, strict=True):
        if not is_complete:
            results.append((Grade("cut off"), False))
        elif solution.value is None:
            results.append((Grade("wrong"), solution.status == "refused"))
        else:
            number = Number(Fraction(round(solution.value, 15)).limit_denominator(10**15))
            outcome = "correct" if gold is not None and number.matches(gold) else "wrong"
            results.append((Grade(outcome, f"{solution.value:.6g}", number), False))
    if invalid_count := sum(is_invalid for _, is_invalid in results):
        logger.info(
            f"{invalid_count} of {len(replies)} replies hold no valid program, and count as wrong."
        )
    return results
