"""Reading what earlier releases stored: runs of formats 1 to 3, and the first cache keys.

Such a run is read through its `summary.json`, which holds all its scores, and is never written to.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from mathsim_utils.backends.base import Backend
from mathsim_utils.backends.generation_config import GenerationConfig
from mathsim_utils.core import cache
from mathsim_utils.core.problems import UNGRADED_FINISH_REASONS, Dataset
from mathsim_utils.evaluate.results import Result, Score, build_scores
from mathsim_utils.evaluate.retrieval.recall import CUTOFFS, estimate_recall
from mathsim_utils.experiments.experiment import ANY_METHOD, ANY_METRIC, SummaryPath
from mathsim_utils.experiments.registry import EXPERIMENTS
from mathsim_utils.runs.manifest import Manifest, Source
from mathsim_utils.runs.stored_tables import StoredTables

LAST_SUMMARY_FORMAT = 3  # the last run format that has no manifest and no result directories

# For each result, the summary's keys that remain once its scores are removed, and its tables.
_LEGACY_RESULT_CONTENTS = {
    "problems": ("", "problems"),
    "dataset": ("problems archetypes skipped audit unlabelled", ""),
    "solving": ("solving samples n_graded n_graded_all", "grades replies"),
    "forced": ("", "forced"),
    "consistency": ("n_pairs retellings disagreement weak_archetypes", "pairs archetypes"),
    "embeddings": ("embedded_in_part", ""),
    "retrieval": ("retrieval", "ranks"),
    "layers": ("chosen_setting", ""),
    "worked_solutions": ("worked_solutions", ""),
    "structure": ("structure", "probe_ranks"),
    "examples": ("examples", "examples example_replies"),
    "recognition": ("recognition", "triplets triplet_replies"),
}
_USAGE_KEYS = ("recipe", "temperature", "columns", "declared", "prefixes", "thinking_budget")
_RESULT_PROVENANCE_KEYS = ("versions", "methods", "transfer_digest", "solutions_digest")
# These repeat scores of `retrieval/split`, whose counts can be inferred.
_REDUNDANT_PATHS = ("recall_at_10", "baselines/*")


def _build_manifest(summary: dict[str, Any]) -> Manifest:
    provenance, sources = summary["provenance"], {}
    for role, record in provenance["sources"].items():
        if not record:
            continue
        embeddings_model = provenance.get("embeddings_model") if role == "embeddings" else None
        identity_keys = [key for key in record if key not in (*_USAGE_KEYS, "samples")]
        sources[role] = Source(
            name=embeddings_model or summary["model"],
            identity={key: record[key] for key in identity_keys},
            usage={key: value for key, value in record.items() if key in _USAGE_KEYS and value},
            device=provenance["settings"].get("device"),
        )
    return Manifest.model_validate(provenance | summary | sources)


def _pop_estimates(
    tree: Any, components: Sequence[str], matched_keys: dict[str, str]
) -> Iterator[tuple[dict[str, str], list[Any]]]:
    """Remove the estimates at a path, and yield each with the keys that its wildcards matched."""
    if not isinstance(tree, dict):
        return
    component, *remaining_components = components
    for key in [key for key in tree if component in (key, ANY_METHOD, ANY_METRIC)]:
        keys = matched_keys | {component: key}
        if remaining_components:
            yield from _pop_estimates(tree[key], remaining_components, keys)
        elif isinstance(tree[key], list):
            yield keys, tree.pop(key)


def _infer_score_counts(
    summary: dict[str, Any], result_name: str, path: SummaryPath, metric: str
) -> tuple[int, int, int]:
    """Return a score's `asked`, `graded` and `splits`. A count that was not stored is 0."""
    test_count, section = summary["n_test"], summary.get(path.path.partition("/")[0])
    section = section if isinstance(section, dict) else {}
    if metric == "accuracy_all":
        return summary["n_graded_all"], summary["n_graded_all"], 1
    if path.experiment == "solving":
        return test_count, summary["solving"]["graded"], 1
    if path.experiment == "consistency":
        sample_count = (summary.get("samples") or {"n": 1})["n"]
        return test_count, math.ceil(summary["n_pairs"] / sample_count), 1
    if path.experiment == "examples":
        return test_count, section["n_graded"], 1
    if result_name == "recognition" and metric == "accuracy" and path.experiment != "by_position":
        return section["n"] + section["unheard"], section["n"], 1
    is_over_splits = path.over_splits and "negatives" not in result_name
    split_count = section.get("splits", 1) if is_over_splits else 1
    if "/*/**" in path.path or path.experiment.endswith("_minus"):
        count = section.get("n_test") or section.get("pairs") or test_count
        return count, count, split_count
    return 0, 0, split_count


def _pop_scores(summary: dict[str, Any]) -> dict[str, list[Score]]:
    """Remove the scores from `summary`, and return them by the name of their result."""
    for section in (summary, summary["baselines"]):
        for key in section.keys() & summary["intervals"].keys():
            section[key] = [section[key], *(summary["intervals"][key] or (None, None))]
    scores: dict[str, list[Score]] = defaultdict(list)
    for name, experiment in EXPERIMENTS.items():
        for path in experiment.summary_paths:
            if path.path in _REDUNDANT_PATHS:
                continue
            methods_by_key = {key: method for method, key in path.method_keys.items()}
            for keys, estimate in _pop_estimates(summary, path.path.split("/"), {}):
                method_key = keys.get(ANY_METHOD, path.method)
                method = methods_by_key.get(method_key, method_key)
                metric = keys.get(ANY_METRIC, path.metric)
                counts = _infer_score_counts(summary, name, path, metric)
                score = Score._make([*estimate, path.experiment, method, metric, *counts])
                if score not in scores[name]:
                    scores[name].append(score)
    return scores


def _compute_first_split_recalls(tables: StoredTables) -> list[Score]:
    """Compute the probes' recalls from the first split's ranks. Only means over splits were stored."""
    ranks = tables["probe_ranks"].assign(cluster=lambda table: table["partner"])
    estimates = {
        column.removeprefix("rank_"): {
            f"recall_at_{k}": estimate_recall(ranks.assign(rank=ranks[column]), k) for k in CUTOFFS
        }
        for column in ranks.filter(regex="^rank_")
    }
    return build_scores("text_only", estimates, len(ranks))


def _drop_undefined_frequency(scores: list[Score]) -> list[Score]:
    """Drop the zeros that format 1 stored where the frequency baseline is undefined."""
    undefined_experiments = {
        score.experiment
        for score in scores
        if (score.method, score.metric, score.value) == ("frequency", "recall_at_10", 0)
    }
    return [
        score
        for score in scores
        if score.method != "frequency" or score.experiment not in undefined_experiments
    ]


def read_legacy_run(
    directory: Path, stored_summary: dict[str, Any]
) -> tuple[Manifest, list[Result]]:
    """Convert a run of formats 1 to 3 to a manifest and results, in memory."""
    manifest, summary = _build_manifest(stored_summary), deepcopy(stored_summary)
    provenance = stored_summary["provenance"]
    values = {"samples": 1, "grade": 1} | provenance.get("methods", {}) | provenance
    values |= {name: value for name, value in provenance["settings"].items() if value is not None}
    if solving := summary.get("solving"):
        values["grade"] = solving.setdefault("grader", values["grade"])
        if "guess" not in solving:
            solving["guess"] = "1/2"
            for section in (summary["baselines"], summary["intervals"]):
                section["constant_guess"] = section["always_half"]
    result_provenance = {
        key: provenance[key] for key in _RESULT_PROVENANCE_KEYS if key in provenance
    }
    scores_by_name, results = _pop_scores(summary), []
    for name, experiment in EXPERIMENTS.items():
        keys, table_names = map(str.split, _LEGACY_RESULT_CONTENTS.get(name, ("", "")))
        metadata = {key: summary[key] for key in keys if summary.get(key) is not None}
        table_paths = [directory / f"{table_name}.jsonl" for table_name in table_names]
        tables, scores = StoredTables([*filter(Path.exists, table_paths)]), scores_by_name[name]
        if not (metadata or tables or scores):
            continue
        if manifest.format == 1:
            scores = _drop_undefined_frequency(scores)
        if "probe_ranks" in tables and scores[0].splits > 1:
            scores = _compute_first_split_recalls(tables) + scores
        finishes = [table["finish"] for table in tables.values() if "finish" in table]
        setting_names = (*experiment.flags, *experiment.versions, *experiment.digests)
        result = Result(
            name=name,
            settings={setting: values.get(setting) for setting in setting_names},
            reply_count=sum(int((~part.isin(UNGRADED_FINISH_REASONS)).sum()) for part in finishes),
            scores=scores,
            metadata=metadata | {"provenance": result_provenance},
            tables=tables,
        )
        results.append(result)
    skipped_phases = summary.get("skipped_phases", {})
    results += [Result(name=name, skipped=reason) for name, reason in skipped_phases.items()]
    return manifest, results


def migrate_cached_replies(
    backend: Backend, generation_config: GenerationConfig, dataset: Dataset
) -> None:
    """Copy replies that are cached by generation config and text to their keys by request, once."""
    identity, record = backend.get_identity("reply"), generation_config.record

    def copy_replies() -> bool:
        new_keys = {}  # by old key
        for text in dataset.texts:
            old_key = cache.make_key("reply", identity | {"recipe": record}, text)
            request = generation_config.build_request(text)
            new_keys[old_key] = cache.make_key("reply", identity, request.content)
        stored_keys = cache.find_stored_keys(new_keys.values())
        replies = cache.get_json(old for old, new in new_keys.items() if new not in stored_keys)
        cache.put_json({new_keys[old_key]: reply for old_key, reply in replies.items()})
        return True

    marker_key = cache.make_key("file", "adopted", identity, record, dataset.digest)
    cache.get_or_compute(marker_key, copy_replies)
