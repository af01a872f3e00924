"""Forward passes in which the hidden states of one span of the prompt are edited."""

import copy
import os.path
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from mathsim_utils.backends.local.backend import LocalBackend
from mathsim_utils.backends.local.batching import pad
from mathsim_utils.backends.local.loading import (
    get_context_length,
    get_shared_model,
    load_tokenizer,
)
from mathsim_utils.backends.local.model_spec import FAST_ARCHITECTURES
from mathsim_utils.backends.local.threads import adapt_thread_count
from mathsim_utils.core import cache
from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.progress import create_progress_bar

BATCH_SIZE = 8

# The text before the edited span, the span, and the text after it.
Prompt = tuple[str, str, str]
# By layer, the offsets (prompts, features) and the orthonormal bases (prompts, rank, features).
# The span's states lose their component in the basis, whose rank may be 0, and gain the offset.
Intervention = Mapping[int, tuple[np.ndarray, np.ndarray]]


class _EncodedPrompt(NamedTuple):
    tokens: list[int]
    span_mask: list[int]
    choice_tokens: list[int]


class InterventionRunner:
    """A causal model that is given prompts, and continues each with one of `choices`."""

    def __init__(self, backend: LocalBackend, choices: Sequence[str]) -> None:
        self.backend, self.choices = backend, choices
        self.model = get_shared_model(backend.model, backend.device, backend.dtype)
        self.tokenizer = load_tokenizer(backend.model)
        self.layer_count = self.model.config.get_text_config().num_hidden_layers
        self.blocks = next(
            module
            for module in self.model.get_decoder().modules()
            if isinstance(module, torch.nn.ModuleList) and len(module) == self.layer_count
        )
        # In these architectures a block depends on the earlier ones only through its input, so the
        # blocks below an edit can be replayed. They also accept the cache of a shared prefix.
        self.can_reuse_states = self.model.config.model_type in FAST_ARCHITECTURES

    def _encode(self, prompt: Prompt) -> _EncodedPrompt:
        """Tokenize `prompt` up to the first token in which its continuations differ."""
        texts = ["".join(prompt) + choice for choice in self.choices]
        encoding = self.tokenizer(texts, return_offsets_mapping=True)
        length = len(os.path.commonprefix(encoding["input_ids"]))
        if length >= get_context_length(self.model, self.tokenizer):
            raise MathsimError(f"a prompt of {length} tokens exceeds the model's context length")
        choice_tokens = [tokens[length] for tokens in encoding["input_ids"]]
        if len(set(choice_tokens)) < len(choice_tokens):
            raise MathsimError(f"the tokenizer gives two of {self.choices} the same first token")
        start, stop = len(prompt[0]), len(prompt[0]) + len(prompt[1])
        mask = [int(start < end <= stop) for _, end in encoding["offset_mapping"][0][:length]]
        return _EncodedPrompt(encoding["input_ids"][0][:length], mask, choice_tokens)

    def _iter_batches(
        self, prompts: Sequence[Prompt], task: str
    ) -> Iterator[tuple[list[int], "_Batch"]]:
        """Yield batches of prompts of similar length, each with the prompts' indices."""
        encoded = [self._encode(prompt) for prompt in prompts]
        prefix, prefix_cache = [], None
        if self.can_reuse_states:
            prefix = list(os.path.commonprefix([p.tokens[: p.span_mask.index(1)] for p in encoded]))
        if prefix:
            input_ids = torch.tensor([prefix], device=self.model.device)
            prefix_cache = self.model.base_model(input_ids=input_ids, use_cache=True).cache
        order = sorted(range(len(prompts)), key=lambda index: len(encoded[index].tokens))
        batch_size = self.backend.batch_size or BATCH_SIZE
        with adapt_thread_count(self.model), create_progress_bar(task, len(prompts)) as bar:
            for start in range(0, len(order), batch_size):
                indices = order[start : start + batch_size]
                yield indices, _Batch(self, [encoded[i] for i in indices], prefix, prefix_cache)
                bar.update(len(indices))

    def _make_key(self, prompts: Sequence[Prompt], *parts: Any) -> str:
        return cache.make_key("steering", self.backend.identity, self.choices, prompts, *parts)

    @torch.inference_mode()
    def compute_states(self, prompts: Sequence[Prompt]) -> np.ndarray:
        """Return each span's mean state at each block's input: (prompts, layers, features)."""
        states: dict[int, np.ndarray] = {}
        for indices, batch in self._iter_batches(prompts, "Reading hidden states"):
            key = self._make_key([prompts[index] for index in indices])
            if not cache.find_stored_keys([key]):
                batch.predict({})
                cache.put_arrays({key: torch.stack(batch.mean_states, dim=1).cpu().numpy()})
            [batch_states] = cache.get_arrays([key])
            states.update(zip(indices, batch_states, strict=True))
        return np.stack([states[index] for index in range(len(prompts))])

    @torch.inference_mode()
    def predict(
        self, prompts: Sequence[Prompt], interventions: Sequence[Intervention], task: str
    ) -> np.ndarray:
        """Return next-token log-probabilities, shaped (interventions, prompts, choices + 1).

        The last column is that of the likeliest token that is not a choice.
        """
        scores = np.empty((len(interventions), len(prompts), len(self.choices) + 1))
        for indices, batch in self._iter_batches(prompts, task):
            for number, intervention in enumerate(interventions):
                edits = {
                    layer: (offsets[indices], bases[indices])
                    for layer, (offsets, bases) in intervention.items()
                }
                key = self._make_key([prompts[index] for index in indices], edits)
                scores[number, indices] = cache.get_or_compute(key, partial(batch.predict, edits))
        return scores


class _Batch:
    """Prompts without their shared prefix, padded on the right, where no real token attends."""

    def __init__(
        self,
        runner: InterventionRunner,
        prompts: Sequence[_EncodedPrompt],
        prefix: Sequence[int],
        prefix_cache: Any,
    ) -> None:
        self.runner, self.prefix_cache = runner, prefix_cache
        device, start = runner.model.device, len(prefix)
        self.input_ids = pad([p.tokens[start:] for p in prompts], 0, device)
        self.span_mask = pad([p.span_mask[start:] for p in prompts], 0, device)[..., None]
        self.last_indices = torch.tensor(
            [len(p.tokens) - start - 1 for p in prompts], device=device
        )
        self.choice_tokens = torch.tensor([p.choice_tokens for p in prompts], device=device)
        self.mean_states: list[torch.Tensor] = []  # of the latest forward pass, by layer
        self.unedited_outputs: list[Any] = []  # of the first blocks, as far as they are known

    def _edit_input(self, edit: Any, block: Any, arguments: Any) -> Any:
        """Apply `edit` to the span's states, as a forward pre-hook of `block`."""
        states = arguments[0].float()
        self.mean_states.append((states * self.span_mask).sum(1) / self.span_mask.sum(1))
        if edit is None:
            return None
        offsets, bases = (torch.as_tensor(array).to(states) for array in edit)
        change = offsets[:, None] - states @ bases.mT @ bases
        return (states + self.span_mask * change).to(arguments[0].dtype), *arguments[1:]

    def _register_hooks(self, edits: Intervention, stack: ExitStack) -> None:
        """Register a hook on every block until `stack` closes, and replay those below the edits."""
        first_edit = min(edits, default=self.runner.layer_count)
        for layer, block in enumerate(self.runner.blocks):
            hook = partial(self._edit_input, edits.get(layer))
            stack.enter_context(block.register_forward_pre_hook(hook))
            if layer >= first_edit or not self.runner.can_reuse_states:
                continue
            if layer < len(self.unedited_outputs):
                output = self.unedited_outputs[layer]
                block.forward = lambda *arguments, output=output, **options: output
                stack.callback(delattr, block, "forward")
            else:
                handle = block.register_forward_hook(
                    lambda block, arguments, output: self.unedited_outputs.append(output)
                )
                stack.enter_context(handle)

    def predict(self, edits: Intervention) -> list[list[float]]:
        """Return each prompt's row of `InterventionRunner.predict` under `edits`."""
        options: dict[str, Any] = {"use_cache": False}
        if self.prefix_cache is not None:
            options = {"cache": copy.deepcopy(self.prefix_cache), "use_cache": True}
            options["cache"].batch_repeat_interleave(len(self.input_ids))
        positions, columns = self.last_indices.unique(return_inverse=True)
        self.mean_states = []
        with ExitStack() as stack:
            self._register_hooks(edits, stack)
            output = self.runner.model(
                input_ids=self.input_ids, logits_to_keep=positions, **options
            )
        # A model that ignores logits_to_keep returns every position.
        columns = columns if output.logits.shape[1] == len(positions) else self.last_indices
        scores = output.logits[range(len(columns)), columns].float().log_softmax(-1)
        if scores.isnan().any():
            raise MathsimError(f"the logits overflow in {output.logits.dtype}; use --dtype float32")
        other_scores = scores.scatter(1, self.choice_tokens, -torch.inf).amax(1, keepdim=True)
        return torch.cat([scores.gather(1, self.choice_tokens), other_scores], dim=1).tolist()
