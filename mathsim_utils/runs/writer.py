"""Writing to a run's directory. A result is written once, and is never deleted."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

from mathsim_utils.core import cache
from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.files import write_atomically
from mathsim_utils.evaluate.results import Result
from mathsim_utils.runs import layout
from mathsim_utils.runs.checksums import compute_file_checksum
from mathsim_utils.runs.derived_files import write_derived_files
from mathsim_utils.runs.identity import Backends, find_matching_run
from mathsim_utils.runs.journal import write_journal
from mathsim_utils.runs.manifest import FORMAT, Manifest
from mathsim_utils.runs.quarantine import quarantine_damaged_files
from mathsim_utils.runs.result_files import write_result
from mathsim_utils.runs.run import Run

logger = logging.getLogger(__name__)


def _slugify(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9.]+", "-", name)[-80:].strip("-.") or "unnamed"


def _find_writable_runs(manifest: Manifest, output_directory: Path) -> Iterator[Run]:
    """Yield the readable runs of the same model name and seed, without any renamed copies."""
    pattern = f"*/{_slugify(manifest.model)}/seed{manifest.seed}-*/{layout.MANIFEST_FILE}"
    for path in sorted(output_directory.glob(pattern)):
        run, dataset_directory = Run(path.parent), path.parents[2]
        if not layout.RUN_NAME_PATTERN.fullmatch(run.directory.name):
            continue
        try:
            if dataset_directory.name == _slugify(run.manifest.dataset):
                yield run
        except MathsimError as error:
            logger.warning(f"A run cannot be added to: {error}.")


def open_run(
    manifest: Manifest, backends: Backends, output_directory: Path, is_limited: bool
) -> Path:
    """Join or create the run of `manifest`, and return its directory.

    The dataset's name does not matter for joining. A joined run of format 4 becomes format 5, and
    keeps its results as they are.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    with FileLock(output_directory / ".runs.lock"):
        runs = _find_writable_runs(manifest, output_directory)
        if run := find_matching_run(manifest, runs, backends):
            merged_manifest = run.manifest.merge_missing_fields(manifest)
            return write_manifest(
                run.directory, merged_manifest.model_copy(update={"format": FORMAT})
            )
        limit = f"-limit{manifest.n_test}" if is_limited else ""
        name = f"seed{manifest.seed}{limit}-{cache.compute_digest(manifest.to_record())[:8]}"
        directory = output_directory / _slugify(manifest.dataset) / _slugify(manifest.model) / name
        # Without its manifest, nothing says which model and files a run's results came from.
        if any(
            (directory / part).exists() for part in (layout.MANIFEST_FILE, layout.RESULTS_DIRECTORY)
        ):
            raise MathsimError(
                f"{directory} holds a run whose {layout.MANIFEST_FILE} is missing, damaged or "
                "different; restore that file, or move the directory"
            )
        return write_manifest(directory, manifest)


def write_manifest(directory: Path, manifest: Manifest) -> Path:
    """Write `manifest.json`, and return `directory`."""
    write_atomically(directory / layout.MANIFEST_FILE, manifest.to_json())
    return directory


def store_result(directory: Path, result: Result) -> str:
    """Add `result` to the run in `directory`, and return its id.

    This also quarantines any damaged results, and rebuilds the journal and the derived files.
    """
    with FileLock(directory / layout.LOCK_FILE):
        run = Run(directory)
        quarantine_damaged_files(run)
        result_id = write_result(directory, result)
        write_journal(directory, [*run.journal_ids, result_id])
        write_derived_files(Run(directory))
    return result_id


def store_notebook(directory: Path, executed_path: Path, name: str) -> None:
    """Move an executed notebook to `notebooks/NAME`, or to `notebooks/other/` if it is not current.

    A previous notebook that is no longer current also moves to `notebooks/other/`.
    """
    with FileLock(directory / layout.LOCK_FILE):
        run, target = Run(directory), directory / layout.NOTEBOOKS_DIRECTORY / name
        for path in (target, executed_path):
            if (checksum := compute_file_checksum(path)) and not run.is_notebook_current(path):
                (target.parent / "other").mkdir(exist_ok=True)
                path.rename(target.parent / "other" / f"{target.stem}-{checksum[:8]}.ipynb")
        if executed_path.exists():
            executed_path.replace(target)
