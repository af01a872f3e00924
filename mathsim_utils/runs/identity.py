"""Deciding which stored run a manifest belongs to, both for storing and for publishing."""

import logging
from collections.abc import Iterable, Mapping

from mathsim_utils.backends.base import Backend
from mathsim_utils.core.errors import MathsimError, format_truncated_list
from mathsim_utils.runs.manifest import Manifest, Source
from mathsim_utils.runs.run import Run
from mathsim_utils.runs.selection import get_modification_time

logger = logging.getLogger(__name__)

Backends = Mapping[str, Backend]  # by role


def _is_same_model(source: Source, stored: Source, backend: Backend | None) -> bool | None:
    """Compare two identities. A server's is noisy, so its backend decides where they differ."""
    if source.identity == stored.identity:
        return True
    return backend.matches_identity(stored.identity) if backend else None


def matches_run(manifest: Manifest, stored: Manifest, backends: Backends) -> bool | None:
    """Return whether two manifests have the same model and split, or None if that is unknown.

    `backends` are those of `manifest`, if they are available.
    """
    if (manifest.model, manifest.split_key) != (stored.model, stored.split_key):
        return False
    sources, stored_sources = manifest.sources, stored.sources
    if shared_roles := sources.keys() & stored_sources.keys():
        return all(
            sources[role].name == stored_sources[role].name
            and sources[role].usage == stored_sources[role].usage
            and _is_same_model(sources[role], stored_sources[role], backends.get(role))
            for role in shared_roles
        )
    if not sources or not stored_sources:
        return True
    if manifest.other_embedder or stored.other_embedder:
        return None
    [(role, source)], [stored_source] = sources.items(), stored_sources.values()
    return _is_same_model(source, stored_source, backends.get(role))


def _is_named_by_user(manifest: Manifest) -> bool:
    """Return whether only `--model` ties a source to the model: a file, or another embedder."""
    has_file = any("file_digest" in source.identity for source in manifest.sources.values())
    return has_file or bool(manifest.other_embedder)


def find_matching_run(manifest: Manifest, runs: Iterable[Run], backends: Backends) -> Run | None:
    """Return the run that results with `manifest` are added to, or None if they start a new one.

    Raises:
        MathsimError: If they could belong to several of `runs`.
    """
    verdicts = {run: matches_run(manifest, run.manifest, backends) for run in runs}
    if matching_runs := [run for run, verdict in verdicts.items() if verdict]:
        return max(matching_runs, key=get_modification_time)
    candidates = [run for run, verdict in verdicts.items() if verdict is None]
    if not candidates:
        return None
    directories = format_truncated_list([str(run.directory) for run in candidates])
    advice = "to add to a run, repeat its command with the new flags"
    if not any(map(_is_named_by_user, [manifest, *(run.manifest for run in candidates)])):
        logger.info(
            f"This may be another model than that of {directories}, so it gets a separate run; "
            f"{advice}."
        )
        return None
    if len(candidates) > 1:
        raise MathsimError(
            f"these results could belong to any of {directories}; {advice}, "
            "or give another --model or --out"
        )
    return candidates[0]
