"""What the ids of a generated set encode: which problems are easy, and which are variants."""

import re
from dataclasses import replace

from mathsim_utils.core.problems import Dataset, Problem

_ID = re.compile(r"(?P<stem>b-?\d+-(?P<easy>easy-)?\d{4,})(?P<side>[ab])?")


def is_generated(problem: Problem) -> bool:
    """Return whether the problem has a program and an id in the generator's format."""
    return bool(problem.program and _ID.fullmatch(problem.id))


def is_easy(problem: Problem) -> bool:
    """Return whether a problem is in a generated set's easy tier.

    Args:
        problem: A problem of any dataset.

    Returns:
        True if its id has the form `b2-easy-0001`.
    """
    return bool((match := _ID.fullmatch(problem.id)) and match["easy"])


def link_generated_variants(dataset: Dataset) -> Dataset:
    """Link each problem b to its a as a hard negative, and others to their program's first."""
    problems, first_id_by_program = [], dict[str | None, str]()
    for problem in dataset.problems:
        if problem.program and (match := _ID.fullmatch(problem.id)):
            if match["side"] == "b" and (pair_id := match["stem"] + "a") in dataset.by_id:
                problem = replace(problem, variant_of=pair_id, variation="hard negative")
            elif (
                first_id := first_id_by_program.setdefault(problem.program, problem.id)
            ) != problem.id:
                problem = replace(problem, variant_of=first_id, variation="paraphrase")
        problems.append(problem)
    return replace(dataset, problems=tuple(problems))
