"""The accuracy and the kappa that a run's reports lead with, and the notes that qualify them."""

from dataclasses import dataclass, replace

from mathsim_utils.evaluate.results import Score
from mathsim_utils.report.formatting import format_count, format_decimal, format_percent
from mathsim_utils.runs.details import ConsistencyDetails, DatasetDetails, SolvingDetails
from mathsim_utils.runs.run import Run

# The fraction of a dataset that a run must have attempted for `accuracy_all` to lead. It is below
# 1 because real logs lack a few problems. Those are counted beside the score.
MIN_COVERAGE = 0.95
ALL_PAIRS_KAPPA, PARTNER_KAPPA = "All-pairs kappa", "Partner kappa"
INCONSISTENCY, INCONSISTENCY_CHANCE = "Inconsistency", "if independent"


@dataclass(frozen=True)
class Accuracy:
    """A run's accuracy on one set of problems, with the baseline of a constant guess."""

    metric: str  # "accuracy_all" for the whole dataset, "accuracy" for the test split
    score: Score
    guess: str | None
    guess_score: Score
    minus_guess: Score
    unparsable_gold_count: int

    @property
    def scope(self) -> str:
        """The problems, as "all 1,319 problems" or "test split of 375"."""
        if self.metric == "accuracy_all":
            return f"all {format_count(self.score.asked, 'problem')}"
        return f"test split of {self.score.asked:,}"

    @property
    def phrase(self) -> str:
        """The `scope` as it stands in a sentence."""
        return self.scope if self.metric == "accuracy_all" else f"the {self.scope}"


def get_accuracies(run: Run) -> list[Accuracy]:
    """Return the accuracies to report, the leading one first; none for a run without solving.

    The whole dataset leads if the run covers it, because published accuracies use every problem
    and the KB takes the hardest ones out of the test split. A test split that is the whole dataset
    is reported once.
    """
    if "solving" not in run.results:
        return []
    details = SolvingDetails.from_run(run)
    test = Accuracy(
        "accuracy",
        run.get_score("solving", "model", "accuracy"),
        details.constant_guess,
        run.get_score("solving", "constant_guess", "accuracy"),
        run.get_score("solving", "model", "minus_guess"),
        details.unparsable_gold_count,
    )
    problem_count = details.problem_count or DatasetDetails.from_run(run).problem_count
    if not problem_count or run.manifest.sample_of:
        return [test]
    if test.score.asked == problem_count:
        return [replace(test, metric="accuracy_all")]
    score = run.get_score("solving", "model", "accuracy_all")
    # Results of format 4 and earlier leave unparsable golds out of `asked`.
    attempted_count = max(score.asked, score.graded + details.unparsable_gold_count_all)
    if score.value is None or attempted_count < MIN_COVERAGE * problem_count:
        return [test]
    full = Accuracy(
        "accuracy_all",
        score._replace(asked=problem_count),
        details.constant_guess_all,
        run.get_score("solving", "constant_guess", "accuracy_all")._replace(asked=problem_count),
        run.get_score("solving", "model", "minus_guess_all"),
        details.unparsable_gold_count_all,
    )
    return [full, test]


def get_accuracy(run: Run, metric: str) -> Accuracy | None:
    """Return the one of `get_accuracies` that has this `metric`, if the run reports it."""
    return next((accuracy for accuracy in get_accuracies(run) if accuracy.metric == metric), None)


def get_solving_scores(run: Run) -> dict[str, Score]:
    """Return each accuracy followed by its baseline and variations, under row titles.

    The title of a row that qualifies the accuracy above it starts with two spaces.
    """
    accuracies, details = get_accuracies(run), SolvingDetails.from_run(run)
    rows = {}
    for accuracy in accuracies:
        rows[f"Accuracy, {accuracy.scope}"] = accuracy.score
        suffix = ", test split" if accuracy is not accuracies[0] else ""
        rows[f"  always {accuracy.guess}{suffix}"] = accuracy.guess_score
    if (count := details.sample_count) > 1:
        rows[f"  pass@{count}"] = run.get_score("solving", "model", "pass_at_n")
        rows[f"  majority of {count}"] = run.get_score("solving", "model", "majority")
    rows["  with forced answers"] = run.get_score("solving", "model", "accuracy_forced")
    if len(accuracies) == 1 and details.graded_count_all > details.graded_count:
        title = f"Accuracy, the {details.graded_count_all:,} graded problems of any role"
        rows[title] = run.get_score("solving", "model", "accuracy_all")
    return {title: score for title, score in rows.items() if score.value is not None}


def leads_with_all_pairs(run: Run) -> bool:
    """Return whether `kappa_all` is defined and rests on more pairs than the paper's kappa."""
    details = ConsistencyDetails.from_run(run)
    is_defined = run.get_score("consistency", "model", "kappa_all").value is not None
    return is_defined and details.all_pair_count > details.partner_pair_count


def format_pair_cells(run: Run, experiment: str, method: str) -> dict[str, str]:
    """Format kappa, inconsistency and its chance level for one kind of pair, by column title."""
    return {
        "Kappa": format_decimal(run.get_score(experiment, method, "kappa")),
        INCONSISTENCY: format_percent(run.get_score(experiment, method, "inconsistency")),
        INCONSISTENCY_CHANCE: format_percent(
            run.get_score(experiment, method, "inconsistency_chance")
        ),
    }


def format_consistency_cells(run: Run) -> dict[str, str]:
    """Format the all-pairs kappa where it leads, and then the paper's statistics, by title."""
    cells = format_pair_cells(run, "consistency", "model")
    kappa_all = run.get_score("consistency", "model", "kappa_all")
    return {
        ALL_PAIRS_KAPPA: format_decimal(kappa_all if leads_with_all_pairs(run) else Score()),
        PARTNER_KAPPA: cells.pop("Kappa"),
        **cells,
    }


def describe_unparsable_golds(run: Run) -> str:
    """Say how many problems the accuracies leave out for their gold answer; "" if none."""
    details = SolvingDetails.from_run(run)
    if not (count := details.unparsable_gold_count_all or details.unparsable_gold_count):
        return ""
    text = f"The gold answer of {format_count(count, 'problem')} cannot be parsed"
    if [accuracy.metric for accuracy in get_accuracies(run)] != ["accuracy_all"]:
        text += f" ({details.unparsable_gold_count:,} in the test split)"
    return f"{text}, so {'it is' if count == 1 else 'they are'} not graded."


def describe_verdict_source(run: Run) -> str:
    """Say that the verdicts come from a log, and how often our grader agrees; otherwise ""."""
    details = SolvingDetails.from_run(run)
    if details.verdict_source != "log":
        return ""
    sentences = ["The verdicts are the log's own, and not our grader's."]
    if count := details.empty_verdict_count:
        sentences.append(f"It has {format_count(count, 'empty verdict')}, which no score counts.")
    agreement = run.get_score("solving", "model", "grader_agreement")
    disagreements = run.get_table("grader_disagreements")
    if agreement.value is not None:
        sentences.append(f"Our grader agrees on {format_percent(agreement)} of the replies.")
    if disagreements is not None and len(disagreements):
        sentences.append(f"It disagrees on {len(disagreements):,}.")
    return " ".join(sentences)
