"""The dimensions of a model's key-value cache."""

import os.path
from collections.abc import Sequence
from typing import Any

from mathsim_utils.backends.local.decoding.stopping import Tokens


def get_head_shape(config: Any) -> tuple[int, int]:
    """Return the number of key-value heads and their size."""
    head_count = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
    head_size = (
        getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    )
    return head_count, head_size


def get_bytes_per_token(model: Any) -> int:
    """Return the size of one token's keys and values, over all layers."""
    head_count, head_size = get_head_shape(model.config)
    return 2 * model.config.num_hidden_layers * head_count * head_size * model.dtype.itemsize


def get_prefix_length(prompts: Sequence[Tokens]) -> int:
    """Return the length of the prefix that `prompts` can share in the cache.

    It excludes each prompt's last token, whose forward pass gives the first logits.
    """
    common_prefix: Any = os.path.commonprefix(list(prompts))
    return min(len(common_prefix), min(map(len, prompts)) - 1)
