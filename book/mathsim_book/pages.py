"""Executing the book's notebooks, and converting them to numbered pages."""

import json
import logging
import shutil
from pathlib import Path

import yaml

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.paths import PROJECT_DIRECTORY
from mathsim_utils.execution.book_builder import COMPARISON_NOTEBOOK
from mathsim_utils.execution.notebook_runner import Kernel, execute_notebook
from mathsim_utils.report.book.notebook_pages import convert_notebook_to_page
from mathsim_utils.runs.publishing import has_builtin_texts
from mathsim_utils.runs.run import Run

from .public_models.store import append_public_scores

logger = logging.getLogger("mathsim_utils.publish")

TUTORIAL_NOTEBOOK = "your_own_method.ipynb"
# The comparison's exports that the book offers. The page of results writes Table 1 itself.
COMPARISON_EXPORTS = ("scores.csv", "differences.csv")


def get_chapter_number(page: str) -> str | None:
    """Return the prefix of a page's table and figure numbers, so that there is one Table 1.

    `page` is a path within the book, without its suffix. The study's chapters are numbered as in the
    table of contents, and those in `chapters/` as a supplement: S1, S2 and so on.
    """
    parts = yaml.safe_load((PROJECT_DIRECTORY / "_toc.yml").read_text(encoding="utf-8"))["parts"]
    files = [
        chapter["file"].removeprefix("book/") for part in parts for chapter in part["chapters"]
    ]
    if page.startswith("chapters/"):
        return f"S{[file for file in files if file.startswith('chapters/')].index(page) + 1}"
    return str(files.index(page) + 1) if page in files else None


def stage_chapters(run: Run, book_directory: Path) -> None:
    """Copy the executed notebooks of `run` into the book, as its step-by-step chapters."""
    if not has_builtin_texts(run):
        raise MathsimError(
            "the chapters show problem texts, so their run must use a built-in dataset, "
            f"not {run.manifest.dataset}"
        )
    for notebook in run.notebooks:
        page = convert_notebook_to_page(notebook, get_chapter_number(f"chapters/{notebook.stem}"))
        (book_directory / "chapters" / notebook.name).write_bytes(page)


def execute_pages(book_directory: Path, temporary_directory: Path) -> None:
    """Execute the comparison and the findings pages, and write the exports again.

    Each page checks its claims, and raises an error if one is false.
    """
    exports_directory = book_directory / "exports"
    shutil.rmtree(exports_directory, ignore_errors=True)
    exports_directory.mkdir()
    comparison = (
        PROJECT_DIRECTORY / "notebooks" / COMPARISON_NOTEBOOK,
        book_directory / "chapters" / COMPARISON_NOTEBOOK,
        {"out": str(book_directory / "published"), "exports": str(temporary_directory / "exports")},
    )
    findings = [(page, page, {}) for page in sorted(book_directory.glob("*.ipynb"))]
    with Kernel() as kernel:
        for source, target, parameters in [comparison, *findings]:
            logger.info(f"Executing {source.name}.")
            executed = temporary_directory / source.name
            execute_notebook(source, executed, parameters, kernel, cwd=book_directory)
            page = target.relative_to(book_directory).with_suffix("").as_posix()
            target.write_bytes(convert_notebook_to_page(executed, get_chapter_number(page)))
    for name in COMPARISON_EXPORTS:
        shutil.copy(temporary_directory / "exports" / name, exports_directory)
    append_public_scores(exports_directory / "scores.csv")


def _read_cell_sources(notebook: Path) -> list[str]:
    return ["".join(cell["source"]) for cell in json.loads(notebook.read_bytes())["cells"]]


def execute_tutorial(book_directory: Path, temporary_directory: Path) -> None:
    """Execute the tutorial if its cells have changed; it runs a model, so it is slow."""
    source = PROJECT_DIRECTORY / "notebooks" / TUTORIAL_NOTEBOOK
    target = book_directory / "chapters" / TUTORIAL_NOTEBOOK
    if target.exists() and _read_cell_sources(target) == _read_cell_sources(source):
        return
    logger.info(f"Executing {TUTORIAL_NOTEBOOK}.")
    executed = temporary_directory / TUTORIAL_NOTEBOOK
    execute_notebook(source, executed, {})
    number = get_chapter_number(f"chapters/{target.stem}")
    target.write_bytes(convert_notebook_to_page(executed, number, shows_code=True))
