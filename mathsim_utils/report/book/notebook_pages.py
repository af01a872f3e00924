"""Conversion of an executed notebook to a page of the book."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from mathsim_utils.report.display import CHAPTER_END_CLASS, OMITTED_SECTION_CLASS

Cell = dict[str, Any]


def _has_marker(cell: Cell, marker: str) -> bool:
    return any(
        f'class="{marker}"' in "".join(output.get("data", {}).get("text/html", ""))
        for output in cell.get("outputs", [])
    )


def _filter_applicable_cells(cells: list[Cell]) -> list[Cell]:
    """Drop the sections that are marked as omitted, and those after the notebook stopped."""
    sections: list[list[Cell]] = [[]]
    for cell in cells:
        if cell["cell_type"] == "markdown" and "".join(cell["source"]).startswith("## "):
            sections.append([])
        sections[-1].append(cell)
        if _has_marker(cell, CHAPTER_END_CLASS):
            sections = [sections[0]] if len(sections) == 1 else [*sections[:-1], [cell]]
            break
    applicable = [
        section
        for section in sections
        if not any(_has_marker(cell, OMITTED_SECTION_CLASS) for cell in section)
    ]
    return [cell for section in applicable for cell in section]


def convert_notebook_to_page(
    notebook: Path, chapter: str | None = None, shows_code: bool = False
) -> bytes:
    """Return the notebook as a page, with its figures and tables numbered within `chapter`.

    Timestamps, paths and parameters are removed, so two executions give the same page. Code cells
    are collapsed unless `shows_code` is set.
    """
    content = json.loads(notebook.read_bytes())
    content["metadata"] = {
        "kernelspec": content["metadata"]["kernelspec"],
        "language_info": {"name": "python"},
    }
    hidden_tags = {"injected-parameters"} if shows_code else {"parameters", "injected-parameters"}
    cells = _filter_applicable_cells(
        [c for c in content["cells"] if hidden_tags.isdisjoint(c["metadata"].get("tags", []))]
    )
    for cell in cells:
        tags = cell["metadata"].get("tags", [])
        if cell["cell_type"] == "code":
            tags = [] if shows_code else tags or ["hide-input"]
            cell["outputs"] = [
                output
                for output in cell["outputs"]
                if output["output_type"] not in ("stream", "error")
                and "mathsim_result" not in output.get("metadata", {})
            ]
        cell["metadata"] = {"tags": tags}
    counts: Counter[str] = Counter()

    def number_caption(match: re.Match[str]) -> str:
        counts[match[1]] += 1
        prefix = "" if chapter is None else f"{chapter}."
        return f"<b>{match[1]} {prefix}{counts[match[1]]}.</b>"

    text = json.dumps(content | {"cells": cells}, indent=1) + "\n"
    return re.sub(r"<b>(Figure|Table)\.</b>", number_caption, text).encode()


def get_page_title(page: bytes) -> str:
    """Return the title of a page that `convert_notebook_to_page` made: its first line."""
    first_cell = json.loads(page)["cells"][0]
    return "".join(first_cell["source"]).partition("\n")[0].removeprefix("# ")
