"""Retention of the last loaded model between calls. Importing this module does not import torch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mathsim_utils.backends.local.model_spec import ModelSpec

LARGE_PARAMETER_COUNT = 10**9  # a smaller model costs more time to reload than memory to retain


@dataclass
class _State:
    is_retention_enabled: bool = False
    key: "tuple[ModelSpec, str, str] | None" = None  # of the last loaded model
    model: Any = None


_state = _State()


def enable_retention() -> None:
    """Keep the last loaded model in memory, as the kernel of `mathsim run` does between phases.

    By default no model is retained, since a user's own process may need the memory.
    """
    _state.is_retention_enabled = True


def _release_model() -> None:
    from mathsim_utils.backends.local.hardware import release_memory

    _state.key = _state.model = None
    release_memory()


def get_or_load(spec: "ModelSpec", device: str, dtype: str, load: Callable[..., Any]) -> Any:
    """Return the retained model if it matches, and otherwise `load(spec, device, dtype)`."""
    if _state.model is not None:
        if _state.key == (spec, device, dtype):
            return _state.model
        _release_model()
    model = load(spec, device, dtype)
    _state.key = spec, device, dtype
    if _state.is_retention_enabled:
        _state.model = model
    return model


def release_large_model() -> None:
    """Free the last loaded model if it has `LARGE_PARAMETER_COUNT` parameters or more.

    Call this before memory-intensive work that needs no weights. The next use reloads them.
    """
    if _state.key and _state.key[0].parameters >= LARGE_PARAMETER_COUNT:
        _release_model()
