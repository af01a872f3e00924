"""Checksums of a run's files. A process reads an unchanged file once, however often it is verified."""

import hashlib
from collections.abc import Callable
from functools import lru_cache, wraps
from pathlib import Path
from typing import TypeVar

Value = TypeVar("Value")


def memoize_by_file(function: Callable[..., Value]) -> Callable[..., Value]:
    """Memoize a function of paths until one of the files changes its inode, size or timestamps."""

    @lru_cache(maxsize=4096)
    def call(paths: tuple[Path, ...], signatures: tuple[object, ...]) -> Value:
        return function(*paths)

    @wraps(function)
    def call_memoized(*paths: Path) -> Value:
        statuses = [path.stat() for path in paths]
        signatures = tuple(
            (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            for status in statuses
        )
        return call(paths, signatures)

    return call_memoized


def compute_text_checksum(text: str) -> str:
    """Compute the SHA-256 of `text`, in hexadecimal."""
    return hashlib.sha256(text.encode()).hexdigest()


@memoize_by_file
def _hash_file(path: Path) -> str:
    # Text mode normalizes line endings, which git may convert in a published run.
    return compute_text_checksum(path.read_text(encoding="utf-8", errors="replace"))


def compute_file_checksum(path: Path) -> str | None:
    """Compute the checksum of a text file, or return None if the file does not exist."""
    return _hash_file(path) if path.is_file() else None
