"""The text of a user's file, which may be gzipped and in one of the usual encodings."""

import gzip
import logging
import zlib
from pathlib import Path

from bs4.dammit import UnicodeDammit

from mathsim_utils.core.errors import MathsimError, get_first_line
from mathsim_utils.data.tables.limits import check_size, check_unpacked_size, get_unpacked_limit

logger = logging.getLogger(__name__)


def strip_gzip_suffix(path: Path) -> Path:
    """Return `path` without a final .gz."""
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def decode_text(content: bytes, name: str | Path) -> str:
    """Decode `content` by its byte-order mark, or else as UTF-8, or else as Windows-1252."""
    if not content:
        return ""
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    text, encoding = decoded.unicode_markup, decoded.original_encoding or ""
    is_supported = encoding.startswith("utf-") or encoding == "windows-1252"
    if text is None or not is_supported or decoded.contains_replacement_characters:
        raise MathsimError(f"{name} is not UTF-8, UTF-16 or Windows-1252 text; save it as UTF-8")
    if encoding == "windows-1252":
        logger.info(f"{name} is not UTF-8, so it is read as Windows-1252 (Western European).")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path) -> str:
    """Read a text file within the size limits, decompressing it if its name ends in .gz."""
    try:
        check_size(path, path.stat().st_size)
        with path.open("rb") if path == strip_gzip_suffix(path) else gzip.open(path) as file:
            content = file.read(get_unpacked_limit(path) + 1)
    except OSError as error:
        cause = error.strerror or get_first_line(error)
        raise MathsimError(f"cannot read {path}: {cause}") from error
    except (EOFError, zlib.error) as error:
        raise MathsimError(f"cannot read {path}: {get_first_line(error)}") from error
    check_unpacked_size(path, len(content))
    return decode_text(content, path)
