"""The output of a measurement: its scores as rows of one tidy table, and the tables behind them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, SkipValidation

from mathsim_utils.core.confidence_intervals import Estimate


class Score(NamedTuple):
    """An estimate with its 95% interval, what it measures, and its problem counts.

    `result.json` stores a score as a list, so the field order is part of the run format.
    """

    value: float | None = None
    low: float | None = None
    high: float | None = None
    experiment: str = ""
    method: str = ""
    metric: str = ""
    asked: int = 0  # the number of problems in each split
    graded: int = 0  # the number of those problems that the estimate includes
    splits: int = 1


Estimated = Estimate | Score
SCORE_COLUMNS = [*Score._fields[3:6], *Score._fields[:3], *Score._fields[6:]]


def build_scores(
    experiment: str,
    estimates: Mapping[str, Mapping[str, Estimate]],
    asked: int,
    graded: int | None = None,
    splits: int = 1,
) -> list[Score]:
    """Convert `estimates`, keyed by method and then by metric, to scores with the same counts.

    `graded` defaults to `asked`.
    """
    counts = asked, asked if graded is None else graded, splits
    return [
        Score(*estimate, experiment, method, metric, *counts)
        for method, metrics in estimates.items()
        for metric, estimate in metrics.items()
    ]


class Result(BaseModel):
    """One measurement of one experiment.

    A run fixes the model and the split. Within it, `name`, `settings` and `methods` identify a result.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True)

    name: str
    settings: dict[str, Any] = {}  # the flags, method versions and digests that it depends on
    methods: dict[str, str] = {}  # each method's definition, with its parameters
    is_custom: bool = False  # a method or the split differs from the experiment's default
    skipped: str | None = None  # the reason why nothing could be measured
    reply_count: int = 0
    scores: list[Score] = []
    metadata: dict[str, Any] = {}  # counts and names, under their keys in summary.json
    tables: SkipValidation[Mapping[str, pd.DataFrame]] = Field(default={}, repr=False)

    @property
    def defined_scores(self) -> list[Score]:
        """The scores whose value is not None."""
        return [score for score in self.scores if score.value is not None]

    @property
    def completeness(self) -> tuple[bool, int, int]:
        """A sort key: whether it was measured, its reply count, and its total of graded problems."""
        graded_count = sum(score.graded * score.splits for score in self.defined_scores)
        return not self.skipped, self.reply_count, graded_count

    def to_dataframe(self) -> pd.DataFrame:
        """Return a row for each defined score.

        Returns:
            A DataFrame with the columns `experiment`, `method`, `metric`, `value`, `low`, `high`,
            `asked`, `graded` and `splits`.
        """
        return pd.DataFrame(self.defined_scores, columns=Score._fields)[SCORE_COLUMNS]

    def to_record(self) -> dict[str, Any]:
        """Serialize everything except the tables, under the keys of `result.json`."""
        return {
            "name": self.name,
            "settings": self.settings,
            "methods": self.methods,
            "is_variant": self.is_custom,
            "skipped": self.skipped,
            "replies": self.reply_count,
            "scores": self.scores,
            "facts": self.metadata,
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]) -> "Result":
        """Deserialize a record that `to_record` wrote, and attach `tables`."""
        return cls(
            name=record["name"],
            settings=record["settings"],
            methods=record["methods"],
            is_custom=record["is_variant"],
            skipped=record["skipped"],
            reply_count=record["replies"],
            scores=record["scores"],
            metadata=record["facts"],
            tables=tables,
        )
