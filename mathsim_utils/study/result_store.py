"""A study's handle on its run: opening it, adding results, and finding stored ones."""

import logging
from functools import cached_property
from pathlib import Path

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.evaluate.results import Result
from mathsim_utils.experiments.experiment import Experiment
from mathsim_utils.experiments.inputs import ExperimentInputs
from mathsim_utils.experiments.phases.dataset import tabulate_problems
from mathsim_utils.experiments.registry import get_experiment
from mathsim_utils.runs.identity import matches_run
from mathsim_utils.runs.run import Run
from mathsim_utils.runs.writer import open_run, store_result
from mathsim_utils.study.provenance import annotate_result, build_manifest

logger = logging.getLogger(__name__)


class ResultStore:
    """The run that `inputs` belong to. Nothing is written until `directory` is first used.

    `run_directory` is the run that the command which executes the notebook has already opened.
    """

    def __init__(self, inputs: ExperimentInputs, run_directory: Path | None = None) -> None:
        self._inputs, self._run_directory = inputs, run_directory
        self._added_ids: dict[str, str] = {}  # the latest result id, by experiment name

    @cached_property
    def directory(self) -> Path:
        """The run's directory, which is created or joined on first use."""
        inputs, manifest = self._inputs, build_manifest(self._inputs)
        if directory := self._run_directory:
            if not matches_run(manifest, Run(directory).manifest, inputs.backends):
                raise MathsimError(
                    f"the model or a file has changed since the run in {directory} began, so the "
                    "run stops here; repeat the command to measure the new one in a separate run"
                )
            return directory
        output_directory = Path(inputs.settings.out).expanduser()
        is_limited = len(inputs.split.test) < len(inputs.split.held_out)
        directory = open_run(manifest, inputs.backends, output_directory, is_limited)
        store_result(directory, annotate_result(tabulate_problems(inputs.split), inputs))
        return directory

    def read_run(self) -> Run:
        """Read the run as it is stored now, with the results added here in place of the current."""
        return Run(self.directory, tuple(self._added_ids.values()))

    def has_result(self, experiment: Experiment) -> bool:
        """Return whether the run has a current result of `experiment` under the inputs' settings."""
        result = Run(self.directory).results.get(experiment.name)
        return result is not None and result.settings == experiment.compute_settings(self._inputs)

    def find_mergeable_results(self, experiment: Experiment) -> list[Result]:
        """Return the stored results that `experiment.merge` may combine, oldest first.

        They have the inputs' settings, and are custom only if this store added them.
        """
        run, settings = self.read_run(), experiment.compute_settings(self._inputs)
        results = [result for result in run.journal if not result.is_custom]
        results += [run.results_by_id[result_id] for result_id in run.pinned_result_ids]
        return [
            result
            for result in results
            if result.name == experiment.name and result.settings == settings
        ]

    def add_result(self, result: Result) -> str:
        """Annotate and store `result`, log any results that it outdates, and return its id."""
        experiment = get_experiment(result.name)
        previous_names = Run(self.directory).results.keys()
        if not result.skipped:
            # A merged part keeps the definition that it was stored with, whatever backends this
            # command has.
            parts = self.find_mergeable_results(experiment) if experiment.merge else []
            accepted_methods = {
                method for part in parts if not part.is_custom for method in part.methods.items()
            }
            result = annotate_result(result, self._inputs, accepted_methods)
        result_id = self._added_ids[result.name] = store_result(self.directory, result)
        if outdated_names := sorted(previous_names - Run(self.directory).current.keys()):
            logger.warning(
                f"Out of date until run again, and kept in {self.directory / 'results'}: "
                f"{', '.join(outdated_names)}."
            )
        return result_id
