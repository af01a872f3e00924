"""Reading a run: its manifest, its verified results, and which of those are current."""

import json
import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from mathsim_utils.core.confidence_intervals import get_primary_cutoff
from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.problems import Reply
from mathsim_utils.evaluate.results import Result, Score
from mathsim_utils.evaluate.solving.attempts import read_stored_replies
from mathsim_utils.experiments.experiment import ANY_METHOD
from mathsim_utils.experiments.registry import EXPERIMENTS, PHASES
from mathsim_utils.runs import layout
from mathsim_utils.runs.journal import read_journal
from mathsim_utils.runs.manifest import FORMAT, Manifest
from mathsim_utils.runs.migration import LAST_SUMMARY_FORMAT, read_legacy_run
from mathsim_utils.runs.reply_files import (
    is_reply_file_intact,
    list_reply_files,
    read_default_replies,
)
from mathsim_utils.runs.result_files import DamagedResultError, read_result
from mathsim_utils.runs.stored_tables import StoredTables
from mathsim_utils.runs.summary import build_summary

logger = logging.getLogger(__name__)


def select_current_results(journal: Iterable[Result]) -> dict[str, Result]:
    """Select, for each name, the most complete result under the latest settings that is not custom.

    Among equally complete results the first stays current, unless a later one has other definitions
    of the default methods, or another reason for being skipped.
    """
    default_results = [result for result in journal if not result.is_custom]
    latest_settings = {
        name: value for result in default_results for name, value in result.settings.items()
    }
    current: dict[str, Result] = {}
    for result in default_results:
        if not result.settings.items() <= latest_settings.items():
            continue
        previous = current.setdefault(result.name, result)
        is_redefined = (result.methods, result.skipped) != (previous.methods, previous.skipped)
        if result.completeness > previous.completeness or (
            result.completeness == previous.completeness and is_redefined
        ):
            current[result.name] = result
    return {name: current[name] for name in EXPERIMENTS if name in current}


class _Contents(NamedTuple):
    journal_ids: list[str]
    results_by_id: dict[str, Result]
    damage_by_id: dict[str, str]


def _read_contents(run_directory: Path) -> _Contents:
    """Verify and read every result directory of a run of format 4 or later."""
    results, damage_by_id = {}, {}
    for path in sorted(run_directory.glob(f"{layout.RESULTS_DIRECTORY}/*")):
        if layout.RESULT_ID_PATTERN.fullmatch(path.name) and path.is_dir():
            try:
                results[path.name] = read_result(path)
            except DamagedResultError as error:
                damage_by_id[path.name] = str(error)
    journal_ids = read_journal(run_directory, results)
    ordered_results = {result_id: results[result_id] for result_id in journal_ids}
    return _Contents(journal_ids, ordered_results, damage_by_id)


def _read_displayed_result_ids(notebook: Path) -> list[str] | None:
    """Return the last result id of each name that a notebook stored, or None if it is damaged."""
    try:
        cells = json.loads(notebook.read_bytes())["cells"]
        outputs = [output for cell in cells for output in cell.get("outputs", [])]
    except (ValueError, KeyError, TypeError, AttributeError):
        return None
    result_ids = filter(
        None, (output.get("metadata", {}).get("mathsim_result") for output in outputs)
    )
    return list({result_id.rpartition("-")[0]: result_id for result_id in result_ids}.values())


@dataclass(frozen=True)
class Run:
    """A read-only snapshot of a run's directory, taken on first use.

    Attributes:
        directory: The run's directory.
        pinned_result_ids: The results that stand in for the current ones of their names.
    """

    directory: Path
    pinned_result_ids: tuple[str, ...] = field(default=(), compare=False)

    @cached_property
    def _header(self) -> tuple[Manifest, list[Result] | None]:
        """The manifest and, for formats 1 to 3, the results that the summary holds."""
        path = self.directory / layout.MANIFEST_FILE
        if not path.exists():
            path = self.directory / layout.SUMMARY_FILE
        try:
            record = json.loads(path.read_bytes())
            if record["format"] > FORMAT:
                raise MathsimError(
                    f"{path} has format {record['format']}; upgrade mathsim to open it"
                )
            if record["format"] <= LAST_SUMMARY_FORMAT:
                return read_legacy_run(self.directory, record)
            if path.name != layout.MANIFEST_FILE:
                raise MathsimError(f"{self.directory / layout.MANIFEST_FILE} is missing")
            return Manifest.model_validate(record), None
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise MathsimError(f"{path} is damaged, or is not part of a run") from error

    @cached_property
    def _contents(self) -> _Contents:
        _, legacy_results = self._header
        if legacy_results is None:
            return _read_contents(self.directory)
        results = {f"{result.name}-{index}": result for index, result in enumerate(legacy_results)}
        return _Contents(list(results), results, {})

    @property
    def manifest(self) -> Manifest:
        """The model and the split. Reading it raises a `MathsimError` if the run is unreadable."""
        return self._header[0]

    @property
    def journal_ids(self) -> list[str]:
        """The ids of the intact results, once for each time that they were stored."""
        return self._contents.journal_ids

    @property
    def journal(self) -> list[Result]:
        """The results of `journal_ids`."""
        return [self.results_by_id[result_id] for result_id in self.journal_ids]

    @property
    def results_by_id(self) -> dict[str, Result]:
        """Every intact result, by the name of its directory, oldest first."""
        return self._contents.results_by_id

    @property
    def damage_by_id(self) -> dict[str, str]:
        """For each result that failed verification, a message that names the damaged file."""
        return self._contents.damage_by_id

    @cached_property
    def current(self) -> dict[str, Result]:
        """The current result of each name, skipped ones included."""
        return select_current_results(self.journal)

    @cached_property
    def _effective_results(self) -> dict[str, Result]:
        """The current results, overridden by the pinned ones."""
        pinned_results = filter(None, map(self.results_by_id.get, self.pinned_result_ids))
        return self.current | {result.name: result for result in pinned_results}

    @cached_property
    def results(self) -> dict[str, Result]:
        """The current or pinned result of each name, without the skipped ones."""
        results = self._effective_results
        return {name: result for name, result in results.items() if not result.skipped}

    @property
    def skipped_phases(self) -> dict[str, str]:
        """The reason for each result that could not be measured, by name."""
        results = self._effective_results
        return {name: result.skipped for name, result in results.items() if result.skipped}

    def is_current(self, result_id: str) -> bool:
        """Return whether the result `result_id` has the scores of the current one of its name."""
        result = self.results_by_id.get(result_id)
        if not result or result.is_custom or result.name not in self.current:
            return False
        return result.scores == self.current[result.name].scores

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`, as derived from the results."""
        return build_summary(self.manifest, list(self._effective_results.values()))

    @cached_property
    def scores(self) -> list[Score]:
        """Every defined score of `results`."""
        return [score for result in self.results.values() for score in result.defined_scores]

    def get_scores_by_method(
        self, experiment: str, metric: str, over_splits: bool = False
    ) -> dict[str, Score]:
        """Return each method's score on the first split or, with `over_splits`, over the most."""
        scores: dict[str, Score] = {}
        for score in self.scores:
            if (score.experiment, score.metric) != (experiment, metric):
                continue
            previous = scores.get(score.method)
            if (over_splits or score.splits == 1) and (
                previous is None or score.splits > previous.splits
            ):
                scores[score.method] = score
        return scores

    def get_score(
        self, experiment: str, method: str, metric: str, over_splits: bool = False
    ) -> Score:
        """Return one entry of `get_scores_by_method`, or an undefined score."""
        return self.get_scores_by_method(experiment, metric, over_splits).get(method, Score())

    def select_terminal_scores(self) -> list[tuple[str, Score]]:
        """Return the scores that the experiments' `terminal_rows` select, each with its title."""
        rows = [row for name in self.results for row in EXPERIMENTS[name].terminal_rows]
        titled_scores = []
        for row in rows:
            scores = self.get_scores_by_method(
                row.experiment, row.metric.format(cutoff=self.cutoff)
            )
            titled_scores += [
                (row.title, score)
                for score in scores.values()
                if row.method in (ANY_METHOD, score.method)
            ]
        return titled_scores

    @property
    def cutoff(self) -> int:
        """The k of the Recall@k that reports lead with."""
        return get_primary_cutoff(self.manifest.n_kb)

    def get_recall(
        self, method: str = "model", experiment: str = "retrieval", over_splits: bool = False
    ) -> Score:
        """Return a method's recall at `cutoff`."""
        return self.get_score(experiment, method, f"recall_at_{self.cutoff}", over_splits)

    @property
    def training(self) -> dict[str, Any]:
        """The record of the model's fine-tuning, which is empty for a pretrained model."""
        return self.manifest.fine_tuning or {}

    @property
    def step(self) -> int:
        """The training step of a checkpoint, or 0 for any other model."""
        return int(self.training.get("details", {}).get("step", 0))

    @property
    def label(self) -> str:
        """The model's short name, with its revision or training step."""
        if self.step:
            return f"{Path(self.training['base']).name}, {self.training['target']} step {self.step}"
        name = Path(self.manifest.model).name
        return f"{name}@{self.revision}" if self.revision else name

    @property
    def revision(self) -> str | None:
        """The model's revision as the user named it, or None if it is that of a separate embedder."""
        return self.manifest.settings.get("revision") if self.manifest.model_revision else None

    def get_table(self, name: str) -> pd.DataFrame | None:
        """Return a copy of the table `name` of `results`, or None if none has it."""
        tables = (result.tables for result in self.results.values() if name in result.tables)
        return next((result_tables[name] for result_tables in tables), None)

    def load_replies(self) -> dict[str, Reply]:
        """Load every stored reply of the run's own solver, by request digest. The oldest wins."""
        tables: list[pd.DataFrame] = []
        reply_paths: list[Path] = []
        for result in self.results_by_id.values():
            if result.is_custom or result.name not in EXPERIMENTS:
                continue
            if isinstance(result.tables, StoredTables) and result.tables.reply_paths:
                reply_paths += result.tables.reply_paths
            else:
                names = EXPERIMENTS[result.name].reply_tables
                tables += [result.tables[name] for name in names if name in result.tables]
        # An intact reply file also outlives a damaged result that referred to it.
        reply_paths += filter(is_reply_file_intact, list_reply_files(self.directory))
        tables += [pd.DataFrame(read_default_replies(path)) for path in dict.fromkeys(reply_paths)]
        replies: dict[str, Reply] = {}
        for table in reversed(tables):
            if "request" in table:
                replies |= read_stored_replies(table)
        return replies

    def is_notebook_current(self, notebook: Path) -> bool:
        """Return whether an executed notebook is readable, and stored only current results."""
        if (result_ids := _read_displayed_result_ids(notebook)) is None:
            logger.warning(f"{notebook} is damaged, and is ignored until its phase is run again.")
            return False
        return all(map(self.is_current, result_ids))

    @cached_property
    def notebooks(self) -> list[Path]:
        """The executed notebooks that show current results, in the order of their phases."""
        directory = self.directory / layout.NOTEBOOKS_DIRECTORY
        paths = [directory / f"{phase.notebook}.ipynb" for phase in PHASES.values()]
        return [path for path in paths if path.exists() and self.is_notebook_current(path)]
