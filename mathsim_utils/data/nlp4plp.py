"""Directories and archives of `.pl` files, and the download of NLP4PLP."""

import logging
import os
import re
import shutil
import tarfile
import tempfile
import urllib.request
import zipfile
import zlib
from collections.abc import Iterator
from http.client import HTTPException
from pathlib import Path, PurePosixPath

from mathsim_utils.core import cache
from mathsim_utils.core.errors import MathsimError, get_first_line, wrap_errors
from mathsim_utils.core.problems import ExcludedProblem
from mathsim_utils.data.tables.limits import check_unpacked_size
from mathsim_utils.data.tables.problem_validation import ProblemRecord
from mathsim_utils.data.tables.text_files import decode_text

logger = logging.getLogger(__name__)

COMMIT = "a0a24608495d06cfb9e91a38527ff4e45b2a45f0"
URL = f"https://github.com/PietroTotis/nlp4plp/archive/{COMMIT}.tar.gz"
CORPUS_DIRECTORY = "experiments/NLP/neural_old/classify_strategy"
CONTENT_DIGEST = "65e46d46b20b2c071dc4b472386b13d47975d58ee340e1a993d3176622d6c272"

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
MAX_FILE_BYTES = 200_000
MAX_FILES = 200_000

_HEADER = re.compile(
    r"(?:[\w-]*\d[\w-]* ?:\s)?(?P<text>.*?)##\s*Solution\s*[=:](?P<answer>.*)", re.I | re.S
)
_IN_CORPUS = re.compile(rf"(?:^|/){CORPUS_DIRECTORY}/(?:train|dev|test)/[^/]+$")
_ARCHIVE_ERRORS = (
    OSError,
    EOFError,
    RuntimeError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)


def _is_program(name: str) -> bool:
    path = PurePosixPath(name)
    return path.suffix.lower() == ".pl" and not any(
        part.startswith((".", "__MACOSX")) and part != ".." for part in path.parts
    )


def _iter_program_files(path: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the name and the first `MAX_FILE_BYTES + 1` bytes of each .pl file, in memory."""
    if path.is_dir() or _is_program(path.name):
        for file in path.rglob("*") if path.is_dir() else [path]:
            name = file.relative_to(path if path.is_dir() else path.parent).as_posix()
            if _is_program(name) and file.is_file():
                with file.open("rb") as stream:
                    yield name, stream.read(MAX_FILE_BYTES + 1)
    elif path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            for name in filter(_is_program, archive.namelist()):
                with archive.open(name) as member:
                    yield name, member.read(MAX_FILE_BYTES + 1)
    else:
        with tarfile.open(path) as tar:
            for info in tar:
                if info.isfile() and _is_program(info.name) and (content := tar.extractfile(info)):
                    yield info.name, content.read(MAX_FILE_BYTES + 1)


def _read_files(path: Path) -> dict[str, bytes]:
    """Return the content of each .pl file in a directory or an archive, by name."""
    files: dict[str, bytes] = {}
    byte_count = 0
    with wrap_errors(f"cannot read {path}", *_ARCHIVE_ERRORS):
        for name, content in _iter_program_files(path):
            files[name] = content
            byte_count += len(content)
            if path.is_file():
                check_unpacked_size(path, byte_count)
            if len(files) > MAX_FILES:
                raise MathsimError(f"{path} holds more than {MAX_FILES:,} .pl files")
    # The authors' repository holds other Prolog files beside the corpus.
    return {name: files[name] for name in files if _IN_CORPUS.search(name)} or files


def _parse_program_file(identifier: str, content: bytes) -> ProblemRecord | ExcludedProblem:
    if len(content) > MAX_FILE_BYTES:
        return ExcludedProblem(identifier, f"the file is larger than {MAX_FILE_BYTES:,} bytes")
    try:
        source = decode_text(content, f"{identifier}.pl").replace("\xa0", " ")
    except MathsimError as error:
        return ExcludedProblem(identifier, str(error))
    comment = ""
    for line in filter(None, map(str.strip, source.splitlines())):
        if not line.startswith("%"):
            break
        comment = f"{comment} {line.lstrip('% ')}".strip()
        if "##" in line and (header := _HEADER.fullmatch(comment)):
            text = re.sub(rf"(?i)^{re.escape(identifier)} ?:\s", "", header["text"])
            return ProblemRecord(identifier, text.strip(), header["answer"].strip(), source)
    return ExcludedProblem(
        identifier, "the file does not start with '% ID: text ## Solution= answer'"
    )


def read_corpus(path: Path) -> list[ProblemRecord | ExcludedProblem]:
    """Return a record for each .pl file, sorted by id, which is the file's stem."""
    files = _read_files(path)
    if not files:
        raise MathsimError(f"{path} holds no .pl files")
    names_by_id: dict[str, str] = {}
    for name in sorted(files):
        if (first := names_by_id.setdefault(PurePosixPath(name).stem, name)) != name:
            raise MathsimError(f"{first} and {name} in {path} have the same id; rename one")
    return [
        _parse_program_file(identifier, files[name])
        for identifier, name in sorted(names_by_id.items())
    ]


def compute_content_digest(files: dict[str, bytes]) -> str:
    """Hash the files' names and contents, since the host may pack a commit differently each time."""
    return cache.compute_digest(
        sorted(
            (PurePosixPath(name).name, b" ".join(content.split()).hex())
            for name, content in files.items()
        )
    )


def fetch_nlp4plp(url: str = URL, expected_digest: str = CONTENT_DIGEST) -> Path:
    """Return the cached archive of the corpus, downloading and verifying it on first use."""
    target = cache.get_cache_directory() / f"nlp4plp-{expected_digest[:12]}.zip"
    if target.exists():
        return target
    logger.info(
        f"Downloading NLP4PLP (Dries et al., IJCAI 2017) from {url}\n"
        "Its authors state no licence: use it for your own research and do not redistribute it."
    )
    advice = f"get the directory {CORPUS_DIRECTORY} of that commit and pass it with --dataset PATH"
    with tempfile.TemporaryDirectory(dir=target.parent) as temporary_directory:
        download = Path(temporary_directory, "download.tar.gz")
        repacked = Path(temporary_directory, "corpus.zip")
        try:
            with urllib.request.urlopen(url, timeout=60) as response, download.open("wb") as file:
                shutil.copyfileobj(response, file)
            files = _read_files(download)
        except (OSError, HTTPException, MathsimError) as error:
            raise MathsimError(
                f"cannot download NLP4PLP ({get_first_line(error)}); {advice}"
            ) from error
        if compute_content_digest(files) != expected_digest:
            raise MathsimError(f"the download is not the NLP4PLP corpus that we pinned; {advice}")
        with zipfile.ZipFile(repacked, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(PurePosixPath(name).name, content)
        os.replace(repacked, target)
    return target
