"""What a run and its results record about their inputs."""

import platform
from collections.abc import Collection
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mathsim_utils.backends.embedding import get_embedding_identity
from mathsim_utils.backends.precomputed import PrecomputedBackend
from mathsim_utils.data.quick_subset import describe_sample
from mathsim_utils.data.split import Split
from mathsim_utils.evaluate.results import Result
from mathsim_utils.evaluate.solving.attempts import get_partner_ids
from mathsim_utils.evaluate.solving.solver import Solver
from mathsim_utils.experiments.inputs import ExperimentInputs
from mathsim_utils.experiments.registry import get_experiment
from mathsim_utils.retrieval.baselines import baselines, shortcuts
from mathsim_utils.runs.manifest import Manifest, Source
from mathsim_utils.runs.summary import deep_merge
from mathsim_utils.study.inputs import find_unknown_ids

_PACKAGES = ("mathsim", "torch", "transformers", "problog", "faiss-cpu", "scikit-learn", "numpy")


def _build_source(
    inputs: ExperimentInputs, name: str, identity: dict[str, Any], usage: dict[str, Any]
) -> Source:
    return Source(
        name=name,
        identity=identity,
        usage={key: value for key, value in usage.items() if value and key not in identity},
        device=inputs.local_backend.device if inputs.local_backend else None,
    )


def _describe_solver(inputs: ExperimentInputs, solver: Solver) -> Source:
    is_file = isinstance(solver.backend, PrecomputedBackend)
    usage = {
        "recipe": None if is_file else solver.generation_config.record,
        "temperature": solver.temperature,
        "thinking_budget": solver.backend.thinking_max_new_tokens,
        "columns": inputs.settings.reply_columns,
    }
    identity = solver.backend.get_identity("reply")
    return _build_source(inputs, inputs.settings.model_name, identity, usage)


def build_manifest(inputs: ExperimentInputs) -> Manifest:
    """Build the manifest of the run that `inputs` belong to."""
    settings, states = inputs.settings, inputs.states
    optional_fields: dict[str, Any] = {}
    if inputs.base_solver:
        optional_fields["replies"] = _describe_solver(inputs, inputs.base_solver)
    if embedder := states.source:
        identity, usage = embedder.get_identity("embedding"), get_embedding_identity(embedder)
        optional_fields["embeddings"] = _build_source(inputs, states.name, identity, usage)
    if inputs.local_backend and (model := inputs.local_backend.model).name == settings.model_name:
        optional_fields |= {"model_revision": model.revision, "parameters": model.parameters}
    if training := states.training:
        record = {key: value for key, value in training.to_record().items() if key != "problems"}
        leaked_count = training.count_leaked_problems(inputs.full_split)
        optional_fields |= {"fine_tuning": record, "trained_past_filter": leaked_count}
    if settings.quick:
        optional_fields |= {
            "sample_of": inputs.full_split.dataset.name,
            "sample_note": describe_sample(inputs.split),
            "full_command": settings.full_command,
        }
    flags = {"limit": settings.limit, "columns": settings.columns, "revision": settings.revision}
    files = {"replies": settings.replies, "embeddings": settings.embeddings}
    manifest = Manifest(
        model=settings.model_name,
        dataset=inputs.dataset.name,
        dataset_digest=inputs.dataset.digest,
        seed=settings.seed,
        n_test=len(inputs.split.test),
        n_kb=len(inputs.split.kb),
        test_size=settings.test_size,
        label_kind=inputs.dataset.label_kind,
        unknown_ids=find_unknown_ids(inputs),
        settings=flags | {role: Path(path).name for role, path in files.items() if path},
        **optional_fields,
    )
    # The round trip turns tuples into lists, so that it compares equal to a stored manifest.
    return Manifest.model_validate_json(manifest.to_json())


@cache
def _get_package_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


def _has_custom_method(
    result: Result, inputs: ExperimentInputs, accepted_methods: Collection[tuple[str, str]]
) -> bool:
    """Return whether any method's definition differs from the experiment's default."""
    factories = get_experiment(result.name).default_methods
    model_free_methods = baselines() | shortcuts()
    for name, definition in result.methods.items():
        if (name, definition) in accepted_methods:
            continue
        default = factories[name](inputs) if name in factories else model_free_methods.get(name)
        if definition != str(default):
            return True
    return False


def _has_other_test_problems(result: Result, split: Split) -> bool:
    """Return whether any table has a test problem or a partner that `split` does not have."""
    if partner_ids := get_partner_ids(split):
        pairs = {(problem.id, partner_ids.get(problem.id)) for problem in split.queries}
    else:  # without archetypes, a variant's original serves as its partner
        pairs = {(query.id, key) for query in split.queries for key in (None, query.variant_of)}
    for table in result.tables.values():
        if "partner" in table:
            test_rows = table[table["role"] == "test"] if "role" in table else table
            if not pairs.issuperset(zip(test_rows["id"], test_rows["partner"], strict=True)):
                return True
    return False


def annotate_result(
    result: Result, inputs: ExperimentInputs, accepted_methods: Collection[tuple[str, str]] = ()
) -> Result:
    """Return a copy of `result` with its `settings`, `is_custom` and provenance metadata.

    `accepted_methods` holds pairs of name and definition that count as the default.
    """
    experiment = get_experiment(result.name)
    settings = experiment.compute_settings(inputs)
    flags = (*experiment.recorded_flags, *experiment.flags)
    provenance = {key: settings[key] for key in experiment.digests} | {
        "settings": {name: inputs.get_flag(name) for name in flags},
        "methods": {name: settings[name] for name in experiment.versions},
        "versions": _get_package_versions(),
    }
    added_metadata = {"provenance": provenance} | experiment.describe_inputs(inputs)
    is_custom = _has_custom_method(result, inputs, accepted_methods) or _has_other_test_problems(
        result, inputs.split
    )
    metadata = deep_merge(result.metadata, added_metadata)
    return result.model_copy(
        update={"settings": settings, "is_custom": is_custom, "metadata": metadata}
    )
