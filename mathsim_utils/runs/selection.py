"""Finding stored runs, labelling and grouping them, and their scores as one tidy table."""

import json
import logging
import os
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.paths import PROJECT_DIRECTORY
from mathsim_utils.evaluate.results import SCORE_COLUMNS, Result
from mathsim_utils.runs.details import SolvingDetails
from mathsim_utils.runs.layout import MANIFEST_FILE, ORDER_FILE, RUN_NAME_PATTERN, SUMMARY_FILE
from mathsim_utils.runs.method_definitions import MethodSettings, parse_method_definition
from mathsim_utils.runs.migration import LAST_SUMMARY_FORMAT
from mathsim_utils.runs.run import Run

logger = logging.getLogger(__name__)

PUBLISHED = PROJECT_DIRECTORY / "book" / "published"

Runs = Mapping[str, Run]  # by a label that distinguishes them


def get_modification_time(run: Run) -> float:
    """Return when a command last wrote to the run, in seconds since the epoch."""
    paths = (run.directory / MANIFEST_FILE, run.directory / SUMMARY_FILE)
    return max(path.stat().st_mtime for path in paths if path.exists())


def _get_creation_time(run: Run) -> float:
    """Return the time of the run's oldest record. Unlike the manifest, a result is written once."""
    paths = [*run.directory.glob("*.json"), *run.directory.glob("results/*/*.json")]
    return min(path.stat().st_mtime for path in paths)


def _read_order_key(run: Run) -> str:
    path = run.directory / ORDER_FILE
    return path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""


def _read_json_object(path: Path) -> dict[str, Any]:
    """Return the JSON object in a file, or an empty dict if it holds anything else."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}


def _is_run_directory(directory: Path) -> bool:
    """Tell a run, even a damaged one, from a user's own `manifest.json` or `summary.json`."""
    if RUN_NAME_PATTERN.fullmatch(directory.name):
        return True
    if {"format", "dataset_digest"} <= _read_json_object(directory / MANIFEST_FILE).keys():
        return True
    summary = _read_json_object(directory / SUMMARY_FILE)
    return "provenance" in summary and summary.get("format") in range(1, LAST_SUMMARY_FORMAT + 1)


def _is_backup(directory: Path) -> bool:
    """Return whether `directory` is named like a copy, such as `NAME.bak`, of a run beside it."""
    match = RUN_NAME_PATTERN.search(directory.name)
    return bool(match and match[0] != directory.name and directory.with_name(match[0]).is_dir())


def _find_run_directories(root: Path) -> list[Path]:
    directories = [
        Path(directory)
        for directory, _, file_names in os.walk(root)
        if MANIFEST_FILE in file_names or SUMMARY_FILE in file_names
    ]
    return sorted(
        directory
        for directory in directories
        if _is_run_directory(directory) and (directory == root or not _is_backup(directory))
    )


def _find_runs(root: Path) -> list[Run]:
    """Return the readable runs under `root`, counting identical copies once, and log any damage."""
    runs: dict[tuple[str, str], Run] = {}
    for run in map(Run, _find_run_directories(root)):
        try:
            runs.setdefault((run.directory.name, repr(run.summary)), run)
        except (MathsimError, OSError) as error:
            if run.directory == root:
                raise
            logger.warning(f"A run is omitted: {error}.")
            continue
        for message in run.damage_by_id.values():
            logger.warning(f"A result is omitted until its phase is run again: {message}.")
    return sorted(
        runs.values(),
        key=lambda run: (run.manifest.dataset, _read_order_key(run), run.step, run.directory),
    )


def select_runs(*directories: str | Path) -> list[Run]:
    """Return the runs in `directories`, in that order. Each is a run's own, or any one above it."""
    roots = [Path(directory).expanduser().resolve() for directory in directories]
    return list(dict.fromkeys(run for root in roots for run in _find_runs(root)))


def require_runs(*directories: str | Path) -> list[Run]:
    """Return the runs as `select_runs` does, but raise a `MathsimError` if a directory has none."""
    runs = []
    for directory in directories:
        if not (directory_runs := select_runs(directory)):
            root = Path(directory).expanduser()
            raise MathsimError(f"there is no run in {root}; create one with `mathsim run`")
        runs += directory_runs
    return list(dict.fromkeys(runs))


def get_max_new_tokens(run: Run) -> int | None:
    """Return the token limit of the run's replies, or None if a file or the server decided it."""
    config, source = run.manifest.generation_config, run.manifest.replies
    options = config.get("options", {})
    limit = options.get("max_completion_tokens") or options.get(
        "max_tokens", config.get("max_new_tokens")
    )
    # A served model whose replies show thinking is asked again, with a higher limit.
    thinking_limit = source and source.usage.get("thinking_budget")
    if thinking_limit and limit and (grades := run.get_table("grades")) is not None:
        return int(thinking_limit) if (grades["tokens"].astype(float) > limit).any() else limit
    return limit


def get_dtype(run: Run) -> str | None:
    """Return the dtype of the run's local weights, if it has any."""
    identities = [source.identity for source in run.manifest.sources.values()]
    return next((identity["dtype"] for identity in identities if "dtype" in identity), None)


def get_grader_version(run: Run) -> int | None:
    """Return the version of the grader that graded the run's replies, if it has any."""
    return SolvingDetails.from_run(run).grader_version


def _format_sampling_suffix(run: Run) -> str:
    if (sample_count := SolvingDetails.from_run(run).sample_count) > 1:
        return f" ({sample_count} samples)"
    return " (sampled)" if "solving" in run.results and run.manifest.temperature else ""


# The properties that may distinguish two runs of one model, each with its template in a label. A
# value that is not readable, such as a file's digest, is replaced by a number, from the oldest run.
_LABEL_QUALIFIERS: list[tuple[Callable[[Run], object], str]] = [
    (lambda run: run.manifest.dataset, "{}"),
    (lambda run: run.manifest.seed, "seed {}"),
    (lambda run: run.manifest.n_test, "{} problems"),
    (lambda run: run.manifest.dataset_digest, "dataset version {number}"),
    (lambda run: run.manifest.test_size, "{} held out"),
    (lambda run: run.manifest.model, "{}"),
    (lambda run: run.manifest.settings.get("replies"), "replies from {}"),
    (lambda run: run.manifest.settings.get("embeddings"), "embeddings from {}"),
    (lambda run: run.manifest.other_embedder, "embedded by {}"),
    (get_dtype, "{}"),
    (get_max_new_tokens, "{} tokens"),
    (get_grader_version, "grader {}"),
    (lambda run: run.manifest.temperature, "temperature {:g}"),
    (
        lambda run: textwrap.shorten(run.manifest.generation_config.get("prompt", ""), 40) or None,
        "“{}”",
    ),
    (lambda run: run.manifest.generation_config.get("options") or None, "requested with {}"),
    (lambda run: run.manifest.generation_config or None, "prompt {number}"),
    (lambda run: run.manifest.replies, "version {number} of its replies"),
    (lambda run: run.manifest.embeddings, "version {number} of its embeddings"),
    (lambda run: run.directory, "run {number}"),
]


def label_runs(runs: Iterable[Run]) -> dict[str, Run]:
    """Key each run by its model's name, with as many qualifiers as it takes to distinguish them.

    Among a user's runs, a published one is always marked as such.
    """
    labels = {run: run.label + _format_sampling_suffix(run) for run in runs}
    published_runs = [run for run in labels if PUBLISHED in run.directory.parents]
    if len(published_runs) < len(labels):
        labels |= {run: f"{labels[run]}, published" for run in published_runs}
    runs_by_age = sorted(labels, key=_get_creation_time)
    for get_value, template in _LABEL_QUALIFIERS:
        values = {run: get_value(run) for run in labels}
        distinct_values: dict[str, list[object]] = defaultdict(list)  # by label
        for run in runs_by_age:
            if values[run] not in distinct_values[labels[run]]:
                distinct_values[labels[run]].append(values[run])
        for run, label in labels.items():
            if len(distinct_values[label]) > 1 and values[run] is not None:
                number = distinct_values[label].index(values[run]) + 1
                labels[run] = f"{label}, {template.format(values[run], number=number)}"
    return {label: run for run, label in labels.items()}


def _get_custom_results(run: Run) -> dict[str, Result]:
    return {name: result for name, result in run.results_by_id.items() if result.is_custom}


def group_comparable_runs(runs: Iterable[Run]) -> list[dict[str, Run]]:
    """Group the runs with any scores, custom ones included, by split, and label each group."""
    groups = defaultdict(list)
    for run in runs:
        if run.scores or any(result.defined_scores for result in _get_custom_results(run).values()):
            groups[run.manifest.split_key].append(run)
    return [label_runs(group) for group in groups.values()]


def group_revision_series(runs: Runs) -> list[dict[str, Run]]:
    """Return each series of several revisions of one model on the same problems, by revision."""
    series: dict[object, dict[str, Run]] = defaultdict(dict)
    for label, run in runs.items():
        if run.revision and run.scores:
            qualifiers = label.removeprefix(run.label)
            series[run.manifest.model, run.manifest.split_key, qualifiers][run.revision] = run
    return [revisions for revisions in series.values() if len(revisions) > 1]


def append_published_runs(runs: Sequence[Run]) -> list[Run]:
    """Return `runs`, followed by the published runs that have the same problems as any of them."""
    if any(run.directory.match(f"{PUBLISHED.name}/*/*/*") for run in runs):
        return list(runs)
    split_keys = {run.manifest.split_key for run in runs}
    return [*runs, *(run for run in select_runs(PUBLISHED) if run.manifest.split_key in split_keys)]


def build_score_table(runs: Runs) -> pd.DataFrame:
    """Build a row for each score, with its 95% interval, its counts and its method's settings.

    The scores of a custom result have its id in the column `variant`.
    """
    rows = []
    for label, run in runs.items():
        run_columns = {"run": label, "dataset": run.manifest.dataset, "seed": run.manifest.seed}
        default_results = [("", result) for result in run.results.values()]
        for result_id, result in [*default_results, *_get_custom_results(run).items()]:
            for score in result.defined_scores:
                settings = parse_method_definition(result.methods.get(score.method, ""))
                rows.append(
                    run_columns | score._asdict() | settings._asdict() | {"variant": result_id}
                )
    columns = ["run", "dataset", "seed", *SCORE_COLUMNS, "variant", *MethodSettings._fields]
    table = pd.DataFrame(rows, columns=columns)
    counts = table[["asked", "graded"]].astype("Int64")
    return table.assign(**counts.where(counts > 0))  # 0 stands for an unknown count
