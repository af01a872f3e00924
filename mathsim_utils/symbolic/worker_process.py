"""The protocol and the limits that the ProbLog worker and the LaTeX worker share.

A worker is a Python process that reads one JSON request a line from standard input, and writes one
JSON response a line to standard output. It exits when standard input closes.
"""

import contextlib
import json
import os
import resource
import subprocess
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

Worker: TypeAlias = "subprocess.Popen[str]"


def start_worker(module: str) -> Worker:
    """Start `python -m module` in its own session, with a fixed hash seed."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        env={**os.environ, "PYTHONHASHSEED": "0"},
    )


def send_request(worker: Worker, request: dict[str, Any]) -> None:
    """Write `request` to the worker, which passes it to its handler as keyword arguments."""
    assert worker.stdin
    print(json.dumps(request), file=worker.stdin, flush=True)


def read_response(worker: Worker) -> dict[str, Any] | None:
    """Block until the worker responds. Return None if it has exited."""
    assert worker.stdout
    line = worker.stdout.readline()
    return json.loads(line) if line else None


def serve_requests(handle_request: Callable[..., dict[str, Any]]) -> None:
    """Answer each request on standard input with the result of `handle_request(**request)`."""
    with contextlib.suppress(BrokenPipeError):
        for line in sys.stdin:
            print(json.dumps(handle_request(**json.loads(line))), flush=True)


def limit_memory(max_bytes: int) -> None:
    """Limit this process's address space on Linux; macOS refuses the limit."""
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (max_bytes, max_bytes))
