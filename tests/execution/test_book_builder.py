"""A user's built book in a real browser, and the directory that it is built in."""

import json
import re
import shutil
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pandas as pd
import pytest

from mathsim_utils import MathsimError, load_run
from mathsim_utils.cli import main
from mathsim_utils.execution.book_builder import build_book, check_output_directory
from mathsim_utils.runs.selection import select_runs
from tests.support.commands import run_mathsim
from tests.support.datasets import MARKUP_TEXTS
from tests.support.synthetic_runs import store_synthetic_run

PAGE_CHECKS_SCRIPT = """() => ({
    images: [...document.images].filter(image => !image.naturalWidth).map(image => image.src),
    links: [...document.querySelectorAll('a[href]')].map(link => link.href),
    unnamed: [...document.querySelectorAll('article img')].filter(image => image.alt.length < 40).length,
    attacked: Boolean(window.attacked),
    overflows: document.documentElement.scrollWidth > window.innerWidth + 1,
})"""


def test_run_scores_precomputed_replies_and_vectors(precomputed_run):
    """The replies are right for odd ids alone, and the vectors are the archetypes themselves."""
    [summary] = json.loads(precomputed_run.process.stdout)
    frame = load_run(precomputed_run.output_directory).dropna(subset="is_correct")
    assert list(frame["is_correct"]) == [int(problem_id[-1]) % 2 == 1 for problem_id in frame.index]
    assert (
        summary["accuracy"] == frame["is_correct"].mean() and summary["solving"]["not_numeric"] > 0
    )
    assert summary["retrieval"]["split"]["model"]["recall_at_1"][0] == 1
    assert summary["unknown_ids"] == ["stranger"] and "stranger" in precomputed_run.process.stderr
    assert "Loading the weights of HuggingFaceTB" not in precomputed_run.process.stderr


def test_build_book_gives_pages_without_errors_or_injected_markup(browser, precomputed_run):
    page, errors = browser.new_page(viewport={"width": 390, "height": 800}), []
    remote = set()
    page.route(re.compile("^https?:"), lambda route: route.abort() or remote.add(route.request.url))
    page.on("pageerror", lambda error: errors.append(f"{page.url}: {error}"))
    page.on(
        "requestfailed",
        lambda request: request.url.startswith("file:") and errors.append(request.url),
    )
    site, texts = precomputed_run.output_directory / "book/_build/html", {}
    for path in [*site.glob("book/**/*.html"), *site.glob("yours/**/*.html")]:
        page.goto(path.as_uri())
        checks = page.evaluate(PAGE_CHECKS_SCRIPT)
        targets = {
            unquote(urlsplit(link).path) for link in checks.pop("links") if link.startswith("file:")
        }
        assert [target for target in targets if not Path(target).exists()] == []
        assert checks == {"images": [], "unnamed": 0, "attacked": False, "overflows": False}, path
        if "yours" in path.parts:
            name = "first" if path == site / "yours/index.html" else path.stem
            texts[name] = page.locator("article").text_content()
    assert errors == [] and remote == set()
    for chapter in ("01_dataset", "02_solving", "05_retrieval"):
        assert all(part in texts[chapter] for part in [*MARKUP_TEXTS, "(LaTeX: x)"])
    for name in ("first", "index"):
        assert "<script>window.attacked = 1 $x$ a|b {glue}`z`" in texts[name]
    assert not set("\u2013\u2019") & set(texts["first"] + texts["02_solving"])  # no smart quotes
    assert "Recall@10 is trivially 100%" in texts["05_retrieval"]
    page.goto((site / "index.html").as_uri())
    page.wait_for_url("**/yours/index.html")


def test_build_book_has_light_text_in_dark_mode(browser, precomputed_run):
    page = browser.new_page(color_scheme="dark")
    page.goto((precomputed_run.output_directory / "book/_build/html/book/matches.html").as_uri())
    colours = page.locator("article :is(p, td, th)").evaluate_all(
        "parts => parts.map(part => getComputedStyle(part).color)"
    )
    assert min(int(level) for colour in colours for level in re.findall(r"\d+", colour)[:3]) > 128


def test_build_book_puts_the_first_figure_on_the_first_screen(browser, precomputed_run):
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    page.goto((precomputed_run.output_directory / "book/_build/html/book/index.html").as_uri())
    box = page.locator("article figure img").first.bounding_box()
    assert box["height"] > 300 and box["y"] + box["height"] < 800


def test_build_book_pins_the_first_column_of_a_scrolled_table(browser, precomputed_run):
    page = browser.new_page(viewport={"width": 390, "height": 800})
    page.goto((precomputed_run.output_directory / "book/_build/html/book/results.html").as_uri())
    row = page.locator("article tr", has_text="SmolLM3-3B").first
    assert row.locator("td").last.bounding_box()["x"] > 390
    row.locator("td").last.scroll_into_view_if_needed()
    assert (
        0
        <= row.locator("th").bounding_box()["x"]
        < row.locator("td").last.bounding_box()["x"]
        < 390
    )


def test_build_book_indexes_table_cells_for_search(browser, precomputed_run):
    page = browser.new_page()
    page.goto(
        (precomputed_run.output_directory / "book/_build/html/search.html").as_uri()
        + "?q=DeepSeekMath"
    )
    page.locator("#search-results li a", has_text="Table of results").wait_for()


def test_build_book_exports_only_the_users_runs(precomputed_run):
    table = pd.read_csv(precomputed_run.output_directory / "comparison/table1.csv")
    assert len(table) == 1 and table["model"][0].startswith("'=1+1 <script>")
    assert (
        next((precomputed_run.output_directory / "comparison").glob("*.pdf"))
        .read_bytes()
        .startswith(b"%PDF")
    )


def test_build_book_drops_deleted_and_damaged_runs_and_keeps_user_files(precomputed_run, tmp_path):
    out = shutil.copytree(precomputed_run.output_directory, tmp_path / "runs")
    [run] = select_runs(out)
    damaged_run = shutil.copytree(run.directory, run.directory.with_name("seed0-0123abcd"))
    (damaged_run / "manifest.json").write_text("{")
    assert select_runs(out) == [run]
    shutil.rmtree(run.directory)
    for name in ("yours/notes.md", "_build/thesis.pdf"):
        (out / "book" / name).write_text("mine")
    process = run_mathsim("book", "--out", out)
    assert process.returncode == 0 and "A run is omitted" in process.stderr
    assert [path.name for path in out.glob("book/yours/**/*")] == ["notes.md"]
    assert (out / "book/_build/thesis.pdf").exists() and not (
        out / "book/_build/html/yours"
    ).exists()
    assert "attacked" not in (out / "comparison/table1.csv").read_text()


@pytest.mark.parametrize("command", ["run", "book"])
@pytest.mark.parametrize(
    "names",
    [
        ["book/_config.yml", "book/_toc.yml", "book/yours/a.md", "book/_build/x", "book/build.log"],
        ["book/intro.md"],
        ["book"],
        ["comparison/table1.tex"],
    ],
    ids=lambda names: names[0],
)
def test_check_output_directory_refuses_user_files_before_any_work(
    command, names, tmp_path, capsys
):
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("title: My thesis\n")
    paths_before = sorted(tmp_path.rglob("*"))
    assert main([command, "--out", str(tmp_path)]) == 1
    assert (
        "choose another --out" in capsys.readouterr().err
        and sorted(tmp_path.rglob("*")) == paths_before
    )
    assert {(tmp_path / name).read_text() for name in names} == {"title: My thesis\n"}


def test_check_output_directory_refuses_a_copy_of_the_project(tmp_path):
    (tmp_path / "book").mkdir()
    (tmp_path / "book/_config.yml").write_text("title: mathsim\n")
    with pytest.raises(MathsimError, match="did not make"):
        check_output_directory(tmp_path)
    (tmp_path / "book/build.log").touch()  # every release writes it
    check_output_directory(tmp_path)


def test_build_book_lists_a_runs_chapters_in_every_sidebar(browser, precomputed_run):
    [run] = select_runs(precomputed_run.output_directory)
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    page.goto((precomputed_run.output_directory / "book/_build/html/book/glossary.html").as_uri())
    links = page.locator(".bd-docs-nav a[href*='yours/seed']")
    assert links.count() == 1 + len(run.notebooks)
    links.nth(1).click()
    page.wait_for_url("**/01_dataset.html")
    assert page.locator(".bd-docs-nav a.current").inner_text() == "Which problems are alike?"
    page.locator(".prev-next-area a", has_text="Next").click()
    page.wait_for_url("**/yours/*/02_solving.html")


@pytest.mark.kernel
def test_build_book_writes_only_a_new_runs_pages(precomputed_run, tmp_path):
    """The fixture's book is rebuilt in place, since Sphinx starts afresh in a copy."""
    output_directory = precomputed_run.output_directory
    site, backup = output_directory / "book/_build/html", tmp_path / "backup"

    def get_page_times():
        pages = [*site.glob("book/**/*.html"), *site.glob("yours/**/*.html")]
        return {path.relative_to(site).as_posix(): path.stat().st_mtime_ns for path in pages}

    shutil.copytree(output_directory, backup)
    previous_times = get_page_times()
    try:
        run = store_synthetic_run(tmp_path, ["correct"] * 4, out=output_directory).run
        build_book(output_directory)
        rewritten = {name for name, _ in get_page_times().items() - previous_times.items()}
    finally:
        shutil.rmtree(output_directory)
        shutil.copytree(backup, output_directory)
    new_page = f"yours/{run.directory.name}/index.html"
    assert rewritten == {new_page, "yours/index.html", "yours/comparison.html"}
