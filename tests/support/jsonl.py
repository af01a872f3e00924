"""Reading and writing JSON Lines files."""

import json


def read_jsonl(path):
    """Return the JSON value of each line of `path`."""
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def write_jsonl(path, rows):
    """Write one row per line, and return `path`."""
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path
