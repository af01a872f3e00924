"""The backend for a file of replies or vectors that were computed elsewhere."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from mathsim_utils.backends.base import Backend, Request, TextEmbedding
from mathsim_utils.core.cache import compute_file_digest
from mathsim_utils.core.problems import Reply


@dataclass(frozen=True)
class PrecomputedBackend(Backend):
    """Results that are looked up by problem id.

    They bypass the cache, since a file may hold different results for two equal texts.
    """

    path: Path
    by_id: dict[str, Any]  # for each id, a list of replies or one vector
    content_digest: str | None = None  # replaces the file's digest if only some rows are used

    @cached_property
    def _digest(self) -> str:
        return self.content_digest or compute_file_digest(self.path)

    @property
    def identity(self) -> dict[str, Any]:
        """The digest of the content."""
        return {"file_digest": self._digest}

    def matches_identity(self, identity: dict[str, Any]) -> bool | None:
        """Return True for the same content, and else None: two files may come from one model."""
        return True if identity.get("file_digest") == self._digest else None

    @cached_property
    def sample_counts(self) -> dict[str, int]:
        """The number of results for each problem id."""
        return {
            problem_id: len(results) if isinstance(results, list) else 1
            for problem_id, results in self.by_id.items()
        }

    def generate_replies(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        """Yield each request's index, and the reply for its `id` and `sample`."""
        return enumerate(self.by_id[request.id][request.sample] for request in requests)

    def embed_texts(self, texts: Sequence[Any]) -> Iterator[tuple[int, TextEmbedding]]:
        """Yield each text's index and vector. Each text must be a `Text`, which has an `id`."""
        return enumerate(TextEmbedding({"given": self.by_id[text.id][None]}) for text in texts)
