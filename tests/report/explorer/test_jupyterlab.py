"""The notebook `explore` in a real JupyterLab."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time

import pytest
from playwright.sync_api import expect

from tests.support.datasets import MARKUP_TEXTS
from tests.support.paths import REPOSITORY_ROOT

JUPYTER_VARIABLES = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")


@pytest.fixture
def lab(browser, user_runs, tmp_path):
    """Open the notebook in a JupyterLab on loopback, in a project that has the three runs."""
    shutil.copytree(user_runs.directory, tmp_path / "runs")
    shutil.copytree(REPOSITORY_ROOT / "notebooks", tmp_path / "notebooks")
    token = secrets.token_hex()
    environment = os.environ | {name: str(tmp_path / name) for name in JUPYTER_VARIABLES}
    environment["JUPYTER_TOKEN"] = token
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"]
    command += ["--ip=127.0.0.1", "--port=0"]
    # By default the server queries the internet for news, updates and extensions.
    command += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as server:
        page = browser.new_page(viewport={"width": 1200, "height": 1400})
        try:
            while not (open_files := list(tmp_path.glob("*/jpserver-*-open.html"))):
                assert server.poll() is None
                time.sleep(0.1)
            server_file = open_files[0].with_name(f"jpserver-{server.pid}.json")
            port = json.loads(server_file.read_text())["port"]
            page.goto(f"http://127.0.0.1:{port}/lab/tree/notebooks/explore.ipynb?token={token}")
            yield page
        finally:
            page.close()
            server.terminate()


def wait_for_text(page, text):
    element = page.get_by_text(text).locator("visible=true").first
    element.wait_for()
    return element


@pytest.mark.kernel
@pytest.mark.server
def test_explorer_in_jupyterlab(lab, user_runs, tmp_path):
    numbers = user_runs.test_numbers
    lab.set_default_timeout(90_000)
    lab.get_by_text("Python 3 (ipykernel) | Idle").wait_for()
    lab.get_by_role("menuitem", name="Run", exact=True).click()
    lab.get_by_text("Run All Cells", exact=True).click()

    reply = wait_for_text(lab, f"thirds on p{numbers[0]}: {MARKUP_TEXTS[0]}")
    expect(reply).to_contain_text(MARKUP_TEXTS[1])
    expect(reply).to_have_css("max-height", "none")
    # The browser stacks a fraction only if it lays out the MathML.
    parts = reply.locator("mtable mfrac").first.locator("> *").all()
    numerator, denominator = (part.bounding_box() for part in parts)
    assert numerator["y"] + numerator["height"] <= denominator["y"]
    assert "\\begin" not in reply.inner_text()

    # As notebook commands, these keys would convert the cell to Markdown, and delete it.
    role_menu = lab.get_by_label("Role")
    role_menu.focus()
    lab.keyboard.type("mdd")
    role_menu.press("End")
    wait_for_text(lab, f"1 of {len(numbers)}")
    lab.get_by_label("Outcome").select_option(index=1)
    lab.get_by_label("Words").first.fill("eggs basket")
    matches = [n for n in numbers if n % 3 == 0 and n < 20]
    wait_for_text(lab, f"1 of {len(matches)}")
    lab.get_by_role("button", name="Next").click()
    lab.keyboard.type("m")
    wait_for_text(lab, f"thirds on p{matches[1]}:")
    previous_heading = lab.get_by_text(f"Test problem: p{matches[0]}", exact=True)
    expect(previous_heading.locator("visible=true")).to_have_count(0)

    lab.get_by_label("Run", exact=True).select_option("mine/evens")
    wait_for_text(lab, "This run is of evens")
    wait_for_text(lab, f"evens on p{numbers[0]}:")
    lab.get_by_role("tab", name="Two runs").click()
    wait_for_text(lab, "evens minus thirds")
    lab.get_by_label("Show", exact=True).select_option(index=2)
    number = next(n for n in numbers if n % 6 == 3)
    for text in ("evens: wrong", "thirds: correct"):
        wait_for_text(lab, text)
    left, right = (
        wait_for_text(lab, f"{model} on p{number}:").bounding_box() for model in ("evens", "thirds")
    )
    assert left["x"] + left["width"] < right["x"] and left["y"] == right["y"]

    lab.get_by_role("tab", name="Neighbours").click()
    lab.get_by_role("button", name="Find neighbours").click()
    wait_for_text(lab, "Type a problem first.")
    lab.get_by_label("Folder", exact=True).fill("rusn")
    lab.keyboard.press("Enter")
    wait_for_text(lab, "there is no directory")
    shutil.copytree(user_runs.directory, tmp_path / "rusn")
    lab.keyboard.press("Enter")
    lab.get_by_role("tab", name="Problems").click()
    wait_for_text(lab, f"thirds on p{numbers[0]}:")
    errors = lab.locator(".jp-OutputArea :is(mjx-container, [data-mime-type$=error])")
    expect(errors).to_have_count(0)
    assert not lab.evaluate("Boolean(window.attacked)")
