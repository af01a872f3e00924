"""`summary.json`: an export of a run's manifest and current results, for users' scripts."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any

from mathsim_utils.evaluate.results import Result, Score
from mathsim_utils.experiments.registry import EXPERIMENTS
from mathsim_utils.runs.manifest import ROLES, Manifest

# The keys of the manifest that the summary repeats.
_RUN_KEYS = ("format", "model", "dataset", "seed", "n_test", "n_kb", "label_kind", "unknown_ids")
_QUICK_RUN_KEYS = ("sample_of", "sample_note", "full_command")
_PROVENANCE_KEYS = (
    "dataset_digest",
    "seed",
    "model_revision",
    "parameters",
    "fine_tuning",
    "trained_past_filter",
)


def deep_merge(base: Any, override: Any) -> Any:
    """Merge nested dicts into a new one. Wherever a value is not a dict, `override` wins."""
    if isinstance(base, dict) and isinstance(override, dict):
        return base | {key: deep_merge(base.get(key), value) for key, value in override.items()}
    return override


def _set_value(summary: dict[str, Any], keys: Sequence[str], value: Any) -> None:
    """Set `summary[keys[0]][keys[1]]...` to `value`, creating the dicts on the way."""
    section = summary
    for key in keys[:-1]:
        if not isinstance(section.get(key), dict):
            section[key] = {}
        section = section[key]
    section[keys[-1]] = value


def _locate_scores(result: Result) -> Iterator[tuple[list[str], Score]]:
    """Yield each exported score with its keys. Those over more splits come later, and so win."""
    scores = sorted(result.scores, key=lambda score: score.splits)
    for path in EXPERIMENTS[result.name].summary_paths:
        for score in filter(path.matches, scores):
            yield path.resolve_keys(score), score


def _export_score(summary: dict[str, Any], keys: list[str], score: Score) -> None:
    """Export as `[value, low, high]` or, at the top or in `baselines`, as a value and an interval."""
    if keys[:-1] in ([], ["baselines"]):
        _set_value(summary, keys, score.value)
        summary["intervals"][keys[-1]] = None if score.low is None else [score.low, score.high]
    else:
        _set_value(summary, keys, [score.value, score.low, score.high])


def _build_provenance(manifest: Manifest) -> dict[str, Any]:
    record, sources, temperature = manifest.to_record(), manifest.sources, manifest.temperature
    decoding = None
    if temperature is not None:
        decoding = "sampled" if temperature else "greedy"
    device = next((source.device for source in sources.values() if source.device), None)
    source_records = {role: source.identity | source.usage for role, source in sources.items()}
    settings = {"device": device, "decoding": decoding, "temperature": temperature}
    return {key: record[key] for key in _PROVENANCE_KEYS} | {
        "embeddings_model": manifest.other_embedder,
        "prompt": manifest.generation_config or None,
        "sources": dict.fromkeys(ROLES) | source_records,
        "settings": manifest.settings | settings,
    }


def build_summary(manifest: Manifest, results: Sequence[Result]) -> dict[str, Any]:
    """Build the content of `summary.json` from one result of each name."""
    record = manifest.to_record()
    manifest_keys = _RUN_KEYS + _QUICK_RUN_KEYS if manifest.sample_of else _RUN_KEYS
    summary = {key: record[key] for key in manifest_keys}
    for experiment in EXPERIMENTS.values():
        summary |= {key: None for key in experiment.nullable_keys if "/" not in key}
    summary |= {
        "baselines": {},
        "intervals": {},
        "provenance": _build_provenance(manifest),
        "skipped_phases": {result.name: result.skipped for result in results if result.skipped},
    }
    for result in results:
        if result.skipped:
            continue
        for key in EXPERIMENTS[result.name].nullable_keys:
            _set_value(summary, key.split("/"), None)
        summary = deep_merge(summary, deepcopy(result.metadata))
        for keys, score in _locate_scores(result):
            _export_score(summary, keys, score)
    return summary
