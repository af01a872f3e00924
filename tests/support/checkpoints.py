"""Editing and loading the directories of tiny checkpoints."""

import json

import pytest
from safetensors.torch import load_file, save_file

from mathsim_utils.backends.local.backend import LocalBackend
from mathsim_utils.backends.local.loading import load_model
from mathsim_utils.backends.local.model_spec import identify_model


def update_json(path, **changes):
    """Set top-level keys of a JSON file, creating it if it is missing."""
    content = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(content | changes))


def transform_tensors(directory, transform):
    """Replace a checkpoint's tensors with `transform(tensors)`."""
    path = directory / "model.safetensors"
    save_file(transform(load_file(path)), path, {"format": "pt"})


def create_backend(name):
    """Return the float32 CPU backend of a directory or a model name."""
    return LocalBackend.from_model(str(name), "cpu", "float32")


def get_overrides(name):
    """Return the checkpoint overrides in the model's identity."""
    return create_backend(name).identity.get("corrections", [])


def load_float32_model(name):
    """Load a directory or a model name on the CPU."""
    return load_model(identify_model(str(name)), "cpu", "float32")


def mark_real_models(*names):
    """Return the names as test parameters with the marker `real_model`."""
    return [pytest.param(name, marks=pytest.mark.real_model) for name in names]
