"""The backend for local weights. It imports torch only when that is needed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from mathsim_utils.backends.base import POOLINGS, Backend, Request, TextEmbedding
from mathsim_utils.backends.local.bundled_retriever import find_model
from mathsim_utils.backends.local.checkpoint_overrides import list_overrides
from mathsim_utils.backends.local.model_spec import ModelSpec, get_int8_unsupported_reason
from mathsim_utils.backends.local.sentence_transformers_embedding import (
    embed_with_sentence_model,
    fetch_module_settings,
    load_sentence_model,
)
from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.problems import Reply

AUTO_DTYPES = ("float32", "bfloat16")  # those that "auto" can resolve to


@dataclass(frozen=True)
class LocalBackend(Backend):
    """Replies and hidden states of a model that runs in this process."""

    model: ModelSpec
    device: str
    dtype: str
    batch_size: int | None = None
    poolings: ClassVar[tuple[str, ...]] = POOLINGS

    @classmethod
    def from_model(
        cls,
        name: str | ModelSpec,
        device: str = "auto",
        dtype: str = "auto",
        batch_size: int | None = None,
        revision: str | None = None,
    ) -> "LocalBackend":
        """Identify the model `name` and resolve "auto" settings, without loading the weights."""
        spec = find_model(name, revision)
        if dtype == "int8":
            device = "cpu" if device == "auto" else device
            if reason := get_int8_unsupported_reason(spec, device):
                raise MathsimError(reason)
        if device != "cpu" or dtype == "auto":  # otherwise torch need not be imported yet
            from mathsim_utils.backends.local.hardware import choose_device, choose_dtype

            device = choose_device(device)
            dtype = choose_dtype(device, dtype)
        return cls(spec, device, dtype, batch_size)

    @property
    def identity(self) -> dict[str, Any]:
        """The revisions, the dtype and the checkpoint overrides."""
        identity: dict[str, Any] = {"revision": self.model.revision, "dtype": self.dtype}
        if self.model.base:
            identity["base_revision"] = self.model.base.revision
        if overrides := list_overrides(self.model):
            identity["corrections"] = overrides
        return identity

    def matches_identity(self, identity: dict[str, Any]) -> bool | None:
        """Return whether `identity` has these weights and this dtype; None for another backend's."""
        if "revision" not in identity:
            return None
        names = ("revision", "base_revision", "dtype", "corrections")
        return all(identity.get(name) == self.identity.get(name) for name in names)

    @property
    def prefixes(self) -> tuple[tuple[str, str], ...]:
        """Pairs of a role and the prefix of the texts in that role."""
        return self.model.prefixes

    @property
    def roles(self) -> tuple[str, ...]:
        """The roles that a sentence-transformers model declares."""
        return self.model.roles

    def with_role(self, role: str) -> "SentenceTransformerBackend":
        """Return the backend that embeds through sentence-transformers in `role`."""
        return SentenceTransformerBackend(self.model, self.device, self.dtype, role=role)

    def generate_replies(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        """Yield each request's index and reply."""
        from mathsim_utils.backends.local.decoding.generation import generate_replies

        return generate_replies(requests, self.model, self.device, self.dtype, self.batch_size)

    def compute_token_states(
        self, texts: Sequence[str]
    ) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yield each text's index, states (layers, tokens, features) and spans (tokens, 2)."""
        from mathsim_utils.backends.local.hidden_states import compute_token_states

        return compute_token_states(texts, self.model, self.device, self.dtype)

    def embed_texts(self, texts: Sequence[str]) -> Iterator[tuple[int, TextEmbedding]]:
        """Yield each text's index, and its hidden states under every pooling."""
        from mathsim_utils.backends.local.hidden_states import embed_texts

        return embed_texts(texts, self.model, self.device, self.dtype)


@dataclass(frozen=True)
class SentenceTransformerBackend(LocalBackend):
    """A sentence-transformers model in one role, which adds that role's prefix itself."""

    role: str = "query"  # or document
    poolings = ("given",)
    prefixes = roles = ()

    @property
    def identity(self) -> dict[str, Any]:
        """The weights' identity, with the role and its prefix."""
        identity = super().identity | {"declared": self.role}
        if (prefix := dict(self.model.prefixes).get(self.role)) is not None:
            identity["prefix"] = prefix
        return identity

    @cached_property
    def sentence_model(self) -> Any:
        """The `SentenceTransformer`, which stays loaded as long as this backend exists."""
        fetch_module_settings(self.model)
        return load_sentence_model(self.model, self.device, self.dtype).eval()

    def embed_texts(self, texts: Sequence[str]) -> Iterator[tuple[int, TextEmbedding]]:
        """Yield each text's index and sentence embedding."""
        return embed_with_sentence_model(
            texts, self.sentence_model, self.model, self.dtype, self.role
        )
