"""Downloads of single files from huggingface.co, which tell a missing file from a failure."""

from pathlib import Path

import huggingface_hub  # it imports its submodules lazily

from mathsim_utils.core import cache
from mathsim_utils.core.errors import MathsimError


class HubUnreachableError(MathsimError):
    """The hub did not respond, and its local cache does not say whether the file exists."""


def download_file(
    name: str, filename: str, revision: str | None, offline: bool = False
) -> Path | None:
    """Return the file's path in the hub's local cache, or None if the hub has no such file."""
    from huggingface_hub import errors

    try:
        if not offline:
            return Path(huggingface_hub.hf_hub_download(name, filename, revision=revision))
        # `hf_hub_download` sends a telemetry request even with `local_files_only`.
        cached = huggingface_hub.try_to_load_from_cache(name, filename, revision=revision)
        if not isinstance(cached, str):
            raise FileNotFoundError(filename)
        return Path(cached)
    except errors.RemoteEntryNotFoundError:
        return None
    except errors.GatedRepoError as error:
        raise MathsimError(
            f"{name} is gated: accept its terms, then run `hf auth login`"
        ) from error
    except Exception as error:  # the hub's client has no common base for its errors
        cause = error.__cause__  # a mirror's plain 404 reaches us as the cause of another error
        if type(cause) is errors.HfHubHTTPError and cause.response.status_code == 404:
            return None
        raise HubUnreachableError(
            f"{filename} of {name} is not in the local cache, and huggingface.co cannot be reached "
            "to say whether it exists; try again, give --model a directory, or set HF_HUB_OFFLINE=1 "
            "if a language model is fully downloaded"
        ) from error


def fetch_file_at_commit(
    name: str, filename: str, commit: str, offline: bool = False
) -> Path | None:
    """Call `download_file` at most once for each file, since a commit never changes."""
    cached = huggingface_hub.try_to_load_from_cache(name, filename, revision=commit)
    if isinstance(cached, str):
        return Path(cached)
    absence_key = cache.make_key("file", "absent", name, commit, filename)
    # A `cached` value that is neither a path nor None is the hub client's own record of an absence.
    if cached is not None or cache.find_stored_keys([absence_key]):
        return None
    path = download_file(name, filename, commit, offline)
    if path is None:
        cache.put_json({absence_key: True})
    return path
