"""Moving a run's damaged files to `damaged/`, so that they can be computed again. None is deleted."""

import logging
from itertools import count
from pathlib import Path

from mathsim_utils.experiments.registry import EXPERIMENTS
from mathsim_utils.runs.layout import DAMAGED_DIRECTORY, RESULTS_DIRECTORY
from mathsim_utils.runs.reply_files import is_reply_file_intact, list_reply_files
from mathsim_utils.runs.run import Run

logger = logging.getLogger(__name__)


def _move_to_quarantine(run: Run, path: Path) -> Path:
    """Move `path` into `damaged/`, under a numbered name if its own is taken, and return the target."""
    directory = run.directory / DAMAGED_DIRECTORY
    directory.mkdir(exist_ok=True)
    names = (f"{number}-{path.name}" if number else path.name for number in count())
    return path.rename(next(directory / name for name in names if not (directory / name).exists()))


def _move_derived_copies(run: Run, experiment_name: str, target_directory: Path) -> None:
    """Move the derived copies of a damaged result beside it, since they may be the intact ones."""
    file_names = {path.name for path in target_directory.glob("[!.]*.jsonl")}
    if experiment := EXPERIMENTS.get(experiment_name):
        table_names = (*experiment.publishable_tables, *experiment.reply_tables)
        file_names |= {f"{name}.jsonl" for name in table_names}
    paths = [run.directory / file_name for file_name in file_names]
    paths.append(run.directory / RESULTS_DIRECTORY / f"{experiment_name}.json")
    for path in filter(Path.exists, paths):
        path.rename(target_directory / f"copy-of-{path.name}")


def quarantine_damaged_files(run: Run) -> None:
    """Move the run's damaged results and reply files, and log each result. The caller holds the lock."""
    for result_id, message in run.damage_by_id.items():
        target_directory = _move_to_quarantine(run, run.directory / RESULTS_DIRECTORY / result_id)
        _move_derived_copies(run, result_id.partition("-")[0], target_directory)
        logger.warning(f"{message}, so the result is moved to {target_directory}.")
    for path in list_reply_files(run.directory):
        if not is_reply_file_intact(path):
            _move_to_quarantine(run, path)
