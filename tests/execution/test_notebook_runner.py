"""The kernel that one device's notebooks share."""

import nbformat
import pytest

from mathsim_utils import MathsimError
from mathsim_utils.execution import pipeline
from mathsim_utils.execution.notebook_runner import Kernel, execute_notebook
from mathsim_utils.runs.writer import store_notebook
from mathsim_utils.study.study import Study
from tests.support.jsonl import write_jsonl


@pytest.mark.kernel
def test_execute_notebook_shares_the_process_but_no_variables_and_restarts_it(tmp_path):
    def execute(code):
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "", "language": "python"}
        nbformat.write(notebook, tmp_path / "in.ipynb")
        execute_notebook(tmp_path / "in.ipynb", tmp_path / "out.ipynb", {}, kernel)
        return nbformat.read(tmp_path / "out.ipynb", 4).cells[-1].outputs[0].text

    code = "import os; print(os.getpid(), 'leaked' in globals(), len(In)); leaked = 1"
    with Kernel() as kernel:
        first_output = execute(
            f"{code}; import mathsim_utils.core.errors as e; raise e.StopNotebook"
        )
        # papermill treats that error as success, and it displays neither a name nor a warning.
        _, error = nbformat.read(tmp_path / "out.ipynb", 4).cells[-1].outputs
        assert error.traceback == ["\x1b[0m"]
        assert execute(code) == first_output and "False" in first_output
        with pytest.raises(MathsimError, match="was killed"):
            execute("import os; os._exit(1)")
        assert execute(code) != first_output


@pytest.mark.kernel
def test_run_phases_detects_a_replaced_file_in_a_shared_kernel(tmp_path, monkeypatch):
    def write_replies(response):
        return write_jsonl(
            tmp_path / "r.jsonl", [{"id": n, "response": response} for n in range(9)]
        )

    def store_and_replace_file(*arguments):
        store_notebook(*arguments)
        write_replies("2")

    rows = [{"id": n, "text": f"What is {n}?", "answer": n} for n in range(9)]
    parameters = {
        "dataset": write_jsonl(tmp_path / "own.jsonl", rows),
        "replies": write_replies("1"),
    }
    monkeypatch.setattr(pipeline, "store_notebook", store_and_replace_file)
    with Kernel() as kernel, pytest.raises(MathsimError, match="a file has changed since the run"):
        pipeline.run_phases(Study.from_parameters(parameters | {"out": tmp_path}), kernel=kernel)
