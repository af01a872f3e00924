"""The tables of the CSV exports, in which every score is a fraction followed by its bounds."""

import pandas as pd

from mathsim_utils.evaluate.results import Score
from mathsim_utils.evaluate.retrieval.recall import flatten_estimates
from mathsim_utils.report.breakdowns import get_breakdowns
from mathsim_utils.report.tables import EXPORTED_SCORES, Differences
from mathsim_utils.runs import selection
from mathsim_utils.runs.details import FewShotDetails, RecognitionDetails, SolvingDetails
from mathsim_utils.runs.differences import DIFFERENCE_METRICS
from mathsim_utils.runs.run import Run
from mathsim_utils.runs.selection import Runs


def _get_run_metadata(run: Run) -> dict[str, object]:
    """Return the columns that give a run's conditions and the counts behind its scores."""
    manifest, details = run.manifest, SolvingDetails.from_run(run)
    solving = {
        "n_graded": details.graded_count,
        "n_graded_all": details.graded_count_all,
        "n_unparsable_golds": details.unparsable_gold_count,
        "n_unparsable_golds_all": details.unparsable_gold_count_all,
        "samples": details.sample_count,
        "n_all_samples_graded": run.get_score(*EXPORTED_SCORES["pass_at_n"]).graded or None,
        "temperature": manifest.temperature,
        "max_new_tokens": selection.get_max_new_tokens(run),
        "grader": details.grader_version,
        "has_log_verdicts": details.verdict_source == "log",
    }
    return {
        "dataset": manifest.dataset,
        "dataset_digest": manifest.dataset_digest,
        "seed": manifest.seed,
        "n_test": manifest.n_test,
        "n_kb": manifest.n_kb,
        "is_sample": bool(manifest.sample_of),
        "dtype": selection.get_dtype(run),
        **(solving if "solving" in run.results else dict.fromkeys(solving)),
        "n_paired": run.get_score(*EXPORTED_SCORES["inconsistency"]).graded or None,
        "n_examples": FewShotDetails.from_run(run).graded_count,
        "n_triplets": RecognitionDetails.from_run(run).triplet_count,
    }


def _get_run_scores(run: Run) -> dict[str, Score]:
    scores = {column: run.get_score(*key) for column, key in EXPORTED_SCORES.items()}
    for column, breakdown in get_breakdowns(run).items():
        scores |= {f"accuracy_by/{column}/{value}": score for value, score in breakdown.items()}
    return scores


def build_numeric_table(runs: Runs) -> pd.DataFrame:
    """Build a table with a row for each run: its conditions, its counts and its scores."""
    return pd.DataFrame(
        {"model": name} | _get_run_metadata(run) | flatten_estimates(_get_run_scores(run))
        for name, run in runs.items()
    )


def build_difference_table(differences: Differences) -> pd.DataFrame:
    """Build a table with a row for each pair of runs: the first minus the second."""
    rows = []
    for (first, second), scores in differences.items():
        columns = {f"{name}_difference": scores.get(name, Score()) for name in DIFFERENCE_METRICS}
        rows.append({"model": first, "minus": second} | flatten_estimates(columns))
    return pd.DataFrame(rows)
