"""The `Backend` protocol, and the requests and embeddings that pass through it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.problems import Reply

# "weighted" gives the n-th token the weight n, since a causal model's later tokens see more context.
POOLINGS = ("mean", "weighted", "last", "max")


@dataclass(frozen=True)
class Request:
    """A prompt, with the settings for decoding its reply."""

    messages: list[dict[str, str]]
    max_new_tokens: int
    completion_prompt: str = ""  # replaces `messages` for a model without a chat template
    completion_stop: str = ""  # the stop string for such a model
    stop_loops: bool = False
    options: dict[str, Any] = field(default_factory=dict)  # extra fields of a chat request
    prefill: str = ""  # the start of the reply, which the model continues
    temperature: float = 0  # above 0, the reply is sampled with `seed`
    seed: int = 0
    choices: tuple[str, ...] = ()  # the valid replies, whose log-probabilities are requested
    id: str = ""  # the problem's id and the sample's index, which locate a reply in a file
    sample: int = 0

    @property
    def content(self) -> dict[str, Any]:
        """The fields that a reply depends on, under the keys that cache keys are derived from.

        Unset fields are omitted, so adding a field changes no existing cache key.
        """
        record = {
            "messages": self.messages,
            "budget": self.max_new_tokens,
            "plain": self.completion_prompt,
            "plain_stop": self.completion_stop,
            "stop_loops": self.stop_loops,
            "options": self.options,
            "begun": self.prefill,
            "temperature": self.temperature,
            "seed": self.seed,
            "choices": self.choices,
        }
        return {key: value for key, value in record.items() if value}

    def with_max_new_tokens(self, token_count: int) -> "Request":
        """Return a copy with another token budget, which also replaces any in `options`."""
        names = [name for name in ("max_tokens", "max_completion_tokens") if self.options.get(name)]
        options = self.options | dict.fromkeys(names, token_count)
        return replace(self, max_new_tokens=token_count, options=options)


@dataclass(frozen=True)
class TextEmbedding:
    """One text's pooled hidden states."""

    poolings: dict[str, np.ndarray]  # each shaped (layers, features)
    is_truncated: bool = False  # the text is longer than the model's context


class StateReader(Protocol):
    """A function that reads the pooled hidden states of a list of texts."""

    def __call__(self, pooling: str, layers: Sequence[int] | None = None) -> np.ndarray:
        """Return (texts, layers, features), for the indices in `layers` or else for all layers."""


def select_layers(states: np.ndarray, layers: Sequence[int] | None) -> np.ndarray:
    """Index the layer axis of `states`, shaped (..., layers, features). None selects all layers."""
    return states if layers is None else states[..., list(layers), :]


@dataclass(frozen=True)
class Embeddings:
    """The embeddings of a list of texts, whose hidden states are read on demand."""

    key: str  # a digest that changes whenever the vectors would
    poolings: tuple[str, ...]  # the default comes first
    states: StateReader
    truncated_indices: tuple[int, ...] = ()  # of the texts that exceed the model's context
    # The query and document vectors, for a model that declares how it embeds each role.
    role_vectors: tuple[np.ndarray, np.ndarray] | None = None

    def get_default_vectors(self) -> np.ndarray:
        """Return the query vectors if there are any, or the last layer under the default pooling."""
        if self.role_vectors:
            return self.role_vectors[0]
        return self.states(self.poolings[0], [-1])[:, 0]

    def get_document_vectors(self) -> np.ndarray:
        """Return the document vectors if there are any, or the default vectors."""
        return self.role_vectors[1] if self.role_vectors else self.get_default_vectors()


class Backend(Protocol):
    """A source of replies or embeddings. Subclass it to inherit the defaults.

    Callers use it through `get_replies` and `get_embeddings`, which add the cache. Its generators
    yield each result with its input's index as soon as it is ready, in any order.
    """

    @property
    def poolings(self) -> tuple[str, ...]:
        """The available poolings. "given" means one vector for each text, and no hidden states."""
        return ("given",)

    @property
    def identity(self) -> dict[str, Any]:
        """Everything that affects a reply, other than the request."""

    def get_identity(self, kind: str) -> dict[str, Any]:
        """Return the backend's part of the cache key for the `kind` "reply" or "embedding"."""
        return self.identity

    def matches_identity(self, identity: dict[str, Any]) -> bool | None:
        """Return whether results stored under `identity` came from this model; None if unknown."""

    @property
    def supports_logprobs(self) -> bool:
        """Whether a request may have `choices`."""
        return True

    @property
    def thinking_max_new_tokens(self) -> int | None:
        """The token budget that replaces the requests' if the replies show that the model thinks."""
        return None

    @property
    def prefixes(self) -> tuple[tuple[str, str], ...]:
        """Pairs of a role ("query" or "document") and the prefix of the texts in that role."""
        return ()

    @property
    def roles(self) -> tuple[str, ...]:
        """The roles for which the model declares its own embedding."""
        return ()

    def with_role(self, role: str) -> "Backend":
        """Return the backend that embeds texts in one of `roles`."""
        return self

    def generate_replies(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        """Yield each request's index and reply."""

    def embed_texts(self, texts: Sequence[str]) -> Iterator[tuple[int, TextEmbedding]]:
        """Yield each text's index and embedding."""

    def compute_token_states(
        self, texts: Sequence[str]
    ) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yield each text's index, states (layers, tokens, features) and spans (tokens, 2)."""
        raise MathsimError("a pooling function needs token states, which only local weights have")
