"""Padding, and batching that halves the batch size when memory runs out."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import torch

from mathsim_utils.backends.local.hardware import is_out_of_memory, release_memory
from mathsim_utils.core.errors import MathsimError

logger = logging.getLogger(__name__)

Result = TypeVar("Result")


def pad(
    rows: Sequence[list[int]], padding_value: int, device: torch.device, side: str = "right"
) -> torch.Tensor:
    """Return the rows as one tensor on `device`, padded on `side` with `padding_value`."""
    tensors = [torch.tensor(row) for row in rows]
    return torch.nn.utils.rnn.pad_sequence(tensors, True, padding_value, side).to(device)


def run_in_batches(
    pending: list[int],
    get_batch_size: Callable[[list[int]], int],
    process_batch: Callable[[list[int]], Iterable[tuple[int, Result]]],
) -> Iterator[tuple[int, Result]]:
    """Process the indices in `pending` in batches, and yield each index with its result.

    `get_batch_size` maps the pending indices to the size of the next batch.
    """
    max_batch_size = len(pending)
    while pending:
        batch = pending[: max(1, min(get_batch_size(pending), max_batch_size))]
        completed = set()
        try:
            for index, result in process_batch(batch):
                completed.add(index)
                yield index, result
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            if len(batch) == 1:
                raise MathsimError(
                    "out of memory on a single problem; lower --max-new-tokens or use --endpoint"
                ) from error
            max_batch_size = len(batch) // 2
            logger.warning(f"Out of memory; continuing in batches of {max_batch_size}.")
        if len(completed) < len(batch):
            release_memory()  # not in the handler, where the exception references the tensors
        pending = [index for index in batch if index not in completed] + pending[len(batch) :]
