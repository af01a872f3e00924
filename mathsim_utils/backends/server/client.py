"""Chat completions and embeddings of one served model, through the routes that its server honours."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mathsim_utils.backends.server import ollama
from mathsim_utils.backends.server.connection import (
    Connection,
    ServerError,
    TruncatedReplyError,
    wrap_schema_errors,
)
from mathsim_utils.backends.server.server_info import ServerInfo, fetch_server_info


@dataclass
class Client:
    """A served model's API, in OpenAI's schema whichever routes are used."""

    connection: Connection
    model: str
    options: dict[str, Any]  # the fields of `--request`
    context_length: int = ollama.CONTEXT_LENGTH  # in tokens; only Ollama takes it from a request

    @property
    def address(self) -> dict[str, Any]:
        """The endpoint and the model name, as an identity stores them."""
        return {"endpoint": self.connection.url.rstrip("/"), "served_model": self.model}

    @cached_property
    def server_info(self) -> ServerInfo:
        """What the server reports about itself and the model."""
        with wrap_schema_errors():
            return fetch_server_info(self.connection, self.model)

    def reserve_context(self, token_count: int) -> None:
        """Double the context until it holds `token_count`. Each change makes Ollama reload."""
        while self.context_length < token_count:
            self.context_length *= 2

    def create_completion(self, fields: dict[str, Any]) -> Any:
        """Return the chat completion for a request body that lacks only the model's name."""
        body = {"model": self.model} | fields
        try:
            if self.server_info.engine == "ollama":
                context_length = self.options.get("num_ctx") or self.context_length
                return ollama.create_completion(self.connection, body, context_length)
            return self.connection.post("chat/completions", body)
        except TruncatedReplyError as error:
            return {"choices": [{"finish_reason": error.finish_reason, "message": {"content": ""}}]}

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """Return the vectors of `texts`, shaped (texts, features)."""
        if self.server_info.engine == "ollama":
            embeddings = ollama.embed(self.connection, self.model, list(texts))
        else:
            body = {"model": self.model, "input": list(texts), "encoding_format": "float"}
            rows = self.connection.post("embeddings", body)["data"]
            rows = sorted(rows, key=lambda row: row.get("index") or 0)  # Gemini omits index 0
            embeddings = [row["embedding"] for row in rows]
        vectors = np.array(embeddings, dtype=np.float32)
        has_expected_shape = vectors.ndim == 2 and len(vectors) == len(texts) and vectors.size
        if not has_expected_shape or not np.isfinite(vectors).all():
            raise ServerError("the response does not have one finite vector for each text")
        return vectors
