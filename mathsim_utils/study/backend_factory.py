"""Creating the datasets, the solver and the hidden states that a run's settings name."""

import logging
from dataclasses import fields, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from mathsim_utils.backends.base import Backend
from mathsim_utils.backends.generation_config import (
    THINKING_MAX_NEW_TOKENS,
    GenerationConfig,
    check_entry_spelling,
    get_embedding_prefixes,
    get_generation_config,
    has_max_new_tokens_entry,
)
from mathsim_utils.backends.local.backend import LocalBackend
from mathsim_utils.backends.local.bundled_retriever import find_model
from mathsim_utils.backends.local.model_spec import ModelSpec
from mathsim_utils.backends.precomputed import PrecomputedBackend
from mathsim_utils.backends.server.backend import ServerBackend
from mathsim_utils.backends.server.connection import CHAT_KEY_VARIABLE, EMBEDDINGS_KEY_VARIABLE
from mathsim_utils.core import reasoning_markers
from mathsim_utils.core.errors import MathsimError, format_truncated_list
from mathsim_utils.core.problems import Dataset
from mathsim_utils.core.settings import DEFAULT_MODEL, Settings
from mathsim_utils.data.datasets import load_dataset
from mathsim_utils.data.outputs.loaders import compute_replies_digest, read_embeddings, read_replies
from mathsim_utils.data.outputs.reply_columns import has_model_column
from mathsim_utils.evaluate.solving.solver import Solver
from mathsim_utils.retrieval.states import HiddenStates, Pooling, Transform
from mathsim_utils.training.training_record import TrainingRecord, get_training_record

logger = logging.getLogger(__name__)


def load_main_dataset(settings: Settings) -> Dataset:
    """Load the dataset of `--dataset`, which may also be the log of `--replies`."""
    return load_dataset(
        settings.dataset,
        settings.columns,
        replies=settings.replies,
        reply_columns=settings.reply_columns,
    )


def load_transfer_dataset(settings: Settings, dataset: Dataset) -> Dataset | None:
    """Load the dataset of `--transfer`, if any, and check that it differs from `dataset`."""
    if not settings.transfer:
        return None
    if settings.embeddings:
        raise MathsimError(
            "--embeddings holds the vectors of one dataset, and --transfer needs those of a second; "
            "embed with weights or a server, or omit --transfer"
        )
    transfer_dataset = load_dataset(settings.transfer)
    if set(transfer_dataset.texts) <= set(dataset.texts):
        raise MathsimError(
            f"--transfer needs another dataset, but {dataset.name} holds all the problems of "
            f"{transfer_dataset.name}"
        )
    return transfer_dataset


def _create_local_backend(settings: Settings, model: ModelSpec) -> LocalBackend:
    prefixes = dict(model.prefixes) | get_embedding_prefixes(model.name, settings.recipes)
    model = replace(model, prefixes=tuple(prefixes.items()))
    return LocalBackend.from_model(model, settings.device, settings.dtype, settings.batch_size)


def _find_downloaded_backend(settings: Settings, name: str) -> LocalBackend | None:
    """Return a backend for the weights `name` if they are downloaded, and fit beside any server.

    With a server or a file the name may be a private label, so it is never sent to the hub.
    """
    try:
        model = find_model(name, settings.revision, offline=True)
        if not model.is_downloaded:
            raise MathsimError(f"the weights of {name} are not on this machine")
    except MathsimError as error:
        if settings.revision:
            raise
        advice = "to embed with a model from the hub, name it in --embeddings-model"
        if settings.embeddings or settings.embeddings_endpoint:
            advice = "to solve with a model from the hub, fetch it first with `hf download`"
        logger.info(f"No local weights are used: {error}; {advice}.")
        return None
    if settings.device != "auto" or not (settings.endpoint or settings.embeddings_endpoint):
        return _create_local_backend(settings, model)
    from mathsim_utils.backends.local.hardware import check_memory

    try:  # the server may have filled the GPU with the same weights
        backend = _create_local_backend(settings, model)
        if backend.device != "cpu":
            check_memory(model, backend.device, backend.dtype)
    except MathsimError as error:
        logger.info(
            f"No local weights are used beside the server: {error}. If the server fills the GPU, "
            "stop it after this run and run the same command again."
        )
        return None
    return backend


def resolve_local_backend(settings: Settings) -> LocalBackend | None:
    """Return the local weights that generate or embed, or None if servers and files do all."""
    reply_source = settings.endpoint or settings.replies
    embedding_source = settings.embeddings_endpoint or settings.embeddings
    if settings.embeddings_model and not settings.embeddings_endpoint:
        if settings.embeddings or not reply_source:
            raise MathsimError(
                "--embeddings-model names the model of --embeddings-endpoint, or the local weights "
                "that embed beside --endpoint or --replies"
            )
        model = find_model(settings.embeddings_model, settings.revision)
        return _create_local_backend(settings, model)
    if not reply_source and not embedding_source:
        model = find_model(settings.model or DEFAULT_MODEL, settings.revision)
        return _create_local_backend(settings, model)
    # The names in a log's column are labels, so its runs do not depend on what is downloaded.
    is_label = has_model_column(settings.reply_columns)
    if settings.model and not is_label and not (reply_source and embedding_source):
        return _find_downloaded_backend(settings, settings.model)
    if settings.revision:
        raise MathsimError("--revision is for local weights, and this run uses none")
    return None


def _get_requested_token_limit(settings: Settings) -> int | None:
    options = settings.request_options
    limits = (
        options.get("max_completion_tokens"),
        options.get("max_tokens"),
        settings.max_new_tokens,
    )
    return next((limit for limit in limits if type(limit) is int), None)


def _is_thinking_enabled(settings: Settings, backend: LocalBackend, system_prompt: str) -> bool:
    """Return whether the chat template makes local weights think. A server's replies show that."""
    if settings.endpoint or settings.replies or backend.model.kind == "encoder":
        return False
    if reasoning_markers.is_thinking_disabled(settings.request_options):
        return False
    if "/no_think" in system_prompt:
        return False
    return reasoning_markers.has_thinking_markers(backend.model.chat_template)


def _resolve_generation_config(
    settings: Settings, backend: LocalBackend | None, training: TrainingRecord | None
) -> GenerationConfig:
    """Return the model's generation config, overridden by its training record and by the flags."""
    name = settings.model or DEFAULT_MODEL
    config = get_generation_config(name, settings.recipes)
    if training:
        config = replace(config, plain_prompt=training.prompt, plain_stop="")
    if settings.prompt:
        config = replace(config, prompt=settings.prompt, plain_prompt=settings.prompt)
    limit = _get_requested_token_limit(settings)
    if limit is None and backend and _is_thinking_enabled(settings, backend, config.system):
        limit = get_generation_config(name, settings.recipes, thinks=True).max_new_tokens
    return replace(
        config, max_new_tokens=limit or config.max_new_tokens, options=settings.request_options
    )


def _create_chat_backend(settings: Settings, url: str) -> ServerBackend:
    """Create a server's backend, which may raise the token limit unless the user has set one."""
    name = str(settings.model)
    server = ServerBackend(
        url, name, settings.concurrency, settings.timeout, options=settings.request_options
    )
    if (
        _get_requested_token_limit(settings)
        or "max_tokens" in settings.request_options
        or has_max_new_tokens_entry(name, settings.recipes)
    ):
        return server
    return replace(server, thinking_max_new_tokens=THINKING_MAX_NEW_TOKENS)


def _create_embeddings_backend(settings: Settings, url: str) -> ServerBackend:
    name = str(settings.embeddings_model or settings.model)
    key_variables = [EMBEDDINGS_KEY_VARIABLE]
    if settings.endpoint and urlsplit(settings.endpoint)[:2] == urlsplit(url)[:2]:
        key_variables.append(CHAT_KEY_VARIABLE)  # one server both generates and embeds
    return ServerBackend(
        url,
        name,
        settings.concurrency,
        settings.timeout,
        key_variables=tuple(key_variables),
        prefixes=tuple(get_embedding_prefixes(name, settings.recipes).items()),
    )


def _create_replies_backend(settings: Settings, path: Path, dataset: Dataset) -> PrecomputedBackend:
    replies = read_replies(path, dataset, settings.reply_columns, settings.model)
    if not has_model_column(settings.reply_columns):
        return PrecomputedBackend(path, replies)
    # Rows of other models, which a log gains over time, must not change this model's identity.
    return PrecomputedBackend(path, replies, content_digest=compute_replies_digest(replies))


def _resolve_sample_count(backend: PrecomputedBackend, requested_count: int | None) -> int:
    """Return `requested_count`, by default the file's largest, if every problem has that many."""
    counts = backend.sample_counts
    sample_count = requested_count or max(counts.values())
    if incomplete_ids := [key for key, count in counts.items() if count < sample_count]:
        raise MathsimError(
            f"{backend.path} has fewer than {sample_count} samples for "
            f"{format_truncated_list(incomplete_ids, 5)}; complete it, or take the first of each "
            f"problem with --samples {min(counts.values())}"
        )
    return sample_count


def create_solver(
    settings: Settings, local_backend: LocalBackend | None, dataset: Dataset
) -> Solver | None:
    """Create the solver of a file, a server or `local_backend`, or return None if none generates."""
    for name in filter(None, (settings.model or DEFAULT_MODEL, settings.embeddings_model)):
        check_entry_spelling(name, settings.recipes)
    if local_backend and local_backend.model.name != settings.model_name:  # it only embeds
        local_backend = None
    training = get_training_record(local_backend.model) if local_backend else None
    config = _resolve_generation_config(settings, local_backend, training)
    if settings.replies:
        file_backend = _create_replies_backend(
            settings, Path(settings.replies).expanduser(), dataset
        )
        sample_count = _resolve_sample_count(file_backend, settings.samples)
        return Solver(file_backend, config, sample_count, training=training)
    backend: Backend
    if settings.endpoint:
        backend = _create_chat_backend(settings, settings.endpoint)
    elif local_backend and local_backend.model.kind != "encoder":
        backend = local_backend
    else:
        return None
    sample_count = settings.samples or 1
    return Solver(
        backend, config, sample_count, settings.sampling_temperature, settings.seed, training
    )


def create_hidden_states(
    settings: Settings, local_backend: LocalBackend | None, dataset: Dataset
) -> HiddenStates:
    """Create the hidden states of a file, a server or `local_backend`, in that order of precedence."""
    backend: Backend | None = local_backend
    if settings.embeddings:
        path = Path(settings.embeddings).expanduser()
        backend = PrecomputedBackend(path, read_embeddings(path, dataset))
    elif settings.embeddings_endpoint:
        backend = _create_embeddings_backend(settings, settings.embeddings_endpoint)
    training = get_training_record(local_backend.model) if local_backend else None
    name = settings.embeddings_model or settings.model_name
    return HiddenStates(name, backend, dataset, training=training)


def _parse_options(model: str | Path, options: dict[str, Any]) -> Settings:
    if unknown := sorted(options.keys() - {flag.name for flag in fields(Settings)}):
        raise MathsimError(f"there is no option {unknown[0]}; they are the flags of `mathsim run`")
    return Settings.from_parameters(options | {"model": model})


def hidden_states(
    model: str | Path,
    problems: Dataset,
    pooling: Pooling | None = None,
    transform: Transform | None = None,
    **options: Any,
) -> HiddenStates:
    """Create a model's hidden states for a dataset. They are computed on first use, and cached.

    Args:
        model: A model's name on the hub, or its directory.
        problems: The result of `load_dataset`. The states can be used only with its splits.
        pooling: Replaces the default pooling of every method on these states.
        transform: A function from a problem's text to the text that is embedded.
        **options: Flags of `mathsim run`, such as `device`, `dtype` or `embeddings_endpoint`.

    Returns:
        The states, for `Probe`, `sweep_layers` and `states.vectors`.

    Raises:
        MathsimError: If an argument is invalid, or the model cannot be found.
    """
    if not isinstance(problems, Dataset):
        raise MathsimError(
            f"problems must be a dataset, as load_dataset returns it, got {type(problems).__name__}"
        )
    settings = _parse_options(model, options)
    is_local = not (settings.embeddings or settings.embeddings_endpoint)
    local_backend = resolve_local_backend(settings) if is_local else None
    states = create_hidden_states(settings, local_backend, problems)
    return replace(states, pooling=pooling, transform=transform)


def load_solver(model: str | Path, **options: Any) -> Solver:
    """Create a solver for a model. Local weights are loaded only when a reply is not cached.

    Args:
        model: A model's name on the hub or on the server, or its directory.
        **options: Flags of `mathsim run`, such as `prompt`, `samples` or `endpoint`.

    Returns:
        The solver, whose `solve` generates attempts for `grade_replies`.

    Raises:
        MathsimError: If an option is invalid, or the model cannot be found or is an encoder.
    """
    settings = _parse_options(model, options)
    local_backend = None if settings.endpoint else resolve_local_backend(settings)
    if solver := create_solver(settings, local_backend, load_main_dataset(settings)):
        return solver
    raise MathsimError(f"{model} is an encoder, which cannot generate replies")
