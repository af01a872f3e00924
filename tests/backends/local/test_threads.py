"""The thread count under a simulated load."""

from types import SimpleNamespace

import torch

from mathsim_utils.backends.local import threads
from tests.support.checkpoints import load_float32_model


def test_adapt_thread_count_follows_the_free_cores(make_tiny_model, monkeypatch):
    model = load_float32_model(make_tiny_model("llama"))
    clock = SimpleNamespace(now=0.0, cpu=0.0, idle=0.0)
    times = SimpleNamespace(monotonic=lambda: clock.now, process_time=lambda: clock.cpu)
    monkeypatch.setattr(threads, "time", times)
    monkeypatch.setattr(threads.os, "sched_getaffinity", lambda pid: {0, 1}, raising=False)
    monkeypatch.setattr(
        threads.psutil, "cpu_times", lambda percpu: [SimpleNamespace(idle=clock.idle / 2)] * 2
    )

    def advance_one_second(cpu_seconds, idle_seconds):
        clock.now, clock.cpu, clock.idle = (
            clock.now + 1,
            clock.cpu + cpu_seconds,
            clock.idle + idle_seconds,
        )
        model(torch.tensor([[5]]))
        return torch.get_num_threads()

    original_count = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with threads.adapt_thread_count(model):
            loads = [(1.9, 0), (1.4, 0), (1, 0), (1, 1), (0.4, 0)]
            assert [advance_one_second(*load) for load in loads] == [2, 1, 1, 2, 1]
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(original_count)
