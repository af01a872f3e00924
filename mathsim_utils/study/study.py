"""The object through which a phase's notebook reads its inputs and stores its results."""

from collections.abc import Mapping
from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from mathsim_utils.backends.precomputed import PrecomputedBackend
from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.parameter_validation import check_parameters
from mathsim_utils.core.paths import resolve_notebook_input, resolve_notebook_path
from mathsim_utils.core.problems import Dataset, Problem
from mathsim_utils.core.settings import Settings
from mathsim_utils.data.split import Split
from mathsim_utils.evaluate.results import Result
from mathsim_utils.evaluate.solving.attempts import assign_roles
from mathsim_utils.evaluate.solving.solver import Solver
from mathsim_utils.experiments.inputs import ExperimentInputs
from mathsim_utils.experiments.registry import get_experiment, parse_phase_names
from mathsim_utils.report.display import show_paragraph, show_result_location, stop_notebook_if
from mathsim_utils.report.findings import describe_run
from mathsim_utils.retrieval.states import HiddenStates
from mathsim_utils.runs.migration import migrate_cached_replies
from mathsim_utils.runs.run import Run
from mathsim_utils.study.few_shot import FewShotArms
from mathsim_utils.study.inputs import load_inputs
from mathsim_utils.study.result_store import ResultStore

# `mathsim run` injects one of these into a notebook: in a kernel, the directory of the run that it
# has opened, and in its own process, the study itself.
RUN_DIRECTORY_PARAMETER, STUDY_PARAMETER = "_run_directory", "_study"
# The parameters that may be the path of an existing file or directory.
_INPUT_PARAMETERS = (
    *("model", "embeddings_model", "dataset", "transfer"),
    *("replies", "embeddings", "recipes", "triplets"),
)


class Study:
    """One model on one split, and the run that stores its results.

    Attributes:
        inputs: Everything that the parameters name. The commonest members are also properties here.
        results: The handle on the run.
        arms: The few-shot arms, which are stored one at a time.
        displays_results: Whether `store` displays where each result is, as a notebook's output.
    """

    def __init__(self, inputs: ExperimentInputs, run_directory: Path | None = None) -> None:
        self.inputs = replace(inputs, load_stored_replies=lambda: self.run.get_table("replies"))
        self.results = ResultStore(self.inputs, run_directory)
        self.arms = FewShotArms(self.inputs, self.results, self.store)
        self.displays_results = True

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Any]) -> Self:
        """Load the inputs that `parameters` name, without loading weights or writing a run."""
        directory = parameters.get(RUN_DIRECTORY_PARAMETER)
        return cls(load_inputs(parameters), Path(directory) if directory else None)

    @property
    def settings(self) -> Settings:
        """The parameters, under the names of the flags of `mathsim run`."""
        return self.inputs.settings

    @property
    def dataset(self) -> Dataset:
        """The dataset or, in a quick run, its sample."""
        return self.inputs.dataset

    @property
    def split(self) -> Split:
        """The run's test set, KB and training pool."""
        return self.inputs.split

    @property
    def states(self) -> HiddenStates:
        """The model's hidden states, as `hidden_states` returns them."""
        return self.inputs.states

    @property
    def run(self) -> Run:
        """The run as it is stored now, in which this study's results count as current."""
        return self.results.read_run()

    @cached_property
    def solver(self) -> Solver:
        """The model as a solver, which reuses the replies that the run has stored."""
        if not (solver := self.inputs.base_solver):
            raise MathsimError(
                f"there are no weights, server or file to solve with {self.settings.model_name}"
            )
        if isinstance(solver.backend, PrecomputedBackend):
            return solver
        if solver.backend is self.inputs.local_backend:
            dataset = self.inputs.full_split.dataset
            migrate_cached_replies(solver.backend, solver.generation_config, dataset)
        return replace(solver, stored_replies=self.run.load_replies())

    def select_problems_to_solve(self) -> dict[Problem, str]:
        """Return the test problems, their partners and their paraphrases, each with its role.

        Any other problem is included if it already has its replies, or with `solve_all`.
        """
        solver, settings = self.solver, self.settings
        other_problems = [
            problem
            for problem in self.dataset.problems
            if settings.solve_all or solver.has_all_replies(problem)
        ]
        roles = assign_roles(self.split, settings.retellings, other_problems, solver.has_verdicts)
        if not isinstance(solver.backend, PrecomputedBackend):
            return roles
        return {problem: role for problem, role in roles.items() if solver.has_all_replies(problem)}

    def store(self, result: Result | str, *measurements: Any) -> Run:
        """Add a result to the run, and show where it is stored.

        Args:
            result: A `Result`, or the name of the experiment whose scorer builds one.
            *measurements: With a name, the scorer's arguments, such as ranks or judged triplets.

        Returns:
            The run, in which the new result counts as current.

        Raises:
            MathsimError: If there is no experiment of that name.
        """
        if isinstance(result, str):
            result = get_experiment(result).scorer(*measurements)
        result_id = self.results.add_result(result)
        run = self.run
        if self.displays_results:
            show_result_location(run, result_id)
        return run


def _resolve_paths(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return `parameters` with each relative path resolved as in the explorer."""
    inputs = {
        name: resolve_notebook_input(str(parameters[name]))
        for name in _INPUT_PARAMETERS
        if parameters.get(name)
    }
    output_directory = resolve_notebook_path(str(parameters.get("out") or Settings.out))
    return {**parameters, **inputs, "out": output_directory}


def start_study(phase: str, parameters: Mapping[str, Any]) -> Study:
    """Open the study that a notebook's parameters describe.

    If the phase cannot run, this stores and shows the reason, and stops the notebook without an error.

    Args:
        phase: The phase's name, such as "retrieval".
        parameters: The notebook's `globals()`, or any mapping with flags of `mathsim run` as keys.

    Returns:
        A study with the `split`, the `states` and the `solver`, whose `store` adds a result.

    Raises:
        MathsimError: If a parameter is misspelt or invalid, or an input cannot be read.
    """
    if study := parameters.get(STUDY_PARAMETER):  # the command has checked the preconditions
        return study
    [experiment] = parse_phase_names(phase)
    flags = [flag.name for flag in fields(Settings)]
    check_parameters(parameters, [*flags, *experiment.notebook_parameters])
    if RUN_DIRECTORY_PARAMETER not in parameters:  # a command's paths start where it was typed
        parameters = _resolve_paths(parameters)
    study = Study.from_parameters(parameters)
    show_paragraph(describe_run(study.run))
    reason = experiment.get_skip_reason(study.inputs)
    if reason and experiment.is_enabled(study.inputs):
        study.store(Result(name=experiment.name, skipped=reason))
    stop_notebook_if(reason)
    return study
