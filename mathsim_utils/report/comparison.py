"""The metrics on which runs are compared, and the sentence that says which run is ahead."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from mathsim_utils.evaluate.results import Score
from mathsim_utils.report import headline, tables
from mathsim_utils.report.formatting import (
    find_highest,
    format_percent,
    format_points,
    join_with_and,
)
from mathsim_utils.runs.differences import compute_run_difference
from mathsim_utils.runs.run import Run
from mathsim_utils.runs.selection import Runs, group_comparable_runs


@dataclass(frozen=True)
class Metric:
    """One metric across runs. A row is a run's label or, for recall, its embedder's."""

    name: str  # one of `DIFFERENCE_METRICS`
    title: str
    rows: Mapping[str, tuple[Run, Score]]
    baselines: Mapping[str, float | None] = field(default_factory=dict)

    @property
    def scores(self) -> dict[str, Score]:
        """The score of each row."""
        return {row: score for row, (_, score) in self.rows.items()}

    @property
    def is_rate(self) -> bool:
        """Whether it is shown as a percentage."""
        return not self.name.startswith("kappa")


def _get_embedder_label(name: str, runs: Runs) -> str:
    """Return `name`, unless the run's embeddings are another model's or shared between models."""
    manifest = runs[name].manifest
    if manifest.other_embedder or not manifest.embeddings:
        return manifest.other_embedder or name
    labels = {
        run.manifest.model: run.label
        for run in runs.values()
        if (source := run.manifest.embeddings)
        and source.identity == manifest.embeddings.identity
        and not run.manifest.other_embedder
    }
    return f"the embeddings of {join_with_and([*labels.values()])}" if len(labels) > 1 else name


def _collect_accuracies(runs: Runs) -> list[Metric]:
    """Collect the whole-dataset accuracy, and the test split's only if some run has no other."""
    leading = {
        accuracy.metric for run in runs.values() for accuracy in headline.get_accuracies(run)[:1]
    }
    metrics = []
    for name, title in tables.get_accuracy_titles(runs).items():
        rows, guesses = {}, set()
        for label, run in runs.items():
            if (accuracy := headline.get_accuracy(run, name)) and accuracy.score.value is not None:
                rows[label] = run, accuracy.score
                guesses.add(accuracy.guess_score.value)
        # Runs that graded different problems have different guesses, and so no common baseline.
        baselines = {"constant_guess": guesses.pop()} if len(guesses) == 1 else {}
        if name in leading:
            metrics.append(Metric(name, title, rows, baselines))
    return metrics


def _collect_kappa(runs: Runs) -> Metric:
    """Collect the all-pairs kappa if it leads in any run, and otherwise the partner kappa."""
    name, title = "kappa", headline.PARTNER_KAPPA
    if any(map(headline.leads_with_all_pairs, runs.values())):
        name, title = "kappa_all", headline.ALL_PAIRS_KAPPA
    rows = {
        label: (run, score)
        for label, run in runs.items()
        if (score := run.get_score("consistency", "model", name)).value is not None
    }
    return Metric(name, title, rows, {"chance": 0})


def _collect_recalls(runs: Runs) -> list[Metric]:
    """Collect the leading recall, with a metric for each cutoff among the runs."""
    rows: dict[int, dict[str, tuple[Run, Score]]] = {}
    for name, run in runs.items():
        if (recall := run.get_recall()).value is not None:
            rows.setdefault(run.cutoff, {})[_get_embedder_label(name, runs)] = run, recall
    baselines = {}
    if len(group_comparable_runs(runs.values())) == 1:
        reference = tables.select_baseline_run(runs)
        methods = "chance", tables.find_best_lexical_baseline(reference), "frequency"
        baselines = {method: reference.get_recall(method).value for method in methods}
    return [Metric("recall", f"Recall@{cutoff}", rows[cutoff], baselines) for cutoff in rows]


def collect_metrics(runs: Runs) -> list[Metric]:
    """Collect accuracy, kappa and recall, as far as any of `runs` has them."""
    metrics = [*_collect_accuracies(runs), _collect_kappa(runs), *_collect_recalls(runs)]
    return [metric for metric in metrics if metric.rows]


def _describe_leader(metric: Metric) -> str:
    """Name the row with the highest score only if its paired lead over every other excludes zero."""
    scores, title = metric.scores, metric.title.replace("Accuracy,", "accuracy on")
    title = title.replace("on test", "on the test")
    if len(tied := find_highest(scores)) > 1:
        return f"{join_with_and(tied)} tie for the highest {title}, {scores[tied[0]].value:.1%}."
    first, *lower_rows = sorted(scores, key=lambda row: -(scores[row].value or 0))
    differences = {}
    for row in lower_rows:
        difference = compute_run_difference(metric.rows[first][0], metric.rows[row][0], metric.name)
        if difference.value is None:
            return ""
        differences[row] = f"paired difference: {format_points(difference)} points"
        if (difference.low or 0) <= 0:
            return f"{first} is not shown to be ahead of {row} in {title} ({differences[row]})."
    return (
        f"{first} has the highest {title}, {format_percent(scores[first])}, ahead of {lower_rows[0]} "
        f"({differences[lower_rows[0]]})."
    )


def describe_leaders(group: Runs) -> str:
    """Say which run of one split leads in accuracy and in recall; "" if there is no second run."""
    metrics = [metric for metric in collect_metrics(group) if metric.is_rate]
    sentences = [_describe_leader(metric) for metric in metrics if len(metric.rows) > 1]
    return " ".join(filter(None, sentences))


def select_runs_with_accuracy_and_recall(group: Runs) -> dict[str, Run]:
    """Select the runs that have both an accuracy and a recall, and both from the same model."""
    measured = {
        name: run
        for name, run in group.items()
        if run.get_score("solving", "model", "accuracy").value is not None
        and run.get_recall().value is not None
    }
    return {name: run for name, run in measured.items() if _get_embedder_label(name, group) == name}
