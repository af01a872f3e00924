"""The CPU's attention in bfloat16."""

import torch

from mathsim_utils.backends.local.decoding import attention


def test_attend_in_blocks_equals_scaled_dot_product_attention():
    torch.manual_seed(0)
    token_count, cached_count = 2 * attention.BLOCK_TOKENS + 5, 7
    query = torch.randn(2, 6, token_count, 8)
    key, value = torch.randn(2, 2, 2, cached_count + token_count, 8)
    mask = torch.full((2, 1, token_count, cached_count + token_count), -1e9).triu(cached_count + 1)
    mask[1, :, :, 2:5] = -1e9
    actual, _ = attention._attend(None, query, key, value, mask, 0.3)
    expected = torch.nn.functional.scaled_dot_product_attention(
        query, key, value, mask, scale=0.3, enable_gqa=True
    )
    assert actual.allclose(expected.transpose(1, 2), atol=1e-5)
