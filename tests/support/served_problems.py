"""Solving a few trivial problems through a mock server. Every problem's answer is 4."""

from mathsim_utils import grade_replies, load_solver
from mathsim_utils.backends.generation import get_replies
from mathsim_utils.backends.generation_config import GenerationConfig
from mathsim_utils.backends.server.backend import ServerBackend
from mathsim_utils.core.problems import Problem

CORRECT_REPLY, WRONG_REPLY = r"\boxed{4}", r"\boxed{5}"


def build_problems(count=3):
    """Return problems whose texts end in their index."""
    return [Problem(f"p{index}", f"Problem {index}", "4", ()) for index in range(count)]


def get_outcomes(attempts):
    """Grade the attempts, and return each one's outcome or, if it has none, its finish reason."""
    return [
        attempt.grade.outcome if attempt.grade else attempt.reply.finish
        for attempt in grade_replies(attempts)
    ]


def solve_problems(url, count=3, **options):
    """Solve `count` problems with the model "m" at `url`, and return their outcomes."""
    return get_outcomes(load_solver("m", endpoint=url, **options).solve(build_problems(count)))


def request_replies(url, texts=("x",), **arguments):
    """Return the replies of the model "m" at `url` to the bare texts."""
    backend = ServerBackend(url, "m", **arguments)
    config = GenerationConfig(prompt="{problem}", options=backend.options)
    return get_replies(backend, [config.build_request(text) for text in texts])
