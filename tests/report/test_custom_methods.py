"""A custom method stands beside the default one, each with its layers."""

import pandas as pd
import pytest

from mathsim_utils.experiments.inputs import ExperimentInputs
from mathsim_utils.report.book.index_pages import render_index_page, render_run_page
from mathsim_utils.report.custom_methods import build_custom_method_tables
from mathsim_utils.runs.method_definitions import parse_method_definition
from mathsim_utils.runs.selection import label_runs, select_runs
from tests.support.jsonl import write_jsonl
from tests.support.notebooks import render_page_text
from tests.support.synthetic_runs import build_problem_rows


@pytest.fixture
def parameters(make_tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(ExperimentInputs, "sentence_baseline", {})
    dataset = write_jsonl(tmp_path / "own.jsonl", build_problem_rows(36, 12))
    model = make_tiny_model("llama")
    return {"model": model, "dataset": dataset, "out": tmp_path / "runs", "quick": True}


@pytest.mark.slow
def test_build_custom_method_tables_reaches_every_report(parameters, tmp_path):
    render_page_text("retrieval", parameters | {"layers": [1], "pooling": "last"}, tmp_path)
    [run] = select_runs(tmp_path / "runs")
    assert "Custom methods" in render_page_text("comparison", parameters, tmp_path)
    assert "Skipped retrieval" not in render_index_page(label_runs([run])).replace("\\", "")

    render_page_text("retrieval", parameters, tmp_path)
    notebook = render_page_text("retrieval", parameters | {"layers": [0]}, tmp_path)
    comparison = render_page_text("comparison", parameters, tmp_path)
    [run] = select_runs(tmp_path / "runs")
    [table] = build_custom_method_tables(run, ["retrieval"]).values()
    assert list(table["Layers"][:3]) == ["default", "1", "0"]
    assert list(table["Pooling"][:3]) == ["default", "last", "default"]
    customs = [r for r in run.results_by_id.values() if r.is_custom and r.name == "retrieval"]
    recalls = [run.get_recall().value]
    for result in customs:
        scores = result.to_dataframe().set_index(["experiment", "method", "metric"])["value"]
        recalls.append(scores["retrieval", "model", "recall_at_10"])
    assert [cell.split()[0] for cell in table["Recall@10"][:3]] == [f"{r:.1%}" for r in recalls]
    for text in (notebook, comparison):
        for name, row in table[:3].iterrows():
            assert f"{name} {row['Layers']} {row['Pooling']} {row['Recall@10']}" in text
    assert all(f"<th>{name}</th>" in render_run_page("mine", run) for name in table.index)
    scores = pd.read_csv(tmp_path / "runs/comparison/scores.csv", dtype={"layers": str})
    rows = scores.query("experiment == 'retrieval' & method == 'model' & metric == 'recall_at_10'")
    assert list(rows["layers"]) == ["default", "1", "0"]
    assert list(rows["value"]) == pytest.approx(recalls)


@pytest.mark.slow
def test_parse_method_definition_reads_the_repr_of_each_method(parameters):
    from sklearn.neighbors import KNeighborsRegressor

    from mathsim_utils import Cosine, Probe, baselines, hidden_states, load_dataset

    states = hidden_states(str(parameters["model"]), load_dataset(parameters["dataset"]))
    for method, expected in [
        (Probe(states), ("0.4, 0.5, 0.6, 0.7", "weighted, max", "ridge")),
        (
            Probe(states, [1], "last", KNeighborsRegressor(n_neighbors=3)),
            ("1", "last", "KNeighborsRegressor(n_neighbors=3)"),
        ),
        (Cosine(states.vectors()), ("default", "default", "")),
        (baselines()["bm25"], ("", "", "")),
    ]:
        assert parse_method_definition(repr(method)) == expected
