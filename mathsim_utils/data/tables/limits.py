"""The limits that bound the memory and time that reading a user's file takes."""

from pathlib import Path

from mathsim_utils.core.errors import MathsimError

MAX_BYTES = 500 * 2**20
MAX_ROWS = 2_000_000  # empty rows count, so this is above the 1,048,576 that Excel may write
# Parsed rows take up to 30 times the memory of their text, so a small file must stay small.
# Deflate reaches this ratio only on runs of near-identical short rows.
MAX_COMPRESSION_RATIO = 250
RATIO_EXEMPT_BYTES = 20 * 2**20


def check_size(path: Path, size: int) -> None:
    """Raise an error if `size`, in bytes, exceeds `MAX_BYTES`."""
    if size > MAX_BYTES:
        raise MathsimError(f"{path} holds more than the limit of {MAX_BYTES // 2**20} MB")


def get_unpacked_limit(path: Path) -> int:
    """Return how many bytes the compressed file at `path` may unpack to."""
    return min(MAX_BYTES, max(RATIO_EXEMPT_BYTES, MAX_COMPRESSION_RATIO * path.stat().st_size))


def check_unpacked_size(path: Path, size: int) -> None:
    """Raise an error if the compressed file at `path` may not unpack to `size` bytes."""
    check_size(path, size)
    if size > get_unpacked_limit(path):
        raise MathsimError(
            f"{path} unpacks to more than the limit of {MAX_COMPRESSION_RATIO} times its size; "
            "if that content is intended, give it uncompressed"
        )


def check_row_count(path: Path, row_count: int) -> None:
    """Raise an error if `row_count` exceeds `MAX_ROWS`."""
    if row_count > MAX_ROWS:
        raise MathsimError(f"{path} has more than the limit of {MAX_ROWS:,} rows; split the file")
