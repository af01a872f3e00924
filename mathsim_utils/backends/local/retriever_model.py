"""A retriever's architecture: a base model up to its pooled states, and a head.

The head predicts an archetype vector from the states, and from it the likelihood of each training
archetype. A projection of these likelihoods is the embedding.
"""

from pathlib import Path
from typing import Any, NamedTuple

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling

from mathsim_utils.backends.local.model_spec import ModelSpec
from mathsim_utils.backends.local.sentence_transformers_embedding import load_sentence_model
from mathsim_utils.core.errors import MathsimError

MAX_TOKENS = 512
# Softplus is close to the exponential below 0, so these approximate a softmax of the cosines.
SHARPNESS, SHIFT = 6.0, -7.0


class Head(NamedTuple):
    """The weights of a retriever's three dense layers."""

    weight: torch.Tensor  # from the pooled states to an archetype's vector
    bias: torch.Tensor
    archetypes: torch.Tensor  # unit vectors, times SHARPNESS
    projection: torch.Tensor

    @classmethod
    def from_model(cls, model: Any) -> "Head":
        """Return the head of a saved `SentenceTransformer`."""
        regression, likelihoods, projection = (
            module.linear for module in model if isinstance(module, Dense)
        )
        return cls(regression.weight, regression.bias, likelihoods.weight, projection.weight)


def load_body(base: ModelSpec, layer_count: int | None, device: str) -> Any:
    """Load the base model with a pooling module. A decoder keeps its first `layer_count` layers."""
    input_module = load_sentence_model(base, device)[0]
    transformer = getattr(input_module, "auto_model", None)
    if not isinstance(transformer, torch.nn.Module):
        raise MathsimError(
            f"{base.name} does not start with one transformer, so it cannot be trained"
        )
    poolings = ["mean"]
    if base.kind == "causal":
        transformer.layers = transformer.layers[:layer_count]
        transformer.config.update({"num_hidden_layers": layer_count, "use_cache": False})
        torch.nn.init.ones_(transformer.norm.weight)  # it was learnt for the last layer
        input_module.tokenizer.pad_token = input_module.tokenizer.eos_token
        input_module.tokenizer.chat_template = None
        input_module.modality_config.pop("message", None)  # or texts would be formatted as chats
        poolings = ["weightedmean", "lasttoken"]  # later tokens have seen more of the problem
    input_module.max_seq_length = min(input_module.max_seq_length, MAX_TOKENS)
    pooling = Pooling(input_module.get_embedding_dimension(), poolings)
    return SentenceTransformer(modules=[input_module, pooling], device=device)


def _build_dense(
    weight: torch.Tensor, bias: torch.Tensor | None = None, activation: Any = None
) -> Dense:
    output_size, input_size = weight.shape
    return Dense(
        input_size, output_size, bias is not None, activation, weight.float().contiguous(), bias
    )


def save_retriever(body: Any, head: Head, directory: Path) -> None:
    """Write the body and its head as an ordinary sentence-transformers model."""
    shifts = torch.full([len(head.archetypes)], SHIFT)
    modules = [
        *body,
        _build_dense(head.weight, head.bias),
        Normalize(),
        _build_dense(head.archetypes, shifts, torch.nn.Softplus()),
        _build_dense(head.projection),
        Normalize(),
    ]
    model = SentenceTransformer(modules=modules, device="cpu")
    model.save_pretrained(str(directory), create_model_card=False)
