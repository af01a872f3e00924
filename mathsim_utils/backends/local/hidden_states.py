"""The hidden states of every layer under every pooling, from one forward pass."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from mathsim_utils.backends.base import POOLINGS, Embeddings, TextEmbedding, select_layers
from mathsim_utils.backends.local.batching import pad, run_in_batches
from mathsim_utils.backends.local.loading import (
    get_context_length,
    get_shared_model,
    load_tokenizer,
    pack_weights,
)
from mathsim_utils.backends.local.model_spec import ModelSpec
from mathsim_utils.backends.local.threads import adapt_thread_count
from mathsim_utils.core.errors import MathsimError

CPU_BATCH_TOKENS, GPU_BATCH_TOKENS = 1_024, 16_384


def pool_states(layers: Sequence[torch.Tensor], mask: torch.Tensor) -> torch.Tensor:
    """Pool each layer over the tokens in `mask`, into float32 (texts, poolings, layers, features)."""
    position = mask.cumsum(1) * mask
    is_last = position == position.amax(1, keepdim=True)
    weights = torch.stack([mask, position, is_last], dim=1).float()
    weights /= weights.sum(2, keepdim=True)
    # Each padding position repeats the last token, which changes no maximum and has no weight.
    rows = torch.arange(len(mask), device=mask.device)[:, None]
    columns = torch.arange(mask.shape[1], device=mask.device)
    source_columns = torch.where(mask.bool(), columns, is_last.int().argmax(1, keepdim=True))
    pooled = []
    for layer in layers:
        states = layer[rows, source_columns].float()
        pooled.append(torch.cat([weights @ states, states.amax(1, keepdim=True)], dim=1))
    return torch.stack(pooled, dim=2)


@torch.inference_mode()
def _forward(
    model: Any, token_lists: Sequence[list[int]]
) -> tuple[list[torch.Tensor], torch.Tensor]:
    """Return each layer's right-padded states (texts, tokens, features), and the attention mask."""
    config, is_seq2seq = model.config.get_text_config(), model.config.is_encoder_decoder
    mask = pad([[1] * len(tokens) for tokens in token_lists], 0, model.device)
    has_cache = getattr(config, "use_cache", False) and not is_seq2seq
    encoder = model.get_encoder() if is_seq2seq else model.base_model
    output = encoder(
        input_ids=pad(token_lists, getattr(config, "pad_token_id", None) or 0, model.device),
        attention_mask=mask,
        output_hidden_states=True,
        **({"use_cache": False} if has_cache else {}),
    )
    layers = output.hidden_states
    if layers[0].ndim == 4:  # Gemma 3n carries several streams, and joins them after the last layer
        layers = [layer[config.altup_active_idx] for layer in layers[:-1]] + [
            output.last_hidden_state
        ]
    # A few models project their last layer to another width; the layers must stack.
    width = max(layer.shape[-1] for layer in layers)
    layers = [
        torch.nn.functional.pad(layer, (0, width - layer.shape[-1]))
        if layer.shape[-1] < width
        else layer
        for layer in layers
    ]
    return layers, mask


def embed_tokens(model: Any, token_lists: Sequence[list[int]]) -> np.ndarray:
    """Return the pooled states of one batch, shaped (texts, poolings, layers, features)."""
    return pool_states(*_forward(model, token_lists)).cpu().numpy()


def _iter_unpooled_states(model: Any, token_lists: Sequence[list[int]]) -> Iterator[np.ndarray]:
    layers, _ = _forward(model, token_lists)
    for row, tokens in enumerate(token_lists):
        yield torch.stack([layer[row, : len(tokens)].float() for layer in layers]).cpu().numpy()


def _tokenize(model: Any, tokenizer: Any, texts: Sequence[str], **options: Any) -> Any:
    context_length = get_context_length(model, tokenizer)
    return tokenizer(list(texts), truncation=True, max_length=context_length, **options)


def _compute_in_batches(
    model: Any,
    tokens: Sequence[list[int]],
    compute_states: Callable[[Any, list[list[int]]], Iterable[np.ndarray]],
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each text's index and its array from `compute_states`, batched from the longest."""
    batch_tokens = CPU_BATCH_TOKENS if model.device.type == "cpu" else GPU_BATCH_TOKENS

    def process_batch(batch: list[int]) -> Iterator[tuple[int, np.ndarray]]:
        for index, states in zip(
            batch, compute_states(model, [tokens[index] for index in batch]), strict=True
        ):
            if not np.isfinite(states).all():
                raise MathsimError(
                    f"the hidden states overflow in {model.dtype}; use --dtype float32"
                )
            yield index, states

    longest_first = sorted(range(len(tokens)), key=lambda index: -len(tokens[index]))
    with pack_weights(model), adapt_thread_count(model):
        yield from run_in_batches(
            longest_first, lambda pending: batch_tokens // len(tokens[pending[0]]), process_batch
        )


def embed_with_model(
    model: Any, tokenizer: Any, texts: Sequence[str]
) -> Iterator[tuple[int, TextEmbedding]]:
    """Yield each text's index and embedding from a loaded model. A long text is truncated."""
    tokens = _tokenize(model, tokenizer, texts)["input_ids"]
    for index, pooled in _compute_in_batches(model, tokens, embed_tokens):
        fills_context = len(tokens[index]) == get_context_length(model, tokenizer)
        is_truncated = fills_context and len(tokenizer.encode(texts[index], verbose=False)) > len(
            tokens[index]
        )
        yield index, TextEmbedding(dict(zip(POOLINGS, pooled, strict=True)), is_truncated)


def compute_token_states(
    texts: Sequence[str], spec: ModelSpec, device: str, dtype: str
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield each text's index, states (layers, tokens, features) and character spans (tokens, 2).

    A token that the tokenizer adds, such as BOS, has the span (0, 0).
    """
    if not texts:
        return
    model, tokenizer = get_shared_model(spec, device, dtype), load_tokenizer(spec)
    if not tokenizer.is_fast:
        raise MathsimError(f"the tokenizer of {spec.name} provides no character offsets")
    encoded = _tokenize(model, tokenizer, texts, return_offsets_mapping=True)
    for index, states in _compute_in_batches(model, encoded["input_ids"], _iter_unpooled_states):
        yield index, states, np.array(encoded["offset_mapping"][index])


def embed_texts(
    texts: Sequence[str], spec: ModelSpec, device: str, dtype: str
) -> Iterator[tuple[int, TextEmbedding]]:
    """Load the model, and yield each text's index and embedding."""
    return embed_with_model(get_shared_model(spec, device, dtype), load_tokenizer(spec), texts)


def create_text_embedder(spec: ModelSpec, device: str, dtype: str) -> Callable[[str], Embeddings]:
    """Load the model, and return a function that embeds one text without the cache."""
    model, tokenizer = get_shared_model(spec, device, dtype), load_tokenizer(spec)
    context_length = get_context_length(model, tokenizer)

    def embed(text: str) -> Embeddings:
        tokens = tokenizer.encode(text, verbose=False)
        if len(tokens) > context_length:
            raise MathsimError(
                f"the text has {len(tokens)} tokens and the context of {spec.name} is {context_length}"
            )
        states = embed_tokens(model, [tokens])
        return Embeddings(
            text,
            POOLINGS,
            lambda pooling, layers=None: select_layers(states[:, POOLINGS.index(pooling)], layers),
        )

    return embed
