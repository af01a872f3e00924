"""The dataset chapter: the problems, their archetypes and the split."""

from mathsim_utils.core.problems import Dataset, Problem
from mathsim_utils.data.split import Split
from mathsim_utils.data.statistics import (
    compute_co_occurrence,
    count_duplicates,
    format_archetype,
    summarize_split,
)
from mathsim_utils.grading.grader import is_gradable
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
from mathsim_utils.report.plots.figures import plot_archetype_sizes, plot_co_occurrence
from mathsim_utils.runs.run import Run
from mathsim_utils.symbolic.audit import audit_answers

_ARCHETYPE_DEFINITIONS = {
    "programs": "Each problem carries a formal program, and its archetype is the set of "
    "predicates that the program uses.",
    "equations": "A problem's archetype is its arithmetic expression with the numbers masked. A "
    "sum there may also subtract, and a product may also divide. An expression that is read from a "
    "worked solution lacks the steps that the solution leaves unannotated, so such labels are noisy.",
    "classes": "A problem's archetype is its class label.",
}


def _show_first_problem(problem: Problem) -> None:
    lines = [f"{problem.text}\n"]
    if problem.answer:
        lines.append(f"Answer: {delimit_answer(problem.answer)}")
    if problem.is_labelled:
        lines.append(f"Archetype: {format_archetype(problem)}")
    cards = {f"Problem {problem.id}": "\n".join(lines), "Its program": problem.program}
    show_cards([(heading, text) for heading, text in cards.items() if text])


def show_problems(split: Split) -> None:
    """Display the first test problem, and counts of unusable and duplicated problems."""
    dataset = split.dataset
    caption = f"The problems of {dataset.name}"
    counts: dict[str, float] = {
        "Usable": len(dataset.problems),
        "Skipped as unusable": len(dataset.skipped),
        "With a gold answer that cannot be parsed": sum(
            bool(problem.answer) and not is_gradable(problem.answer) for problem in dataset.problems
        ),
        "Without an archetype": len(dataset.unlabelled),
    }
    if dataset.has_texts:
        show_paragraph(
            "Here is the first test problem. Textbooks borrow from each other and templates repeat "
            "themselves, so we also count copies. A near-duplicate is a text whose TF-IDF cosine "
            "with another is 0.8 or more."
        )
        _show_first_problem(split.queries[0])
        duplicates = count_duplicates(dataset)
        counts["With the same text as another"] = duplicates["same_text"]
        counts["With the text of one that has another archetype"] = duplicates[
            "same_text_other_archetype"
        ]
        caption += f", of which {duplicates['near_share']:.0%} have a near-duplicate"
    else:
        show_paragraph("The dataset identifies its problems by id, without all of their texts.")
    rows = {name: {"Problems": f"{count:,}"} for name, count in counts.items() if count}
    show_table(rows, f"{caption}.")
    if dataset.skipped:
        reasons = {skipped.id: {"Reason": skipped.reason} for skipped in dataset.skipped[:20]}
        show_table(reasons, "The first problems that cannot be used. summary.json lists them all.")


def show_archetype_sizes(run: Run, dataset: Dataset) -> None:
    """Define the dataset's archetypes, and plot their sizes."""
    if not dataset.has_labels:
        omit_section("the dataset has no labels")
        return
    sizes = [len(members) for members in dataset.by_archetype.values()]
    show_paragraph(_ARCHETYPE_DEFINITIONS[str(dataset.label_kind)])
    caption = (
        f"The sizes of {format_count(len(sizes), 'archetype')}, {sizes.count(1) or 'none'} of them "
        "with a single problem. The dotted line is the mean size."
    )
    show_figure(plot_archetype_sizes(sizes), caption, run, "archetype-sizes")


def show_co_occurrence(run: Run, dataset: Dataset) -> None:
    """Plot which components of an archetype occur together."""
    fractions, part = compute_co_occurrence(dataset), get_part_label(dataset.label_kind)
    if (fractions > 0).sum().sum() == len(fractions):
        omit_section("no archetype has more than one part")
        return
    caption = f"Of the problems with a row's {part}, the fraction that have the column's too."
    show_figure(plot_co_occurrence(fractions, part), caption, run, "co-occurrence")


def show_answer_audit(dataset: Dataset) -> None:
    """Display how the stated answers compare with ProbLog's values."""
    if not any(problem.program for problem in dataset.problems):
        omit_section("the problems have no programs")
        return
    audit = audit_answers(dataset.problems)
    verdicts = audit.pop("verdict")
    show_table(verdicts.value_counts().to_frame("Problems"), "Stated answers beside ProbLog's.")
    if len(contradicted := audit[verdicts == "contradicted"]):
        show_table(contradicted.round(9), "The contradicted answers.", index=False)


def show_split(split: Split) -> None:
    """Display the sizes of the test set, the KB and the training pool."""
    if not split.dataset.has_labels:
        omit_section("without labels there is no knowledge base")
        return
    show_table(summarize_split(split), "The parts of the split.")


def show_test_size(split: Split) -> None:
    """Display how many problems are held out."""
    usable = format_count(len(split.dataset.problems), "usable problem")
    show_paragraph(f"Of {usable}, the run holds out {len(split.test):,} to test on.")
