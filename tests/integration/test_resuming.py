"""A killed or interrupted command loses none of its completed replies."""

import re
import signal
import sqlite3
import subprocess
import time
from contextlib import closing

import psutil
import pytest

from mathsim_utils.backends.local.model_spec import identify_model
from mathsim_utils.core.settings import Settings
from mathsim_utils.study.study import Study
from tests.support.commands import MATHSIM_COMMAND


@pytest.mark.kernel
@pytest.mark.parametrize("stop_signal", [signal.SIGKILL, signal.SIGINT])
def test_rerun_after_a_signal_generates_only_the_remaining_replies(
    make_tiny_model, small_dataset_path, tmp_path, empty_cache, stop_signal, capsys
):
    model = str(make_tiny_model("llama"))
    identify_model(model)  # with that cached, and the device named, only the kernel imports torch
    settings = Settings(
        model,
        str(small_dataset_path),
        limit=30,
        out=str(tmp_path),
        max_new_tokens=80,
        device="cpu",
        dtype="float32",
        batch_size=1,
        retellings=0,
    )
    flags = [
        f"--{name.replace('_', '-')}={value}"
        for name, value in vars(settings).items()
        if value is not None and value is not False
    ]
    process = subprocess.Popen(
        [*MATHSIM_COMMAND, "run", *flags, "--phases=solving"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    total_count = next(
        int(match[1])
        for line in process.stderr
        if (match := re.search(r"0 stored, (\d+) to", line))
    )
    while count_replies(empty_cache) < 3 and process.poll() is None:
        time.sleep(0.05)
    kernels = psutil.Process(process.pid).children()
    process.send_signal(stop_signal)
    for kernel in kernels if stop_signal == signal.SIGKILL else []:
        kernel.kill()
    assert "Traceback" not in process.communicate()[1] and process.returncode in (130, -9)
    saved_count = count_replies(empty_cache)
    assert 3 <= saved_count < total_count
    study = Study.from_parameters(vars(settings))
    assert len(study.solver.solve(study.select_problems_to_solve())) == total_count
    assert (
        f"{saved_count} stored, {total_count - saved_count} to generate" in capsys.readouterr().err
    )


def count_replies(cache_directory):
    with closing(sqlite3.connect(cache_directory / "cache.sqlite", timeout=60)) as connection:
        return connection.execute(
            "SELECT count(*) FROM entries WHERE CAST(value AS TEXT) LIKE '{\"text\":%'"
        ).fetchone()[0]
