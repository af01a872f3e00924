"""Publishing copies only the tables that an experiment allows."""

import pandas as pd

from mathsim_utils.runs.publishing import stage_run
from mathsim_utils.runs.run import Run
from mathsim_utils.runs.writer import store_result
from tests.support.counting_task import store_retrieval, write_replies, write_vectors
from tests.support.runs import run_solving_phase


def test_stage_run_omits_undeclared_tables_and_external_texts(counting_parameters, tmp_path):
    run = run_solving_phase(counting_parameters | {"replies": write_replies(tmp_path / "r.jsonl")})
    result = run.results["solving"]
    tables = {**result.tables, "undeclared": pd.DataFrame({"text": ["Count the pens"]})}
    update = {"tables": tables, "reply_count": result.reply_count + 1}
    store_result(run.directory, result.model_copy(update=update))
    assert Run(run.directory).get_table("undeclared") is not None

    directory = stage_run(Run(run.directory), tmp_path / "published")
    published_results = Run(directory).results
    assert {name: list(result.tables) for name, result in published_results.items()} == {
        "solving": ["grades"]
    }
    text = "".join(path.read_text() for path in directory.rglob("*") if path.is_file())
    assert "Count the" not in text and "Model 0 says" not in text


def test_stage_run_joins_the_runs_that_storing_joins(counting_parameters, tmp_path):
    def store_and_stage(store, output_name, **files):
        run = store(counting_parameters | files | {"out": tmp_path / output_name})
        return stage_run(run, tmp_path / "published")

    first = store_and_stage(
        run_solving_phase, "first", replies=write_replies(tmp_path / "r0.jsonl")
    )
    assert (
        store_and_stage(store_retrieval, "second", embeddings=write_vectors(tmp_path / "v.jsonl"))
        == first
    )
    assert list(Run(first).results) == ["solving", "retrieval"]
    assert (
        store_and_stage(run_solving_phase, "third", replies=write_replies(tmp_path / "r1.jsonl", 1))
        != first
    )
