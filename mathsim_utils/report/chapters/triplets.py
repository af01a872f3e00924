"""The chapters on triplets: minimal pairs, and recognition by asking."""

from mathsim_utils.data.triplets import MEAN_CONTRAST, Triplet
from mathsim_utils.evaluate.retrieval.triplet_scoring import CHANCE
from mathsim_utils.report.display import show_cards, show_figure, show_table
from mathsim_utils.report.formatting import format_count
from mathsim_utils.report.plots.figures import plot_estimates
from mathsim_utils.report.tables import build_minimal_pair_table
from mathsim_utils.runs.details import RecognitionDetails
from mathsim_utils.runs.run import Run


def show_triplet(triplet: Triplet) -> None:
    """Display the anchor, the positive and the negative side by side."""
    problems = {
        "The anchor": triplet.anchor,
        "The same mathematics": triplet.positive,
        "Other mathematics": triplet.negative,
    }
    show_cards([(heading, problem.text) for heading, problem in problems.items()])


def show_accuracy(run: Run, experiment: str = "recognition", metric: str = "accuracy") -> None:
    """Plot how often each method chooses the positive."""
    scores = run.get_scores_by_method(experiment, metric)
    count = format_count(max((score.asked for score in scores.values()), default=0), "triplet")
    question, axis = "Who chooses the same mathematics?", "triplets right"
    figure = plot_estimates(question, {"": scores}, axis, {"chance": CHANCE})
    caption = f"How often each method chooses the same mathematics, in up to {count}."
    show_figure(figure, caption, run, experiment)


def show_minimal_pairs(run: Run) -> None:
    """Display each method's mean accuracy over the contrasts, and its accuracy on each."""
    show_accuracy(run, "minimal_pairs", MEAN_CONTRAST)
    show_table(
        build_minimal_pair_table(run), "The same by contrast, which is named POSITIVE vs NEGATIVE."
    )


def show_position_bias(run: Run) -> None:
    """Display how the model's choice depends on the order of the two candidates."""
    scores = {
        f"Right if the partner is problem {letter}": run.get_score(
            "by_position", letter, "accuracy"
        )
        for letter in "AB"
    }
    scores["Prefers problem A"] = run.get_score("recognition", "asked", "chose_first")
    rows = {name: {"Fraction": score, "Triplets": score.graded} for name, score in scores.items()}
    rows["Makes no choice"] = {"Triplets": RecognitionDetails.from_run(run).unanswered_count}
    show_table(rows, "How the model answers in a single order.")
