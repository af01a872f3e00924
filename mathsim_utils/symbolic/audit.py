"""Comparison of a dataset's answers with ProbLog's values, and the golds that follow from it."""

from collections.abc import Sequence
from fractions import Fraction

import pandas as pd

from mathsim_utils.core.arithmetic import parse_number
from mathsim_utils.core.problems import Problem
from mathsim_utils.symbolic.solver import (
    Solution,
    compute_program_digest,
    load_bundled_solutions,
    solve_programs,
)


def _get_solutions(problems: Sequence[Problem], compute: bool) -> list[Solution | None]:
    """Return each problem's bundled solution. With `compute`, solve those that have none."""
    bundled = load_bundled_solutions()
    solutions = {
        p.program: bundled.get(compute_program_digest(p.program)) for p in problems if p.program
    }
    missing = [program for program in solutions if compute and not solutions[program]]
    solutions |= zip(missing, solve_programs(missing), strict=True)
    return [solutions[problem.program] if problem.program else None for problem in problems]


def _classify_answer(problem: Problem, solution: Solution | None) -> str:
    """Return "confirmed", "rounded" or "contradicted", or why the answer is not checked."""
    if solution is None or (answer := parse_number(problem.answer)) is None:
        return "not checked"
    if solution.value is None:
        return "timed out" if solution.status == "timed out" else "unsolved"
    # ProbLog's arithmetic leaves an absolute error of about 1e-16 where it subtracts from one.
    exact = Fraction(solution.value)
    if abs(answer.value - exact) <= abs(answer.value) / 10**6 + Fraction(1, 10**15):
        return "confirmed"
    # A textbook may drop the further digits without rounding, and write 0.666 for 2/3.
    is_rounded_down = answer.step and answer.digits >= 2 and 0 < exact - answer.value < answer.step
    return "rounded" if answer.matches(exact) or is_rounded_down else "contradicted"


def audit_answers(problems: Sequence[Problem], compute: bool = False) -> pd.DataFrame:
    """Return a verdict for each problem; without `compute`, from bundled solutions only."""
    return pd.DataFrame(
        {
            "id": problem.id,
            "stated": problem.answer,
            "problog": solution and solution.value,
            "verdict": _classify_answer(problem, solution),
        }
        for problem, solution in zip(problems, _get_solutions(problems, compute), strict=True)
    )


def get_gold_values(problems: Sequence[Problem]) -> list[Fraction | None]:
    """Return each problem's value, or ProbLog's where the dataset's answer is its rounding."""
    decimal_problems = [
        p for p in problems if p.program and (number := parse_number(p.answer)) and number.step
    ]
    exact_values = {
        problem.id: Fraction(solution.value)
        for problem, solution in zip(
            decimal_problems, _get_solutions(decimal_problems, compute=True), strict=True
        )
        if solution
        and solution.value is not None
        and _classify_answer(problem, solution) == "rounded"
    }
    return [exact_values.get(problem.id, problem.value) for problem in problems]
