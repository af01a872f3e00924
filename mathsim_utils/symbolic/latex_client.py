"""Requests to the LaTeX worker, which starts on first use and serves the whole process.

Starting it imports SymPy and warms up a grammar, which takes about a second, so it is kept between
calls. A request that exceeds a limit ends the worker, and the next request starts another.
"""

import atexit
import contextlib
import os
import signal
import threading
from functools import lru_cache
from typing import Any

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.symbolic.worker_process import Worker, read_response, send_request, start_worker

TIMEOUT_SECONDS = 5  # of CPU time, for one request

_lock = threading.Lock()
_workers: dict[int, Worker] = {}  # by process id, since a forked child must not share the pipes


@atexit.register
def stop_worker() -> None:
    """Kill this process's worker, if it has one."""
    if worker := _workers.pop(os.getpid(), None):
        with contextlib.suppress(BrokenPipeError), worker:
            worker.kill()


def _get_worker() -> Worker:
    """Return a worker that is ready, starting one if there is none or it has exited."""
    worker = _workers.get(os.getpid())
    if worker and worker.poll() is None:
        return worker
    stop_worker()
    worker = _workers[os.getpid()] = start_worker("mathsim_utils.symbolic.latex_worker")
    if read_response(worker) is None:
        raise MathsimError("the LaTeX worker failed to start; check that math-verify is installed")
    return worker


def _exchange(request: dict[str, Any]) -> dict[str, Any] | None:
    """Send a request and return the response, or None if the worker exits first."""
    worker = _get_worker()
    send_request(worker, request)
    if (response := read_response(worker)) is None:
        worker.wait()
    return response


@lru_cache(maxsize=65_536)
def call_worker(operation: str, *arguments: str | bool) -> Any:
    """Run a function of `latex_comparison` in the worker.

    Returns:
        Its result, or None if the LaTeX does not parse or the request exceeds a limit.
    """
    request = {"operation": operation, "arguments": arguments, "seconds": TIMEOUT_SECONDS}
    with _lock:
        try:
            response = _exchange(request)
            if response is None and _workers[os.getpid()].returncode != -signal.SIGPROF:
                response = _exchange(request)  # the first worker may have been killed from outside
        except BaseException:  # an interrupt leaves a response in the pipe
            stop_worker()
            raise
    return response and response["result"]
