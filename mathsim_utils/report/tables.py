"""Tables of formatted scores, most with a row for each run, and their captions."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import partial

import pandas as pd

from mathsim_utils.core.settings import ARMS
from mathsim_utils.evaluate.results import Score
from mathsim_utils.report import headline
from mathsim_utils.report.formatting import (
    format_decimal,
    format_percent,
    format_points,
    join_with_and,
)
from mathsim_utils.report.labels import get_label
from mathsim_utils.retrieval.baselines import LEXICAL
from mathsim_utils.runs import selection
from mathsim_utils.runs.details import SolvingDetails, VariantDetails
from mathsim_utils.runs.differences import compute_run_differences
from mathsim_utils.runs.run import Run
from mathsim_utils.runs.selection import Runs

Differences = Mapping[tuple[str, str], Mapping[str, Score]]  # by two run labels, then by metric

BASELINES = ("chance", *LEXICAL, "sentence_embedder", "frequency")
PAIR_KINDS = ("same_problem", "same_archetype", "same_steps", "other_archetype")

# The experiment, method and metric of each exported column. All are measured on the first split.
EXPORTED_SCORES = {
    **{
        metric: ("solving", "model", metric)
        for metric in ("accuracy", "accuracy_forced", "accuracy_all", "pass_at_n", "majority")
    },
    **{method: ("solving", method, "accuracy") for method in ("always_half", "constant_guess")},
    "constant_guess_all": ("solving", "constant_guess", "accuracy_all"),
    "grader_agreement": ("solving", "model", "grader_agreement"),
    **{
        metric: ("consistency", "model", metric)
        for metric in (
            *("inconsistency", "inconsistency_chance", "kappa"),
            *("kappa_all", "disagreement_within", "disagreement_between"),
        )
    },
    **{f"disagreement_{kind}": ("disagreement", "model", kind) for kind in PAIR_KINDS},
    **{metric: ("retrieval", "model", metric) for metric in ("recall_at_10", "recall_at_1")},
    **{method: ("retrieval", method, "recall_at_10") for method in BASELINES},
    **{method: ("text_only", method, "recall_at_10") for method in ("probe", "best", "word_probe")},
    **{f"examples_{arm}": ("examples", arm, "accuracy") for arm in ARMS},
    **{f"recognition_{name}": ("recognition", name, "accuracy") for name in ("asked", "probe")},
    "recognition_embedding": ("recognition", "model", "accuracy"),
}


def find_best_lexical_baseline(
    run: Run, experiment: str = "retrieval", over_splits: bool = False
) -> str:
    """Return the name of the lexical baseline with the highest recall."""
    return max(LEXICAL, key=lambda name: run.get_recall(name, experiment, over_splits).value or 0)


def select_baseline_run(runs: Runs) -> Run:
    """Select the run with the most retrieval baselines, since older runs have fewer."""
    return max(
        runs.values(),
        key=lambda run: sum(run.get_recall(method).value is not None for method in BASELINES),
    )


def build_display_table(rows: Mapping[str, Mapping[str, str]]) -> pd.DataFrame:
    """Build a table from formatted `rows`, dropping rows and columns in which all is "n/a"."""
    table = pd.DataFrame(list(rows.values()), index=list(rows)).replace("n/a", None)
    return table.dropna(how="all").dropna(axis=1, how="all").fillna("")


def format_variant_rows(run: Run) -> dict[str, dict[str, str]]:
    """Format the accuracy of each kind of variant, or the reason why none of it is graded."""
    rows = {}
    for kind, counts in VariantDetails.from_run(run).counts_by_kind.items():
        accuracy = format_percent(run.get_score("variants", kind, "accuracy"))
        if not counts.graded_count:
            cause = "no gold answer can be parsed" if counts.unparsable_gold_count else "no reply"
            accuracy = f"not graded: {cause}"
        difference = format_points(run.get_score("variants", kind, "minus_original"))
        rows[kind] = {"Accuracy": accuracy, "minus the originals, in points": difference}
    return rows


def build_minimal_pair_table(run: Run) -> pd.DataFrame:
    """Tabulate the accuracy of each method on each contrast."""
    rows: dict[str, dict[str, str]] = {}
    for score in run.results["minimal_pairs"].scores:
        if score.method != "asked_easy":
            rows.setdefault(score.method, {})[score.metric] = format_percent(score)
    return build_display_table(rows)


def get_accuracy_titles(runs: Runs) -> dict[str, str]:
    """Return the title of each accuracy metric that any of `runs` reports, the leading one first.

    A title has the number of problems if that is the same in all runs.
    """
    titles = {}
    for metric, generic_scope in (("accuracy_all", "all problems"), ("accuracy", "test split")):
        accuracies = (headline.get_accuracy(run, metric) for run in runs.values())
        if scopes := {accuracy.scope for accuracy in accuracies if accuracy}:
            titles[metric] = f"Accuracy, {scopes.pop() if len(scopes) == 1 else generic_scope}"
    return titles


def _format_baseline_rows(runs: Runs, titles: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """Format the baselines of one split. A run that graded other problems has its own guess."""
    rows: dict[str, dict[str, str]] = defaultdict(dict)
    for name, run in runs.items():
        for accuracy in headline.get_accuracies(run):
            score = accuracy.guess_score
            is_partial = score.graded + accuracy.unparsable_gold_count < score.asked
            row = f"always answering {accuracy.guess}"
            row += f", on the problems of {name}" if is_partial else ""
            if score.value is not None:
                rows[row][titles[accuracy.metric]] = format_percent(score)
    reference = select_baseline_run(runs)
    for method in (find_best_lexical_baseline(reference), "frequency", "chance"):
        recall = format_percent(reference.get_recall(method))
        rows[get_label(method)] = {f"Recall@{reference.cutoff}": recall}
    return {f"baseline: {name}": row for name, row in rows.items()}


def group_by_split(runs: Runs) -> Mapping[str, Runs]:
    """Group runs by split, under a label suffix that names the split; "" if there is only one."""
    groups = selection.group_comparable_runs(runs.values())
    if len(groups) < 2:
        return {"": runs}
    titles, groups_by_suffix = [format_split_name(group) for group in groups], {}
    for title, group in zip(titles, groups, strict=True):
        manifest = next(iter(group.values())).manifest
        if titles.count(title) > 1:
            title += f" of {manifest.test_size} held out, version {manifest.dataset_digest[:6]}"
        groups_by_suffix[f" ({title})"] = group
    return groups_by_suffix


def label_with_split(runs: Runs) -> dict[str, Run]:
    """Return `runs` in their order, with each label naming its split if the splits differ."""
    labels = {
        run: name + suffix
        for suffix, group in group_by_split(runs).items()
        for name, run in group.items()
    }
    return {labels[run]: run for run in runs.values() if run in labels}


def build_main_table(runs: Runs) -> pd.DataFrame:
    """Tabulate each run's accuracy, consistency and recall, and then each split's baselines."""
    titles, rows = get_accuracy_titles(runs), {}
    for name, run in label_with_split(runs).items():
        cells = dict.fromkeys(titles.values(), "n/a")
        for accuracy in headline.get_accuracies(run):
            cells[titles[accuracy.metric]] = format_percent(accuracy.score)
        cells |= headline.format_consistency_cells(run)
        rows[name] = cells | {f"Recall@{run.cutoff}": format_percent(run.get_recall())}
    for suffix, group in group_by_split(runs).items():
        rows |= {name + suffix: row for name, row in _format_baseline_rows(group, titles).items()}
    return build_display_table(rows)


def compute_differences(runs: Runs, pairs: Iterable[tuple[str, str]] | None = None) -> Differences:
    """Compute the paired differences for `pairs` of labels; by default each run minus the first."""
    if pairs is None:
        reference, *names = runs
        pairs = [(name, reference) for name in names]
    return {pair: compute_run_differences(runs[pair[0]], runs[pair[1]]) for pair in pairs}


def build_difference_rows(runs: Runs, differences: Differences | None = None) -> pd.DataFrame:
    """Tabulate `differences` under the main table's titles; by default each run minus the first."""
    titles, rows = get_accuracy_titles(runs), {}
    for (first, second), scores in (differences or compute_differences(runs)).items():
        pair, defined = (runs[first], runs[second]), defaultdict(Score, scores)
        cells = dict.fromkeys(titles.values(), "n/a")
        for metric, title in titles.items():
            # Two runs of which only one covers the dataset share just the test split.
            if all(headline.get_accuracy(run, metric) for run in pair):
                cells[title] = format_points(defined[metric])
        has_all_pairs = all(map(headline.leads_with_all_pairs, pair))
        rows[f"{first} minus {second}"] = cells | {
            headline.ALL_PAIRS_KAPPA: format_decimal(defined["kappa_all"])
            if has_all_pairs
            else "n/a",
            headline.PARTNER_KAPPA: format_decimal(defined["kappa"]),
            f"Recall@{runs[first].cutoff}": format_points(defined["recall"]),
        }
    return build_display_table(rows)


def build_layer_table(runs: Runs, splits: int = 10) -> pd.DataFrame:
    """Tabulate the recall of the default embedding, the selected layer and the probe.

    Only runs with exactly `splits` splits are included, and none that selected its layer and
    trained its probe behind the weaker leakage filter of format 1.
    """
    rows: dict[str, dict[str, str]] = {}
    baselines: dict[str, dict[str, str]] = {}
    for name, run in runs.items():
        get_recall = partial(run.get_recall, over_splits=True)
        selected = get_recall("chosen_layer", "layers")
        if selected.splits != splits or not run.results["layers"].settings["leakage"]:
            continue
        rows[name] = {
            "Default embedding": format_percent(get_recall("model", "layers")),
            "Chosen layer": format_percent(selected),
            "Probe": format_percent(get_recall("probe", "text_only")),
        }
        for method in (find_best_lexical_baseline(run, "layers", True), "frequency", "chance"):
            recall = format_percent(get_recall(method, "layers"))
            baselines[get_label(method)] = {"Default embedding": recall}
        if (word_probe := get_recall("word_probe", "text_only")).value is not None:
            baselines[get_label("word_probe")] = {"Probe": format_percent(word_probe)}
    return build_display_table(rows | {f"baseline: {name}": row for name, row in baselines.items()})


def build_outcome_table(runs: Runs) -> pd.DataFrame:
    """Count each run's replies to the test problems by outcome, for the outcomes that occur."""
    counts = {
        name: SolvingDetails.from_run(run).outcome_counts
        for name, run in runs.items()
        if "solving" in run.results
    }
    table = pd.DataFrame.from_dict(counts, orient="index").fillna(0).astype(int)
    return table.loc[:, table.any()]


def format_split_name(group: Runs) -> str:
    """Name the dataset, the seed and the test size that the runs of `group` share."""
    manifest = next(iter(group.values())).manifest
    return f"{manifest.dataset}, seed {manifest.seed}, {manifest.n_test} test problems"


def format_split_title(group: Runs) -> str:
    """Extend `format_split_name` with the size of the KB, and a warning for a quick run."""
    manifest = next(iter(group.values())).manifest
    title = format_split_name(group)
    if manifest.n_kb:
        title += f", KB of {manifest.n_kb}"
    if manifest.sample_of:
        title += "; a quick run, not to be compared with a full one"
    return title


def _group_solver_names(runs: Runs, get_value: Callable[[Run], object]) -> dict[object, list[str]]:
    """Group the labels of the runs that have a solving result by `get_value`."""
    names = defaultdict(list)
    for name, run in runs.items():
        if "solving" in run.results:
            names[get_value(run)].append(name)
    return names


def describe_grading(runs: Runs) -> str:
    """Say which runs use a log's verdicts, and how many gold answers cannot be parsed."""
    sentences = []
    sources = _group_solver_names(runs, lambda run: SolvingDetails.from_run(run).verdict_source)
    if "log" in sources:
        subject = f" of {join_with_and(sources['log'])}" if len(sources) > 1 else ""
        sentences.append(f"The verdicts{subject} are the log's own, and not our grader's.")
    notes = _group_solver_names(runs, headline.describe_unparsable_golds)
    for note, names in notes.items():
        if note:
            sentences.append(f"{join_with_and(names)}: {note}" if len(notes) > 1 else str(note))
    return " ".join(sentences)


def describe_columns(table: pd.DataFrame) -> str:
    """Define the statistics among the columns of a main table, for its caption."""
    sentences, has_kappa = [], headline.PARTNER_KAPPA in table
    if headline.ALL_PAIRS_KAPPA in table:
        sentences.append("All-pairs kappa uses every pair of graded problems that are alike.")
    if headline.INCONSISTENCY in table:
        subject = "Partner kappa and inconsistency use" if has_kappa else "Inconsistency uses"
        sentences.append(
            f"{subject} only each test problem and its partner, and the column after inconsistency "
            "is its chance level."
        )
    if any(column.endswith("kappa") for column in table):
        sentences.append("Kappa is 0 at chance.")
    if any(column.startswith("Recall") for column in table):
        sentences.append("Recall is by the default embedding.")
    return " ".join(sentences)


def describe_unequal_conditions(runs: Runs) -> str:
    """Say what differs between the runs besides the model: token limit, grader or embedder."""
    graded_by_us = {
        name: run
        for name, run in runs.items()
        if SolvingDetails.from_run(run).verdict_source == "grader"
    }
    sentences = []
    for condition, groups in (
        ("token budgets", _group_solver_names(runs, selection.get_max_new_tokens)),
        ("versions of the grader", _group_solver_names(graded_by_us, selection.get_grader_version)),
    ):
        names = {value or "unknown": members for value, members in groups.items()}
        if len(names) > 1:
            *rarer, commonest = sorted(names, key=lambda value: len(names[value]))
            parts = [f"{value} for {' and '.join(names[value])}" for value in rarer]
            remaining = names[commonest][0] if len(names[commonest]) == 1 else "the other runs"
            verb = "may differ" if len(names.keys() - {"unknown"}) < 2 else "differ"
            sentences.append(
                f"The {condition} {verb}: {', '.join(parts)}, and {commonest} for {remaining}."
            )
    for name, run in runs.items():
        if run.manifest.other_embedder:
            sentences.append(f"The embeddings of {name} come from {run.manifest.other_embedder}.")
    return " ".join(sentences)


def describe_main_table(table: pd.DataFrame, runs: Runs) -> str:
    """Return the notes that a reader needs beside `table`, the main table of `runs`."""
    notes = describe_columns(table), describe_grading(runs), describe_unequal_conditions(runs)
    return " ".join(filter(None, notes))
