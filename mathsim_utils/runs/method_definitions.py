"""The settings that a result's stored method definitions spell out."""

import re
from typing import NamedTuple

_VECTORS_PATTERN = re.compile(r"\.vectors\(layers=\[(.*?)\], pooling=\[(.*?)\]\)")
_ESTIMATOR_PATTERN = re.compile(r"estimator=(.*), shuffled=", re.DOTALL)


class MethodSettings(NamedTuple):
    """A method's settings as text. Those that it does not have are empty."""

    layers: str = ""
    pooling: str = ""
    estimator: str = ""


def parse_method_definition(definition: str) -> MethodSettings:
    """Extract the layers, pooling and estimator from the `repr` of a `Cosine` or a `Probe`."""
    if not (vectors := _VECTORS_PATTERN.search(definition)):
        return MethodSettings()
    layers, pooling = (text.replace("'", "") or "default" for text in vectors.groups())
    estimator = match[1] if (match := _ESTIMATOR_PATTERN.search(definition)) else ""
    return MethodSettings(layers, pooling, "ridge" if estimator == "None" else estimator)
