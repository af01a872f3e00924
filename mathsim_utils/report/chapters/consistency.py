"""The consistency chapter: kappa, disagreement and weak archetypes."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from mathsim_utils.data.statistics import format_archetype
from mathsim_utils.evaluate.consistency.disagreement import MIN_PROBLEMS
from mathsim_utils.evaluate.solving.attempts import Attempt
from mathsim_utils.report import headline
from mathsim_utils.report.chapters.solving import build_attempt_card
from mathsim_utils.report.display import (
    omit_section,
    show_cards,
    show_figure,
    show_paragraph,
    show_table,
    stop_notebook_if,
)
from mathsim_utils.report.formatting import (
    format_count,
    format_decimal,
    format_percent,
    format_points,
)
from mathsim_utils.report.plots.figures import plot_estimates
from mathsim_utils.report.tables import PAIR_KINDS, build_display_table
from mathsim_utils.runs.details import ConsistencyDetails
from mathsim_utils.runs.run import Run

_PAIR_DEFINITIONS = {
    "other_archetype": "Pairs across archetypes show what to expect if the archetype does not matter.",
    "same_steps": "Problems of one archetype have the same number of steps, and so may be equally "
    "hard; pairs from other archetypes with as many steps control for that. A step is one "
    "operation of a problem's formal solution.",
    "same_problem": "Two samples of one problem show how much is sampling noise.",
}


def show_all_pairs_kappa(run: Run) -> None:
    """Display `kappa_all`, and the two disagreement rates that it is computed from."""
    stop_notebook_if(run.skipped_phases.get("consistency"))
    if not headline.leads_with_all_pairs(run):
        omit_section("the all-pairs kappa is undefined, or has no more pairs than the paper's")
        return
    get_score = partial(run.get_score, "consistency", "model")
    rows = {
        headline.ALL_PAIRS_KAPPA: format_decimal(get_score("kappa_all")),
        "Disagreement of alike problems": format_percent(get_score("disagreement_within")),
        "Disagreement of unlike problems (chance)": format_percent(
            get_score("disagreement_between")
        ),
    }
    pairs = format_count(ConsistencyDetails.from_run(run).all_pair_count, "pair")
    grouping = "have one archetype" if run.manifest.n_kb else "are variants of each other"
    show_table(
        {title: {"Estimate": text} for title, text in rows.items()},
        f"Consistency over {pairs} of alike problems, which here {grouping}.",
    )


def show_pair_counts(run: Run) -> None:
    """Display the 2x2 table of the verdicts on each test problem and its partner."""
    stop_notebook_if(run.skipped_phases.get("consistency"))
    pairs, names = run.results["consistency"].tables["pairs"], {True: "solved", False: "not solved"}
    if pairs.empty:
        omit_section("no test problem has a partner or an original")
        return
    counts = pd.crosstab(pairs["solved"], pairs["partner_solved"])
    counts = counts.reindex(index=names, columns=names, fill_value=0)
    counts = counts.rename(index=names, columns=names)
    show_table(
        counts.rename(index="test problem {}".format, columns="partner {}".format),
        "Pairs of a test problem and its partner, by which of the two is solved.",
    )


def show_variant_consistency(run: Run) -> None:
    """Display the consistency of each kind of variant with its originals."""
    if not (scores := run.get_scores_by_method("variant_pairs", "inconsistency")):
        omit_section("no variant is graded together with its original")
        return
    rows = {
        f"{kind} ({score.graded:,})": headline.format_pair_cells(run, "variant_pairs", kind)
        for kind, score in scores.items()
    }
    caption = (
        "The dataset's variants whose originals are graded too, with the number of such pairs."
    )
    show_table(build_display_table(rows), caption)


def show_disagreement(run: Run) -> None:
    """Display the disagreement of each kind of pair that the run has, and define those kinds."""
    scores = {kind: run.get_score("disagreement", "model", kind) for kind in PAIR_KINDS}
    scores = {kind: score for kind, score in scores.items() if score.value is not None}
    if len(scores) < 2:
        omit_section("the graded problems have fewer than two archetypes")
        return
    show_paragraph(*(text for kind, text in _PAIR_DEFINITIONS.items() if kind in scores))
    figure = plot_estimates(
        "How often do two replies disagree?", {"": scores}, "exactly one is right"
    )
    caption = (
        "How often exactly one of two replies is right, by what their problems have in common, for "
        f"the {scores['same_archetype'].graded:,} graded problems that share their archetype."
    )
    show_figure(figure, caption, run, "disagreement")
    rows = {kind: {"Disagreement": format_percent(score)} for kind, score in scores.items()}
    for kind in scores.keys() - {"same_archetype"}:
        difference = run.get_score("disagreement", "model", f"minus_{kind}")
        rows[kind]["The same archetype minus this, in points"] = format_points(difference)
    show_table(rows, "Disagreement, with paired differences.")


def show_weak_archetypes(run: Run) -> None:
    """Display the archetypes whose accuracy is significantly below the run's."""
    archetypes = run.get_table("archetypes")
    if archetypes is None or archetypes["p_value"].isna().all():
        omit_section(f"no archetype has {MIN_PROBLEMS} graded problems")
        return
    tested_count, weak = archetypes["p_value"].notna().sum(), archetypes[archetypes["is_weak"]]
    show_paragraph(
        f"The test finds {len(weak)} of {format_count(tested_count, 'archetype')} to be weak."
    )
    if len(weak):
        columns = {
            "Problems": weak["problems"],
            "Solved": weak["accuracy"].map("{:.1%}".format),
            "Corrected p-value": weak["q_value"].map("{:.2g}".format),
        }
        show_table(pd.DataFrame(columns).set_axis(weak["archetype"]), "The weak archetypes.")


def show_inconsistent_pairs(run: Run, attempts: Sequence[Attempt], count: int = 2) -> None:
    """Display the replies to the first `count` pairs in which exactly one problem is solved."""
    attempts_by_key = {(attempt.problem.id, attempt.sample): attempt for attempt in attempts}
    pairs = run.results["consistency"].tables["pairs"]
    if not pairs.empty:  # an empty stored table has no columns
        pairs = pairs[pairs["solved"] != pairs["partner_solved"]].drop_duplicates("partner")[:count]
    if pairs.empty or not any(attempt.reply.text for attempt in attempts):
        omit_section("no pair with reply texts has exactly one problem solved")
        return
    for pair in pairs.to_dict("records"):
        sample = pair.get("sample", 0)
        first, second = (attempts_by_key[pair[column], sample] for column in ("id", "partner"))
        if first.problem.is_labelled:
            show_paragraph(f"Archetype: {format_archetype(first.problem)}")
        show_cards([build_attempt_card(first), build_attempt_card(second)])


def show_paraphrase_consistency(run: Run) -> None:
    """Display the inconsistency where only the story differs, and where only the numbers do."""
    if not (scores := run.get_scores_by_method("paraphrases", "inconsistency")):
        omit_section("no test problem has a graded paraphrase")
        return
    series = {
        "observed": scores,
        "if independent": run.get_scores_by_method("paraphrases", "inconsistency_chance"),
    }
    problems = format_count(scores["another_story"].asked, "test problem")
    caption = f"Inconsistency where only the story or only the numbers differ, for {problems}."
    figure = plot_estimates("Which change upsets the model more?", series, "inconsistency")
    show_figure(figure, caption, run, "retellings")
    rows = {change: headline.format_pair_cells(run, "paraphrases", change) for change in scores}
    show_table(build_display_table(rows), caption)
