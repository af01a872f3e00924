"""The findings of a run: for each experiment, a conclusion and one metric beside its baselines."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from mathsim_utils.core.confidence_intervals import Estimate
from mathsim_utils.data.triplets import MEAN_CONTRAST
from mathsim_utils.evaluate.results import Estimated, Score
from mathsim_utils.evaluate.retrieval.triplet_scoring import CHANCE
from mathsim_utils.report import headline
from mathsim_utils.report.formatting import (
    describe_direction,
    format_count,
    format_decimal,
    format_percent,
    format_points,
    join_with_and,
)
from mathsim_utils.report.labels import get_arm_label, get_label
from mathsim_utils.retrieval.baselines import LEXICAL, SHORTCUTS
from mathsim_utils.runs.details import ConsistencyDetails, SolvingDetails
from mathsim_utils.runs.run import Run

_COMPARISON_PHRASES = "is ahead of", "is behind", "is not shown to differ from"
_CHANCE_BASELINE = {"chance": Estimate(CHANCE)}


def _format_method_name(method: str) -> str:
    article = "the " if method in ("model", "probe", "word_probe") else ""
    return article + get_label(method)


class Finding(NamedTuple):
    """A conclusion, the scores behind it, and any secondary scores as a `note`."""

    conclusion: str
    metric: str  # as the subject of a sentence
    scores: Mapping[str, Estimated]  # by method
    note: str = ""

    def __str__(self) -> str:
        parts = [
            f"{format_percent(score)} for {_format_method_name(method)}"
            for method, score in self.scores.items()
            if score.value is not None
        ]
        scores = f"{self.metric} is {join_with_and(parts, len(parts)) or 'undefined'}."
        return " ".join(filter(None, [self.conclusion, scores, self.note]))


def describe_quick_run(run: Run) -> str:
    """Warn that `run` is a quick run, and say how its sample was drawn; "" for a full run."""
    if not run.manifest.sample_of:
        return ""
    return (
        f"This is a quick run, not to be compared with a full one. {run.manifest.sample_note or ''}"
    )


def describe_run(run: Run) -> str:
    """Name the model, the dataset, the split and any other embedder of `run`."""
    manifest = run.manifest
    sizes = format_count(manifest.n_test, "test problem")
    if manifest.n_kb:
        sizes += f" and a knowledge base of {manifest.n_kb:,}"
    text = f"This run is of {run.label} on {manifest.dataset}, with seed {manifest.seed}: {sizes}."
    if manifest.other_embedder:
        text += f" Its embeddings come from {manifest.other_embedder}."
    return f"{describe_quick_run(run)} {text} Brackets hold 95% intervals.".strip()


def _describe_differences(subject: str, differences: Mapping[str, Score]) -> str:
    """Say how `subject` compares with each method from which it has a paired difference."""
    return " ".join(
        f"{subject} {describe_direction(difference, *_COMPARISON_PHRASES)} "
        f"{_format_method_name(method)} (paired difference: {format_points(difference)} points)."
        for method, difference in differences.items()
        if difference.value is not None
    )


def _select_scores(
    scores: Mapping[str, Score], *methods: str, best_of: tuple[str, ...] = ()
) -> dict[str, Score]:
    """Select the scores of `methods`, and the highest one among `best_of`."""
    baselines = sorted(filter(scores.get, best_of), key=lambda method: -(scores[method].value or 0))
    return {method: scores[method] for method in (*methods, *baselines[:1]) if method in scores}


def _build_solving_finding(run: Run) -> Finding:
    accuracy, *secondary = headline.get_accuracies(run)
    scores = {"solver": accuracy.score}
    if accuracy.guess_score.value is not None:
        scores[f"always answering {accuracy.guess}"] = accuracy.guess_score
    notes = [f"On {test.phrase} it is {format_percent(test.score)}." for test in secondary]
    if truncated_count := SolvingDetails.from_run(run).outcome_counts.get("cut off"):
        replies = format_count(truncated_count, "reply", "replies")
        notes.append(f"The model is cut off before an answer in {replies} to test problems.")
    notes += [headline.describe_unparsable_golds(run), headline.describe_verdict_source(run)]
    return Finding(
        _describe_differences("The model", {"a constant guess": accuracy.minus_guess}),
        f"Accuracy on {accuracy.phrase}",
        scores,
        " ".join(filter(None, notes)),
    )


def _build_consistency_finding(run: Run) -> Finding:
    get_score = partial(run.get_score, "consistency", "model")
    kappa = get_score("kappa")
    partner_finding = Finding(
        "" if kappa.value is None else f"Partner kappa is {format_decimal(kappa)}.",
        "The paper's inconsistency",
        {
            "solver": get_score("inconsistency"),
            "independent errors": get_score("inconsistency_chance"),
        },
    )
    if headline.leads_with_all_pairs(run):
        details = ConsistencyDetails.from_run(run)
        partner_pairs = format_count(details.partner_pair_count, "pair")
        note = f"The paper's method has {partner_pairs}. {partner_finding}"
        return Finding(
            f"All-pairs kappa is {format_decimal(get_score('kappa_all'))}, over "
            f"{format_count(details.all_pair_count, 'pair')} of alike problems.",
            "The fraction of pairs with exactly one problem solved",
            {
                "alike problems": get_score("disagreement_within"),
                "unlike problems (chance)": get_score("disagreement_between"),
            },
            note if details.partner_pair_count else "",
        )
    within, across = (
        run.get_score("disagreement", "model", kind)
        for kind in ("same_archetype", "other_archetype")
    )
    if across.value is None:
        return partner_finding
    return partner_finding._replace(
        note="Disagreement can point another way, as it counts every pair within an archetype: it "
        f"is {format_percent(within)} there, and {format_percent(across)} across archetypes."
    )


def _build_recall_finding(run: Run, experiment: str, method: str) -> Finding:
    """Report the recall over all splits, beside the baseline that has a paired difference."""
    recalls = run.get_scores_by_method(experiment, f"recall_at_{run.cutoff}", over_splits=True)
    differences = run.get_scores_by_method(f"{method}_minus", "recall", over_splits=True)
    metric = f"Recall@{run.cutoff}"
    if (split_count := recalls["chance"].splits) > 1:
        metric += f" over {split_count} splits"
    scores = _select_scores(recalls, method, *differences, "frequency", "chance")
    return Finding(_describe_differences(f"The {get_label(method)}", differences), metric, scores)


def _build_story_finding(run: Run) -> Finding:
    scores = run.get_scores_by_method("story", "mathematics_nearer")
    scores = _select_scores(scores, "model", best_of=LEXICAL)
    sides = "the mathematics", "the story", "neither clearly"
    side = describe_direction(scores.get("model", Score()), *sides, null=CHANCE)
    name = run.manifest.other_embedder or run.label
    return Finding(
        f"Of a problem's story and its mathematics, the embedding of {name} follows {side}.",
        "The fraction of cases in which the same mathematics is nearer than the same story",
        {**scores, **_CHANCE_BASELINE},
    )


def _build_few_shot_finding(run: Run) -> Finding:
    accuracies = run.get_scores_by_method("examples", "accuracy")
    differences = {
        arm: run.get_score("examples", "probe", f"minus_{arm}") for arm in ("bm25", "word_probe")
    }
    return Finding(
        _describe_differences("The probe's arm", differences),
        "Accuracy by example selector",
        {get_arm_label(arm): score for arm, score in accuracies.items()},
    )


def _build_triplet_finding(run: Run, experiment: str, metric: str) -> Finding:
    """Report the accuracy on triplets, with a warning if asking fails its positive control."""
    scores = run.get_scores_by_method(experiment, metric)
    scores = _select_scores(scores, "model", "probe", "asked", "asked_easy", best_of=SHORTCUTS)
    warning = ""
    if "asked" in scores and (scores.get("asked_easy", Score()).low or 0) <= CHANCE:
        warning = "The model is not shown to understand the question, so asking it tells nothing."
    labelled_scores = {
        f"{get_label(method)} ({format_count(score.asked, 'triplet')})": score
        for method, score in scores.items()
    }
    return Finding(
        warning, "The fraction of correct choices", {**labelled_scores, **_CHANCE_BASELINE}
    )


# By the name of the result. A user's book opens with the first of these that the run has. An entry
# is optional: an experiment without one is reported only in its chapter.
FINDING_BUILDERS: dict[str, Callable[[Run], Finding]] = {
    "story": _build_story_finding,
    "retrieval": partial(_build_recall_finding, experiment="retrieval", method="model"),
    "structure": partial(_build_recall_finding, experiment="text_only", method="probe"),
    "minimal_pairs": partial(
        _build_triplet_finding, experiment="minimal_pairs", metric=MEAN_CONTRAST
    ),
    "solving": _build_solving_finding,
    "consistency": _build_consistency_finding,
    "examples": _build_few_shot_finding,
    "recognition": partial(_build_triplet_finding, experiment="recognition", metric="accuracy"),
}


def build_findings(run: Run) -> dict[str, Finding]:
    """Build the finding of each of the run's results that has one, by the result's name."""
    return {name: build(run) for name, build in FINDING_BUILDERS.items() if name in run.results}


def format_finding(run: Run, name: str) -> str:
    """Return the finding of the result `name` as text, or "" if the run lacks that result."""
    has_finding = name in run.results and name in FINDING_BUILDERS
    return str(FINDING_BUILDERS[name](run)) if has_finding else ""
