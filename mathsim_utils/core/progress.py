"""The output of log messages and progress bars.

Both go to standard error, and both obey the level of the logger `mathsim_utils`. Under
`mathsim run` a kernel appends them to a file instead, which keeps them out of the book's pages,
and the command relays that file to its own standard error.
"""

import contextvars
import logging
import os
import re
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TextIO

from tqdm import tqdm

PROGRESS_FILE_VARIABLE = "MATHSIM_PROGRESS_FILE"
LOG_INTERVAL_SECONDS = 15  # between two states of a bar, where standard error is no terminal
# The terminal row and the line prefix of the current thread's device.
DEVICE_LINE = contextvars.ContextVar("DEVICE_LINE", default=(0, ""))
_PRINTED_LINES = contextvars.ContextVar[set[str] | None]("PRINTED_LINES", default=None)

_package_logger = logging.getLogger("mathsim_utils")

# In JupyterLab, Hugging Face's libraries warn if they cannot draw their bars as widgets.
warnings.filterwarnings("ignore", "IProgress not found")


@cache
def _open_progress_file(path: str) -> TextIO:
    return open(path, "a", encoding="utf-8", buffering=1)


def _get_stream() -> TextIO:
    path = os.environ.get(PROGRESS_FILE_VARIABLE)
    return _open_progress_file(path) if path else sys.stderr


@contextmanager
def deduplicate_messages() -> Iterator[None]:
    """Print each distinct line once within this block, whether it is logged here or by a kernel.

    A nested block also suppresses the outer block's lines, and its own are forgotten when it ends.
    """
    token = _PRINTED_LINES.set(set(_PRINTED_LINES.get() or ()))
    try:
        yield
    finally:
        _PRINTED_LINES.reset(token)


def copy_logging_context() -> contextvars.Context:
    """Return a context for another thread that holds only the lines printed so far.

    A full copy would also share the event loop that jupyter_core keeps in a context variable.
    """
    context = contextvars.Context()
    context.run(_PRINTED_LINES.set, _PRINTED_LINES.get())
    return context


def _print_line(line: str, stream: TextIO) -> None:
    if (printed_lines := _PRINTED_LINES.get()) is not None:
        if line in printed_lines:
            return
        printed_lines.add(line)
    _, label = DEVICE_LINE.get()
    tqdm.write(f"{label}{line}\n", file=stream, end="")  # one write, so threads do not interleave


class _ProgressHandler(logging.Handler):
    """A handler that writes to the progress stream without corrupting a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        """Print the formatted record."""
        for line in self.format(record).splitlines():
            _print_line(line, _get_stream())


def configure_logging() -> None:
    """Print the package's messages from level INFO, unless the user has configured its logger."""
    if _package_logger.level == logging.NOTSET:
        _package_logger.setLevel(logging.INFO)
    if not _package_logger.handlers:
        _package_logger.addHandler(_ProgressHandler())
    # A root handler would print each message again, and in a kernel into the notebook's output.
    _package_logger.propagate = False


def create_progress_bar(task: str, total: int, unit: str = "problems") -> "tqdm[Any]":
    """Return a progress bar, which is hidden if the package's logger is disabled for INFO."""
    return tqdm(
        desc=task,
        total=total,
        unit=unit,
        file=_get_stream(),
        mininterval=1,
        smoothing=0,
        ncols=90,
        position=0,  # a nested bar would write cursor codes into notebooks and logs
        disable=total == 0 or not _package_logger.isEnabledFor(logging.INFO),
        bar_format="{desc}: {percentage:3.0f}%|{bar}| {total} {unit}, {elapsed} spent, {remaining} left",
    )


def _relay_file(path: Path, stop_event: threading.Event) -> None:
    """Follow `path` until `stop_event` is set. A terminal shows the bar in the device's row."""
    row, label = DEVICE_LINE.get()
    logged_time, is_last_read = 0.0, False
    with (
        path.open(encoding="utf-8", errors="replace", newline="") as source,
        tqdm(desc=label, bar_format="{desc}", position=row, leave=False, disable=None) as status,
    ):
        while not is_last_read:
            is_last_read = stop_event.wait(0.2)
            if not (text := source.read()):
                continue
            if label:  # the label needs the columns of the bar's graphic
                text = re.sub(r"%\|[^|]*\|", "% of", text)
            *lines, bar = (line.rpartition("\r")[2] for line in text.split("\n"))
            if status.disable and bar and time.monotonic() - logged_time > LOG_INTERVAL_SECONDS:
                lines, logged_time = [*lines, bar], time.monotonic()
            for line in filter(str.strip, lines):
                _print_line(line, sys.stderr)
            status.set_description_str(label + bar)
    if sys.stderr.isatty():  # tqdm leaves the cursor at the end of any row but the first
        tqdm.write("\r", file=sys.stderr, end="")


@contextmanager
def relay_progress(path: Path) -> Iterator[None]:
    """Copy to standard error what a kernel appends to `path` during this block."""
    path.write_bytes(b"")
    stop_event = threading.Event()
    thread = threading.Thread(
        target=contextvars.copy_context().run, args=(_relay_file, path, stop_event), daemon=True
    )
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()
