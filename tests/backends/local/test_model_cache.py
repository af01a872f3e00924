import weakref

import pytest

from mathsim_utils.backends.local import model_cache
from mathsim_utils.backends.local.model_spec import ModelSpec

SMALL_SPEC = ModelSpec("small", "r", "causal", 10**8)
LARGE_SPEC = ModelSpec("large", "r", "causal", 7 * 10**9)


class CyclicModel:
    """An object that only the garbage collector can free, like a model with hooks."""

    def __init__(self, spec, device, dtype):
        self.cycle = self


@pytest.fixture(autouse=True)
def empty_state(monkeypatch):
    monkeypatch.setattr(model_cache, "_state", model_cache._State())


def load_reference(spec):
    return weakref.ref(model_cache.get_or_load(spec, "cpu", "float32", CyclicModel))


def test_get_or_load_retains_nothing_by_default():
    assert load_reference(SMALL_SPEC)() is not load_reference(SMALL_SPEC)()


def test_get_or_load_retains_only_the_last_model():
    model_cache.enable_retention()
    first = load_reference(SMALL_SPEC)
    assert load_reference(SMALL_SPEC)() is first() is not None
    second = load_reference(LARGE_SPEC)
    assert first() is None and second() is not None


@pytest.mark.parametrize("is_retained", [False, True])
def test_release_large_model_frees_a_large_model(is_retained):
    if is_retained:
        model_cache.enable_retention()
    reference = load_reference(LARGE_SPEC)
    model_cache.release_large_model()
    assert reference() is None


def test_release_large_model_keeps_a_small_model():
    model_cache.enable_retention()
    reference = load_reference(SMALL_SPEC)
    model_cache.release_large_model()
    assert reference() is not None
