"""Table 1. The page and the three downloads are all written from the same rows."""

from pathlib import Path

import pandas as pd

from mathsim_utils.core.confidence_intervals import Estimate
from mathsim_utils.core.files import save_csv, write_atomically
from mathsim_utils.evaluate.results import Estimated
from mathsim_utils.report.exports import escape_markdown, render_latex_table, render_markdown_table
from mathsim_utils.report.formatting import format_percent
from mathsim_utils.report.labels import get_label
from mathsim_utils.report.tables import EXPORTED_SCORES, build_display_table

from .conditions import describe_conditions, describe_mark, get_conditions
from .paper import PAPER_KB_SIZE, PAPER_SCORES
from .public_models.kappa import compute_chance_disagreement
from .roles import load_role, load_roles, load_solving_runs

Rows = dict[str, dict[str, Estimated]]

# The CSV's columns, which are among the `EXPORTED_SCORES`, and their headings.
COLUMNS = {
    "accuracy": "Accuracy",
    "inconsistency": "Inconsistency",
    "inconsistency_chance": "if independent",
    "recall_at_10": "Recall@10",
    "probe": "with a probe",
}
SOLVING_COLUMNS = ("accuracy", "inconsistency", "inconsistency_chance")
ROW_ROLES = ("solver", "large", "middle", "small", "encoder_decoder")
RETRIEVER_LABEL = "the retriever (trained by us)"


def build_rows() -> Rows:
    """Return the estimates by row and column: the paper's models, ours, and then the baselines."""
    rows: Rows = {}
    for name, quoted in PAPER_SCORES.items():
        accuracy, inconsistency, recall = (percent / 100 for percent in quoted)
        rows[f"{name} (7B, quoted)"] = {
            "accuracy": Estimate(accuracy),
            "inconsistency": Estimate(inconsistency),
            "inconsistency_chance": Estimate(compute_chance_disagreement(accuracy, accuracy)),
            "recall_at_10": Estimate(recall),
        }
    runs = load_roles(*ROW_ROLES, "embedders") | {RETRIEVER_LABEL: load_role("retriever")}
    solving_runs = runs | load_solving_runs()
    for name in runs:
        rows[name] = {
            column: (solving_runs if column in SOLVING_COLUMNS else runs)[name].get_score(
                *EXPORTED_SCORES[column]
            )
            for column in COLUMNS
        }
    solver = load_role("solver")
    rows["baseline: always answering 1/2"] = {
        "accuracy": solver.get_score(*EXPORTED_SCORES["always_half"])
    }
    for method in ("word_presence", "frequency"):
        rows[f"baseline: {get_label(method)}"] = {"recall_at_10": solver.get_recall(method)}
    rows["baseline: chance"] = {"recall_at_10": Estimate(solver.get_recall("chance").value)}
    rows[f"baseline: {get_label('word_probe')}"] = {
        "probe": solver.get_recall("word_probe", "text_only")
    }
    return rows


def format_rows(rows: Rows) -> pd.DataFrame:
    """Format each estimate as a percentage with its interval, and add each solver's conditions."""
    conditions, formatted_rows = get_conditions(load_solving_runs()), {}
    for name, row in rows.items():
        cells = {COLUMNS[column]: format_percent(estimate) for column, estimate in row.items()}
        if solver := conditions.get(name):
            name = solver.mark_label(name)
            cells["Token budget"] = f"{solver.max_new_tokens:,}"
            cells["Cut off"] = f"{solver.cut_off_rate:.0%}"
            cells["Grader"] = f"v{solver.grader_version}"
        formatted_rows[name] = cells
    return build_display_table(formatted_rows)


def build_numeric_table(rows: Rows) -> pd.DataFrame:
    """Return each estimate as a fraction with the bounds of its interval, and then the conditions."""
    table = pd.DataFrame(
        {"model": name}
        | {
            column + suffix: number
            for column in COLUMNS
            for suffix, number in zip(("", "_low", "_high"), row.get(column, ()), strict=False)
        }
        for name, row in rows.items()
    )
    conditions = pd.DataFrame.from_dict(
        {
            name: {
                "max_new_tokens": solver.max_new_tokens,
                "cut_off": solver.cut_off_rate,
                "grader": solver.grader_version,
            }
            for name, solver in get_conditions(load_solving_runs()).items()
        },
        orient="index",
    )
    return table.join(conditions.convert_dtypes(), on="model")


def build_caption(lists_conditions: bool = False) -> str:
    """Return the caption, which with `lists_conditions` ends in every solver's conditions."""
    describe = describe_conditions if lists_conditions else describe_mark
    manifest = load_role("solver").manifest
    return (
        f"Solving and retrieval on the first split of NLP4PLP: {manifest.n_test} test problems, and "
        f"a knowledge base of {manifest.n_kb}. Inconsistency stands beside its chance level, which "
        "is what independent errors would give. Recall@10 is by the default embedding, and then "
        "with a linear probe. Brackets hold 95% intervals, and an empty cell was not measured. The "
        "first three rows are quoted, rounded, from Sam Abraham et al. (2025), whose split and "
        f"knowledge base of {PAPER_KB_SIZE} are not ours; we computed their chance level from the "
        "accuracy p, as 2p(1 - p). The other rows are ours. A reply is cut off if it reaches the "
        "token budget, or loops, before it answers; it then counts as wrong. "
        f"{describe(get_conditions(load_solving_runs()))}"
    ).strip()


def export_table(rows: Rows, directory: Path) -> None:
    """Write the table to `directory` as CSV, Markdown and LaTeX."""
    table = format_rows(rows)
    markdown = f"{render_markdown_table(table)}\n{escape_markdown(build_caption())}\n"
    # A printed page is too narrow for the columns of conditions, so its caption has them.
    latex_caption = build_caption(lists_conditions=True)
    latex = render_latex_table(table[list(COLUMNS.values())], latex_caption, "tab:mathsim")
    save_csv(build_numeric_table(rows).round(10), directory / "table1.csv")
    write_atomically(directory / "table1.md", markdown)
    write_atomically(directory / "table1.tex", latex)
