"""Prompt encoding and reply generation with local weights."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

import jinja2

from mathsim_utils.backends.base import Request
from mathsim_utils.backends.local.checkpoint_overrides import (
    requires_content_parts,
    to_content_parts,
)
from mathsim_utils.backends.local.decoding.decoder import decode
from mathsim_utils.backends.local.decoding.sampling import Sampling
from mathsim_utils.backends.local.decoding.stopping import Stopping, Tokens
from mathsim_utils.backends.local.loading import (
    get_context_length,
    get_shared_model,
    load_tokenizer,
)
from mathsim_utils.backends.local.model_spec import ModelSpec
from mathsim_utils.core.errors import MathsimError, get_first_line
from mathsim_utils.core.problems import Reply
from mathsim_utils.core.progress import create_progress_bar

_OPENS_THINKING = re.compile(r"(?:<(?:seed:)?think(?:ing)?>|\[THINK\])\s*$")
_MARKS_THINKING = re.compile("think|thought|channel", re.I)

# Some chat templates write today's date, which would make a prompt change from day to day under
# one cache key. They are given this date, which is later than their knowledge cutoffs.
TEMPLATE_DATE = datetime(2025, 12, 15)


def _fix_template_date(template: str) -> str:
    """Shadow `strftime_now` by a macro, since transformers passes a template no functions."""
    if "strftime_now" not in template:
        return template
    codes = [f"%{letter}" for letter in "aAbBdDFHIjmMpSTyY"]
    values = {code: TEMPLATE_DATE.strftime(code) for code in codes}
    values |= {"%-d": values["%d"], "%e": values["%d"], "%-m": values["%m"]}
    filters = "".join(f" | replace('{code}', '{value}')" for code, value in values.items())
    return "{% macro strftime_now(format) %}{{ format" + filters + " }}{% endmacro %}" + template


def encode_prompt(tokenizer: Any, request: Request, is_wrapper: bool = False) -> Tokens:
    """Return the tokens of the request's prompt and prefill, through any chat template."""
    options = request.options.get("chat_template_kwargs") or {}
    # A template ignores an unknown option, which the run would record as applied.
    if unused := [name for name in options if name not in str(tokenizer.chat_template or "")]:
        raise MathsimError(f"the model has no chat template with the option {unused[0]!r}")
    if not tokenizer.chat_template:
        return list(tokenizer.encode(request.completion_prompt + request.prefill))
    messages: list[Any] = request.messages
    if requires_content_parts(tokenizer.chat_template):
        messages = [
            message | {"content": to_content_parts(message["content"])} for message in messages
        ]
    try:
        rendered = tokenizer.apply_chat_template(
            messages,
            chat_template=_fix_template_date(tokenizer.chat_template),
            tokenize=False,
            add_generation_prompt=True,
            **options,
        )
    except (jinja2.TemplateError, TypeError) as error:
        raise MathsimError(
            f"the model's chat template rejects the prompt: {get_first_line(error)}"
        ) from error
    # Some templates trim a message, or change its line breaks.
    if "".join(request.messages[-1]["content"].split()) not in "".join(rendered.split()):
        raise MathsimError("the model's chat template omits the problem's text from the prompt")
    if request.prefill and (opener := _OPENS_THINKING.search(rendered)):
        rendered = rendered[: opener.start()]  # the prefill already has that marker
    # A tokenizer leaves the BOS token to the template. A wrapper's processor adds it if it is missing.
    needs_bos = is_wrapper and not (
        tokenizer.bos_token and rendered.startswith(tokenizer.bos_token)
    )
    return list(tokenizer.encode(rendered + request.prefill, add_special_tokens=needs_bos))


def get_end_tokens(model: Any, tokenizer: Any) -> frozenset[int]:
    """Return the ids of the tokens that end a reply."""
    configured_tokens = model.generation_config.eos_token_id
    tokens = [
        *(configured_tokens if isinstance(configured_tokens, list) else [configured_tokens]),
        tokenizer.eos_token_id,
    ]
    return frozenset(token for token in tokens if token is not None)


def _score_choices(
    model: Any,
    tokenizer: Any,
    requests: Sequence[Request],
    spec: ModelSpec,
    batch_size: int | None,
) -> Iterator[tuple[int, Reply]]:
    """Yield each request's likeliest choice, scored as the token that follows "Answer:"."""
    prefill = "Answer:" if tokenizer.chat_template else ""  # a completion prompt ends in it
    prompts = [
        encode_prompt(tokenizer, replace(request, prefill=prefill), spec.is_wrapper)
        for request in requests
    ]
    log_probabilities: dict[int, dict[str, float]] = {}

    def record_logits(index: int, logits: Any) -> None:
        logprobs, log_probabilities[index] = logits.float().log_softmax(0), {}
        for choice in requests[index].choices:
            encodings = tokenizer([choice, f": {choice}"], add_special_tokens=False)["input_ids"]
            log_probabilities[index][choice] = (
                logprobs[list({tokens[-1] for tokens in encodings})].logsumexp(0).item()
            )

    context_length = get_context_length(model, tokenizer)
    valid_indices = [index for index, prompt in enumerate(prompts) if len(prompt) < context_length]
    for index in sorted(set(range(len(requests))).difference(valid_indices)):
        yield index, Reply("", "too long", 0)
    samplings = [Sampling(observe=partial(record_logits, index)) for index in valid_indices]
    prompts, one_token = [prompts[index] for index in valid_indices], Stopping(frozenset(), 1)
    with create_progress_bar(
        "Asking", sum(map(len, prompts)) + len(prompts), "tokens"
    ) as progress_bar:
        for position, _ in decode(
            model, prompts, one_token, batch_size, progress_bar.update, samplings
        ):
            logprobs = log_probabilities[valid_indices[position]]
            yield (
                valid_indices[position],
                Reply(max(logprobs, key=logprobs.__getitem__), "stop", 1, None, logprobs),
            )


def generate_replies(
    requests: Sequence[Request],
    spec: ModelSpec,
    device: str,
    dtype: str,
    batch_size: int | None = None,
) -> Iterator[tuple[int, Reply]]:
    """Yield each request's index and reply.

    The requests may differ only in their prompts, temperatures and seeds.
    """
    [(max_new_tokens, completion_stop, stop_loops)] = {
        (request.max_new_tokens, request.completion_stop, request.stop_loops)
        for request in requests
    }
    model, tokenizer = get_shared_model(spec, device, dtype), load_tokenizer(spec)
    if requests[0].choices:
        yield from _score_choices(model, tokenizer, requests, spec, batch_size)
        return
    context_length = get_context_length(model, tokenizer)
    stop_string = "" if tokenizer.chat_template else completion_stop
    stopping = Stopping(
        get_end_tokens(model, tokenizer),
        max_new_tokens,
        context_length
        if spec.kind == "causal"
        else 10**9,  # an encoder's context holds only the prompt
        stop_loops,
        (lambda reply: stop_string in tokenizer.decode(reply[-len(stop_string) :]))
        if stop_string
        else None,
    )
    special_tokens = {
        token_id: str(token)
        for token_id, token in tokenizer.added_tokens_decoder.items()
        if token.special
    }
    skipped_tokens = {
        token_id for token_id, token in special_tokens.items() if not _MARKS_THINKING.search(token)
    }
    prompts = [encode_prompt(tokenizer, request, spec.is_wrapper) for request in requests]
    valid_indices = [index for index, prompt in enumerate(prompts) if len(prompt) < context_length]
    for index in sorted(set(range(len(requests))).difference(valid_indices)):
        yield index, Reply("", "too long", 0)
    # Progress counts tokens, since a batch's replies mostly end together. A reply that ends early
    # takes the rest of its budget off the total.
    total = sum(len(prompts[index]) + max_new_tokens for index in valid_indices)
    with create_progress_bar("Solving", total, "tokens at most") as progress_bar:
        samplings = [
            Sampling(requests[index].temperature, requests[index].seed) for index in valid_indices
        ]
        replies = decode(
            model,
            [prompts[index] for index in valid_indices],
            stopping,
            batch_size,
            progress_bar.update,
            samplings,
        )
        for position, (tokens, finish) in replies:
            progress_bar.total -= max_new_tokens - len(tokens)
            reply_tokens = tokens[:-1] if tokens[-1] in stopping.end_tokens else tokens
            text = tokenizer.decode(
                [token for token in reply_tokens if token not in skipped_tokens]
            )
            # Some templates open the thinking, so the grader needs that marker to skip it.
            opener = _OPENS_THINKING.search(tokenizer.decode(prompts[valid_indices[position]][-8:]))
            text = f"{opener[0]}{text}" if opener else text
            yield (
                valid_indices[position],
                Reply(text.partition(stop_string)[0] if stop_string else text, finish, len(tokens)),
            )
