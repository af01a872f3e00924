"""Selecting a decoder: ours for the architectures that it supports, and `generate` for the rest."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import transformers

from mathsim_utils.backends.local.batching import pad, run_in_batches
from mathsim_utils.backends.local.decoding.padded_batching import (
    decode_padded_batch,
    estimate_max_rows,
)
from mathsim_utils.backends.local.decoding.sampling import Sampler, Sampling, perturb_logits
from mathsim_utils.backends.local.decoding.stopping import FinishedReply, Stopping, Tokens
from mathsim_utils.backends.local.loading import pack_weights
from mathsim_utils.backends.local.model_spec import FAST_ARCHITECTURES
from mathsim_utils.backends.local.threads import adapt_thread_count

GENERATE_ROWS = 32


def _decode_with_generate(
    model: Any,
    prompts: Sequence[Tokens],
    samplers: Sequence[Sampler],
    stopping: Stopping,
    on_progress: Callable[[int], Any],
) -> Iterator[tuple[int, FinishedReply]]:
    """Decode `prompts` as one batch of transformers' `generate`."""
    replies: list[Tokens] = [[] for _ in prompts]
    reasons: dict[int, str] = {}
    on_progress(sum(map(len, prompts)))

    def has_finished(tokens: torch.Tensor, scores: Any, **kwargs: Any) -> torch.Tensor:
        on_progress(len(prompts) - len(reasons))
        for row, token in enumerate(tokens[:, -1].tolist()):
            if row not in reasons:
                replies[row].append(token)
                if reason := stopping.get_finish_reason(prompts[row], replies[row]):
                    reasons[row] = reason
        return torch.tensor([row in reasons for row in range(len(prompts))], device=tokens.device)

    side = "right" if model.config.is_encoder_decoder else "left"
    # The checkpoint's configuration may enable sampling, beam search or a repetition penalty.
    checkpoint_config = model.generation_config
    model.generation_config = transformers.GenerationConfig(
        do_sample=False,
        max_new_tokens=max(map(stopping.get_reply_limit, prompts)),
        eos_token_id=sorted(stopping.end_tokens) or None,
        pad_token_id=min(stopping.end_tokens, default=0),
        bos_token_id=checkpoint_config.bos_token_id,
        decoder_start_token_id=checkpoint_config.decoder_start_token_id,
        forced_bos_token_id=checkpoint_config.forced_bos_token_id,
    )
    try:
        model.generate(
            input_ids=pad(prompts, 0, model.device, side),
            attention_mask=pad([[1] * len(prompt) for prompt in prompts], 0, model.device, side),
            logits_processor=transformers.LogitsProcessorList(
                [lambda tokens, logits: perturb_logits(logits, samplers)]
            ),
            stopping_criteria=transformers.StoppingCriteriaList([has_finished]),
        )
    finally:
        model.generation_config = checkpoint_config
    return ((row, (replies[row], reasons[row])) for row in range(len(prompts)))


def has_fast_path(model: Any, max_length: int) -> bool:
    """Return whether our decoders support `model` for sequences of up to `max_length` tokens."""
    window = getattr(model.config, "sliding_window", None)
    rope_type = (getattr(model.config, "rope_parameters", None) or {}).get("rope_type")
    return (
        model.config.model_type in FAST_ARCHITECTURES
        and (window is None or window >= max_length)
        and rope_type not in ("dynamic", "longrope")  # these rescale by the batch's longest row
    )


def decode(
    model: Any,
    prompts: Sequence[Tokens],
    stopping: Stopping,
    batch_size: int | None = None,
    on_progress: Callable[[int], Any] = lambda token_count: None,
    samplings: Sequence[Sampling] = (),
) -> Iterator[tuple[int, FinishedReply]]:
    """Yield each prompt's index, reply and finish reason as the reply ends.

    `on_progress` is called with the number of tokens that each step read or generated. `samplings`
    has an entry for each prompt; without it, decoding is greedy.
    """
    samplings = samplings or [Sampling()] * len(prompts)
    max_lengths = [len(prompt) + stopping.get_reply_limit(prompt) for prompt in prompts]
    is_fast = has_fast_path(model, max(max_lengths, default=0))

    def get_batch_size(pending: list[int]) -> int:
        if is_fast:
            max_rows = batch_size or estimate_max_rows(model, max_lengths[pending[0]])
            batch_count = math.ceil(len(pending) / max_rows)
            return math.ceil(len(pending) / batch_count)  # avoids a small last batch
        # `generate` keeps extending finished rows, which must not exceed the context length.
        candidates = pending[: batch_size or GENERATE_ROWS]
        limits = [stopping.get_reply_limit(prompts[index]) for index in candidates]
        return limits.count(limits[0])

    def decode_batch(indices: list[int]) -> Iterator[tuple[int, FinishedReply]]:
        samplers = [Sampler(samplings[index], prompts[index], model.device) for index in indices]
        batch_prompts = [prompts[index] for index in indices]
        decoder = decode_padded_batch if is_fast else _decode_with_generate
        for row, reply in decoder(model, batch_prompts, samplers, stopping, on_progress):
            yield indices[row], reply

    longest_first = sorted(range(len(prompts)), key=lambda index: -len(prompts[index]))
    with pack_weights(model), adapt_thread_count(model):
        yield from run_in_batches(longest_first, get_batch_size, decode_batch)
