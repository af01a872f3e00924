"""`mathsim run` on a harness's log, with its own verdicts and several models."""

import json

import pandas as pd
import pytest

from mathsim_utils import MathsimError, load_run
from mathsim_utils.cli import main
from mathsim_utils.runs.selection import select_runs
from mathsim_utils.study.inputs import load_inputs
from tests.support.counting_task import ROWS
from tests.support.jsonl import read_jsonl, write_jsonl

# Whether each model solves an instance of a template.
MODELS = {
    "lab/by template@1": lambda template, instance: template % 2 == 0,
    "by instance": lambda template, instance: instance == 0,
}


def write_verdict_log(path, models):
    rows = [
        {
            "id": f"{template}-{instance}",
            "template": template,
            "level": "hard" if template >= 4 else "easy",
            "instance": instance,
            "model": model,
            "passed": is_solved(template, instance),
        }
        for model, is_solved in models.items()
        for template in range(12)
        for instance in range(4)
    ]
    pd.DataFrame(rows).to_csv(path, index=False)
    return path


@pytest.fixture
def parameters(tmp_path, empty_cache):
    path = write_verdict_log(tmp_path / "log.csv", MODELS)
    columns = {"columns": "archetype=template", "reply_columns": "correct=passed,model=model"}
    return {"dataset": path, "replies": path, "out": tmp_path / "runs"} | columns


@pytest.fixture
def run_log(parameters, capsys, monkeypatch):
    """Return a function that runs the command, in which starting a kernel is an error."""

    def run_command(*arguments, expected_status=0):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in parameters.items()]
        with monkeypatch.context() as patch:
            patch.setattr("mathsim_utils.cli.run.Kernel", None)
            assert main(["run", *flags, "--no-book", *arguments]) == expected_status
        return capsys.readouterr()

    return run_command


def test_run_makes_one_run_for_each_model_without_a_kernel(run_log, parameters):
    by_template, by_instance = json.loads(run_log("--json").out)
    assert [by_template["model"], by_instance["model"]] == list(MODELS)
    assert (by_template["accuracy_all"], by_instance["accuracy_all"]) == (0.5, 0.25)
    assert by_template["n_graded_all"] == 48 and by_template["solving"]["verdicts"] == "log"
    assert by_template["kappa_all"] == pytest.approx(1)
    # Half of the pairs within a template disagree, and 2 * 1/4 * 3/4 of those between templates.
    assert by_instance["kappa_all"] == pytest.approx(1 - 0.5 / 0.375)
    assert len(by_instance["intervals"]["kappa_all"]) == 2
    assert "without a text" in by_template["skipped_phases"]["retrieval"]
    runs = select_runs(parameters["out"])
    assert [run.summary for run in runs] == [by_template, by_instance]
    assert load_run(runs[1].directory, role="all")["is_correct"].mean() == 0.25
    assert "The verdicts are the log's own" in run_log().out


@pytest.mark.parametrize(
    "flags",
    [
        ["--group-by", "level", "instance"],
        ["--group-by", "level", "--group-by", "instance"],
        ["--group-by", "level,instance"],
    ],
)
def test_group_by_exports_accuracy_by_column_and_value(run_log, flags):
    _, summary = json.loads(run_log("--json", "--phases=solving", *flags).out)
    values = {
        column: {value: (entry["n"], entry["accuracy"][0]) for value, entry in entries.items()}
        for column, entries in summary["accuracy_by"].items()
    }
    assert values == {
        "level": {"easy": (16, 0.25), "hard": (32, 0.25)},
        "instance": {"0": (12, 1), "1": (12, 0), "2": (12, 0), "3": (12, 0)},
    }


def test_group_by_rejects_an_unknown_column_before_any_run(run_log, parameters):
    assert "has no column 'levle'" in run_log("--group-by=levle", expected_status=1).err
    assert not parameters["out"].exists()


def test_unknown_model_fails_and_the_others_run(run_log, parameters):
    output = run_log("--model=by instance", "--model=absent", expected_status=1)
    assert "1 of 2 models failed. absent: " in output.err and "has no model 'absent'" in output.err
    assert [run.manifest.model for run in select_runs(parameters["out"])] == ["by instance"]


def test_log_that_gains_a_model_keeps_its_runs(run_log, parameters):
    run_log("--phases=solving")
    runs = select_runs(parameters["out"])
    write_verdict_log(parameters["replies"], MODELS | {"new": lambda template, instance: True})
    run_log("--phases=solving")
    *unchanged_runs, new_run = select_runs(parameters["out"])
    assert unchanged_runs == runs and new_run.summary["accuracy_all"] == 1


def test_several_models_need_a_model_column(run_log, parameters):
    parameters["reply_columns"] = "correct=passed"
    assert "model=COLUMN" in run_log("--model=a", "--model=b", expected_status=1).err


def test_notebook_needs_a_model_for_a_log_of_several(parameters):
    with pytest.raises(MathsimError, match="holds 2 models; give --model one of"):
        load_inputs(parameters)


@pytest.mark.slow
def test_selected_model_gains_notebooks_and_keeps_its_scores(
    run_log, run_without_kernel, parameters
):
    _, expected = json.loads(run_log("--json", "--group-by=level").out)
    [_, run] = select_runs(parameters["out"])
    assert run.notebooks == []
    assert run_without_kernel(parameters, model="by instance", group_by="level") == expected
    [_, run_with_notebooks] = select_runs(parameters["out"])
    assert run_with_notebooks.results_by_id.keys() == run.results_by_id.keys()
    assert len(run_with_notebooks.notebooks) == 3


def test_log_with_texts_lists_the_grader_disagreements(run_log, parameters, tmp_path):
    rows = [
        {"id": index + 1, "model": model, "response": rf"\boxed{{{index}}}", "passed": index != 7}
        for model in ("first", "second")
        for index in range(len(ROWS))
    ]
    del parameters["columns"]
    parameters["dataset"] = write_jsonl(tmp_path / "problems.jsonl", ROWS)
    parameters["replies"] = write_jsonl(tmp_path / "log.jsonl", rows)
    summary, _ = json.loads(run_log("--json", "--phases=solving").out)
    assert summary["accuracy_all"] == pytest.approx(29 / 30)
    assert summary["solving"]["grader_agreement"][0] == pytest.approx(29 / 30)
    [disagreement] = read_jsonl(
        select_runs(parameters["out"])[0].directory / "grader_disagreements.jsonl"
    )
    assert (disagreement["id"], disagreement["outcome"]) == ("8", "correct")
