"""The probability that a program asks for, computed by ProbLog in limited worker processes."""

import csv
import os
import selectors
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from typing import Any

from mathsim_utils.core import cache
from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.progress import create_progress_bar
from mathsim_utils.core.resources import read_resource
from mathsim_utils.symbolic.program_parser import normalize_program, parse_program
from mathsim_utils.symbolic.semantic_checks import check_semantics
from mathsim_utils.symbolic.worker_process import Worker, read_response, send_request, start_worker

DEFAULT_TIMEOUT_SECONDS = 10
MEMORY_BYTES = 2 * 2**30


@dataclass(frozen=True)
class Solution:
    """ProbLog's value for a program, or the `status` and `reason` for which there is none."""

    status: str  # solved, refused, failed, timed out, out of memory, crashed
    value: float | None = None
    reason: str = ""

    def to_record(self) -> dict[str, Any]:
        """Serialize for the cache."""
        return {"status": self.status, "value": self.value, "reason": self.reason}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Solution":
        """Deserialize a cache entry or a worker's response."""
        return cls(record["status"], record.get("value"), record.get("reason", ""))


def compute_program_digest(program: str) -> str:
    """Return the key of a program among the bundled solutions."""
    return cache.compute_digest(normalize_program(program))[:16]


@lru_cache(maxsize=1)
def load_bundled_solutions() -> dict[str, Solution]:
    """Load ProbLog's solutions for NLP4PLP and the built-in sets, by program digest."""
    solutions = {}
    for name in ("nlp4plp", "builtin", "builtin-2"):
        for row in csv.DictReader(read_resource(f"{name}_values.csv").splitlines()):
            value = float(row["value"]) if row["value"] else None
            solutions[row["program_digest"]] = Solution(row["status"], value)
    return solutions


def _run_workers(
    programs: Sequence[str], seconds: float, memory: int
) -> Iterator[tuple[str, Solution]]:
    """Yield each program with its solution, in order of completion."""
    pending = list(reversed(programs))
    with ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())

        def dispatch_program(worker: Worker) -> None:
            assert worker.stdout
            program = pending.pop()
            send_request(worker, {"program": program, "seconds": seconds, "memory": memory})
            selector.register(worker.stdout, selectors.EVENT_READ, (worker, program))

        for _ in range(min(len(programs), os.cpu_count() or 1, 16)):
            worker = start_worker("mathsim_utils.symbolic.problog_worker")
            dispatch_program(stack.enter_context(worker))
        while selector.get_map():
            for key, _ in selector.select():
                worker, program = selector.unregister(key.fileobj).data
                if not (response := read_response(worker)):
                    raise MathsimError("a ProbLog worker exited early; rerun to resume")
                if pending:
                    dispatch_program(worker)
                yield program, Solution.from_record(response)


def solve_programs(
    programs: Sequence[str], seconds: float = DEFAULT_TIMEOUT_SECONDS, memory: int = MEMORY_BYTES
) -> list[Solution]:
    """Return a solution for each program. A failure is cached for these limits only."""
    problog_version = version("problog")
    keys = {
        program: (
            cache.make_key("solution", problog_version, normalize_program(program)),
            cache.make_key(
                "unsolved", problog_version, normalize_program(program), float(seconds), memory
            ),
        )
        for program in programs
    }
    records = cache.get_json(key for pair in keys.values() for key in pair)
    solutions: dict[str, Solution] = {}
    for program, (solved_key, unsolved_key) in keys.items():
        try:
            check_semantics(parse_program(program))
        except MathsimError as error:
            solutions[program] = Solution("refused", reason=str(error))
            continue
        if record := records.get(solved_key) or records.get(unsolved_key):
            solutions[program] = Solution.from_record(record)
    missing = [program for program in keys if program not in solutions]
    with create_progress_bar("ProbLog", len(missing) if len(missing) > 1 else 0, "programs") as bar:
        for program, solution in _run_workers(missing, seconds, memory):
            solutions[program] = solution
            solved_key, unsolved_key = keys[program]
            if solution.status != "crashed":
                key = solved_key if solution.status == "solved" else unsolved_key
                cache.put_json({key: solution.to_record()})
            bar.update()
    return [solutions[program] for program in programs]


def solve(program: str, seconds: float = DEFAULT_TIMEOUT_SECONDS) -> float:
    """Compute the probability that a program asks for.

    Args:
        program: Ground facts in the NLP4PLP language, with one `probability(...)` statement.
        seconds: The limit on ProbLog's CPU time.

    Returns:
        The probability.

    Raises:
        MathsimError: If the program is invalid, or ProbLog fails or exceeds a limit.
    """
    if not 0 < seconds <= 86_400:
        raise MathsimError(f"seconds must be above 0 and at most 86,400, got {seconds:g}")
    [solution] = solve_programs([program], seconds)
    if solution.value is not None:
        return solution.value
    messages = {
        "timed out": f"ProbLog did not finish in {seconds:g} s; allow more with --seconds",
        "out of memory": f"ProbLog needed more than {MEMORY_BYTES // 2**30} GB of memory",
        "crashed": f"ProbLog ended without an answer ({solution.reason}); this is not cached",
        "failed": f"ProbLog could not solve the program: {solution.reason}",
    }
    raise MathsimError(messages.get(solution.status, solution.reason))
