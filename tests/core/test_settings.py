"""Building `Settings` from a notebook's parameters and a command's flags."""

import shlex

import pytest

from mathsim_utils.cli import build_parser
from mathsim_utils.core.settings import Settings


def parse_model(model, **parameters):
    settings = Settings.from_parameters({"model": model, **parameters})
    return settings.model, settings.revision


def test_from_parameters_splits_the_revision_from_a_hub_name():
    assert parse_model("a/b@v1") == parse_model("a/b@v1", revision="v2") == ("a/b", "v1")
    assert parse_model("a/b", revision="v2") == ("a/b", "v2")


def test_from_parameters_keeps_an_at_sign_in_other_names(tmp_path):
    assert parse_model("a@q4", endpoint="http://localhost:1/v1") == ("a@q4", None)
    assert parse_model("a@q4", replies="r") == ("a@q4", None)
    (directory := tmp_path / "run@3").mkdir()
    assert parse_model(directory) == (str(directory), None)


@pytest.mark.parametrize("group_by", ["level, type,level", ["level", "type"]])
def test_group_columns_accepts_text_and_lists(group_by):
    assert Settings.from_parameters({"group_by": group_by}).group_columns == ["level", "type"]


def test_default_flags_give_default_settings():
    assert Settings.from_parameters(vars(build_parser().parse_args(["run"]))) == Settings()


def test_full_command_reproduces_the_settings_without_quick():
    parameters = {"model": "a b", "seed": 3, "force_answer": True, "examples": 2, "group_by": "a,b"}
    _, *arguments = shlex.split(Settings(**parameters, quick=True).full_command)
    options = vars(build_parser().parse_args(arguments))
    [model] = options["model"]
    assert Settings.from_parameters(options | {"model": model}) == Settings(**parameters)
