"""The Markdown pages of a user's book: its first page, and the first page of each run."""

import os
import re
import shlex
import shutil
import sys
from collections import defaultdict
from pathlib import Path

from mathsim_utils.report import tables
from mathsim_utils.report.comparison import collect_metrics, describe_leaders
from mathsim_utils.report.custom_methods import build_custom_method_tables
from mathsim_utils.report.display import render_html_figure, render_html_table, wrap_html_block
from mathsim_utils.report.exports import escape_markdown
from mathsim_utils.report.findings import build_findings, describe_run
from mathsim_utils.report.formatting import join_with_and
from mathsim_utils.report.plots.figures import plot_estimates
from mathsim_utils.report.plots.runs import plot_runs
from mathsim_utils.runs.run import Run
from mathsim_utils.runs.selection import Runs, get_modification_time

_DEFAULT_PHASES = ("solving", "consistency", "retrieval", "structure")
_MAX_DETAILED_RUNS = 8  # with more runs, only a run's own page lists its skipped phases
_MARKER_NOTE = "A dot is an estimate, its bar a 95% interval, and a broken line a baseline."
# A page defines each term whose pattern occurs in its findings or its tables.
_DEFINITIONS = {
    r"its mathematics": "A problem's **story** is its setting, such as cards or dice. Its "
    "**mathematics** is the calculation that solves it. Each *case* compares a problem with two "
    "others: one has the same mathematics in another story, and one the same story with other "
    "mathematics.",
    r"Recall@|archetype|[Pp]artner|alike": "Problems that need the same mathematics are **alike**, "
    "and form an **archetype**. A knowledge base (KB) holds one problem of each archetype, and a "
    "test problem's **partner** is the one with its archetype.",
    r"Recall@": "**Recall@k** is the fraction of test problems whose partner is among the top k "
    "results of a search.",
    r"default embedding|embedding of": "The **default embedding** is the vector that a model's "
    "authors declare for a text, or else the mean of its last layer.",
    r"probe": "The **probe** is a linear regression that learns to predict the archetype from the "
    "model's embeddings. The **word probe** learns the same from word n-grams, with no model.",
    r"TF-IDF|BM25|word presence": "**TF-IDF**, **BM25** and **word presence** are baselines that "
    "compare only the words of two texts.",
    r"frequency": "The **frequency** baseline ignores the query, and returns the commonest "
    "archetypes.",
    r"nconsistency": "**Inconsistency** is the fraction of pairs, each of a test problem and its "
    "partner, in which exactly one is solved.",
    r"kappa": "**Kappa** is 0 if alike problems are solved independently, and 1 if they always get "
    "the same verdict.",
    r"cut off": "A reply is **cut off** if it reaches the token limit, or loops, before its answer.",
}


def get_page_directory(run: Run, runs: Runs) -> str:
    """Return the directory name of the run's pages, numbered if an earlier run has the same."""
    name = run.directory.name
    index = [candidate for candidate in runs.values() if candidate.directory.name == name].index(
        run
    )
    return f"{name}-{index + 1}" if index else name


def format_run_title(name: str, run: Run) -> str:
    """Return the title of the run's pages, without markup, since the theme does not escape it."""
    if run.manifest.dataset not in name.split(", ")[1:]:
        name += f" on {run.manifest.dataset}"
    return re.sub(r"[^\w./+,()-]+", " ", name)


def _render_html_block(content: str) -> str:
    """Put HTML on one line, since a blank line in a name would end the block in Markdown."""
    return wrap_html_block(content).replace("\n", " ")


def _list_skipped_phases(run: Run) -> list[str]:
    """List the phases that have no result, with a Markdown bullet for each reason."""
    reasons = dict.fromkeys(_DEFAULT_PHASES, "not run; `mathsim run` without `--phases` adds it")
    reasons |= {phase: escape_markdown(reason) for phase, reason in run.skipped_phases.items()}
    measured = {result.name for result in run.results_by_id.values() if result.is_custom}
    phases_by_reason = defaultdict(list)
    for phase, reason in reasons.items():
        if phase not in run.results and phase not in measured:
            phases_by_reason[reason].append(phase)
    return [
        f"- **Skipped {join_with_and(phases)}:** {reason}."
        for reason, phases in phases_by_reason.items()
    ]


def _render_custom_methods(run: Run) -> list[str]:
    return [
        _render_html_block(render_html_table(table, caption))
        for caption, table in build_custom_method_tables(run).items()
    ]


def render_run_page(name: str, run: Run) -> str:
    """Render a run's first page: its findings, custom methods, skipped phases and chapters."""
    paragraphs = [describe_run(run), *build_findings(run).values()]
    parts = [
        "---\norphan: true\n---",  # see `navigation`
        f"# {escape_markdown(format_run_title(name, run))}",
        *map(escape_markdown, paragraphs),
        *_render_custom_methods(run),
        escape_markdown(f"The run is in {run.directory}."),
        *_list_skipped_phases(run),
    ]
    if chapters := "\n".join(notebook.stem for notebook in run.notebooks):
        parts.append(f"```{{toctree}}\n:titlesonly:\n{chapters}\n```")
    return "\n\n".join(parts)


def _render_headline(latest: Run, runs: Runs) -> list[str]:
    """Render one finding and its figure: of the runs on the latest run's split, or of that run."""
    split_key = latest.manifest.split_key
    group = {name: run for name, run in runs.items() if run.manifest.split_key == split_key}
    if sentences := describe_leaders(group):
        caption = f"Your runs on {tables.format_split_title(group)}. {_MARKER_NOTE}"
        figure = plot_runs(group)
    elif finding := next(iter(build_findings(latest).values()), None):
        sentences, scores = str(finding), dict(finding.scores)
        chance = {"chance": scores.pop("chance").value} if "chance" in scores else {}
        caption = f"{describe_run(latest)} {_MARKER_NOTE}"
        figure = plot_estimates(finding.metric, {"": scores}, "fraction", chance)
    else:
        return [escape_markdown(describe_run(latest))]
    return [escape_markdown(sentences), _render_html_block(render_html_figure(figure, caption))]


def _render_definitions(text: str, has_archetypes: bool) -> list[str]:
    """Render the definitions of the terms that `text` uses."""
    definitions = [
        f"- {definition}"
        for pattern, definition in _DEFINITIONS.items()
        if re.search(pattern, text) and (has_archetypes or "archetype" not in definition)
    ]
    return ["## Terms", "\n".join(definitions)] if definitions else []


def _render_next_command(latest: Run, runs: Runs) -> str:
    """Render the command to run next, with its path if `mathsim` is not on the PATH."""
    purpose, command = "lists the flags for further phases", "mathsim run --help"
    if latest.manifest.full_command:
        command = latest.manifest.full_command
        purpose = "makes the full run, and reuses what is cached"
        # A file holds one model's outputs, which another `--model` would only relabel.
        if not any("file_digest" in source.identity for source in latest.manifest.sources.values()):
            purpose += (
                ". With a small model on a CPU it takes from 15 minutes to two hours, and it "
                "resumes if you interrupt it. Change `--model` to try another model"
            )
    elif collect_metrics(runs):
        purpose = "writes tables and a figure of these runs for a paper"
        directory = os.path.commonpath([run.directory for run in runs.values()])
        command = shlex.join(["mathsim", "compare", directory, "--out", "paper"])
    if not shutil.which("mathsim"):
        command = f"{shlex.quote(str(Path(sys.executable).parent))}/{command}"
    fence = "`" * (3 + command.count("`"))
    return f"This command {purpose}.\n\n{fence}sh\n{command}\n{fence}"


def render_index_page(runs: Runs) -> str:
    """Render the book's first page: a finding, a table of all runs, and the next command."""
    latest = max(runs.values(), key=get_modification_time)
    parts = _render_headline(latest, runs)
    if len(runs) == 1 and (findings := [*build_findings(latest).values()][1:]):
        parts += ["## What else was found", *map(escape_markdown, findings)]
    if len(runs) > 1 and not (table := tables.build_main_table(runs)).empty:
        caption = f"Brackets hold 95% intervals. {tables.describe_main_table(table, runs)}"
        parts += ["## Side by side", _render_html_block(render_html_table(table, caption))]
    visible_text = re.sub(r"<img [^>]*>", "", " ".join(parts)).replace("\\", "")
    parts += _render_definitions(visible_text, any(run.manifest.n_kb for run in runs.values()))
    parts.append("## Each run")
    for name, run in runs.items():
        title = escape_markdown(format_run_title(name, run))
        parts.append(f"[{title}]({get_page_directory(run, runs)}/index.md)")
        if len(runs) <= _MAX_DETAILED_RUNS:
            parts += _list_skipped_phases(run)
    parts += [
        "## What to do next",
        _render_next_command(latest, runs),
        "With weights or a server, `--examples K` adds few-shot solving, and `--ask N` asks the "
        "model which problems are alike.",
        "[The comparison](comparison.ipynb) has paired differences. The "
        "[glossary](../book/glossary.md) explains the terms, and "
        "[the published findings](../book/index.ipynb) follow in this book.",
    ]
    return "\n\n".join(["# Your results", *parts])
