"""A write that fails, as on a full disk, leaves the previous file."""

import json
import os
import resource

from mathsim_utils import load_dataset
from mathsim_utils.cli import main
from tests.support.jsonl import write_jsonl


def test_failed_export_keeps_the_previous_file(counting_parameters, tmp_path, monkeypatch):
    # Under the limit below, Python would cache a truncated copy of any module that it imports.
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    target = write_jsonl(tmp_path / "export.jsonl", [{"previous": 1}])
    load_dataset(counting_parameters["dataset"])
    file_names, limits = sorted(os.listdir(tmp_path)), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        status = main(["dataset", str(counting_parameters["dataset"]), "--export", str(target)])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1 and json.loads(target.read_text()) == {"previous": 1}
    assert sorted(os.listdir(tmp_path)) == file_names
