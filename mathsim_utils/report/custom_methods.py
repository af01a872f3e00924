"""Tables that put a user's custom methods beside the default ones."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import pandas as pd

from mathsim_utils.data.triplets import MEAN_CONTRAST
from mathsim_utils.evaluate.results import Result, Score
from mathsim_utils.report.formatting import format_count, format_percent
from mathsim_utils.report.labels import get_label
from mathsim_utils.runs.method_definitions import parse_method_definition
from mathsim_utils.runs.run import Run


def _select_leading_score(result: Result, method: str, cutoff: int) -> Score | None:
    """Select the method's leading recall, or else its first metric, over the most splits."""
    scores = [score for score in result.defined_scores if score.method == method]
    if not scores:
        return None
    preferred = [
        score for score in scores if score.metric in (f"recall_at_{cutoff}", MEAN_CONTRAST)
    ]
    first = (preferred or scores)[0]
    scores = [s for s in scores if (s.experiment, s.metric) == (first.experiment, first.metric)]
    return max(scores, key=lambda score: score.splits)


def _format_row(score: Score, definition: str) -> dict[str, str]:
    settings = parse_method_definition(definition)
    title = score.metric.replace("recall_at_", "recall@").replace("_", " ").capitalize()
    sample_size = format_count(score.asked, "problem")
    if score.splits > 1:
        sample_size += f", {score.splits} splits"
    return {
        "Layers": settings.layers,
        "Pooling": settings.pooling,
        "Estimator": settings.estimator,
        title: format_percent(score),
        "Measured on": sample_size,
    }


def _build_table(run: Run, default: Result | None, customs: Sequence[Result]) -> pd.DataFrame:
    """Tabulate each changed method under its default, and then the other default methods."""
    definitions = default.methods if default else {}
    versions: dict[str, dict[str, Result]] = defaultdict(dict)
    for number, custom in enumerate(customs, 1):
        changed = [name for name, text in custom.methods.items() if text != definitions.get(name)]
        for method in changed or custom.methods:  # without a changed method, the split differs
            versions[method][f"custom result {number}"] = custom
    if default:
        for method in definitions:
            versions[method] = {"default": default} | versions[method]
    rows = {
        f"{get_label(method)} ({version})": _format_row(score, result.methods[method])
        for method, results in versions.items()
        for version, result in results.items()
        if (score := _select_leading_score(result, method, run.cutoff))
    }
    table = pd.DataFrame(list(rows.values()), index=list(rows)).fillna("")
    return table.loc[:, (table != "").any()]


def build_custom_method_tables(run: Run, names: Collection[str] = ()) -> dict[str, pd.DataFrame]:
    """Build a table for each experiment that has a custom result, by the table's caption.

    `names` limits the experiments. A custom result with other settings than the default result,
    such as an earlier grader, is not comparable and is left out.
    """
    customs = defaultdict(list)
    for result in run.results_by_id.values():
        default = run.current.get(result.name)
        is_comparable = not default or default.skipped or default.settings == result.settings
        if result.is_custom and is_comparable and (not names or result.name in names):
            customs[result.name].append(result)
    tables = {}
    for name, results in customs.items():
        table = _build_table(run, run.current.get(name), results)
        caption = f"Custom methods in the experiment {name.replace('_', ' ')}."
        if "Layers" in table:
            caption += " A layer with a decimal point is a fraction of the model's depth."
        if not table.empty:
            tables[caption] = table
    return tables
