"""The `Experiment` class, which declares everything about one kind of result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from mathsim_utils.core import cache
from mathsim_utils.evaluate.results import Result, Score
from mathsim_utils.experiments.inputs import ExperimentInputs

Precondition = Callable[[ExperimentInputs], str | None]  # returns the reason to skip, if any
MethodFactory = Callable[[ExperimentInputs], Any]
ANY_METHOD, ANY_METRIC = "*", "**"


class SummaryPath(NamedTuple):
    """The location in `summary.json` of the scores whose `Score.experiment` is `experiment`.

    In `path`, the component `*` is replaced by a score's method and `**` by its metric.
    """

    experiment: str
    path: str
    method: str = ANY_METHOD
    metric: str = ANY_METRIC
    method_keys: Mapping[str, str] = {}  # for the methods whose key is not their name
    over_splits: bool = True  # False selects only the scores of the first split
    excluded_method: str | None = None

    def matches(self, score: Score) -> bool:
        """Return whether `score` is exported at this path."""
        return (
            score.experiment == self.experiment
            and self.method in (ANY_METHOD, score.method)
            and score.method != self.excluded_method
            and self.metric in (ANY_METRIC, score.metric)
            and (self.over_splits or score.splits == 1)
        )

    def resolve_keys(self, score: Score) -> list[str]:
        """Return the nested keys under which `score` is exported."""
        method_key = self.method_keys.get(score.method, score.method)
        replacements = {ANY_METHOD: method_key, ANY_METRIC: score.metric}
        return [replacements.get(component, component) for component in self.path.split("/")]


def build_metric_paths(
    experiment: str, prefix: str, method: str, metrics: Sequence[str]
) -> list[SummaryPath]:
    """Build a path `PREFIX + METRIC` for each of one method's `metrics`."""
    return [SummaryPath(experiment, prefix + metric, method, metric) for metric in metrics]


class TerminalRow(NamedTuple):
    """A row of the table that `mathsim run` prints, or one for each method if `method` is `*`.

    `title` may contain `{method}`, `{metric}` and `{cutoff}`, and `metric` may contain `{cutoff}`.
    """

    title: str
    experiment: str
    metric: str
    method: str = ANY_METHOD


@dataclass(frozen=True)
class Experiment:
    """One kind of result: how it is scored, what it depends on, and how it is exported.

    An experiment whose name is that of its notebook is a *phase*, which `mathsim run` executes. The
    others are further results of a phase's notebook.

    Attributes:
        name: The name of its results, which is part of the run format.
        notebook: The stem of the notebook that stores it, such as `05_retrieval`.
        scorer: Builds its `Result` from the arguments of `study.store(name, ...)`.
        default_methods: Builds each method as the study defines it, by name. The model-free
            baselines need no entry. A result with any other definition is stored as custom.
        flags: The fields of `Settings` that its result depends on, beyond the run's model and split.
        versions: The entries of `cache.VERSIONS` that its result depends on.
        digests: Computes a digest of each further input that its result depends on, by key.
        recorded_flags: The fields of `Settings` that only make its result more complete.
        describe_inputs: Returns metadata about the inputs, which is merged into the result's.
        merge: Combines several of its results into one, given the number of test problems. It is set
            only where separate commands contribute parts of one result.
        summary_paths: The locations of its scores in `summary.json`.
        nullable_keys: The documented paths in `summary.json` that are null until measured. A
            top-level key is in every summary, and a nested one accompanies the result.
        terminal_rows: Its rows in the table that `mathsim run` prints.
        csv_exports: Builds each CSV file of the run's directory from the current result, by name.
        publishable_tables: The allowlist of tables that hold only ids and numbers.
        reply_tables: The tables that hold replies. Replies quote problems, so these are published
            only for the built-in datasets.
        internal_tables: The tables that are not copied to the top of the run's directory.
        is_publishable: Whether publishing keeps the result at all.
        enabled_by: The field of `Settings` without which it is not measured.
        preconditions: For a phase, checks that return the reason why it cannot run.
        runs_by_default: For a phase, whether it runs unless `--phases` names it.
        runs_once: For a phase, whether a run that has its results skips it. The other phases may
            have failed requests to repeat, and find their completed ones in the run.
        notebook_parameters: For a phase, the parameters of its notebook that are not flags.
        relative_duration: For a phase, roughly its seconds in a quick run. Only the ratios between
            phases matter, for the estimate of the remaining time.
    """

    name: str
    notebook: str
    scorer: Callable[..., Result]
    default_methods: Mapping[str, MethodFactory] = field(default_factory=dict)

    flags: tuple[str, ...] = ()
    versions: tuple[str, ...] = ()
    digests: Mapping[str, Callable[[ExperimentInputs], str | None]] = field(default_factory=dict)
    recorded_flags: tuple[str, ...] = ()
    describe_inputs: Callable[[ExperimentInputs], dict[str, Any]] = lambda inputs: {}
    merge: Callable[[Sequence[Result], int], Result] | None = None

    summary_paths: tuple[SummaryPath, ...] = ()
    nullable_keys: tuple[str, ...] = ()
    terminal_rows: tuple[TerminalRow, ...] = ()
    csv_exports: Mapping[str, Callable[[Result], pd.DataFrame | None]] = field(default_factory=dict)
    publishable_tables: tuple[str, ...] = ()
    reply_tables: tuple[str, ...] = ()
    internal_tables: tuple[str, ...] = ()
    is_publishable: bool = True

    enabled_by: str | None = None
    preconditions: tuple[Precondition, ...] = ()
    runs_by_default: Callable[[ExperimentInputs], bool] = lambda inputs: True
    runs_once: bool = False
    notebook_parameters: tuple[str, ...] = ()
    relative_duration: int = 10

    @property
    def is_phase(self) -> bool:
        """Whether `mathsim run` executes it, which holds if its notebook is named after it."""
        return self.notebook.partition("_")[2] == self.name

    def is_enabled(self, inputs: ExperimentInputs) -> bool:
        """Return whether the flag `enabled_by` is set, or none is needed."""
        return self.enabled_by is None or bool(inputs.get_flag(self.enabled_by))

    def get_skip_reason(self, inputs: ExperimentInputs) -> str | None:
        """Return the reason why the phase cannot run on `inputs`, or None if it can."""
        if self.enabled_by and not self.is_enabled(inputs):
            return f"it is enabled by --{self.enabled_by.replace('_', '-')}"
        reasons = (check(inputs) for check in self.preconditions)
        return next(filter(None, reasons), None)

    def compute_settings(self, inputs: ExperimentInputs) -> dict[str, Any]:
        """Compute the values of `flags`, `versions` and `digests`, which become `Result.settings`."""
        return (
            {name: inputs.get_flag(name) for name in self.flags}
            | {name: cache.VERSIONS[name] for name in self.versions}
            | {name: compute_digest(inputs) for name, compute_digest in self.digests.items()}
        )
