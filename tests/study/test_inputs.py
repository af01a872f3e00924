"""Loading a study's inputs, and validating the user's files against the dataset."""

import numpy as np
import pandas as pd
import pytest

from mathsim_utils import MathsimError, load_dataset
from mathsim_utils.data.split import draw_split
from mathsim_utils.study.inputs import load_inputs
from tests.support.counting_task import ROWS, write_vectors
from tests.support.jsonl import read_jsonl, write_jsonl


def test_generated_is_none_for_class_labels(small_dataset_path, counting_server, tmp_path):
    rows = [row | {"archetype": row["story"]} for row in read_jsonl(small_dataset_path)]
    relabelled_path = write_jsonl(tmp_path / "relabelled.jsonl", rows)
    parameters = {"model": "mine", "embeddings_endpoint": counting_server.url, "generated": 5}
    assert len(load_inputs(parameters | {"dataset": small_dataset_path}).generated.problems) == 5
    assert load_inputs(parameters | {"dataset": relabelled_path}).generated is None


def test_load_inputs_rejects_transfer_with_a_vector_file(counting_parameters, tmp_path):
    parameters = counting_parameters | {"embeddings": write_vectors(tmp_path / "vectors.jsonl")}
    with pytest.raises(MathsimError, match="--embeddings holds the vectors of one dataset"):
        load_inputs(parameters | {"transfer": "builtin"})


def test_load_inputs_keeps_separate_vectors_for_equal_texts(counting_parameters, tmp_path):
    write_jsonl(counting_parameters["dataset"], [row | {"text": "The same."} for row in ROWS])
    path = write_jsonl(tmp_path / "v.jsonl", [{"id": n + 1, "vector": [n]} for n in range(30)])
    states = load_inputs(counting_parameters | {"embeddings": path}).states
    assert states.vectors().ravel().tolist() == list(range(30))


def test_load_inputs_rejects_a_reordered_dataset(counting_parameters, tmp_path, capsys):
    replies = [{"id": n + 1, "text": row["text"], "response": "1"} for n, row in enumerate(ROWS)]
    parameters = counting_parameters | {"model": None}
    ids, texts = range(1, 31), [row["text"] for row in ROWS]
    pd.DataFrame({"id": ids, "text": texts, "vector": "[1]"}).to_csv(tmp_path / "vectors.csv")
    np.savez(tmp_path / "vectors.npz", ids=ids, texts=texts, vectors=np.ones((30, 1)))
    sources = [
        {"replies": write_jsonl(tmp_path / "replies.jsonl", replies)},
        {"embeddings": tmp_path / "vectors.csv"},
        {"embeddings": tmp_path / "vectors.npz"},
    ]
    for source in sources:
        load_inputs(parameters | source)
    assert capsys.readouterr().err == ""

    write_jsonl(parameters["dataset"], ROWS[::-1])
    for source in sources:
        with pytest.raises(MathsimError, match="another text than counting for .* ids"):
            load_inputs(parameters | source)
    write_jsonl(sources[0]["replies"], [{"id": key, "response": "1"} for key in ids])
    load_inputs(parameters | sources[0])
    assert "by row number" in capsys.readouterr().err


@pytest.mark.parametrize("parameter", ["replies", "embeddings"])
def test_load_inputs_names_missing_and_unknown_ids(counting_parameters, tmp_path, parameter):
    dataset = load_dataset(counting_parameters["dataset"])
    missing_id = draw_split(dataset).queries[0].id
    ids = [problem.id for problem in dataset.problems if problem.id != missing_id] + ["stranger"]
    rows = [{"id": key, "response": "1/2", "vector": [1, 2]} for key in ids]
    path = write_jsonl(tmp_path / "outputs.jsonl", rows)
    with pytest.raises(MathsimError, match=f"ids: {missing_id}; unknown to counting: stranger"):
        load_inputs(counting_parameters | {parameter: path})
