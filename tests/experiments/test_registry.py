"""The declared experiments are consistent with the notebooks, the settings and the published runs."""

import json
import re
from dataclasses import fields

import pytest

from mathsim_utils import MathsimError
from mathsim_utils.core import cache
from mathsim_utils.core.settings import Settings
from mathsim_utils.experiments.registry import (
    EXPERIMENTS,
    PHASES,
    get_experiment,
    parse_phase_names,
)
from mathsim_utils.runs.selection import PUBLISHED, select_runs
from tests.support.paths import REPOSITORY_ROOT


@pytest.mark.parametrize("experiment", EXPERIMENTS.values(), ids=list(EXPERIMENTS))
def test_experiment_names_existing_flags_versions_and_notebook(experiment):
    flags = {*experiment.flags, *experiment.recorded_flags, experiment.enabled_by} - {None}
    assert flags <= {field.name for field in fields(Settings)}
    assert set(experiment.versions) <= cache.VERSIONS.keys()
    assert experiment.notebook in [phase.notebook for phase in PHASES.values()]
    assert set(experiment.publishable_tables).isdisjoint(experiment.reply_tables)


def test_phases_are_the_notebooks_that_start_a_study():
    started_phases = {
        path.stem: match[1]
        for path in (REPOSITORY_ROOT / "notebooks").glob("[0-9]*.ipynb")
        if (match := re.search(r'start_study\(\\"(\w+)\\"', path.read_text(encoding="utf-8")))
    }
    assert started_phases == {phase.notebook: name for name, phase in PHASES.items()}


def test_parse_phase_names_returns_execution_order():
    phases = parse_phase_names("Retrieval, solving")
    assert [phase.name for phase in phases] == ["solving", "retrieval"]


def test_unknown_names_are_rejected_with_the_valid_ones():
    with pytest.raises(MathsimError, match="no phase 'story'; choose from dataset, solving"):
        parse_phase_names("story")
    with pytest.raises(MathsimError, match="no experiment 'storey'; choose from .*story"):
        get_experiment("storey")


@pytest.mark.slow
def test_summary_paths_reproduce_every_published_summary():
    runs = select_runs(PUBLISHED)
    assert len(runs) == len(list(PUBLISHED.glob("*/*/*/manifest.json")))
    for run in runs:
        assert run.summary == json.loads((run.directory / "summary.json").read_bytes())
