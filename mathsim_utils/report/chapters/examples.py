"""The few-shot chapter: accuracy by example selector."""

from mathsim_utils.evaluate.few_shot.arms import REFERENCE_ARMS
from mathsim_utils.report.display import omit_section, show_figure, show_table, stop_notebook_if
from mathsim_utils.report.formatting import format_count, format_percent, format_points
from mathsim_utils.report.labels import get_arm_label, get_label
from mathsim_utils.report.plots.figures import plot_estimates
from mathsim_utils.report.tables import build_display_table
from mathsim_utils.runs.details import FewShotDetails
from mathsim_utils.runs.run import Run

_CONTROL_LABELS = {
    "copying_answer": "Solved by copying the best example's answer",
    "copying_program": "Solved by running its program",
    "same_archetype": "It has the archetype",
    "accuracy_if_same": "Solved if it has",
    "accuracy_if_other": "Solved if it has not",
    "invalid_program": "Replies with no valid program",
}


def show_accuracy(run: Run) -> None:
    """Display the accuracy of each arm, and its paired differences from the reference arms."""
    stop_notebook_if(run.skipped_phases.get("examples"))
    details = FewShotDetails.from_run(run)
    caption = (
        f"Accuracy on {format_count(details.graded_count or 0, 'test problem')} after "
        f"{format_count(details.example_count, 'example')}, by example selector."
    )
    if details.uses_programs:
        caption += " The model writes a program, so each accuracy is its and ProbLog's together."
    accuracies = run.get_scores_by_method("examples", "accuracy")
    accuracies = {get_arm_label(arm): score for arm, score in accuracies.items()}
    figure = plot_estimates("Does the example selector matter?", {"": accuracies}, "accuracy")
    show_figure(figure, caption, run, "examples")
    rows = {arm: {"Accuracy": format_percent(score)} for arm, score in accuracies.items()}
    for reference in REFERENCE_ARMS:
        for arm, difference in run.get_scores_by_method("examples", f"minus_{reference}").items():
            text = "" if arm == reference else format_points(difference)
            rows[get_arm_label(arm)][f"minus {get_label(reference)}"] = text
    show_table(rows, f"{caption} The paired differences are in points.")


def show_controls(run: Run) -> None:
    """Display each arm's controls, such as the accuracy of copying its best example."""
    rows = {
        get_arm_label(arm): {
            title: format_percent(run.get_score("examples", arm, key))
            for key, title in _CONTROL_LABELS.items()
        }
        for arm in run.get_scores_by_method("examples", "copying_answer")
    }
    if not rows:
        omit_section("no arm has examples")
        return
    show_table(build_display_table(rows), "Controls, by example selector.")
