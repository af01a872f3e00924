"""Sampling at a temperature, with a random stream for each prompt.

The argmax of the scaled logits plus Gumbel noise is a sample from their softmax, so the greedy
decoders need no other change.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from mathsim_utils.core import cache


@dataclass(frozen=True)
class Sampling:
    """The sampling parameters of one prompt."""

    temperature: float = 0  # 0 is greedy
    seed: int = 0
    observe: Callable[[torch.Tensor], None] | None = None  # called with the logits of each step


class Sampler:
    """The random stream of one reply.

    The stream depends on the prompt too, so that problems with one seed are independent.
    """

    def __init__(self, sampling: Sampling, prompt: list[int], device: torch.device) -> None:
        self.temperature, self.observe = sampling.temperature, sampling.observe
        stream_seed = int(cache.compute_digest(sampling.seed, prompt)[:15], 16)
        self.generator = torch.Generator(device).manual_seed(stream_seed)

    def perturb(self, logits: torch.Tensor) -> torch.Tensor:
        """Return `logits` plus Gumbel noise, scaled by the temperature."""
        if not self.temperature:
            return logits  # a uniform draw of 0 is infinite noise, and 0 * inf is NaN
        uniform = torch.rand(logits.shape, generator=self.generator, device=logits.device)
        return logits - self.temperature * uniform.log_().neg_().log_()


def perturb_logits(logits: torch.Tensor, samplers: Sequence[Sampler]) -> torch.Tensor:
    """Return (rows, vocabulary) scores whose argmax in each row is that row's next token."""
    for row, sampler in enumerate(samplers):
        if sampler.observe:
            sampler.observe(logits[row])
    if not any(sampler.temperature for sampler in samplers):
        return logits
    rows = zip(samplers, logits.float(), strict=True)
    return torch.stack([sampler.perturb(row_logits) for sampler, row_logits in rows])


def select_next_tokens(logits: torch.Tensor, samplers: Sequence[Sampler]) -> list[int]:
    """Return the next token of each row of `logits` (rows, vocabulary)."""
    return perturb_logits(logits, samplers).max(dim=-1).indices.tolist()
