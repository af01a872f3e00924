"""Adaptation of torch's thread count to the cores that other processes leave free.

torch's threads synchronise after every operation, so one that shares its core delays them all.
Passive waiting (OMP_WAIT_POLICY=PASSIVE) also avoids that, but it can halve a small model's speed
on an idle machine.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psutil
import torch

# The system counts idle time in hundredths of a second, so a shorter window would be noise.
WINDOW_SECONDS = 0.3
# A core counts as free if other processes use less than this fraction of it.
TOLERATED_LOAD = 0.3


def _read_clocks() -> tuple[float, float]:
    """Return the wall time, and the sum of this process's CPU time and all cores' idle time."""
    cores = psutil.cpu_times(percpu=True)
    if sys.platform == "linux":
        allowed = os.sched_getaffinity(0)
        # A container may list only its own cores, and number them from 0.
        if max(allowed) < len(cores):
            cores = [cores[index] for index in allowed]
    return time.monotonic(), time.process_time() + sum(core.idle for core in cores)


@contextmanager
def adapt_thread_count(model: Any) -> Iterator[None]:
    """Before each forward pass, set the thread count to the number of recently free cores."""
    max_threads, previous = torch.get_num_threads(), _read_clocks()

    def adapt(module: torch.nn.Module, inputs: Any) -> None:
        nonlocal previous
        if model.device.type != "cpu" or time.monotonic() - previous[0] < WINDOW_SECONDS:
            return
        now = _read_clocks()
        free_cores = (now[1] - previous[1]) / (now[0] - previous[0])
        torch.set_num_threads(max(1, min(max_threads, int(free_cores + TOLERATED_LOAD))))
        previous = now

    hook = model.get_input_embeddings().register_forward_pre_hook(adapt)
    try:
        yield
    finally:
        hook.remove()
        torch.set_num_threads(max_threads)
