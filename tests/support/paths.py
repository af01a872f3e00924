"""Locations of the repository, the tests' data files and the external datasets."""

from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
DATA_DIRECTORY = REPOSITORY_ROOT / "tests" / "data"
FORMAT_1_DIRECTORY = DATA_DIRECTORY / "released" / "format-1"
SHARED_DATA_DIRECTORY = REPOSITORY_ROOT.parent / "shared" / "data"
STARTUP_DIRECTORY = REPOSITORY_ROOT / "tests" / "support" / "startup"


def require_shared_data(name):
    """Return the path of an external dataset, or skip the test if it is missing."""
    path = SHARED_DATA_DIRECTORY / name
    if not path.exists():
        pytest.skip(f"{name} is external data, expected in ../shared/data")
    return path
