"""Attention as plain matrix products, for bfloat16 on a CPU.

There, torch's fused kernel makes a small MKL call for each row and head, which takes longer than
all the rest of a decoding step, and twice as long as these products on a long prompt.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers

ATTENTION_NAME = "mathsim_grouped"
# Scores pass through bfloat16, as in transformers' eager attention. Those of Qwen2 and GPT-2 are
# too large for that.
ARCHITECTURES = ("llama", "mistral", "smollm3")
BLOCK_TOKENS = 96


def _attend(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor,
    scaling: float,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    """Compute causal attention for blocks of queries. `attention_mask` must be four-dimensional."""
    row_count, head_count, token_count, head_size = query.shape
    blocks = []
    for start in range(0, token_count, BLOCK_TOKENS):
        end = min(start + BLOCK_TOKENS, token_count)
        key_count = key.shape[2] - (token_count - end)  # the keys after the block are all masked
        # The heads that share a key are the rows of one product, so no key is copied.
        grouped_query = query[:, :, start:end].reshape(row_count, key.shape[1], -1, head_size)
        scores = (grouped_query @ key[:, :, :key_count].mT).view(
            row_count, head_count, -1, key_count
        )
        mask = attention_mask[:, :, start:end, :key_count]
        weights = torch.add(mask, scores, alpha=scaling).softmax(-1)
        output = weights.view(row_count, key.shape[1], -1, key_count) @ value[:, :, :key_count]
        blocks.append(output.view(row_count, head_count, end - start, -1).transpose(1, 2))
    return torch.cat(blocks, dim=1), None


transformers.AttentionInterface.register(ATTENTION_NAME, _attend)


def select_attention(model: Any) -> str:
    """Return `ATTENTION_NAME` where these products are faster, and else the model's current one."""
    is_cpu_bfloat16 = model.device.type == "cpu" and model.dtype == torch.bfloat16
    if is_cpu_bfloat16 and model.config.model_type in ARCHITECTURES:
        return ATTENTION_NAME
    return model.config._attn_implementation


@contextmanager
def use_attention(model: Any, name: str) -> Iterator[None]:
    """Switch `model` to the attention implementation `name` within the context."""
    previous_name = model.config._attn_implementation
    model.config._attn_implementation = name
    try:
        yield
    finally:
        model.config._attn_implementation = previous_name
