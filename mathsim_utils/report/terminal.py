"""The report that `mathsim run` prints."""

from collections.abc import Iterator, Sequence

from mathsim_utils.report import headline
from mathsim_utils.report.breakdowns import append_counts, get_breakdowns
from mathsim_utils.report.formatting import format_percent
from mathsim_utils.report.labels import get_arm_label, get_label
from mathsim_utils.report.tables import format_variant_rows
from mathsim_utils.runs.details import SolvingDetails
from mathsim_utils.runs.run import Run

Row = tuple[str, str]  # a title, which may be indented, and a formatted score


def _format_solving_rows(run: Run) -> Iterator[Row]:
    for title, score in headline.get_solving_scores(run).items():
        yield title, format_percent(score)
    for column, breakdown in get_breakdowns(run).items():
        yield f"Accuracy by {column}, over all graded problems", ""
        for value, score in append_counts(breakdown).items():
            yield f"  {value}", format_percent(score)
    for title, text in headline.format_consistency_cells(run).items():
        yield f"  {title}" if title == headline.INCONSISTENCY_CHANCE else title, text
    for kind, cells in format_variant_rows(run).items():
        yield f"Accuracy: {kind}", cells.pop("Accuracy")
        for title, text in (cells | headline.format_pair_cells(run, "variant_pairs", kind)).items():
            yield f"  {kind}: {title}", text


def _format_experiment_rows(run: Run) -> Iterator[Row]:
    """Yield the rows that the experiments declare, each with its count if that is not `n_test`."""
    for template, score in run.select_terminal_scores():
        title = template.format(
            method=get_arm_label(score.method), metric=get_label(score.metric), cutoff=run.cutoff
        )
        has_other_count = score.asked not in (0, run.manifest.n_test)
        count = f" (of {score.asked:,})" if has_other_count and score.asked == score.graded else ""
        yield title, format_percent(score) + count


def _list_notes(run: Run) -> Iterator[str]:
    """Yield the lines below the scores. Those that do not apply are empty."""
    if run.cutoff == 1 and run.get_recall().value is not None:
        yield "In so small a KB, Recall@10 would be 100% for any ranking."
    outcome_counts = SolvingDetails.from_run(run).outcome_counts
    if outcomes := [f"{count} {outcome}" for outcome, count in outcome_counts.items() if count]:
        yield f"Replies to the test problems: {', '.join(outcomes)}"
    yield headline.describe_unparsable_golds(run)
    yield headline.describe_verdict_source(run)
    disagreements = run.get_table("grader_disagreements")
    if disagreements is not None and len(disagreements):
        yield "The disagreements are listed in grader_disagreements.jsonl, in the run's directory."
    for name, reason in run.skipped_phases.items():
        yield f"Skipped {name}: {reason}."
    if run.manifest.sample_of:
        yield f"This is a sample. The full run is: {run.manifest.full_command}"
    yield f"Stored in {run.directory}"


def format_terminal_report(runs: Sequence[Run]) -> str:
    """Format each run as a heading, a column of scores and its notes."""
    lines = []
    for run in runs:
        manifest = run.manifest
        name = f"{manifest.model}@{run.revision}" if run.revision else manifest.model
        lines.append(
            f"\n{name} on {manifest.dataset}: {manifest.n_test} test problems, "
            f"KB of {manifest.n_kb}, seed {manifest.seed}; [95% intervals]"
        )
        rows = [*_format_solving_rows(run), *_format_experiment_rows(run)]
        rows = [(title, text) for title, text in rows if text != "n/a"]
        width = max((len(title) for title, text in rows if text), default=0) + 2
        lines += [f"  {title:<{width}}{text}".rstrip() for title, text in rows]
        lines += [f"  {note}" for note in _list_notes(run) if note]
    return "\n".join(lines)
