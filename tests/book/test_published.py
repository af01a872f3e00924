"""What the README and the book state is what the published runs hold."""

import json
import re
import shutil
import subprocess
import tomllib

import myst_nb
import pandas as pd
import pytest

from mathsim_book.public_models.store import append_public_scores
from mathsim_book.roles import load_role
from mathsim_utils.core.cache import VERSIONS
from mathsim_utils.core.confidence_intervals import Estimate
from mathsim_utils.report import display, findings
from mathsim_utils.report.formatting import format_decimal, format_percent, format_points
from mathsim_utils.report.plots import figures
from mathsim_utils.runs.manifest import FORMAT
from mathsim_utils.runs.selection import PUBLISHED, select_runs
from tests.support.paths import REPOSITORY_ROOT

BOOK_DIRECTORY = REPOSITORY_ROOT / "book"
ESTIMATE_PATTERN = r"-?\d+\.\d+%? \[-?[\d.]+, -?[\d.]+\]"
FINDINGS_PAGES = sorted(BOOK_DIRECTORY.glob("*.ipynb"))


def extract_texts(bundles):
    """Return the outputs' texts, without caption numbers and images, whose bytes depend on the fonts."""
    texts = (
        "".join(bundle[kind])
        for bundle in bundles
        for kind in bundle
        if kind.endswith(("html", "plain"))
    )
    return [
        re.sub(r'base64,[^"]*|(?<=<b>Figure) [S\d.]+(?=\.)|(?<=<b>Table) [S\d.]+(?=\.)', "", text)
        for text in texts
    ]


def read_cells(path):
    return json.loads(path.read_bytes())["cells"]


def read_output_texts(path):
    return extract_texts(
        output["data"] for cell in read_cells(path) for output in cell.get("outputs", [])
    )


def read_glued_values(path):
    return {
        output["metadata"]["scrapbook"]["name"]: text.strip("'")
        for cell in read_cells(path)
        for output in cell.get("outputs", [])
        if "scrapbook" in output["metadata"]
        for text in extract_texts([output["data"]])
    }


@pytest.fixture
def execute_page(monkeypatch, tmp_path):
    """Return a function that executes a page in this process and returns its outputs."""
    (tmp_path / "exports").mkdir()
    (tmp_path / "published").symlink_to(PUBLISHED)
    shutil.copy(BOOK_DIRECTORY / "runs.toml", tmp_path)
    monkeypatch.setattr("mathsim_book.roles.BOOK_DIRECTORY", tmp_path)

    def execute_page(path, **parameters):
        output_texts, names = [], {}
        monkeypatch.setattr(display, "display", lambda bundle, **_: output_texts.append(bundle))
        monkeypatch.setattr(
            myst_nb, "glue", lambda _, text, **__: output_texts.append({"text/plain": repr(text)})
        )
        for cell in read_cells(path):
            if cell["cell_type"] == "code":
                exec("".join(cell["source"]), names)
            if "parameters" in cell["metadata"].get("tags", []):
                names |= parameters
        return extract_texts(output_texts)

    return execute_page


@pytest.mark.parametrize("path", FINDINGS_PAGES, ids=lambda path: path.stem)
def test_findings_page_outputs_match_published_runs(path, execute_page):
    """Its cells also check the claims of its prose."""
    prose = "".join(
        "".join(cell["source"]) for cell in read_cells(path) if cell["cell_type"] == "markdown"
    )
    assert not re.search(r"\d\.\d%", prose), "a score is hard-coded in the prose"
    assert set(re.findall(r"{glue:text}`(\w+)`", prose)) <= read_glued_values(path).keys()
    output_texts = execute_page(path)
    assert len(output_texts) > 3 and output_texts == read_output_texts(path)


def test_comparison_and_exports_match_published_runs(execute_page, tmp_path):
    exports = tmp_path / "exports"
    output_texts = execute_page(
        REPOSITORY_ROOT / "notebooks/07_comparison.ipynb", out=str(PUBLISHED), exports=str(exports)
    )
    applicable = [
        text for text in output_texts if f'class="{display.OMITTED_SECTION_CLASS}"' not in text
    ]
    assert applicable == read_output_texts(BOOK_DIRECTORY / "chapters/07_comparison.ipynb")
    append_public_scores(exports / "scores.csv")
    for name in ("scores.csv", "differences.csv"):
        pd.testing.assert_frame_equal(
            *(pd.read_csv(directory / name) for directory in (exports, BOOK_DIRECTORY / "exports"))
        )


def test_table_one_matches_on_page_and_in_downloads(execute_page, tmp_path):
    execute_page(BOOK_DIRECTORY / "results.ipynb")
    for name in ("table1.csv", "table1.md", "table1.tex"):
        assert (tmp_path / "exports" / name).read_bytes() == (
            BOOK_DIRECTORY / "exports" / name
        ).read_bytes()
    table = pd.read_csv(BOOK_DIRECTORY / "exports/table1.csv", index_col="model")
    assert list(table.index.str.endswith("quoted)")) == [True] * 3 + [False] * (len(table) - 3)
    assert table.loc["SmolLM3-3B"].notna().all()
    rates = table.drop(columns=["max_new_tokens", "cut_off", "grader"]).to_numpy().ravel()
    expected = [f"{100 * rate:.1f}" for rate in rates if pd.notna(rate)]
    bodies = {
        "page": next(
            text
            for text in read_output_texts(BOOK_DIRECTORY / "results.ipynb")
            if "<tbody>" in text
        ),
        "md": (BOOK_DIRECTORY / "exports/table1.md")
        .read_text(encoding="utf-8")
        .partition("\n\n")[0],
        "tex": (BOOK_DIRECTORY / "exports/table1.tex")
        .read_text(encoding="utf-8")
        .partition("toprule")[2],
    }
    for name, body in bodies.items():
        assert re.findall(r"\d+\.\d(?=\\?[%,\]])", body) == expected, name
    outputs = [cell.get("outputs") for path in FINDINGS_PAGES for cell in read_cells(path)]
    assert str(outputs).count("<b>Table 1.</b>") == 1


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_table_one_latex_compiles_without_overflow(tmp_path):
    shutil.copy(BOOK_DIRECTORY / "exports/table1.tex", tmp_path)
    source = r"\documentclass{article}\usepackage{array,booktabs}"
    (tmp_path / "paper.tex").write_text(source + r"\begin{document}\input{table1}\end{document}")
    command = ["pdflatex", "-interaction=nonstopmode", "paper"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0 and not re.search("Overfull|too large", process.stdout), (
        process.stdout
    )


def test_runs_toml_lists_every_published_run():
    roles = tomllib.loads((BOOK_DIRECTORY / "runs.toml").read_text(encoding="utf-8"))
    run_paths = pd.Series(roles).explode()
    assert {PUBLISHED / path for path in run_paths} == set(PUBLISHED.glob("*/*/*/"))


def test_scores_csv_has_one_interval_per_baseline():
    scores = pd.read_csv(BOOK_DIRECTORY / "exports/scores.csv").round(9)
    baselines = scores.query(
        "method in ['word_presence', 'tfidf', 'bm25', 'frequency', 'word_probe', 'constant_guess']"
        " and experiment in ['retrieval', 'layers', 'text_only', 'solving']"
    )
    basis = ["dataset", "seed", "method", "metric", "splits", "graded"]
    counts = baselines.groupby(basis)[["value", "low", "high"]].nunique()
    assert len(counts) > 20 and counts[(counts > 1).any(axis=1)].empty


def test_method_colour_is_equal_in_all_plot_types():
    def get_colours(figure):
        """Return the colour of each drawn line, by its value."""
        lines = [line for line in figure.axes[0].lines if len(line.get_xdata())]
        return {float(min(*line.get_xdata(), 1)): line.get_color() for line in lines}

    estimates = {"model": Estimate(0.1), "probe": Estimate(0.2), "mine": Estimate(0.3)}
    reversed_estimates = dict(reversed(estimates.items()))
    rows = figures.plot_estimates("", {"a run": estimates}, "", {"word_probe": 0.4})
    series = figures.plot_estimates(
        "", {name: {"a": estimate} for name, estimate in reversed_estimates.items()}, ""
    )
    curves = {name: {estimate.value: estimate} for name, estimate in reversed_estimates.items()}
    curves |= {"word_probe": {0.4: Estimate(0.4)}}
    figure_colours = [
        *map(get_colours, (rows, series, figures.plot_curves("", {"": curves}, ("", ""))))
    ]
    for figure in figure_colours:
        assert (figure[0.1], figure[0.2]) == figures.COLOURS[:2]
        assert len(set(figure.values())) == len(figure)
    assert figure_colours[0][0.4] == figure_colours[2][0.4]


def test_chapters_contain_findings_of_their_run():
    output_texts = "".join(
        text for path in BOOK_DIRECTORY.glob("chapters/0[1-6]*") for text in read_output_texts(path)
    )
    for phase in ("solving", "consistency", "retrieval", "structure"):
        finding = findings.format_finding(load_role("chapters"), phase)
        assert finding and display.escape_html(finding) in output_texts


def test_readme_scores_match_index_page():
    glued = read_glued_values(BOOK_DIRECTORY / "index.ipynb")
    names = [
        "accuracy",
        "default",
        "words",
        "probe",
        "word_probe",
        "lead_over_words",
        "pairs_model",
        "pairs_probe",
        "pairs_length",
        "untrained",
        "trained",
        "frequency",
        "over_bm25",
        "over_word_probe",
        "rephrased_kappa",
        "archetype_kappa",
        "public_kappa",
    ]
    quoted = re.findall(
        ESTIMATE_PATTERN, (REPOSITORY_ROOT / "README.md").read_text(encoding="utf-8")
    )
    assert quoted == [glued[name] for name in names]
    grader = load_role("solver").summary["solving"]["grader"]
    assert f"version {grader} of our grader" in (REPOSITORY_ROOT / "README.md").read_text(
        encoding="utf-8"
    )


def test_scores_csv_contains_every_headline_score():
    scores = pd.read_csv(BOOK_DIRECTORY / "exports/scores.csv").query(
        "splits == 1 and asked == graded"
    )
    first_split = scores.query("dataset == 'nlp4plp' and seed == 0")
    headline_scores = pd.concat(
        [
            first_split.query("graded == 375"),
            scores.query("dataset == 'gsm-plus-100' and graded in [600, 60]"),
            scores.query("experiment in ['public_models', 'relations']"),
        ]
    )
    estimates = [
        Estimate(*row) for row in headline_scores[["value", "low", "high"]].dropna().to_numpy()
    ]
    exported = {
        text(estimate)
        for estimate in estimates
        for text in (format_percent, format_points, format_decimal)
    }
    readme = (REPOSITORY_ROOT / "README.md").read_text(encoding="utf-8")
    first_page = " ".join(read_output_texts(BOOK_DIRECTORY / "index.ipynb"))
    for text in (readme, first_page):
        scores = re.findall(ESTIMATE_PATTERN, text)
        assert len(scores) > 10 and set(scores) <= exported
        # Those without an interval are the values that the first figure draws.
        point_values = re.findall(r"\d+\.\d%(?! \[)", text)
        assert set(point_values) <= {score.partition(" ")[0] for score in exported}


def test_published_runs_have_current_format_and_grader():
    runs = select_runs(PUBLISHED)
    assert len(runs) == len(list(PUBLISHED.glob("*/*/*/")))
    for run in runs:
        assert run.manifest.format == FORMAT
        assert json.loads((run.directory / "summary.json").read_bytes()) == run.summary
        if run.get_table("replies") is not None:
            assert run.summary["solving"]["grader"] == VERSIONS["grade"]


def test_tutorial_chapter_matches_notebook():
    source, chapter = (
        ["".join(cell["source"]) for cell in read_cells(directory / "your_own_method.ipynb")]
        for directory in (REPOSITORY_ROOT / "notebooks", BOOK_DIRECTORY / "chapters")
    )
    assert source == chapter
