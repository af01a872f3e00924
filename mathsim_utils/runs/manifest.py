"""The manifest, which defines a run: one model, under one prompt and decoding, on one split."""

from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic_core import to_json

from mathsim_utils.core.settings import TEST_SIZE

FORMAT = 5
ROLES = ("replies", "embeddings")


class Source(BaseModel):
    """The origin of a run's replies, or of its embeddings."""

    model_config = ConfigDict(frozen=True)

    name: str
    identity: dict[str, Any]  # of the weights, the served model or the file
    usage: dict[str, Any] = {}  # the prompt, the temperature, a file's columns, or the prefixes
    device: str | None = None

    def to_record(self) -> dict[str, Any]:
        """Serialize under the keys of `manifest.json`."""
        return {
            "name": self.name,
            "identity": self.identity,
            "usage": self.usage,
            "device": self.device,
        }


class Manifest(BaseModel):
    """The schema of `manifest.json`. A stored value never changes, but a null one may be filled in."""

    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    model: str
    dataset: str
    dataset_digest: str
    seed: int
    n_test: int
    n_kb: int
    test_size: int = TEST_SIZE
    replies: Source | None = None
    embeddings: Source | None = None
    label_kind: str | None = None  # programs, equations or classes
    sample_of: str | None = None  # in a quick run, the name of the full dataset
    sample_note: str | None = None  # how that sample was selected
    full_command: str | None = None
    unknown_ids: list[str] = []
    settings: dict[str, Any] = {}  # the flags that select the problems, the revision and the files
    model_revision: str | None = None
    parameters: int | None = None
    fine_tuning: dict[str, Any] | None = None
    trained_past_filter: int | None = None

    def to_record(self) -> dict[str, Any]:
        """Serialize under the keys of `manifest.json`."""
        return {
            "format": self.format,
            "model": self.model,
            "dataset": self.dataset,
            "dataset_digest": self.dataset_digest,
            "seed": self.seed,
            "n_test": self.n_test,
            "n_kb": self.n_kb,
            "test_size": self.test_size,
            "replies": self.replies and self.replies.to_record(),
            "embeddings": self.embeddings and self.embeddings.to_record(),
            "label_kind": self.label_kind,
            "sample_of": self.sample_of,
            "sample_note": self.sample_note,
            "full_command": self.full_command,
            "unknown_ids": self.unknown_ids,
            "settings": self.settings,
            "model_revision": self.model_revision,
            "parameters": self.parameters,
            "fine_tuning": self.fine_tuning,
            "trained_past_filter": self.trained_past_filter,
        }

    def to_json(self) -> str:
        """Serialize to the text of `manifest.json`."""
        return to_json(self.to_record(), indent=1, inf_nan_mode="null").decode() + "\n"

    @property
    def split_key(self) -> tuple[str, int, bool, int, int]:
        """A key that is equal for runs with identical test problems, KB and training problems."""
        return self.dataset_digest, self.seed, bool(self.sample_of), self.test_size, self.n_test

    @property
    def sources(self) -> dict[str, Source]:
        """The sources that the run has, by role."""
        sources = {"replies": self.replies, "embeddings": self.embeddings}
        return {role: source for role, source in sources.items() if source}

    @property
    def other_embedder(self) -> str | None:
        """The name of the model that computed the embeddings, if it is not the run's model."""
        if self.embeddings and self.embeddings.name != self.model:
            return self.embeddings.name.rpartition("/")[2]
        return None

    @property
    def generation_config(self) -> dict[str, Any]:
        """The record of the prompt and the token limit, which is empty for replies from a file."""
        return self.replies.usage.get("recipe", {}) if self.replies else {}

    @property
    def temperature(self) -> float | None:
        """The sampling temperature, or None for a file or a request that removes that field."""
        if not self.replies or not self.generation_config:
            return None
        if self.generation_config.get("options", {}).get("temperature", 0) is None:
            return None
        return float(self.replies.usage.get("temperature", 0))

    def merge_missing_fields(self, other: "Manifest") -> "Manifest":
        """Return a copy with its null fields taken from `other`, and the unknown ids of both."""
        present = {key: value for key, value in self.to_record().items() if value is not None}
        unknown_ids = sorted({*self.unknown_ids, *other.unknown_ids})
        return Manifest.model_validate(other.to_record() | present | {"unknown_ids": unknown_ids})
