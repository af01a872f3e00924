"""The retriever that is bundled with the package. It is merged with its base model once."""

import logging
import shutil
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from mathsim_utils.backends.local.model_spec import ModelSpec, identify_model
from mathsim_utils.core import cache
from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.settings import RETRIEVER

logger = logging.getLogger(__name__)

BUNDLED_DIRECTORY = Path(__file__).parents[2] / "resources" / "retriever"


def _unpack_bundled_retriever(directory: Path, offline: bool) -> None:
    from mathsim_utils.backends.local.packed_retriever import unpack_retriever

    logger.info(f"Merging {RETRIEVER} with its base model; this is done once.")
    staging_directory = directory.with_suffix(".partial")
    unpack_retriever(BUNDLED_DIRECTORY, staging_directory, offline)
    shutil.copyfile(BUNDLED_DIRECTORY / "README.md", staging_directory / "README.md")
    staging_directory.rename(directory)


def find_model(
    name: str | ModelSpec, revision: str | None = None, offline: bool = False
) -> ModelSpec:
    """Return the spec of any model, as `identify_model` does, or of the bundled retriever."""
    if name != RETRIEVER:
        return identify_model(name, revision, offline)
    if revision:
        raise MathsimError(f"{RETRIEVER} has no revisions; omit --revision")
    # Its identity is that of the package's files, so it is the same on every machine.
    files = sorted(file for file in BUNDLED_DIRECTORY.iterdir() if file.suffix != ".md")
    digest = cache.compute_digest([cache.compute_file_digest(file) for file in files])[:40]
    directory = cache.get_cache_directory() / f"{RETRIEVER}-{digest[:12]}"
    with FileLock(directory.with_suffix(".lock")):
        if not directory.exists():
            _unpack_bundled_retriever(directory, offline)
    return replace(identify_model(str(directory)), name=RETRIEVER, revision=digest)
