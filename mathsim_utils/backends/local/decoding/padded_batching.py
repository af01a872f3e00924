"""The CPU decoder: one padded batch at a time, over transformers' cache interface.

It writes the key-value cache in place, computes the prompts' shared prefix once, and drops each
row when it finishes.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from transformers.cache_utils import Cache, DynamicLayer

from mathsim_utils.backends.local.decoding.attention import select_attention, use_attention
from mathsim_utils.backends.local.decoding.cache_shape import get_bytes_per_token, get_prefix_length
from mathsim_utils.backends.local.decoding.sampling import Sampler, select_next_tokens
from mathsim_utils.backends.local.decoding.stopping import FinishedReply, Stopping, Tokens
from mathsim_utils.backends.local.hardware import get_free_memory

MAX_ROWS = 256
PREFILL_TOKENS = 768
BLOCK_COLUMNS = 32
CPU_CACHE_BYTES = 4 * 2**30


@dataclass
class _Window:
    """The next forward pass writes `rows` from column `start`, and reads them up to `stop`."""

    shape: tuple[int, int]  # of the cache for the prompts
    rows: slice
    start: int = 0
    stop: int = 0


class _InPlaceLayer(DynamicLayer):
    """One layer's cache, of which each forward pass updates the part that `window` selects."""

    keys: Any
    values: Any

    def __init__(self, window: _Window) -> None:
        super().__init__()
        self.window = window

    def lazy_initialization(self, key_states: torch.Tensor, value_states: torch.Tensor) -> None:
        """Allocate the cache for the prompts."""
        row_count, column_count = self.window.shape
        self.keys, self.values = (
            states.new_zeros(row_count, states.shape[1], column_count, states.shape[3])
            for states in (key_states, value_states)
        )
        self.is_initialized = True

    def update(
        self, key_states: torch.Tensor, value_states: torch.Tensor, *args: Any, **kwargs: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Write the new states, and return the keys and values of the window."""
        if not self.is_initialized:
            self.lazy_initialization(key_states, value_states)
        rows, start, stop = self.window.rows, self.window.start, self.window.stop
        if (missing_columns := stop - self.keys.shape[2]) > 0:
            self.keys = torch.nn.functional.pad(self.keys[rows], (0, 0, 0, missing_columns))
            self.values = torch.nn.functional.pad(self.values[rows], (0, 0, 0, missing_columns))
        end = start + key_states.shape[2]
        self.keys[rows, :, start:end] = key_states
        self.values[rows, :, start:end] = value_states
        return self.keys[rows, :, :stop], self.values[rows, :, :stop]

    def get_seq_length(self) -> int:
        """Return the number of columns before the window."""
        return self.window.start


class _Batch:
    """Rows that are laid out as: shared prefix, padding, the rest of the prompt, the reply."""

    def __init__(self, model: Any, prompts: Sequence[Tokens], max_new_tokens: int) -> None:
        self.model, device = model, model.device
        self.width = width = max(map(len, prompts))
        self.prefix_length = prefix_length = get_prefix_length(prompts)
        self.lengths = [len(prompt) for prompt in prompts]
        padded_prompts = [
            prompt[:prefix_length] + [0] * (width - len(prompt)) + prompt[prefix_length:]
            for prompt in prompts
        ]
        self.prompts = torch.tensor(padded_prompts, device=device)
        columns = torch.arange(width + max_new_tokens + BLOCK_COLUMNS, device=device)
        padding = width - torch.tensor(self.lengths, device=device)[:, None]
        self.is_token = (columns < prefix_length) | (columns >= prefix_length + padding)
        self.positions = (self.is_token.cumsum(1) - 1).clamp(min=0)
        self.window = _Window((len(prompts), width), slice(0, 1))
        self.layers = [_InPlaceLayer(self.window) for _ in range(model.config.num_hidden_layers)]
        self.cache = Cache(layers=list(self.layers))

    def compute_logits(self, tokens: torch.Tensor, rows: slice, start: int) -> torch.Tensor:
        """Feed `tokens` to `rows` from column `start`, and return each row's next logits."""
        end = start + tokens.shape[1]
        # Past the prompts the cache grows by blocks and is read in full, which keeps it contiguous.
        stop = end if end <= self.width else end + (self.width - end) % BLOCK_COLUMNS
        self.window.rows, self.window.start, self.window.stop = rows, start, stop
        columns = torch.arange(stop, device=tokens.device)
        is_causal = columns <= columns[start:end, None]
        is_attended = self.is_token[rows, None, None, :stop] & is_causal
        mask = torch.zeros_like(is_attended, dtype=self.model.dtype)
        with use_attention(self.model, select_attention(self.model)):
            output = self.model(
                input_ids=tokens,
                attention_mask=mask.masked_fill_(~is_attended, torch.finfo(mask.dtype).min),
                position_ids=self.positions[rows, start:end],
                cache=self.cache,
                use_cache=True,
                logits_to_keep=1,
            )
        return output.logits[:, -1]

    def copy_row(self, source: int, targets: slice, end: int) -> None:
        """Copy the first `end` columns of the cache from row `source` to the rows `targets`."""
        for layer in self.layers:
            layer.keys[targets, :, :end] = layer.keys[source, :, :end]
            layer.values[targets, :, :end] = layer.values[source, :, :end]

    def prefill(self, samplers: Sequence[Sampler], on_progress: Callable[[int], Any]) -> Tokens:
        """Cache the prompts, and return the first token of each reply.

        The prompts are read a few at a time, so that short ones are not padded to the longest.
        """
        if self.prefix_length:
            self.compute_logits(self.prompts[:1, : self.prefix_length], slice(0, 1), 0)
            self.copy_row(0, slice(1, None), self.prefix_length)
        first_tokens: Tokens = []
        while (row := len(first_tokens)) < len(self.lengths):
            row_count = max(1, PREFILL_TOKENS // (self.lengths[row] - self.prefix_length))
            rows = slice(row, row + row_count)
            start = self.width - max(self.lengths[rows]) + self.prefix_length
            logits = self.compute_logits(self.prompts[rows, start:], rows, start)
            first_tokens += select_next_tokens(logits, samplers[rows])
            on_progress(sum(self.lengths[rows]) + len(first_tokens) - row)
        return first_tokens

    def move_row(self, source: int, target: int, end: int) -> None:
        """Overwrite row `target` with row `source`, whose cache has `end` columns."""
        self.copy_row(source, slice(target, target + 1), end)
        self.is_token[target] = self.is_token[source]
        self.positions[target] = self.positions[source]


@torch.inference_mode()
def decode_padded_batch(
    model: Any,
    prompts: Sequence[Tokens],
    samplers: Sequence[Sampler],
    stopping: Stopping,
    on_progress: Callable[[int], Any],
) -> Iterator[tuple[int, FinishedReply]]:
    """Decode `prompts` as one batch, and yield each one's index, reply and finish reason."""
    batch = _Batch(model, prompts, max(map(stopping.get_reply_limit, prompts)))
    replies: list[Tokens] = [[] for _ in prompts]
    active_indices, column = list(range(len(prompts))), batch.width
    next_tokens = batch.prefill(samplers, on_progress)
    while True:
        # The last row replaces a finished row, so the rows are visited from the end.
        for row in reversed(range(len(active_indices))):
            index = active_indices[row]
            replies[index].append(next_tokens[row])
            if reason := stopping.get_finish_reason(prompts[index], replies[index]):
                yield index, (replies[index], reason)
                if row < len(active_indices) - 1:
                    batch.move_row(len(active_indices) - 1, row, column)
                active_indices[row] = active_indices[-1]
                active_indices.pop()
        if not active_indices:
            return
        tokens = torch.tensor([replies[i][-1:] for i in active_indices], device=model.device)
        logits = batch.compute_logits(tokens, slice(0, len(active_indices)), column)
        next_tokens = select_next_tokens(logits, [samplers[index] for index in active_indices])
        on_progress(len(active_indices))
        column += 1


def estimate_max_rows(model: Any, column_count: int) -> int:
    """Return the number of rows of `column_count` tokens whose cache fits in memory."""
    cache_bytes = get_free_memory(str(model.device)) * 2 // 3
    if model.device.type == "cpu":
        cache_bytes = min(cache_bytes, max(CPU_CACHE_BYTES, model.get_memory_footprint()))
    return int(max(1, min(MAX_ROWS, cache_bytes // (column_count * get_bytes_per_token(model)))))
