"""Listing and opening runs by name: the user's first, and then the published ones."""

from collections import defaultdict
from functools import cache
from pathlib import Path

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.paths import resolve_notebook_path
from mathsim_utils.report import headline
from mathsim_utils.report.display import show_paragraph, show_table
from mathsim_utils.report.explorer.run_view import RunView, validate_choice
from mathsim_utils.report.findings import describe_run
from mathsim_utils.report.formatting import format_percent
from mathsim_utils.report.tables import build_display_table, get_accuracy_titles
from mathsim_utils.runs.differences import have_same_split
from mathsim_utils.runs.run import Run
from mathsim_utils.runs.selection import (
    PUBLISHED,
    Runs,
    get_modification_time,
    label_runs,
    select_runs,
)

DEFAULT_RUNS_DIRECTORY = "runs"
_RESULTS_WITH_GRADES_OR_RANKS = ("solving", "retrieval", "structure")

_select_published_runs = cache(select_runs)  # they never change, and verifying them is slow


def _is_published(run: Run) -> bool:
    return PUBLISHED in run.directory.parents


def _has_grades_or_ranks(run: Run) -> bool:
    """Return whether any result has grades or ranks, counting those of custom methods."""
    customs = [result for result in run.results_by_id.values() if result.is_custom]
    return any(
        result.name in _RESULTS_WITH_GRADES_OR_RANKS for result in [*run.results.values(), *customs]
    )


def named_runs(out: str | Path = DEFAULT_RUNS_DIRECTORY) -> dict[str, Run]:
    """Find the runs that have grades or ranks.

    Args:
        out: A directory of runs, or one run's directory.

    Returns:
        The runs by name: those in `out`, the latest first, and then the published ones.

    Raises:
        MathsimError: If `out` does not exist. The default may be absent, as before the first run.
    """
    directory = resolve_notebook_path(out).resolve()
    if Path(out) != Path(DEFAULT_RUNS_DIRECTORY) and not directory.is_dir():
        raise MathsimError(f"there is no directory {directory}")
    all_runs = dict.fromkeys([*select_runs(directory), *_select_published_runs(PUBLISHED)])
    runs = list(filter(_has_grades_or_ranks, all_runs))
    runs_by_prefix = defaultdict(list)
    for run in runs:
        origin = "published/" if _is_published(run) else ""
        runs_by_prefix[origin + run.manifest.dataset].append(run)
    names: dict[Run, str] = {}
    for prefix, group in runs_by_prefix.items():
        names |= {run: f"{prefix}/{label}" for label, run in label_runs(group).items()}
    runs.sort(key=lambda run: 0 if _is_published(run) else -get_modification_time(run))
    return {names[run]: run for run in runs}


def explain_missing_user_runs(runs: Runs, out: str | Path) -> str:
    """Say why all `runs` are published ones, or return "" if any is the user's."""
    if not all(map(_is_published, runs.values())):
        return ""
    directory = resolve_notebook_path(out).resolve()
    cause = f"There is no directory {directory} yet"
    if directory.is_dir():
        cause = f"The directory {directory} holds no run of yours with grades or ranks"
    return f"{cause}, so only the published runs are listed. `make run` creates a run."


def select_default_run(runs: Runs) -> str:
    """Return the name of the user's latest run, or else of the best published one with replies."""
    if user_run_names := [name for name, run in runs.items() if not _is_published(run)]:
        return user_run_names[0]

    def get_priority(name: str) -> tuple[bool, bool, float]:
        run = runs[name]
        return (
            not RunView(name, run).needs_download,
            any("replies" in result.tables for result in run.results.values()),
            run.get_score("solving", "model", "accuracy").value or 0,
        )

    return max(runs, key=get_priority)


def find_comparable_runs(view: RunView, runs: Runs) -> dict[str, Run]:
    """Return the other `runs` with the split of `view`, and say so if there is none.

    Those that match it in having or lacking a solving result come first.
    """
    names = [name for name in runs if name != view.name and have_same_split(view.run, runs[name])]
    if not names:
        show_paragraph(
            f"No other run has the problems of {view.name}. Run another model with its seed."
        )
    has_solving = "solving" in view.run.results
    names.sort(key=lambda name: ("solving" in runs[name].results) != has_solving)
    return {name: runs[name] for name in names}


def show_run_description(view: RunView) -> None:
    """Display the run's origin, model and split, the source of its verdicts, and any download."""
    origin = "This is a published run, not one of yours." if _is_published(view.run) else ""
    show_paragraph(origin, describe_run(view.run), headline.describe_verdict_source(view.run))
    if view.needs_download:
        show_paragraph(
            f"The run holds no problem texts. Reading them needs a download of {view.dataset_name}."
        )


def show_runs(out: str | Path = DEFAULT_RUNS_DIRECTORY) -> None:
    """Display a table of the runs' names, with their accuracy and recall.

    Args:
        out: A directory of runs, or one run's directory.

    Raises:
        MathsimError: If `out` does not exist.
    """
    runs = named_runs(out)
    show_paragraph(explain_missing_user_runs(runs, out))
    titles, rows = get_accuracy_titles(runs), {}
    for name, run in runs.items():
        cells = dict.fromkeys(titles.values(), "n/a")
        for accuracy in headline.get_accuracies(run):
            cells[titles[accuracy.metric]] = format_percent(accuracy.score)
        rows[name] = cells | {f"Recall@{run.cutoff}": format_percent(run.get_recall())}
    # A run that has only custom or probe results has no score here, but its name is listed.
    show_table(build_display_table(rows).reindex(list(rows), fill_value=""))


def _open_named_run(name: str, runs: Runs, noun: str) -> RunView:
    name = validate_choice(name, runs, noun, len(runs))
    view = RunView(name, runs[name])
    show_paragraph(f"{name}.")
    show_run_description(view)
    return view


def open_run(name: str | None = None, out: str | Path = DEFAULT_RUNS_DIRECTORY) -> RunView:
    """Open a run, and display its description.

    Args:
        name: A name that `show_runs` lists. By default it is the latest run in `out` or, with a
            message that says so, a published run.
        out: A directory of runs, or one run's directory.

    Returns:
        The run, with `table`, `with_predicate`, `show` and `beside`.

    Raises:
        MathsimError: If `out` does not exist, or no run has that `name`.
    """
    runs = named_runs(out)
    if not name:
        show_paragraph(explain_missing_user_runs(runs, out))
    return _open_named_run(name or select_default_run(runs), runs, "run")


def open_rival(
    first: RunView, name: str | None = None, out: str | Path = DEFAULT_RUNS_DIRECTORY
) -> RunView | None:
    """Open another run with the dataset and seed of `first`, and display its description.

    Args:
        first: A run that `open_run` returned.
        name: A name that `show_runs` lists; by default the first comparable run.
        out: A directory of runs, or one run's directory.

    Returns:
        The run, or None if no run is comparable.

    Raises:
        MathsimError: If `out` does not exist, or no comparable run has that `name`.
    """
    runs = find_comparable_runs(first, named_runs(out))
    return _open_named_run(name or next(iter(runs)), runs, "comparable run") if runs else None
