"""The time, memory and disk that a command and all its subprocesses use."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

MATHSIM = (sys.executable, "-m", "mathsim_utils.cli")
SAMPLING_INTERVAL_SECONDS = 0.5


@dataclass(frozen=True)
class ResourceUsage:
    """What one command used and produced."""

    wall_seconds: float
    cpu_seconds: float
    memory_bytes: int  # the peak resident size of all processes together
    disk_bytes: int  # the growth of the working directory, which holds the cache
    written_paths: list[Path]
    output: str  # standard output and standard error


def _read_file_statuses(directory: Path) -> dict[Path, tuple[int, int]]:
    """Return the size and the modification time of each file under `directory`."""
    statuses = {path: path.stat() for path in directory.rglob("*") if path.is_file()}
    return {path: (status.st_size, status.st_mtime_ns) for path, status in statuses.items()}


def _sample_memory(process: psutil.Process) -> int:
    """Return the resident bytes of `process` and its descendants, or 0 if one has just exited."""
    with suppress(psutil.NoSuchProcess):
        return sum(p.memory_info().rss for p in [process, *process.children(recursive=True)])
    return 0


def measure_command(command: Sequence[str], directory: Path) -> ResourceUsage:
    """Run `command` in `directory`, with the cache in `directory/cache`. Exit if it fails."""
    files_before, start_time, peak_bytes = _read_file_statuses(directory), time.monotonic(), 0
    environment = os.environ | {"MATHSIM_CACHE": str(directory / "cache")}
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = psutil.Popen(
            command, cwd=directory, env=environment, stdout=log, stderr=subprocess.STDOUT
        )
        while not (exit_record := os.wait4(process.pid, os.WNOHANG))[0]:
            peak_bytes = max(peak_bytes, _sample_memory(process))
            time.sleep(SAMPLING_INTERVAL_SECONDS)
        wall_seconds = time.monotonic() - start_time
        log.seek(0)
        output = log.read()
    _, wait_status, usage = exit_record
    if status := os.waitstatus_to_exitcode(wait_status):
        sys.exit(f"{output[-4000:]}\n{' '.join(command)} failed with exit status {status}.")
    # Sampling can miss a short peak. The kernel records that of the largest process.
    peak_bytes = max(peak_bytes, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
    files = _read_file_statuses(directory)
    return ResourceUsage(
        wall_seconds,
        usage.ru_utime + usage.ru_stime,
        peak_bytes,
        sum(size for size, _ in files.values()) - sum(size for size, _ in files_before.values()),
        [path for path, _ in files.items() - files_before.items()],
        output,
    )
