"""Detection of a misspelt notebook parameter, which would otherwise run with the default."""

import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any

from mathsim_utils.core.errors import MathsimError

_IPYTHON_NAMES = ("In", "Out")
_PARAMETER_TYPES = (str, int, float, bool, dict, type(None))


def _find_injected_names(namespace: Mapping[str, Any]) -> list[str]:
    """Return the names in papermill's parameters cell, whose source IPython keeps in `In`."""
    cells = [cell for cell in namespace.get("In", []) if cell.startswith("# Parameters\n")]
    return [name for cell in cells for name in re.findall(r"(?m)^(\w+) = ", cell)]


def check_parameters(namespace: Mapping[str, Any], valid_names: Collection[str]) -> None:
    """Raise if `namespace`, a notebook's `globals()`, has a misspelt parameter.

    Every name that papermill injects must be in `valid_names`. Any other variable may be the user's,
    so it is rejected only if it has a parameter's type and nearly a parameter's name.
    """
    injected = _find_injected_names(namespace)
    for name, value in namespace.items():
        if name in valid_names or name in _IPYTHON_NAMES or name.startswith(("_", "PAPERMILL_")):
            continue
        if name in injected:
            matches = get_close_matches(name.lower(), valid_names, 1, 0.5)
            advice = f"write {matches[0]}" if matches else f"choose from {', '.join(valid_names)}"
            raise MathsimError(f"there is no parameter {name}; {advice}")
        matches = get_close_matches(name.lower(), valid_names, 1, 0.75)
        if matches and isinstance(value, _PARAMETER_TYPES):
            raise MathsimError(
                f"there is no parameter {name}; write {matches[0]}, and run `del {name}` "
                "or restart the kernel"
            )
