"""The stored scores of the public models, in the layout of the book's `scores.csv`."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from mathsim_utils.core.files import save_csv, write_atomically
from mathsim_utils.evaluate.results import SCORE_COLUMNS, Score

STORE_DIRECTORY = Path(__file__).resolve().parents[2] / "published" / "gsm8k-public-models"

# The column `run` of the scores that average over a log's models.
ZEROEVAL_RUN = "43 public models"
GSM_PLUS_RUN = "8 public models"
TEMPLATE_RUN = "48 public model settings"


def build_rows(run: str, scores: Iterable[Score]) -> pd.DataFrame:
    """Return a row for each score, with `run` as the name of its model or group of models."""
    return pd.DataFrame(scores, columns=Score._fields).assign(run=run)[["run", *SCORE_COLUMNS]]


def write_store(
    scores: pd.DataFrame, grades: pd.DataFrame, metadata: Mapping[str, Any], directory: Path
) -> None:
    """Write `scores.csv`, `grades.csv` and `about.json`, which hold no reply and no problem text."""
    scores = scores[["run", "dataset", *SCORE_COLUMNS]]
    write_atomically(directory / "scores.csv", scores.to_csv(index=False, float_format="%.12g"))
    write_atomically(directory / "grades.csv", grades.astype(int).to_csv(index_label="id"))
    write_atomically(directory / "about.json", json.dumps(metadata, indent=2) + "\n")


def read_metadata(directory: Path = STORE_DIRECTORY) -> dict[str, Any]:
    """Return the content of `about.json`."""
    return json.loads((directory / "about.json").read_text(encoding="utf-8"))


def read_grades(directory: Path = STORE_DIRECTORY) -> pd.DataFrame:
    """Return our grades of ZeroEval's replies as (problems, models), with 1 for a correct reply."""
    return pd.read_csv(directory / "grades.csv", index_col="id", dtype={"id": str})


class PublicScores:
    """The stored scores, for lookup by run or by metric."""

    def __init__(self, directory: Path = STORE_DIRECTORY) -> None:
        self.table = pd.read_csv(directory / "scores.csv")

    def _select(self, **columns: str) -> Iterable[tuple[str, Score]]:
        """Yield the run and the score of each row that has these values."""
        rows = self.table[(self.table[list(columns)] == pd.Series(columns)).all(axis=1)]
        for run, values in zip(rows["run"], rows[list(Score._fields)].to_numpy(), strict=True):
            yield run, Score(*(None if pd.isna(value) else value for value in values))

    def get_by_method(self, run: str, experiment: str) -> dict[str, dict[str, Score]]:
        """Return one experiment's scores, by method and then by metric."""
        scores: dict[str, dict[str, Score]] = {}
        for _, score in self._select(run=run, experiment=experiment):
            scores.setdefault(score.method, {})[score.metric] = score
        return scores

    def get_by_model(self, dataset: str, method: str, metric: str) -> dict[str, Score]:
        """Return one score of each single model on `dataset`."""
        scores = self._select(dataset=dataset, method=method, metric=metric)
        averages = (ZEROEVAL_RUN, GSM_PLUS_RUN, TEMPLATE_RUN)
        return {run: score for run, score in scores if run not in averages}


def append_public_scores(path: Path) -> None:
    """Append the stored scores to the published runs' `scores.csv` at `path`."""
    run_scores = pd.read_csv(path, dtype=dict.fromkeys(("seed", "asked", "graded"), "Int64"))
    save_csv(pd.concat([run_scores, PublicScores().table]), path)
