"""A process that loads ProbLog's `nlp4plp` library once and forks for each program.

Each fork leads a process group, so that killing it also kills the `dsharp` compiler that ProbLog
starts. `worker_process` describes the protocol.
"""

import contextlib
import gc
import json
import math
import os
import resource
import select
import signal
import sys
import tempfile
from functools import partial
from typing import Any

from problog import get_evaluatable
from problog.ddnnf_formula import DSharpError, MissingCompilerError
from problog.engine import DefaultEngine
from problog.evaluator import SemiringProbability
from problog.program import PrologString

from mathsim_utils.core.errors import get_first_line
from mathsim_utils.symbolic.program_parser import parse_program
from mathsim_utils.symbolic.worker_process import limit_memory, serve_requests

# The limit is on CPU time, so that a busy machine gives the same verdicts as an idle one. This
# multiple of it bounds the wall-clock time as well.
WALL_CLOCK_FACTOR = 4


def _evaluate(engine: Any, library: Any, program: str) -> dict[str, Any]:
    """Ground and evaluate a program, and return the record of its `Solution`."""
    try:
        for statement in parse_program(program):
            library += statement
        circuit = get_evaluatable("ddnnf").create_from(engine.ground_all(library))
        # The default, log-space semiring takes every weight under 1e-9 for zero.
        values = list(circuit.evaluate(semiring=SemiringProbability()).values())
    except MemoryError:
        return {"status": "out of memory"}
    except DSharpError:
        os._exit(1)  # the compiler crashed, or met one of the limits; the parent works out which
    except (MissingCompilerError, OSError) as error:
        return {"status": "crashed", "reason": get_first_line(error)}
    except Exception as error:
        return {"status": "failed", "reason": get_first_line(error)}
    if len(values) != 1:
        return {"status": "failed", "reason": f"the program asks {len(values)} questions, not one"}
    return {"status": "solved", "value": min(max(values[0], 0.0), 1.0)}


def _solve_in_fork(
    engine: Any, library: Any, program: str, seconds: float, memory: int
) -> dict[str, Any]:
    """Evaluate a program in a child limited to `seconds` of CPU time and `memory` bytes."""
    read_fd, write_fd = os.pipe()
    with tempfile.TemporaryDirectory() as temporary_directory:
        if (child_pid := os.fork()) == 0:
            try:
                os.setsid()
                os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
                os.dup2(1, 2)
                tempfile.tempdir = temporary_directory
                signal.signal(signal.SIGXCPU, lambda *_: os._exit(signal.SIGXCPU))
                resource.setrlimit(
                    resource.RLIMIT_CPU, (math.ceil(seconds), math.ceil(seconds) + 1)
                )
                limit_memory(memory)
                os.write(write_fd, json.dumps(_evaluate(engine, library, program)).encode())
            finally:
                os._exit(0)
        os.close(write_fd)
        # Standard input turns readable only when the caller has gone.
        ready, _, _ = select.select([read_fd, sys.stdin], [], [], seconds * WALL_CLOCK_FACTOR)
        response = os.read(read_fd, 65536).decode() if read_fd in ready else ""
        os.close(read_fd)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child_pid, signal.SIGKILL)
        _, _, usage = os.wait4(child_pid, 0)
    is_timed_out = not ready or usage.ru_utime + usage.ru_stime > 0.9 * seconds
    # Without memory, Python may fail with another error than MemoryError, or spin until the end.
    is_out_of_memory = sys.platform == "linux" and usage.ru_maxrss * 1024 > 0.9 * memory
    if response and (not is_out_of_memory or json.loads(response)["status"] == "solved"):
        return json.loads(response)
    if is_out_of_memory:
        status, reason = "out of memory", ""
    elif is_timed_out:
        status, reason = "timed out", ""
    else:
        status, reason = "crashed", "it or its compiler dsharp crashed, or was killed"
    return {"status": status, "reason": reason}


def serve() -> None:
    """Load the library, and solve each request in a fork."""
    engine = DefaultEngine()
    library = engine.prepare(PrologString(":- use_module(library(nlp4plp))."))
    gc.freeze()
    gc.set_threshold(200_000)
    serve_requests(partial(_solve_in_fork, engine, library))


if __name__ == "__main__":
    serve()
