"""Fixtures and hooks for the whole suite. Shared functions are in `tests/support/`."""

import gc
import os
import shutil
import subprocess
from collections import Counter
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from hypothesis import settings

from mathsim_utils import load_dataset
from mathsim_utils.cli import main
from mathsim_utils.core import startup_tuning  # noqa: F401
from tests.support import auto_dtype
from tests.support.commands import run_mathsim
from tests.support.datasets import MARKUP, write_markup_files, write_small_dataset
from tests.support.models import SMALL_MODEL, save_tiny_model
from tests.support.paths import REPOSITORY_ROOT, STARTUP_DIRECTORY, require_shared_data

pytest_plugins = ["tests.support.counting_task"]

SLOW_MARKERS = {"kernel", "browser", "server", "real_model"}

# A test gets these markers from the fixtures that it uses, directly or through other fixtures.
MARKERS_BY_FIXTURE = {
    "browser": ["browser"],
    "precomputed_run": ["kernel"],
    "real_model_run": ["kernel", "real_model"],
    "warm_kernel": ["kernel"],
}

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--auto-dtype",
        choices=list(auto_dtype.CAPABILITIES_BY_DTYPE),
        help="what `--dtype auto` resolves to on a CPU, in kernels and subprocesses too",
    )


def pytest_configure(config):
    if dtype := config.getoption("auto_dtype"):
        os.environ[auto_dtype.ENVIRONMENT_VARIABLE] = dtype
    auto_dtype.install_dtype_override()


@pytest.hookimpl(tryfirst=True)  # before `-m` deselects tests
def pytest_collection_modifyitems(items):
    """Add the derived markers, and order the files by their number of slow tests.

    The slowest files start first, so that no xdist worker is left with one at the end.
    """
    slow_test_counts = Counter()
    for item in items:
        for fixture_name in item.fixturenames:
            for marker_name in MARKERS_BY_FIXTURE.get(fixture_name, []):
                item.add_marker(marker_name)
        if any(marker.name in SLOW_MARKERS for marker in item.iter_markers()):
            item.add_marker("slow")
            slow_test_counts[item.path] += 1
    items.sort(key=lambda item: (-slow_test_counts[item.path], item.path))
    gc.freeze()  # so that no garbage collection scans the imported libraries again


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MATHSIM_CACHE", str(tmp_path_factory.mktemp("cache")))
        for directory in (REPOSITORY_ROOT, STARTUP_DIRECTORY):
            patch.setenv("PYTHONPATH", str(directory), prepend=os.pathsep)
        for name in ("OPENAI_API_KEY", "MATHSIM_API_KEY", "MATHSIM_EMBEDDINGS_API_KEY"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MATHSIM_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def nlp4plp(session_cache):
    return load_dataset(require_shared_data("nlp4plp"))


@pytest.fixture(scope="session")
def builtin(session_cache):
    return load_dataset("builtin")


@pytest.fixture(scope="session")
def small_dataset_path(tmp_path_factory):
    return write_small_dataset(tmp_path_factory.mktemp("data") / "small.jsonl")


@pytest.fixture(scope="session")
def make_tiny_model(builtin, tmp_path_factory):
    """Return a function that saves a tiny random model once, and returns its directory."""
    models_directory = tmp_path_factory.mktemp("models")

    def make_model(architecture, seed=0, **overrides):
        directory = models_directory / "-".join(map(str, [architecture, seed, *overrides.values()]))
        if not directory.exists():
            save_tiny_model(directory, architecture, builtin.texts[:200], seed, **overrides)
        return directory

    return make_model


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    executable_path = os.environ.get("MATHSIM_BROWSER") or shutil.which("chromium")
    if not executable_path:
        pytest.skip("needs chromium on PATH, or a browser's path in MATHSIM_BROWSER")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path, args=["--disable-quic"])


@pytest.fixture(scope="session")
def warm_kernel(session_cache):
    from mathsim_utils.execution.notebook_runner import Kernel

    with Kernel() as kernel:
        kernel.start_importing([])
        yield kernel


@pytest.fixture
def run_mathsim_in_process(warm_kernel, monkeypatch, capsys):
    """Return a function that runs `mathsim` in this process and on a shared kernel.

    This saves the imports of both. The kernel keeps the session's cache and environment,
    whatever the test sets.
    """
    monkeypatch.setattr("mathsim_utils.cli.run.Kernel", lambda: nullcontext(warm_kernel))
    monkeypatch.setattr(warm_kernel, "start_importing", lambda modules: None)

    def run_command(*arguments):
        capsys.readouterr()
        status = main([*map(str, arguments)])
        return subprocess.CompletedProcess(arguments, status, *capsys.readouterr())

    return run_command


@pytest.fixture(scope="session")
def real_model_run(small_dataset_path, tmp_path_factory):
    """Run every notebook and the book with `SMALL_MODEL`, once per session."""
    output_directory = tmp_path_factory.mktemp("real")
    parameters = {
        "model": SMALL_MODEL,
        "dataset": small_dataset_path,
        "limit": 4,
        "max_new_tokens": 24,
        "retellings": 4,
        "generated": 40,
    }
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in parameters.items()]
    process = run_mathsim("run", *flags, "--out", output_directory, "--json")
    assert process.returncode == 0, process.stderr
    return SimpleNamespace(
        output_directory=output_directory, parameters=parameters, process=process
    )


@pytest.fixture(scope="session")
def precomputed_run(tmp_path_factory):
    """Run `mathsim` on a user's dataset, replies and vectors, with markup in all their strings."""
    directory = tmp_path_factory.mktemp("foreign")
    write_markup_files(directory)
    model_name = MARKUP.split("</")[0] + " $x$ a|b {glue}`z`"
    flags = ["--dataset", directory / "own.jsonl", "--model", model_name]
    flags += ["--replies", directory / "replies.jsonl", "--embeddings", directory / "vectors.npz"]
    process = run_mathsim("run", *flags, "--out", directory / "runs", "--json")
    assert process.returncode == 0, process.stderr
    return SimpleNamespace(output_directory=directory / "runs", process=process)
