"""Add results to the run of a log, and print the run's size and the number of gradings.

python benchmarks/add_results.py LOG COUNT

This is the case `results` of `scaling.py`. Each result grades and stores all the log's replies but a
few, so that no two results are equal.
"""

import sys
from pathlib import Path
from unittest import mock

from mathsim_utils import grade_replies, score_solving
from mathsim_utils.grading import grader
from mathsim_utils.study.study import Study


def add_result(log: str, omitted_count: int) -> Path:
    """Store a result without the last `omitted_count` replies, and return the run's directory."""
    study = Study.from_parameters({"dataset": log, "replies": log, "model": "synthetic"})
    study.displays_results = False
    attempts = study.solver.solve(study.select_problems_to_solve())
    attempts = grade_replies(attempts[: len(attempts) - omitted_count])
    return study.store(score_solving(attempts, study.split)).directory


def format_size(directory: Path) -> str:
    """Format the total size of the files under `directory`."""
    return f"{sum(p.stat().st_size for p in directory.rglob('*') if p.is_file()) / 1e6:.0f} MB"


def main() -> None:
    """Store a first result, and then COUNT more."""
    log, count = sys.argv[1], int(sys.argv[2])
    with mock.patch.object(grader, "_grade_input", wraps=grader._grade_input) as grade_input:
        directory = add_result(log, 0)
        first_size = format_size(directory)
        for index in range(count):
            add_result(log, index + 1)
    print(f"{first_size} grew to {format_size(directory)}, {grade_input.call_count:,} gradings")


if __name__ == "__main__":
    main()
