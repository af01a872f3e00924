import base64

import numpy as np
import pandas as pd
import pytest

from mathsim_utils import MathsimError, load_dataset
from mathsim_utils.data.outputs.loaders import read_embeddings
from tests.support.jsonl import write_jsonl
from tests.support.tables import EXPECTED_1, LAYOUTS_1, LAYOUTS_2, load_layout


@pytest.fixture(scope="module")
def layout_problems():
    return load_layout("problems.jsonl")


@pytest.fixture(scope="module")
def saved_problems():
    return load_dataset(LAYOUTS_2 / "problems.jsonl")


VECTORS = EXPECTED_1["outputs"]["pandas_lists.csv"]["by_id"]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "json", "xlsx"])
@pytest.mark.parametrize("shape", ["arrays", "scalars", "wide", "prefixed", "indexed"])
def test_read_vectors_accepts_pandas_layouts(tmp_path, layout_problems, shape, suffix):
    ids, vectors = list(VECTORS), np.random.default_rng(0).normal(size=(6, 40)).astype(np.float32)
    wide = pd.DataFrame(vectors).rename(columns=str)
    frame = {
        "arrays": pd.DataFrame({"id": ids, "embedding": list(vectors)}),
        "scalars": pd.DataFrame({"id": ids, "vector": [list(vector) for vector in vectors]}),
        "wide": wide.assign(id=ids, text=layout_problems.texts),
        "prefixed": wide.add_prefix("dim_").sort_index(axis=1).assign(id=ids),
        "indexed": wide.set_axis(ids),
    }[shape]
    getattr(frame, f"to_{suffix.replace('xlsx', 'excel')}")(path := tmp_path / f"v.{suffix}")
    vectors_by_id = read_embeddings(path, layout_problems)
    assert list(vectors_by_id) == ids
    np.testing.assert_allclose(list(vectors_by_id.values()), vectors, atol=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('id,vector\np1,"[1.0, 2.0, 3"\n', "row 2: values were lost"),
        ("id,0,1,...,766,767\np1,1,2,...,3,4\n", "values were lost"),
        ("id,0,1\np1,1,\n", "row 2: .*a cell is empty"),
        ("id,vector\np1,[1 2]\np2,[1 2 3]\n", "row 3: the vector has 3 values"),
        ("id,vector\np1,[[1 2] [3 4]]\n", "row 2: cannot read the vector"),
        ("id,vector\np1,[1 nan]\n", "NaN .* p1"),
        ("id,text,vector\np1,Another?,[1 2]\n", "another text"),
        ("id,score\np1,1\n", "one vector an id"),
    ],
)
def test_read_vectors_rejects_malformed_vectors(tmp_path, layout_problems, text, message):
    (tmp_path / "v.csv").write_text(text)
    with pytest.raises(MathsimError, match=message):
        read_embeddings(tmp_path / "v.csv", layout_problems)


def test_read_embeddings_reports_zero_and_failed_vectors(tmp_path, layout_problems, capsys):
    read_embeddings(LAYOUTS_1 / "zero_vector.jsonl", layout_problems)
    assert capsys.readouterr().err.endswith("for: p4\n")
    packed = base64.b64encode(np.array([1, 2], "<f4").tobytes()).decode()
    rows = [
        {"custom_id": "p1", "response": None, "error": {"code": "batch_expired"}},
        {"custom_id": "p2", "response": {"body": {"data": [{"embedding": packed}]}}},
    ]
    vectors_by_id = read_embeddings(write_jsonl(tmp_path / "v.jsonl", rows), layout_problems)
    assert list(vectors_by_id) == ["p2"] and vectors_by_id["p2"].tolist() == [1, 2]
    assert capsys.readouterr().err.endswith("for: p1\n")


def test_read_embeddings_requires_complete_npy_array(tmp_path, saved_problems, capsys):
    read_embeddings(LAYOUTS_2 / "vectors.npy", saved_problems)
    assert "by order" in capsys.readouterr().err
    np.save(tmp_path / "v.npy", np.ones((5, 4)))
    with pytest.raises(MathsimError, match="5 vectors and no ids.*np.savez"):
        read_embeddings(tmp_path / "v.npy", saved_problems)


def test_read_vectors_skips_title_row(tmp_path, saved_problems):
    table = pd.DataFrame([[1, 2], [3, 4]], index=["p1", "p2"]).to_csv()
    (tmp_path / "v.csv").write_text(f"Layer 12,,\n{table}")
    assert read_embeddings(tmp_path / "v.csv", saved_problems)["p2"].tolist() == [3, 4]
