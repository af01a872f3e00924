"""Building a user's book: their runs, followed by the published study."""

import logging
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.paths import PROJECT_DIRECTORY
from mathsim_utils.execution.notebook_runner import Kernel, execute_notebook
from mathsim_utils.report.book.index_pages import (
    format_run_title,
    get_page_directory,
    render_index_page,
    render_run_page,
)
from mathsim_utils.report.book.navigation import render_navigation_script
from mathsim_utils.report.book.notebook_pages import convert_notebook_to_page, get_page_title
from mathsim_utils.report.comparison_exports import BOOK_EXPORTS
from mathsim_utils.report.exports import check_overwrite
from mathsim_utils.runs.selection import PUBLISHED, Runs, label_runs, select_runs

logger = logging.getLogger(__name__)

COMPARISON_NOTEBOOK = "07_comparison.ipynb"
BUILD_LOG = "build.log"
_JUPYTER_BOOK_SCRIPT = (
    "import mathsim_utils.core.startup_tuning; from jupyter_book.cli.main import main; main()"
)
_RUN_PAGE_PATTERNS = ("yours/seed*/index.md", "yours/seed*/[0-9][0-9]_*.ipynb")
_NAVIGATION_SCRIPT = Path("yours/_static/runs.js")
# The files that are written for a user's runs. No other file in the book's directory is deleted.
_GENERATED_FILE_PATTERNS = (
    "yours/index.md",
    "yours/comparison.ipynb",
    _NAVIGATION_SCRIPT.as_posix(),
    *_RUN_PAGE_PATTERNS,
)

Sources = dict[str, bytes]  # the content of each file, by its path in the book's directory


def check_output_directory(output_directory: Path) -> None:
    """Raise `MathsimError` if the book would overwrite files that mathsim did not write."""
    directory = output_directory / "book"
    config_path = directory / "_config.yml"
    is_unused = not directory.exists() or (
        directory.is_dir() and {path.name for path in directory.iterdir()} <= {BUILD_LOG}
    )
    is_earlier_build = (
        (directory / BUILD_LOG).is_file()
        and config_path.is_file()
        and config_path.read_bytes().startswith(b"title: mathsim\n")
    )
    if not (is_unused or is_earlier_build):
        raise MathsimError(
            f"mathsim did not make {directory}, and would build its book there; "
            "choose another --out, or run with --no-book"
        )
    check_overwrite(output_directory / "comparison" / BOOK_EXPORTS[0], BOOK_EXPORTS[1:])


def _read_published_sources() -> Sources:
    paths = [PROJECT_DIRECTORY / "_config.yml", PROJECT_DIRECTORY / "_toc.yml"]
    paths += (PROJECT_DIRECTORY / "book").rglob("*")
    return {
        path.relative_to(PROJECT_DIRECTORY).as_posix(): path.read_bytes()
        for path in paths
        if path.is_file() and PUBLISHED not in path.parents and path.suffix not in (".py", ".pyc")
    }


def _render_run_sources(runs: Runs) -> Sources:
    """Render the index page and the chapters of each run, and the script that lists them."""
    sources, navigation = {}, []
    for name, run in runs.items():
        directory = f"yours/{get_page_directory(run, runs)}"
        sources[f"{directory}/index.md"] = render_run_page(name, run).encode()
        titles = {f"{directory}/index": format_run_title(name, run)}
        for notebook in run.notebooks:
            page = sources[f"{directory}/{notebook.name}"] = convert_notebook_to_page(notebook)
            titles[f"{directory}/{notebook.stem}"] = get_page_title(page)
        navigation.append(titles)
    return sources | {_NAVIGATION_SCRIPT.as_posix(): render_navigation_script(navigation).encode()}


def _list_documents(entries: list[dict[str, Any]]) -> Iterator[str]:
    """Yield the document names in the parts, chapters or sections of a table of contents."""
    for entry in entries:
        if "file" in entry:
            yield entry["file"]
        yield from _list_documents(entry.get("chapters", entry.get("sections", [])))


def _render_configuration(published: Sources) -> Sources:
    """Adapt the published `_toc.yml` and `_config.yml` to a book that opens with a user's runs.

    Neither depends on the runs, so a new run outdates no other page.
    """
    toc, config = yaml.safe_load(published["_toc.yml"]), yaml.safe_load(published["_config.yml"])
    toc["parts"][:0] = [
        {"caption": "Your runs", "chapters": [{"file": "yours/comparison"}]},
        {"caption": "The published study", "chapters": [{"file": toc["root"]}]},
    ]
    toc["root"] = "yours/index"
    documents = [toc["root"], *_list_documents(toc["parts"])]
    config["only_build_toc_files"] = False
    sphinx = config["sphinx"]["config"]
    for option, values in {
        "include_patterns": [*(f"{name}.*" for name in documents), *_RUN_PAGE_PATTERNS],
        "html_static_path": [_NAVIGATION_SCRIPT.parent.as_posix()],
        "html_js_files": [_NAVIGATION_SCRIPT.name],
        "suppress_warnings": ["etoc.toctree"],  # a run's index page lists its chapters
    }.items():
        sphinx[option] = [*sphinx.get(option, []), *values]
    return {
        "_toc.yml": yaml.safe_dump(toc).encode(),
        "_config.yml": yaml.safe_dump(config, sort_keys=False).encode(),
    }


def _collect_sources(output_directory: Path, kernel: Kernel | None) -> Sources:
    """Execute the comparison notebook, and return every source file of the book."""
    runs, sources = label_runs(select_runs(output_directory)), _read_published_sources()
    comparison = output_directory / "comparison" / COMPARISON_NOTEBOOK
    if runs or comparison.exists():  # without runs, this empties the earlier exports
        notebook = PROJECT_DIRECTORY / "notebooks" / COMPARISON_NOTEBOOK
        execute_notebook(notebook, comparison, {"out": str(output_directory.absolute())}, kernel)
    if runs:
        sources |= _render_configuration(sources) | _render_run_sources(runs)
        sources["yours/comparison.ipynb"] = convert_notebook_to_page(comparison)
        sources["yours/index.md"] = render_index_page(runs).encode()
    return sources


def _delete_stale_sources(directory: Path, sources: Sources) -> None:
    """Delete the generated files that `sources` lacks, and then the HTML that was built with them."""
    generated = [path for pattern in _GENERATED_FILE_PATTERNS for path in directory.glob(pattern)]
    stale = [path for path in generated if path.relative_to(directory).as_posix() not in sources]
    for path in stale:
        path.unlink()
    for parent in sorted({path.parent for path in stale}, reverse=True):
        if not any(parent.iterdir()):
            parent.rmdir()
    if stale:  # Sphinx would keep the deleted pages
        for name in ("html", ".doctrees", "jupyter_execute"):
            shutil.rmtree(directory / "_build" / name, ignore_errors=True)


def _write_sources(directory: Path, sources: Sources) -> None:
    """Write the sources that changed. Sphinx skips the others, by their modification times."""
    for name, content in sources.items():
        path = directory / name
        if not path.exists() or path.read_bytes() != content:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def build_book(output_directory: Path, kernel: Kernel | None = None) -> Path:
    """Build the book of the runs in `output_directory`, and return the path of its first page.

    A `kernel` executes the comparison notebook, and is then stopped to release its memory.
    """
    check_output_directory(output_directory)
    logger.info("Building the book.")
    directory = output_directory / "book"
    directory.mkdir(parents=True, exist_ok=True)
    with FileLock(output_directory / ".book.lock"), (directory / BUILD_LOG).open("w") as log:
        sources = _collect_sources(output_directory, kernel)
        _delete_stale_sources(directory, sources)
        _write_sources(directory, sources)
        if kernel:
            kernel.stop()
        first_page = directory / "_build" / "html" / "index.html"
        first_page.unlink(missing_ok=True)  # a redirect, which is written only if it is absent
        command = [sys.executable, "-P", "-c", _JUPYTER_BOOK_SCRIPT]
        command += ["build", "-W", "-n", "--keep-going", str(directory)]
        if subprocess.run(command, stdout=log, stderr=log, stdin=subprocess.DEVNULL).returncode:
            raise MathsimError(f"the book did not build cleanly; see {log.name}")
    return first_page
