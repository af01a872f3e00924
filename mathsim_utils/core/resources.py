"""Access to the data files in `resources/`."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any


def read_resource(name: str) -> str:
    """Return the text of the file `name` in `resources/`."""
    return (files("mathsim_utils") / "resources" / name).read_text(encoding="utf-8")


@cache
def read_toml(stem: str) -> dict[str, Any]:
    """Return the parsed `resources/STEM.toml`. The result is shared, so do not modify it."""
    return tomllib.loads(read_resource(f"{stem}.toml"))
