"""The solver: a backend and a generation config that produce attempts at problems.

solver = load_solver("HuggingFaceTB/SmolLM2-135M-Instruct", max_new_tokens=128)
attempts = grade_replies(solver.solve(split.queries))
"""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from mathsim_utils.backends.base import Backend, Request
from mathsim_utils.backends.generation import get_replies
from mathsim_utils.backends.generation_config import GenerationConfig
from mathsim_utils.backends.precomputed import PrecomputedBackend
from mathsim_utils.core import cache
from mathsim_utils.core.errors import MathsimError, format_truncated_list
from mathsim_utils.core.problems import UNGRADED_FINISH_REASONS, Problem, Reply
from mathsim_utils.evaluate.solving.attempts import Attempt, compute_request_digest
from mathsim_utils.evaluate.solving.prompts import (
    FORCED_ANSWER_PREFIX,
    Examples,
    build_few_shot_request,
    build_forced_answer_request,
)
from mathsim_utils.grading.grader import is_gradable
from mathsim_utils.training.training_record import TrainingRecord

logger = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Solver:
    """A model that replies to problems. Its `repr` is its definition, and is stored in results."""

    backend: Backend
    generation_config: GenerationConfig
    samples: int = 1
    temperature: float = 0
    seed: int = 0
    training: TrainingRecord | None = None
    stored_replies: Mapping[str, Reply] = field(default_factory=dict)  # by request digest

    def __repr__(self) -> str:
        inputs = self.backend.identity, self.generation_config.record, self.seed
        identity = cache.compute_digest(*inputs)[:16]
        return f"Solver({identity}, samples={self.samples}, temperature={self.temperature})"

    @property
    def writes_programs(self) -> bool:
        """Whether the model was fine-tuned to reply with a program."""
        return bool(self.training and self.training.target == "program")

    @cached_property
    def has_verdicts(self) -> bool:
        """Whether the replies come from a log whose own verdicts replace our grader."""
        if not isinstance(self.backend, PrecomputedBackend):
            return False
        return any(reply.verdict for replies in self.backend.by_id.values() for reply in replies)

    def generate_replies(self, requests: Sequence[Request]) -> list[Reply]:
        """Return the reply to each request, and call the backend only for those not stored."""
        if not self.stored_replies:
            return get_replies(self.backend, requests)
        stored = [self.stored_replies.get(compute_request_digest(r)) for r in requests]
        return get_replies(self.backend, requests, stored)

    def _build_request(self, problem: Problem, sample: int) -> Request:
        request = self.generation_config.build_request(problem.text, problem.id)
        request = replace(request, sample=sample)
        if self.samples == 1 and not self.temperature:
            return request
        # One seed for all problems would correlate the sampling noise of similar problems.
        seed = 1 + int(cache.compute_digest(self.seed, sample, problem.text)[:7], 16)
        return replace(request, temperature=self.temperature, seed=seed)

    def has_all_replies(self, problem: Problem) -> bool:
        """Return whether the replies file or the run has every sample for `problem`."""
        if isinstance(self.backend, PrecomputedBackend):
            return problem.id in self.backend.sample_counts
        requests = (self._build_request(problem, sample) for sample in range(self.samples))
        return all(compute_request_digest(request) in self.stored_replies for request in requests)

    def _generate_attempts(
        self, tasks: Sequence[tuple[Problem, str, Request]], as_programs: bool
    ) -> list[Attempt]:
        """Return an attempt for each (problem, role, request)."""
        if self.training:
            self.training.check_no_overlap([p for p, role, _ in tasks if role == "test"])
        replies = self.generate_replies([request for _, _, request in tasks])
        definition = repr(self)
        return [
            Attempt(*task, reply, definition, as_programs)
            for task, reply in zip(tasks, replies, strict=True)
        ]

    def solve(self, problems: Iterable[Problem] | Mapping[Problem, str]) -> list[Attempt]:
        """Generate an attempt for each sample of each problem that can be graded.

        Args:
            problems: Test problems, or a mapping from each problem to its role. A problem whose
                gold answer cannot be parsed is omitted, unless a log's verdicts grade it.

        Returns:
            Ungraded attempts, for `grade_replies`.

        Raises:
            MathsimError: If the model was fine-tuned on one of the test problems.
        """
        roles = problems if isinstance(problems, Mapping) else dict.fromkeys(problems, "test")
        tasks = [
            (problem, role, self._build_request(problem, sample))
            for sample in range(self.samples)
            for problem, role in roles.items()
            if self.has_verdicts or is_gradable(problem.answer)
        ]
        return self._generate_attempts(tasks, self.writes_programs)

    def solve_after(self, examples: Examples) -> list[Attempt]:
        """Generate one greedy attempt at each problem, prompted with its few-shot examples.

        Args:
            examples: The result of `select_examples`.

        Returns:
            Ungraded attempts, for `grade_replies`.

        Raises:
            MathsimError: If a prompt leaves less than `max_new_tokens` of the model's context.
        """
        config = self.generation_config
        tasks = [
            (problem, "test", build_few_shot_request(config, problem, shots, examples.as_programs))
            for problem, shots in examples.by_problem.items()
        ]
        if not any(examples.by_problem.values()):
            return self._generate_attempts(tasks, self.writes_programs)
        attempts = self._generate_attempts(tasks, examples.as_programs)
        # Replies that the context length truncates would favour the arms with short examples.
        overflowing_ids = [
            a.problem.id
            for a in attempts
            if a.reply.finish == "too long"
            or (a.reply.finish == "length" and 0 < (a.reply.tokens or 0) < config.max_new_tokens)
        ]
        if overflowing_ids:
            raise MathsimError(
                f"the few-shot prompts of {format_truncated_list(overflowing_ids, 5)} leave fewer "
                f"than max_new_tokens={config.max_new_tokens} tokens of the model's context; "
                "lower --examples or --max-new-tokens"
            )
        return attempts

    def force_answers(self, attempts: Sequence[Attempt]) -> list[Attempt]:
        """Replace each cut-off reply to a test problem by a forced final answer.

        This separates wrong reasoning from an exhausted token limit. `attempts` must be graded,
        and the result must be graded again.
        """
        truncated = {
            index: attempt
            for index, attempt in enumerate(attempts)
            if (attempt.role, attempt.outcome) == ("test", "cut off")
        }
        config = self.generation_config
        requests = [
            build_forced_answer_request(config.build_request(a.problem.text), a.reply)
            for a in truncated.values()
        ]
        endings = self.generate_replies(requests)
        forced, errors = [replace(attempt, is_forced=True) for attempt in attempts], {}
        for index, request, ending in zip(truncated, requests, endings, strict=True):
            if ending.finish in UNGRADED_FINISH_REASONS:
                errors[index] = ending.text or ending.finish
                continue
            line = ending.text.removeprefix(FORCED_ANSWER_PREFIX).lstrip("\n").partition("\n")[0]
            finish = "stop" if "}" in line else ending.finish
            forced[index] = replace(
                forced[index],
                request=replace(request, sample=truncated[index].sample),
                reply=replace(ending, text=FORCED_ANSWER_PREFIX + line, finish=finish),
                is_program=False,
            )
        if errors:
            ids = format_truncated_list([truncated[index].problem.id for index in errors])
            cause = f"No answer could be forced for {ids} ({next(iter(errors.values()))})"
            if len(errors) > len(truncated) / 2:  # the score would measure the failures
                raise MathsimError(f"{cause}; leave out --force-answer, or raise --max-new-tokens")
            logger.warning(f"{cause}; they stay cut off.")
        return forced
