"""Executing a notebook's cells in the test process."""

import html
import json
import re

import pytest

from tests.support.paths import REPOSITORY_ROOT


def render_page_text(notebook, parameters, directory):
    """Execute a notebook's cells in this process, and return the text of its page in the book."""
    from mathsim_utils.report import display
    from mathsim_utils.report.book.notebook_pages import convert_notebook_to_page

    [path] = (REPOSITORY_ROOT / "notebooks").glob(f"*_{notebook}.ipynb")
    content, namespace = json.loads(path.read_bytes()), {}
    with pytest.MonkeyPatch.context() as patch:
        for cell in (cell for cell in content["cells"] if cell["cell_type"] == "code"):

            def capture_output(bundle, cell=cell, metadata=None, **_):
                output = {"output_type": "display_data", "data": bundle, "metadata": metadata or {}}
                cell["outputs"].append(output)

            patch.setattr(display, "display", capture_output)
            try:
                exec("".join(cell["source"]), namespace)
            except SystemExit:
                break
            if "parameters" in cell["metadata"].get("tags", []):
                namespace |= parameters
    (executed_path := directory / path.name).write_text(json.dumps(content))
    parts = []
    for cell in json.loads(convert_notebook_to_page(executed_path))["cells"]:
        parts += cell["source"] if cell["cell_type"] == "markdown" else []
        parts += [output["data"]["text/html"] for output in cell.get("outputs", [])]
    text = re.sub(r"(?s)<iframe.*?</iframe>|<[^>]+>", "", " ".join(parts))
    return " ".join(html.unescape(text).split())
