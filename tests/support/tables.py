"""Users' tables for tests: the sample layouts, and tables written from rows or text."""

import json

from mathsim_utils import load_dataset
from tests.support.jsonl import write_jsonl
from tests.support.paths import DATA_DIRECTORY

LAYOUTS_1 = DATA_DIRECTORY / "layouts"
LAYOUTS_2 = DATA_DIRECTORY / "layouts_2"
LAYOUTS_3 = DATA_DIRECTORY / "layouts_3"
EXPECTED_1 = json.loads((LAYOUTS_1 / "expected.json").read_text(encoding="utf-8"))
EXPECTED_2 = json.loads((LAYOUTS_2 / "expected.json").read_text(encoding="utf-8"))


def load_layout(name):
    """Load a problem file of `LAYOUTS_1` with its documented columns."""
    return load_dataset(LAYOUTS_1 / name, EXPECTED_1["problems"][name]["columns"])


def load_rows(directory, rows, columns=None, **options):
    """Write `rows` as JSON Lines, each with a default text, and load them as a dataset."""
    rows = [{"text": "How much?"} | row for row in rows]
    return load_dataset(write_jsonl(directory / "p.jsonl", rows), columns, **options)


def load_problems(directory, content, name="p.csv", columns=None):
    """Write `content`, which is text or bytes, to a file, and return the problems in it."""
    (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_dataset(directory / name, columns).problems
