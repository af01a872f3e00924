"""Conversion of a `Request` to a chat request's body, and of a chat completion to a `Reply`."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from mathsim_utils.backends.base import Request
from mathsim_utils.backends.server.connection import ServerError
from mathsim_utils.core import reasoning_markers
from mathsim_utils.core.finish_reasons import parse_finish_reason
from mathsim_utils.core.problems import Reply

TOKEN_COUNT_TOLERANCE = 8  # by which a server's count may exceed the budget
MIN_CONTEXT_WORDS = 200  # no server truncates a shorter prompt
TRUNCATED_PROMPT_MESSAGE = (
    "the server drops part of a long prompt; give it a longer context, or use fewer --examples"
)


def build_fields(
    request: Request, default_fields: dict[str, Any], top_logprobs: int = 0
) -> dict[str, Any]:
    """Return the request body, except for the model's name.

    `request.options` override all other fields, and an option of None removes its field.
    """
    fields = default_fields | {
        "temperature": request.temperature,
        "max_tokens": request.max_new_tokens,
    }
    if request.temperature > 0:
        fields["seed"] = request.seed
    if top_logprobs:
        fields |= {"logprobs": True, "top_logprobs": top_logprobs}
    fields |= request.options
    fields["messages"] = request.messages
    if request.prefill:
        fields["messages"] = [*request.messages, {"role": "assistant", "content": request.prefill}]
        fields |= {"continue_final_message": True, "add_generation_prompt": False}
    return {name: value for name, value in fields.items() if value is not None}


def get_token_count(completion: dict[str, Any], name: str) -> int | None:
    """Return the entry `name` of the completion's `usage`, if the server reports it."""
    count = (completion.get("usage") or {}).get(name)
    return count if isinstance(count, int) else None


def _join_parts(content: Any, part_type: str) -> Any:
    """Concatenate the parts of one type in a list, as Mistral returns it. Parts may be nested."""
    if not isinstance(content, list):
        return content
    parts = [part[part_type] for part in content if part["type"] == part_type]
    return "".join(_join_parts(part, "text") for part in parts)


def parse_reply(completion: dict[str, Any]) -> Reply:
    """Return the completion's reply, which is "failed" if it has no text or was aborted."""
    choice = completion["choices"][0]
    finish = parse_finish_reason(str(choice.get("finish_reason")))
    if finish in (None, "failed"):
        return Reply(f"the server ended the reply with {choice.get('finish_reason')!r}", "failed")
    message = choice["message"]
    content = message.get("content")
    text = _join_parts(content, "text")
    reasoning = str(message.get("reasoning") or message.get("reasoning_content") or "")
    if isinstance(content, list):
        reasoning += _join_parts(content, "thinking")
    # The text may be empty only if the model was truncated, or ended while it was reasoning.
    if not (reasoning or finish != "stop" or text) or not isinstance(text, str | None):
        return Reply("the server's response has no text", "failed")
    token_count = get_token_count(completion, "completion_tokens")
    return Reply(text or "", finish, token_count, reasoning or None)


def add_log_probabilities(reply: Reply, completion: dict[str, Any], request: Request) -> Reply:
    """Add the log-probabilities of `request.choices`, if the reply is a bare choice and has them."""
    tokens = (completion["choices"][0].get("logprobs") or {}).get("content")
    if not tokens or reply.reasoning or reply.text.strip(" \n.") not in request.choices:
        return reply
    candidates = [
        (candidate["token"].strip(), candidate["logprob"])
        for candidate in tokens[0].get("top_logprobs") or ()
    ]
    if len(candidates) < 2 or tokens[0]["token"].strip() not in request.choices:
        return reply
    upper_bound = min(logprob for _, logprob in candidates)  # for a choice that is no candidate
    log_probabilities = {}
    for choice in request.choices:
        logprobs = [logprob for token, logprob in candidates if token == choice]
        log_probabilities[choice] = float(np.logaddexp.reduce(logprobs or upper_bound))
    return replace(reply, log_probabilities=log_probabilities)


def check_request_applied(
    request: Request, completion: dict[str, Any], reply: Reply, context_length: int | None
) -> None:
    """Raise if the server ignored part of the request, which the run would record as applied."""
    fields = build_fields(request, {})
    max_tokens = fields.get("max_completion_tokens") or fields.get("max_tokens")
    details = (completion.get("usage") or {}).get("completion_tokens_details") or {}
    # Some hosted APIs do not count reasoning tokens against the budget.
    output_tokens = (reply.tokens or 0) - (details.get("reasoning_tokens") or 0)
    if isinstance(max_tokens, int) and output_tokens > max_tokens + TOKEN_COUNT_TOLERANCE:
        raise ServerError(
            f"the server ignores the token budget, and wrote {output_tokens} tokens where "
            f"{max_tokens} were allowed; set the field that it reads, max_tokens or "
            "max_completion_tokens, with --request"
        )
    word_count = sum(len(message["content"].split()) for message in fields["messages"])
    prompt_tokens = get_token_count(completion, "prompt_tokens") or 0
    # A word takes at least one token.
    if word_count >= MIN_CONTEXT_WORDS and 0 < prompt_tokens < 0.9 * word_count:
        raise ServerError(
            f"{TRUNCATED_PROMPT_MESSAGE}: it read {prompt_tokens} tokens of a prompt of "
            f"{word_count} words"
        )
    if context_length and prompt_tokens + output_tokens > context_length + TOKEN_COUNT_TOLERANCE:
        raise ServerError(
            f"the server drops the prompt when a reply fills its context of {context_length} "
            "tokens; start it without --context-shift"
        )
    has_reasoning = (reply.reasoning or "").strip() and not request.prefill
    if has_reasoning and reasoning_markers.is_thinking_disabled(request.options):
        raise ServerError(
            "the server ignores chat_template_kwargs: the model thinks although they disable that"
        )


def _is_box_continuation(text: str) -> bool:
    """Return whether `text` can follow an open brace: it closes it, or is a bare formula."""
    line = text.lstrip().partition("\n")[0]
    depth = 1
    for brace in re.findall(r"[{}]", line):
        depth += 1 if brace == "{" else -1
        if depth == 0:
            return True
    has_words = re.search(r"(?<![\\\w])[^\W\d]{2}|\\boxed", text)
    return bool(re.search(r"\d", line)) and not has_words


def extract_continuation(reply: Reply, prefill: str) -> Reply:
    """Return the text generated after `prefill`, which ends in an open box.

    llama-server echoes the prefill first, and vLLM may return the continuation as reasoning.
    """
    if reply.finish == "failed":
        return reply
    last_line = prefill.rpartition("\n")[2]
    for output in (reply.text, reply.reasoning or ""):
        if prefill.strip() in output:
            candidates = [output.partition(prefill.strip())[2]]
        else:  # the server may have reformatted the reasoning that it echoes
            candidates = [output, output.partition(last_line)[2]]
        for text in candidates:
            if _is_box_continuation(text):
                return replace(reply, text=text, reasoning=None)
    return Reply("the server started a new reply instead of continuing the prefill", "failed")
