"""The SQLite cache of slow computations.

Each entry is committed as it is written, so a killed run loses only the work in progress.
SQLite's locking lets several processes share the file.
"""

import hashlib
import io
import json
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from mathsim_utils.core.errors import MathsimError

FORMAT = 1
_BFLOAT16 = np.dtype("V2")  # opaque, so that no reader can mistake it for integers

# The version of each kind of entry. Increment it when the same inputs would give another value.
VERSIONS = {
    **dict.fromkeys(("reply", "embedding", "solution", "file", "umap"), 0),
    "architecture": 1,
    "archetypes": 1,
    "unsolved": 1,
    "leakage": 1,
    "ranking": 1,
    "sweep": 2,
    "probe": 3,
    "index": 3,
    "triplets": 1,
    "asking": 1,
    "steering": 1,
    "grade": 5,  # a stored result also names its grader by this number
}


def get_cache_directory() -> Path:
    """Return the cache directory, `MATHSIM_CACHE` or the platform's default, creating it."""
    directory = Path(os.environ.get("MATHSIM_CACHE") or platformdirs.user_cache_dir("mathsim"))
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def compute_digest(*parts: Any) -> str:
    """Return the SHA-256 digest of JSON values and NumPy arrays, in any nesting."""

    def encode_array(array: np.ndarray) -> list[Any]:
        return [array.shape, str(array.dtype), hashlib.sha256(array.tobytes()).hexdigest()]

    encoded = json.dumps(parts, sort_keys=True, default=encode_array)
    return hashlib.sha256(encoded.encode()).hexdigest()


def make_key(kind: str, *parts: Any) -> str:
    """Return the cache key of `parts`, for an entry of `kind` at its version in `VERSIONS`."""
    return compute_digest(kind, *filter(None, [VERSIONS[kind]]), *parts)


def compute_file_digest(path: Path) -> str:
    """Return the SHA-256 digest of a file. That of a large file is cached under its `stat`."""

    def hash_content() -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    status = path.stat()
    if status.st_size < 2**24:
        return hash_content()
    stamp = (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
    return str(get_or_compute(make_key("file", str(path.resolve()), stamp), hash_content))


@contextmanager
def _open_database() -> Iterator[sqlite3.Connection]:
    path = get_cache_directory() / "cache.sqlite"
    try:
        with closing(sqlite3.connect(path, timeout=600)) as database, database:
            version = database.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT:
                raise MathsimError(f"{path} has format {version}; upgrade mathsim to open it")
            if version == 0:
                database.execute(
                    "CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB)"
                )
                database.execute(f"PRAGMA user_version = {FORMAT}")
            yield database
    except sqlite3.DatabaseError as error:
        raise MathsimError(
            f"cannot use the cache {path} ({error}); set MATHSIM_CACHE to another directory"
        ) from error


def _read_entries(keys: Iterable[str], column: str) -> Iterator[tuple[str, Any]]:
    """Yield each of `keys` that the cache holds, with the SQL expression `column` of its row."""
    with _open_database() as database:
        for key in keys:
            row = database.execute(f"SELECT {column} FROM entries WHERE key = ?", (key,)).fetchone()
            if row:
                yield key, row[0]


def _write_entries(entries: Iterable[tuple[str, bytes]]) -> None:
    with _open_database() as database:
        database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", entries)


def find_stored_keys(keys: Iterable[str]) -> set[str]:
    """Return those of `keys` that are in the cache."""
    return {key for key, _ in _read_entries(keys, "1")}


def get_json(keys: Iterable[str]) -> dict[str, Any]:
    """Return the JSON value of each of `keys` that is in the cache."""
    return {key: json.loads(value) for key, value in _read_entries(keys, "value")}


def put_json(entries: Mapping[str, Any]) -> None:
    """Store JSON values by key, in one transaction."""
    _write_entries((key, json.dumps(value).encode()) for key, value in entries.items())


def _encode_array(array: np.ndarray) -> bytes:
    """Serialize an array, at two bytes a value if it is float32 and exact in bfloat16.

    That holds for the "last" and "max" poolings of a model that runs in bfloat16.
    """
    if array.dtype == np.float32 and not (array.view(np.uint32) & 0xFFFF).any():
        array = (array.view(np.uint32) >> 16).astype(np.uint16).view(_BFLOAT16)
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def _decode_array(data: bytes) -> np.ndarray:
    array = np.load(io.BytesIO(data))
    if array.dtype == _BFLOAT16:
        return (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return array


def get_arrays(keys: Iterable[str]) -> Iterator[np.ndarray]:
    """Yield the array of each of `keys` that is in the cache, in order and one at a time."""
    return (_decode_array(value) for _, value in _read_entries(keys, "value"))


def put_arrays(entries: Mapping[str, np.ndarray]) -> None:
    """Store arrays by key, losslessly and in one transaction."""
    _write_entries((key, _encode_array(array)) for key, array in entries.items())


def get_or_compute(key: str, compute: Callable[[], Any]) -> Any:
    """Return the JSON value under `key`, and store `compute()` there first if it is missing."""
    if key not in (entries := get_json([key])):
        value = json.dumps(compute()).encode()
        with _open_database() as database:  # if two processes race, the first write wins
            database.execute("INSERT OR IGNORE INTO entries VALUES (?, ?)", (key, value))
        entries = get_json([key])
    return entries[key]
