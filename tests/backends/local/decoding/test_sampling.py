"""Sampling with Gumbel noise."""

import torch

from mathsim_utils.backends.local.decoding.sampling import Sampler, Sampling, select_next_tokens


def test_select_next_tokens_follows_softmax_at_temperature():
    logits, count = torch.tensor([2.0, 1.0, 0.0, -1.0]), 4000
    # One seed, so the prompts alone must make the draws independent.
    samplers = [Sampler(Sampling(2.0, 7), [prompt], logits.device) for prompt in range(count)]
    tokens = torch.tensor(select_next_tokens(logits.expand(count, 4), samplers))
    assert (tokens.bincount() / count).allclose((logits / 2).softmax(0), atol=0.025)


def test_select_next_tokens_keeps_greedy_row_when_its_stream_contains_zero():
    logits = torch.arange(150_000.0).expand(2, -1)
    greedy, sampled = (Sampler(Sampling(value), [1], logits.device) for value in (0, 1))
    assert torch.rand(150_000, generator=greedy.generator.manual_seed(84)).min() == 0
    greedy.generator.manual_seed(84)
    assert select_next_tokens(logits, [greedy, sampled])[0] == 149_999
