import gzip
import json
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest

from mathsim_utils import MathsimError, load_dataset
from mathsim_utils.data.outputs.vectors import read_vectors
from mathsim_utils.data.tables import limits
from mathsim_utils.data.tables.record_readers import COLUMN_CHECK_ROWS
from mathsim_utils.data.tables.tabular_readers import HEADER_ROWS
from tests.support.jsonl import write_jsonl
from tests.support.tables import (
    load_problems,
)


def test_load_dataset_enforces_text_and_file_size_limits(tmp_path, monkeypatch):
    texts = ("fine", "x" * 20_001)
    path = write_jsonl(
        tmp_path / "p.jsonl", [{"text": t, "answer": "east", "archetype": "a"} for t in texts]
    )
    dataset = load_dataset(path)
    assert dataset.problems[0].value is None and "20,000" in dataset.skipped[0].reason
    monkeypatch.setattr(limits, "MAX_BYTES", 100)
    with pytest.raises(MathsimError, match="limit"):
        load_dataset(path)
    with pytest.raises(MathsimError, match="limit"):
        load_problems(tmp_path, gzip.compress(b" " * 1000), "p.jsonl.gz")


@pytest.mark.parametrize(
    ("name", "header", "line"), [("p.jsonl", "", "{}"), ("p.csv", "text,answer\n", "a,1")]
)
def test_read_text_rejects_compression_bomb_with_bounded_memory(tmp_path, name, header, line):
    content = gzip.compress((header + f"{line}\n" * 16_000_000).encode())
    tracemalloc.start()
    try:
        with pytest.raises(MathsimError, match="250 times its size; .* uncompressed"):
            load_problems(tmp_path, content, f"{name}.gz")
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 3 * limits.RATIO_EXEMPT_BYTES


@pytest.mark.parametrize("line", ["{}", '{"other": 1}'])
def test_read_json_rejects_missing_columns_at_first_rows(tmp_path, line):
    content = f"{line}\n" * COLUMN_CHECK_ROWS + "never parsed"
    with pytest.raises(MathsimError, match="no column 'text' or 'answer'"):
        load_problems(tmp_path, content, "p.jsonl")


def test_read_delimited_rejects_missing_columns_at_first_rows(tmp_path):
    with pytest.raises(MathsimError, match="no column 'text' or 'answer'"):
        load_problems(tmp_path, "a,b\n" * HEADER_ROWS + '"never parsed')


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "json", "parquet", "xlsx", "xml"])
def test_read_table_enforces_row_limit(tmp_path, monkeypatch, suffix):
    path, rows = tmp_path / f"p.{suffix}", [{"text": "a", "answer": 1}] * 8
    writers = {
        "jsonl": lambda path: write_jsonl(path, rows),
        "json": lambda path: path.write_text(json.dumps(rows)),
        "xml": lambda path: pd.DataFrame(rows).to_xml(path, parser="etree"),
        "xlsx": pd.DataFrame(rows).to_excel,
        "csv": pd.DataFrame(rows).to_csv,
        "parquet": pd.DataFrame(rows).to_parquet,
    }
    writers[suffix](path)
    assert len(load_dataset(path).problems) == 8
    monkeypatch.setattr(limits, "MAX_ROWS", 7)
    with pytest.raises(MathsimError, match="limit of 7 rows"):
        load_dataset(path)


def test_readers_limit_unpacked_size_of_binary_formats(tmp_path, monkeypatch):
    pd.DataFrame({"text": ["x" * 10_000] * 200, "answer": 1}).to_parquet(tmp_path / "p.parquet")
    np.savez_compressed(tmp_path / "v.npz", ids=["a"], vectors=np.zeros((1, 10**6)))
    with zipfile.ZipFile(tmp_path / "p.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(20):
            archive.writestr(f"{number}.pl", "%" * 100_000)
    monkeypatch.setattr(limits, "MAX_BYTES", 2**20)
    for name, read in [
        ("p.parquet", load_dataset),
        ("p.zip", load_dataset),
        ("v.npz", read_vectors),
    ]:
        with pytest.raises(MathsimError, match="limit of 1 MB"):
            read(tmp_path / name)
