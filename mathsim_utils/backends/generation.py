"""Replies from any backend, with reuse of stored replies and a larger budget for thinking models."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from mathsim_utils.backends.base import Backend, Request
from mathsim_utils.backends.caching import get_or_generate_replies
from mathsim_utils.backends.precomputed import PrecomputedBackend
from mathsim_utils.core.problems import UNGRADED_FINISH_REASONS, Reply
from mathsim_utils.core.reasoning_markers import has_thinking

logger = logging.getLogger(__name__)

# A model that does not think may write a thinking marker in this fraction of its replies.
MAX_SPURIOUS_THINKING_FRACTION = 0.05


def _select_requests_to_extend(
    requests: Sequence[Request], replies: Sequence[Reply], max_new_tokens: int
) -> list[int]:
    """Return the indices of the requests to repeat with `max_new_tokens`, if the model thinks."""
    indices = [
        index
        for index, request in enumerate(requests)
        if request.max_new_tokens < max_new_tokens and not request.prefill
    ]
    thinking_count = sum(has_thinking(replies[index]) for index in indices)
    if thinking_count <= MAX_SPURIOUS_THINKING_FRACTION * len(indices):
        return []
    # Resampling only the truncated replies would favour short ones, so all samples are redrawn.
    return [
        index
        for index in indices
        if replies[index].finish == "length"
        or requests[index].options.get("temperature", requests[index].temperature)
    ]


def _explain_truncation(requests: Sequence[Request], replies: Sequence[Reply]) -> str | None:
    """Return a message that gives the cause, if most replies reached a token limit."""
    truncated = [
        (request, reply)
        for request, reply in zip(requests, replies, strict=True)
        if reply.finish == "length" and not request.prefill
    ]
    if len(truncated) <= len(replies) / 2:
        return None
    max_new_tokens = max(request.max_new_tokens for request, _ in truncated)
    summary = f"{len(truncated)} of {len(replies)} replies are cut off"
    lengths = [reply.tokens for _, reply in truncated if reply.tokens]
    if lengths and median(lengths) < 0.9 * max_new_tokens:
        return (
            f"{summary} after about {median(lengths):.0f} tokens, below the budget of "
            f"{max_new_tokens}: the context is full, or the server applies a lower limit."
        )
    if any(has_thinking(reply) for _, reply in truncated):
        return (
            f"{summary}, because the model spends its budget of {max_new_tokens} tokens on "
            "thinking. Raise --max-new-tokens, add --force-answer, or disable thinking with "
            """--request '{"chat_template_kwargs": {"enable_thinking": false}}'."""
        )
    return (
        f"{summary} at the budget of {max_new_tokens} tokens. "
        "Raise --max-new-tokens or add --force-answer."
    )


def _regenerate_if_thinking(
    backend: Backend, requests: list[Request], replies: list[Reply]
) -> None:
    """Repeat requests with the thinking budget, and update both lists in place.

    Only its replies show that a served model thinks.
    """
    max_new_tokens = backend.thinking_max_new_tokens
    if not max_new_tokens:
        return
    if not (indices := _select_requests_to_extend(requests, replies, max_new_tokens)):
        return
    logger.info(
        f"The model thinks, so {len(indices)} requests are repeated with a budget of "
        f"{max_new_tokens} tokens; --max-new-tokens sets one budget for all."
    )
    extended_requests = [requests[index].with_max_new_tokens(max_new_tokens) for index in indices]
    extended_replies = get_or_generate_replies(backend, extended_requests)
    errors = []
    for index, request, reply in zip(indices, extended_requests, extended_replies, strict=True):
        if reply.finish in UNGRADED_FINISH_REASONS:
            errors.append(reply.text)
        else:
            requests[index], replies[index] = request, reply
    if errors:
        logger.warning(
            f"{len(errors)} problems keep their first reply, because the server rejected the "
            f"larger budget ({errors[0]})."
        )


def get_replies(
    backend: Backend, requests: Sequence[Request], stored_replies: Sequence[Reply | None] = ()
) -> list[Reply]:
    """Return one reply for each request, from the run, the cache or the backend, in that order.

    `stored_replies` has, for each request, the reply in the run directory or None.
    """
    if isinstance(backend, PrecomputedBackend):
        return [reply for _, reply in backend.generate_replies(requests)]
    replies_by_index = {index: reply for index, reply in enumerate(stored_replies) if reply}
    if replies_by_index:
        logger.info(f"Replies: {len(replies_by_index)} are in the run directory.")
    pending_indices = [index for index in range(len(requests)) if index not in replies_by_index]
    pending = [requests[index] for index in pending_indices]
    if any(request.choices for request in pending) and not backend.supports_logprobs:
        pending = [replace(request, choices=()) for request in pending]
    replies = get_or_generate_replies(backend, pending)
    _regenerate_if_thinking(backend, pending, replies)
    if explanation := _explain_truncation(pending, replies):
        logger.warning(explanation)
    replies_by_index |= zip(pending_indices, replies, strict=True)
    return [replies_by_index[index] for index in range(len(requests))]
