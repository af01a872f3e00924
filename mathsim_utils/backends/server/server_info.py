"""The metadata that a server reports about itself and about a served model."""

import re
from dataclasses import dataclass, replace
from typing import Any

from mathsim_utils.backends.server import ollama
from mathsim_utils.backends.server.connection import Connection, ServerError
from mathsim_utils.core import cache
from mathsim_utils.core.errors import MathsimError

TIMEOUT_SECONDS = 10
_UNAVAILABLE_STATUSES = (None, 429, 502, 503, 504)  # any other failure means an unsupported route
_CARD_FIELDS = ("root", "parent", "digest", "revision")  # vLLM's root is the weights' path or name
_GGUF_FIELDS = ("vocab_type", "n_vocab", "n_ctx_train", "n_embd", "n_params", "size")


@dataclass(frozen=True)
class ServerInfo:
    """A server's inference engine, and its description of one model."""

    engine: str  # vllm, sglang, llamacpp, ollama, or "" for any other
    metadata_digest: str  # of the metadata that survives a restart; hashed because it holds paths
    context_length: int | None  # in tokens, where a reply may exceed it and evict its prompt


def _fetch_object(connection: Connection, path: str) -> dict[str, Any]:
    """Return the JSON object at `path`, or an empty one if the server lacks that route."""
    try:
        response = connection.get(path)
    except ServerError as error:
        if error.status in _UNAVAILABLE_STATUSES:
            raise
        return {}
    return response if isinstance(response, dict) else {}


def _filter_objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _find_model_card(name: str, cards: list[dict[str, Any]], name_field: str) -> dict[str, Any]:
    for card in cards:
        # Ollama ignores case, and appends the default tag.
        if str(card.get(name_field)).casefold() in (name.casefold(), f"{name.casefold()}:latest"):
            return card
    return cards[0] if len(cards) == 1 else {}  # llama-server accepts any model name


def _is_ollama(connection: Connection, cards: list[dict[str, Any]]) -> bool:
    """Detect Ollama, which lists each model with a tag and as owned by its namespace or "library"."""
    tagged = [
        (str(card["id"]), card.get("owned_by")) for card in cards if ":" in str(card.get("id"))
    ]
    owners = {owner for name, owner in tagged if owner in ("library", *name.split("/")[:-1])}
    if not owners:
        return False
    version_text = str(_fetch_object(connection.root, "api/version").get("version"))
    version = tuple(map(int, re.findall(r"\d+", version_text)[:2]))
    if not version and "library" not in owners:
        return False
    if version < ollama.MIN_VERSION and version != (0, 0):  # a build from source reports 0.0.0
        raise MathsimError(
            f"{connection.url} is Ollama, which truncates long texts except on its native routes; "
            "use version 0.13 or later, and let any proxy pass the routes under /api"
        )
    return True


def fetch_server_info(connection: Connection, model_name: str) -> ServerInfo:
    """Query `/models` and the engine's native routes for the metadata of `model_name`."""
    connection = replace(connection, timeout=min(connection.timeout, TIMEOUT_SECONDS))
    root, context_length = connection.root, None
    cards = _filter_objects(_fetch_object(connection, "models").get("data"))
    card = _find_model_card(model_name, cards, "id")
    engine = card["owned_by"] if card.get("owned_by") in ("vllm", "sglang", "llamacpp") else ""
    metadata = {field: card.get(field) for field in _CARD_FIELDS}
    if card.get("id") != model_name:
        metadata["id"] = card.get("id")
    if engine == "sglang":  # its root is only the served name
        details = _fetch_object(root, "model_info") or _fetch_object(root, "get_model_info")
        metadata |= {field: details.get(field) for field in ("model_path", "weight_version")}
    elif engine == "llamacpp" and isinstance(card.get("meta"), dict):
        # Two checkpoints of one training have the same shape, and differ only in their path.
        details = _fetch_object(root, "props")
        metadata |= {field: card["meta"].get(field) for field in _GGUF_FIELDS}
        metadata |= {field: details.get(field) for field in ("model_path", "chat_template")}
        context_length = (details.get("default_generation_settings") or {}).get("n_ctx")
    elif not engine and _is_ollama(connection, cards):
        engine, tags = "ollama", _filter_objects(_fetch_object(root, "api/tags").get("models"))
        metadata = {"digest": _find_model_card(model_name, tags, "name").get("digest")}
    metadata = {field: value for field, value in metadata.items() if value}
    digest = cache.compute_digest(metadata)[:16] if metadata else ""
    return ServerInfo(engine, digest, context_length)
