"""Copying a run into the directory of published runs, without its private parts."""

import shutil
from pathlib import Path
from typing import Any

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.data.datasets import BUILTIN_FILES, load_dataset
from mathsim_utils.evaluate.results import Result
from mathsim_utils.experiments.registry import EXPERIMENTS
from mathsim_utils.runs.identity import find_matching_run
from mathsim_utils.runs.manifest import FORMAT, Manifest
from mathsim_utils.runs.run import Run, select_current_results
from mathsim_utils.runs.selection import select_runs
from mathsim_utils.runs.writer import store_result, write_manifest


def has_builtin_texts(run: Run) -> bool:
    """Return whether the run's problems are our own, so that texts which quote them may be published."""
    name, problems = run.manifest.sample_of or run.manifest.dataset, run.get_table("problems")
    if name not in BUILTIN_FILES or problems is None:
        return False
    return set(problems["text"]) <= set(load_dataset(name).texts)


def _redact_addresses(value: Any, key: str = "") -> Any:
    """Replace servers' addresses, and shorten absolute paths to their last component."""
    if isinstance(value, dict):
        return {name: _redact_addresses(child, name) for name, child in value.items()}
    if key == "endpoint":
        return "a server"
    if key in ("model", "name", "base", "served_model") and Path(value).expanduser().is_absolute():
        return Path(value).name
    return value


def redact_manifest(manifest: Manifest) -> Manifest:
    """Return the manifest without addresses, absolute paths and the user's command."""
    record = _redact_addresses(manifest.to_record())
    return Manifest.model_validate(record | {"format": FORMAT, "full_command": None})


def redact_results(run: Run) -> list[Result]:
    """Return the run's current results, with only the tables that their experiments allow."""
    may_quote_problems, results = has_builtin_texts(run), []
    for result in run.results.values():
        experiment = EXPERIMENTS[result.name]
        if not experiment.is_publishable:
            continue
        allowed_names = experiment.publishable_tables
        if may_quote_problems:
            allowed_names += experiment.reply_tables
        tables = {name: result.tables[name] for name in result.tables if name in allowed_names}
        results.append(result.model_copy(update={"tables": tables}))
    return results


def write_published_run(directory: Path, manifest: Manifest, results: list[Result]) -> Path:
    """Replace `directory` with a run of `results`, whose only derived file is `summary.json`."""
    temporary_directory = write_manifest(directory.with_name(f"{directory.name}.new"), manifest)
    for result in results:
        store_result(temporary_directory, result)
    for pattern in ("*.jsonl", "*.csv", "results/*.json", ".lock"):
        for path in temporary_directory.glob(pattern):
            path.unlink()
    shutil.rmtree(directory, ignore_errors=True)
    return temporary_directory.rename(directory)


def _merge_results(published_run: Run, new_results: list[Result]) -> list[Result]:
    """Return the merged result of each experiment that has parts both published and new."""
    merged_results = []
    for result in new_results:
        merge, published = EXPERIMENTS[result.name].merge, published_run.results.get(result.name)
        if merge and published and published.settings == result.settings:
            merged = merge([published, result], published_run.manifest.n_test)
            update = {"settings": result.settings, "metadata": result.metadata | merged.metadata}
            merged_results.append(merged.model_copy(update=update))
    return merged_results


def stage_run(run: Run, published_directory: Path) -> Path:
    """Publish `run` under `published_directory`, and return the published run's directory.

    A published run of the same model and split gains the new results, and keeps its others.
    """
    manifest, results = redact_manifest(run.manifest), redact_results(run)
    published_run = find_matching_run(manifest, select_runs(published_directory), backends={})
    if not published_run:
        dataset, model, name = run.directory.parts[-3:]
        if manifest.model != run.manifest.model:  # the directory's name spells the absolute path
            model = manifest.model
        if (directory := published_directory / dataset / model / name).exists():
            raise MathsimError(f"{name} is published, with other conditions than {run.directory}")
        return write_published_run(directory, manifest, results)
    current = select_current_results(
        [*published_run.results.values(), *results, *_merge_results(published_run, results)]
    )
    if lost_names := published_run.results.keys() - current.keys():
        raise MathsimError(
            f"{run.directory} has other settings than the published run, whose result "
            f"`{min(lost_names)}` would be lost; give the new run that result too"
        )
    manifest = published_run.manifest.merge_missing_fields(manifest)
    return write_published_run(published_run.directory, manifest, list(current.values()))
