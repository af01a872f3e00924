"""Fixtures for the tests of `report`."""

import shutil
from functools import partial

import pytest
from bs4 import BeautifulSoup

from mathsim_utils.report import display
from mathsim_utils.runs.run import Run
from mathsim_utils.runs.selection import PUBLISHED
from tests.support.synthetic_runs import store_synthetic_run


@pytest.fixture
def store_run(tmp_path):
    """Return `store_synthetic_run`, bound to the test's directory."""
    return partial(store_synthetic_run, tmp_path)


@pytest.fixture
def capture_html(monkeypatch):
    """Return a function that makes calls, each `(function, *arguments)`, and parses their HTML."""
    outputs = []
    monkeypatch.setattr(display, "display", lambda bundle, **_: outputs.append(bundle["text/html"]))
    monkeypatch.setattr("mathsim_utils.report.plots.figures.render_png", lambda figure: b"")
    monkeypatch.setattr(display, "save_pdf", lambda figure, path: None)

    def capture_calls(*calls):
        outputs.clear()
        for function, *arguments in calls:
            function(*arguments)
        return BeautifulSoup("".join(outputs), "html.parser")

    return capture_calls


@pytest.fixture
def quick_run(tmp_path):
    """Copy the published quick run, as if a user had made it with the model `mine`."""
    [published] = PUBLISHED.glob("builtin-2-sample/*/*")
    directory = shutil.copytree(published, tmp_path / "runs/sample/mine/seed0")
    manifest = Run(directory).manifest
    update = {
        "full_command": "mathsim run --dataset builtin-2",
        "model": "mine",
        "embeddings": manifest.embeddings.model_copy(update={"name": "mine"}),
    }
    (directory / "manifest.json").write_text(manifest.model_copy(update=update).model_dump_json())
    return Run(directory)
