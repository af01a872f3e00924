"""Replies from our decoder, and from transformers' `generate` as the reference."""

import torch

from mathsim_utils.backends.local.decoding.decoder import decode


def generate_individually(model, prompts, stopping):
    """Return the replies of `generate`, with no padding and none of our code."""
    replies = []
    for prompt in prompts:
        tokens = torch.tensor([prompt], device=model.device)
        output = model.generate(
            tokens,
            attention_mask=torch.ones_like(tokens),
            do_sample=False,
            max_new_tokens=stopping.get_reply_limit(prompt),
            eos_token_id=sorted(stopping.end_tokens),
            pad_token_id=1,
        )
        reply_start = 1 if model.config.is_encoder_decoder else len(prompt)
        replies.append(output[0, reply_start:].tolist())
    return replies


def decode_replies(model, prompts, stopping, **options):
    """Return the replies of `decode`, in the order of `prompts`."""
    return [reply for _, (reply, _) in sorted(decode(model, prompts, stopping, **options))]
