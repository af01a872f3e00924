"""A language model as the judge of which candidate needs the same mathematics as an anchor."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from mathsim_utils.backends.base import Request
from mathsim_utils.backends.generation_config import GenerationConfig
from mathsim_utils.core.problems import UNGRADED_FINISH_REASONS, Problem, Reply
from mathsim_utils.data.triplets import Triplet
from mathsim_utils.evaluate.solving.attempts import build_reply_row
from mathsim_utils.evaluate.solving.solver import Solver
from mathsim_utils.grading.preprocessing import strip_thinking

JUDGE_PROMPT = (
    "Below are a target problem and two others, A and B. Exactly one of A and B needs the same "
    "mathematics as the target: the same method and the same steps, although its story and its "
    "numbers may differ. Shared words and a similar story do not count."
    "\n\nTarget: {}\n\nA: {}\n\nB: {}\n\n"
    "Which is solved like the target, A or B? Answer with the letter alone."
)
TEXT_ONLY_LOG_ODDS = 100.0  # for an answer that comes without log-probabilities
_LETTER = r"(?:\W|\\text\w*){0,12}(?:(?i:problem|option) )?([AB])"
_MARKED_LETTER = re.compile(rf"(?i:answer(?: is)?|boxed){_LETTER}(?=[^\w\n]*$|\. | because)", re.M)
_BARE_LETTER = re.compile(rf"\A{_LETTER}\W*\Z")


def _build_judge_request(config: GenerationConfig, *problems: Problem) -> Request:
    """Build the request for an anchor and two candidates. Only the prompts of `config` change."""
    config = replace(config, prompt="{problem}", plain_prompt=GenerationConfig.plain_prompt)
    request = config.build_request(JUDGE_PROMPT.format(*(problem.text for problem in problems)))
    return replace(request, choices=("A", "B"))


def compute_log_odds(reply: Reply) -> float:
    """Return the log-odds of A against B, or NaN if the request failed.

    Without log-probabilities, the last answer in the text decides, and no answer gives 0.
    """
    if reply.finish in UNGRADED_FINISH_REASONS:
        return np.nan
    if log_probabilities := reply.log_probabilities:
        return log_probabilities["A"] - log_probabilities["B"]
    is_cut_off = reply.finish not in (None, "stop")
    text = strip_thinking(reply.text, is_cut_off).strip()
    ending = text if is_cut_off else text.rpartition("\n")[2]
    letters = _MARKED_LETTER.findall(text) or _BARE_LETTER.findall(ending)
    if not letters:
        return 0.0
    return TEXT_ONLY_LOG_ODDS if letters[-1] == "A" else -TEXT_ONLY_LOG_ODDS


def judge_with_solver(solver: Solver, triplets: Sequence[Triplet]) -> pd.DataFrame:
    """Prompt the solver with each triplet in both orders, and return one row for each triplet.

    `as_a` and `as_b` are the log-odds of the positive in each position. Their sum decides, which
    cancels position bias. `correct` is NaN unless both requests got a reply.
    """
    requests = [
        _build_judge_request(solver.generation_config, triplet.anchor, *pair)
        for triplet in triplets
        for pair in ((triplet.positive, triplet.negative), (triplet.negative, triplet.positive))
    ]
    replies = solver.generate_replies(requests)
    as_a, as_b = (np.reshape([compute_log_odds(reply) for reply in replies], (-1, 2)) * [1, -1]).T
    rows = [
        build_reply_row(request, reply) | {"log_probabilities": reply.log_probabilities}
        for request, reply in zip(requests, replies, strict=True)
    ]
    columns = {"correct": (1 + np.sign(as_a + as_b)) / 2, "as_a": as_a, "as_b": as_b}
    return pd.DataFrame(columns | {"replies": list(zip(rows[::2], rows[1::2], strict=True))})
