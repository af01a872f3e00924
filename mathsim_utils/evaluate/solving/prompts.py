"""Requests with few-shot examples, and requests that force an answer from a cut-off reply."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mathsim_utils.backends.base import Request
from mathsim_utils.backends.generation_config import GenerationConfig
from mathsim_utils.core.problems import Problem, Reply
from mathsim_utils.core.reasoning_markers import get_missing_closer
from mathsim_utils.grading.grader import GradingInput, grade_batch
from mathsim_utils.symbolic.shorthand import to_shorthand

FORCED_ANSWER_PREFIX = "\n\nSo the final answer is \\boxed{"
FORCED_ANSWER_TOKENS = 24


@dataclass(frozen=True)
class Examples:
    """The few-shot examples of each problem, with the best match first."""

    by_problem: dict[Problem, list[Problem]]
    count: int
    as_programs: bool
    selector: str  # the selector's definition


def format_example_replies(examples: Sequence[Problem], as_programs: bool) -> list[str]:
    """Return each few-shot example's reply: its program, or its solution and answer."""
    if as_programs:
        return [to_shorthand(example.program or "", example.text) for example in examples]
    inputs = [
        GradingInput(example.solution or "", example.answer, None, "") for example in examples
    ]
    replies = []
    for example, grade in zip(examples, grade_batch(inputs), strict=True):
        lines = [example.solution] if example.solution else []
        if not grade.is_correct:
            lines.append(f"The answer is \\boxed{{{example.answer}}}.")
        replies.append("\n".join(lines))
    return replies


def build_few_shot_request(
    config: GenerationConfig, problem: Problem, examples: Sequence[Problem], as_programs: bool
) -> Request:
    """Build a request in which each example is a previous turn, with the best match last."""
    if as_programs:  # the default prompts ask for reasoning and a boxed answer
        template = "Problem: {problem}\nProgram:"
        config = replace(
            config, prompt="{problem}", system="", plain_prompt=template, plain_stop="\n\n"
        )
    request, examples = config.build_request(problem.text, problem.id), examples[::-1]
    turns, prefix = [], ""
    for example, reply in zip(examples, format_example_replies(examples, as_programs), strict=True):
        example_request = config.build_request(example.text)
        turns += [example_request.messages[-1], {"role": "assistant", "content": reply}]
        prefix += f"{example_request.completion_prompt} {reply}\n\n"
    messages = [*request.messages[:-1], *turns, request.messages[-1]]
    return replace(request, messages=messages, completion_prompt=prefix + request.completion_prompt)


def build_forced_answer_request(request: Request, reply: Reply) -> Request:
    """Build a request that prefills `reply`, closes its thinking and opens a boxed answer."""
    prefill = reply.text
    if reply.reasoning:
        # This is the chat templates' layout; a server cannot continue what its template rewrites.
        prefill = f"<think>\n{reply.reasoning.strip()}\n</think>\n\n{reply.text.lstrip()}".rstrip()
    prefill += get_missing_closer(prefill) + FORCED_ANSWER_PREFIX
    return replace(request.with_max_new_tokens(FORCED_ANSWER_TOKENS), prefill=prefill)
