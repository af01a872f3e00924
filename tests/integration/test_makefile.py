"""The Makefile, with stub programs that log their arguments."""

import os
import shutil
import subprocess

import pytest

from tests.support.paths import REPOSITORY_ROOT


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_make_run_reinstalls_torch_once_for_a_new_index(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(REPOSITORY_ROOT / name, tmp_path)
    (tmp_path / ".venv" / "bin").mkdir(parents=True)
    for name in ("python", "mathsim"):
        program = tmp_path / ".venv" / "bin" / name
        program.write_text(f'#!/bin/sh\necho {name} "$@" >&2\n')
        program.chmod(0o755)

    def run_make(*variables):
        command, environment = ["make", "run", *variables], {"PATH": os.environ["PATH"]}
        process = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert process.returncode == 0, process.stderr
        return process.stderr

    assert "--editable" in run_make()
    log = run_make("TORCH_INDEX=")
    assert "uninstall" in log.partition("--editable")[0] and "--editable" in log
    assert "--index-url" not in log
    assert "pip" not in run_make("TORCH_INDEX=") + run_make()
    assert "--index-url file:///wheels torch" in run_make("TORCH_INDEX=file:///wheels")
