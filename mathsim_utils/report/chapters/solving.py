"""The solving chapter: accuracy, its breakdowns, and example replies."""

from collections.abc import Sequence

from mathsim_utils.evaluate.solving.accuracy import select_test_attempts
from mathsim_utils.evaluate.solving.attempts import Attempt
from mathsim_utils.evaluate.solving.breakdowns import estimate_accuracy_by_tolerance
from mathsim_utils.report import headline
from mathsim_utils.report.breakdowns import append_counts, get_column_breakdowns
from mathsim_utils.report.display import (
    omit_section,
    show_cards,
    show_figure,
    show_paragraph,
    show_table,
)
from mathsim_utils.report.formatting import format_count
from mathsim_utils.report.formulas import delimit_answer
from mathsim_utils.report.labels import get_part_label
from mathsim_utils.report.plots.figures import plot_curves, plot_estimates
from mathsim_utils.report.tables import build_display_table, format_variant_rows
from mathsim_utils.runs.details import SolvingDetails, VariantDetails
from mathsim_utils.runs.run import Run

MAX_DISAGREEMENT_ROWS = 20
_GRADING_RULES = (
    "A reply's final answer is its last box, or else its last explicit answer statement, or else "
    "the value that its concluding sentence asserts. It is right if it equals the gold, or is a "
    "decimal that rounds the gold to two or more significant digits. A gold that is not a number is "
    "compared symbolically. A hedge between values is wrong."
)
_OUTCOME_DEFINITIONS = (
    "A reply can fail without being wrong. It is cut off if it reached the token limit, or fell "
    "into a loop, before giving an answer. It has no answer if it ended by itself without one. Both "
    "count against accuracy. A reply from a file with no finish reason is cut off only if it ends "
    "in a loop. A problem that is too long for the model, or whose request failed, is not graded."
)


def build_attempt_card(attempt: Attempt) -> tuple[str, ...]:
    """Build a card of the problem, the gold answer and the reply, as far as the attempt has them."""
    problem, reply, answers = attempt.problem, attempt.reply.text.strip(), []
    if problem.answer:
        answers.append(f"Gold: {delimit_answer(problem.answer)}.")
    if attempt.grade and attempt.reply.verdict is None:
        answers.append(
            f"Read from the reply: {delimit_answer(attempt.grade.extracted or 'nothing')}."
        )
    return (
        f"{problem.id}: {attempt.outcome}",
        problem.text and f"{problem.text}\n\n",
        " ".join(answers) + "\n\n" if answers else "",
        f"Reply: {reply}",
    )


def show_accuracy(run: Run) -> None:
    """Say how the replies are graded, and display the accuracies with their baselines."""
    verdict_source = headline.describe_verdict_source(run)
    has_guess = any(a.guess_score.value is not None for a in headline.get_accuracies(run))
    show_paragraph(
        verdict_source or _GRADING_RULES,
        "The baseline always gives the commonest gold answer." if has_guess else "",
    )
    _show_accuracy_table(run)


def _show_accuracy_table(run: Run) -> None:
    sentences = ["Accuracy.", headline.describe_unparsable_golds(run)]
    if (temperature := run.manifest.temperature) is not None:
        sampled = f"Replies are sampled at temperature {temperature:g}."
        sentences.append(sampled if temperature else "Decoding is greedy.")
    scores = headline.get_solving_scores(run)
    rows = {title.strip(): {"Solved": score} for title, score in scores.items()}
    show_table(rows, " ".join(filter(None, sentences)))


def _show_grader_disagreements(run: Run) -> None:
    disagreements = run.get_table("grader_disagreements")
    if disagreements is None or disagreements.empty:
        return
    titles = {
        "id": "Problem",
        "log_verdict": "The log",
        "outcome": "Our grader",
        "gold": "Gold",
        "extracted": "Read from the reply",
    }
    rows = disagreements.filter(titles)[:MAX_DISAGREEMENT_ROWS]
    answers = rows[["gold", "extracted"]].fillna("").astype(str).map(delimit_answer)
    rows = rows.assign(**answers).rename(columns=titles)
    caption = (
        f"Our grader disagrees with the log on {format_count(len(disagreements), 'reply', 'replies')}"
        f", of which this table has {len(rows)}. The run's grader_disagreements.jsonl lists all."
    )
    show_table(rows, caption, index=False)


def show_replies(run: Run, attempts: Sequence[Attempt]) -> None:
    """Display the count of each outcome on the test problems, and its first reply."""
    if not any(attempt.reply.text for attempt in attempts):
        omit_section("the log has no reply texts")
        return
    details = SolvingDetails.from_run(run)
    if details.verdict_source == "grader":
        show_paragraph(_OUTCOME_DEFINITIONS)
    rows = {
        outcome: {"Replies": count} for outcome, count in details.outcome_counts.items() if count
    }
    show_table(rows, "The outcomes of the replies to the test problems.")
    first_attempts = {
        str(attempt.outcome): attempt
        for attempt in reversed(select_test_attempts(attempts))
        if attempt.is_correct is not None
    }
    cards = [build_attempt_card(first_attempts[outcome]) for outcome in sorted(first_attempts)]
    for start in range(0, len(cards), 2):
        show_cards(cards[start : start + 2])
    _show_grader_disagreements(run)


def show_variant_accuracy(run: Run) -> None:
    """Display the accuracy on each kind of variant, and its spread over sets of instances."""
    if "variants" not in run.results:
        omit_section("the dataset has no variants")
        return
    caption = f"Accuracy by kind of variant. {headline.describe_unparsable_golds(run)}"
    show_table(build_display_table(format_variant_rows(run)), caption.strip())
    if sets := VariantDetails.from_run(run).instance_sets:
        spread = {
            "Lowest": sets.minimum,
            "Highest": sets.maximum,
            "Standard deviation": sets.standard_deviation,
        }
        rows = {name: {"Accuracy": f"{value:.1%}"} for name, value in spread.items()}
        show_table(rows, f"Accuracy over the {sets.set_count} sets of instances.")


def show_forced_accuracy(run: Run) -> None:
    """Display the accuracies again, now with the one after forced answers."""
    if "forced" not in run.results:
        omit_section("force_answer is not set")
        return
    _show_accuracy_table(run)


def show_accuracy_by_label(run: Run) -> None:
    """Display the accuracy by label and by each `--group-by` column, over all graded problems."""
    by_label = {
        name: append_counts(run.get_scores_by_method("accuracy_by_label", metric))
        for name, metric in (("solver", "accuracy"), ("constant_guess", "constant_guess"))
    }
    has_labels, by_column = len(by_label["solver"]) > 1, get_column_breakdowns(run)
    if not has_labels and not by_column:
        omit_section("the graded problems have fewer than two labels, and group_by is not set")
        return
    note = headline.describe_unparsable_golds(run)
    if has_labels:
        series = {name: scores for name, scores in by_label.items() if scores}
        figure = plot_estimates("Which problems can the model handle?", series, "accuracy")
        caption = f"Accuracy by {get_part_label(run.manifest.label_kind)}, the commonest first"
        if "constant_guess" in series:
            caption += (
                f", beside always answering {SolvingDetails.from_run(run).constant_guess_all}"
            )
        show_figure(figure, f"{caption}. {note}".strip(), run, "accuracy-by-predicate")
    for column, breakdown in by_column.items():
        rows = {value: {"Accuracy": score} for value, score in append_counts(breakdown).items()}
        show_table(rows, f"Accuracy by {column}. {note}".strip())


def show_accuracy_by_tolerance(run: Run, attempts: Sequence[Attempt]) -> None:
    """Plot the accuracy on the test problems as the grader's tolerance grows."""
    if SolvingDetails.from_run(run).verdict_source == "log":
        omit_section("the verdicts are the log's own")
        return
    grades = run.results["solving"].tables["grades"]
    curves = {"": estimate_accuracy_by_tolerance(select_test_attempts(attempts), grades)}
    axis_labels = "relative tolerance", "accuracy"
    figure = plot_curves("Does accuracy depend on the tolerance?", curves, axis_labels, log=True)
    caption = "Accuracy on the test split, as the grader accepts answers further from the gold."
    show_figure(figure, caption, run, "accuracy-by-tolerance")
