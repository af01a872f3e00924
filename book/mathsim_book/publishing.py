"""Adding runs to the published book.

Every step works on a copy of the book, which replaces the book only if all steps succeed.
"""

import logging
import shutil
import tempfile
import tomllib
from pathlib import Path

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.runs.publishing import stage_run
from mathsim_utils.runs.run import Run
from mathsim_utils.runs.selection import require_runs

from .pages import execute_pages, execute_tutorial, stage_chapters

logger = logging.getLogger("mathsim_utils.publish")


def stage_runs(runs: list[Run], book_directory: Path) -> None:
    """Copy `runs` into the book, without quick runs other than that of the role `chapters`."""
    roles = tomllib.loads((book_directory / "runs.toml").read_text(encoding="utf-8"))
    published_directory = book_directory / "published"
    for run in runs:
        name = Path(*run.directory.parts[-3:]).as_posix()
        if run.manifest.sample_of and name != roles["chapters"]:
            logger.info(f"Skipping {name}: it is a quick run.")
            continue
        name = stage_run(run, published_directory).relative_to(published_directory).as_posix()
        logger.info(f"Staged {name}.")
        if name == roles["chapters"]:
            stage_chapters(run, book_directory)


def reject_server_addresses(runs: list[Run], book_directory: Path) -> None:
    """Raise MathsimError if a generated file of the book contains an endpoint of `runs`."""
    identities = [source.identity for run in runs for source in run.manifest.sources.values()]
    addresses = {identity["endpoint"].encode() for identity in identities if "endpoint" in identity}
    for subdirectory in ("published", "chapters", "exports"):
        for path in (book_directory / subdirectory).rglob("*"):
            if path.is_file() and any(address in path.read_bytes() for address in addresses):
                raise MathsimError(
                    f"{path.relative_to(book_directory)} would publish a server's address"
                )


def publish_runs(run_directories: list[Path], book_directory: Path) -> None:
    """Add the runs under `run_directories` to the book, and execute its pages."""
    runs = require_runs(*run_directories)
    with tempfile.TemporaryDirectory(prefix=".publishing-", dir=book_directory.parent) as name:
        temporary_directory = Path(name)
        staged_directory = temporary_directory / "book"
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(book_directory, staged_directory, ignore=ignore)
        stage_runs(runs, staged_directory)
        execute_pages(staged_directory, temporary_directory)
        execute_tutorial(staged_directory, temporary_directory)
        reject_server_addresses(runs, staged_directory)
        backup_directory = book_directory.rename(temporary_directory / "backup")
        try:
            staged_directory.rename(book_directory)
        except BaseException:
            backup_directory.rename(book_directory)
            raise
