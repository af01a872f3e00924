"""The record of a fine-tuned model's training data, which is stored beside its weights."""

import json
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mathsim_utils.backends.local.model_spec import CONFIG_FILES, RECORD_FILE, ModelSpec
from mathsim_utils.core import cache
from mathsim_utils.core.errors import MathsimError, format_truncated_list
from mathsim_utils.core.problems import Problem

if TYPE_CHECKING:  # it imports scikit-learn, which a cached search does not need
    from mathsim_utils.data.split import Split

# Format 1 is for one dataset. In format 2, an id starts with the name of its dataset.
FORMAT = 2


def compute_text_digest(text: str) -> str:
    """Return a digest of `text` that ignores case and whitespace."""
    return cache.compute_digest(text.lower().split())[:16]


@dataclass(frozen=True)
class TrainingRecord:
    """The problems and settings with which mathsim trained a model."""

    target: str  # program, answer or retrieval
    base: str
    dataset: str  # the names of several are joined by " + "
    dataset_digest: str
    seed: int
    problems: dict[str, str]  # id -> digest of the text
    details: dict[str, Any] = field(default_factory=dict)
    format: int = 1

    @property
    def prompt(self) -> str:
        """The prompt template that the model was trained with."""
        return f"Problem: {{problem}}\n{self.target.capitalize()}:"

    def to_record(self) -> dict[str, Any]:
        """Serialize to the JSON object of `mathsim_training.json`."""
        return {
            "target": self.target,
            "base": self.base,
            "dataset": self.dataset,
            "dataset_digest": self.dataset_digest,
            "seed": self.seed,
            "problems": self.problems,
            "details": self.details,
            "format": self.format,
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "TrainingRecord":
        """Deserialize an object that `to_record` wrote."""
        return cls(
            target=record["target"],
            base=record["base"],
            dataset=record["dataset"],
            dataset_digest=record["dataset_digest"],
            seed=record["seed"],
            problems=record["problems"],
            details=record.get("details", {}),
            format=record["format"],
        )

    def write(self, directory: Path) -> None:
        """Write the record's file in `directory`."""
        (directory / RECORD_FILE).write_text(
            json.dumps(self.to_record(), indent=1), encoding="utf-8"
        )

    def move_model(self, staging_directory: Path, directory: Path) -> None:
        """Move a saved model from `staging_directory` to `directory`, with this record.

        The configuration moves last, so that no loadable model lacks its training record.
        """
        self.write(staging_directory)
        for path in sorted(staging_directory.iterdir(), key=lambda path: path.name in CONFIG_FILES):
            if path.is_dir():
                shutil.copytree(path, directory / path.name, dirs_exist_ok=True)
            else:
                path.replace(directory / path.name)

    def find_trained_ids(self, problems: Iterable[Problem]) -> list[str]:
        """Return the ids of those `problems` whose text was trained on, under any id."""
        digests = set(self.problems.values())
        return [problem.id for problem in problems if compute_text_digest(problem.text) in digests]

    def count_leaked_problems(self, split: "Split") -> int:
        """Count the training problems that are in the split's dataset but not in its filtered pool."""
        return len(
            {*self.find_trained_ids(split.dataset.problems)} - {*self.find_trained_ids(split.pool)}
        )

    def check_no_overlap(
        self, test_problems: Iterable[Problem], kb: Iterable[Problem] = ()
    ) -> None:
        """Raise if the model was trained on any of `test_problems` or `kb`."""
        if self.format == 1:
            # Some of these were trained on duplicates of KB problems, so the id must match too.
            kb = [
                problem
                for problem in kb
                if self.problems.get(problem.id) == compute_text_digest(problem.text)
            ]
        if overlap := self.find_trained_ids([*test_problems, *kb]):
            advice = (
                f"held out the test problems of seed {self.seed}, "
                "so score it on those, with its --test-size, or"
            )
            if not self.details.get("holds_out", True):
                advice = "held nothing out, so score it"
            raise MathsimError(
                f"this model was trained on {len(overlap)} of the split's problems "
                f"({format_truncated_list(overlap, 5)}); "
                f"its training on {self.dataset} {advice} on another dataset"
            )


def get_training_record(spec: ModelSpec) -> TrainingRecord | None:
    """Return the model's record, or None. An adapter's includes its base model's problems."""
    direct = _read_record_file(spec.find_file(RECORD_FILE))
    inherited = get_training_record(spec.base) if spec.base else None
    if not direct or not inherited:
        return direct or inherited
    problems = {
        f"{role} {record.dataset}:{problem_id}": digest
        for role, record in (("base", inherited), ("adapter", direct))
        for problem_id, digest in record.problems.items()
    }
    return replace(direct, problems=problems, format=FORMAT)


def read_record(directory: Path) -> TrainingRecord | None:
    """Return the record in `directory`, or None if it has none."""
    return (
        _read_record_file(directory / RECORD_FILE) if (directory / RECORD_FILE).exists() else None
    )


def _read_record_file(path: Path | None) -> TrainingRecord | None:
    if path is None:
        return None
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))
        if stored["format"] > FORMAT:
            raise MathsimError(f"{path} has format {stored['format']}; upgrade mathsim")
        return TrainingRecord.from_record(stored)
    except (ValueError, KeyError, TypeError) as error:
        raise MathsimError(
            f"{path} is damaged, so the model's training problems are unknown"
        ) from error
