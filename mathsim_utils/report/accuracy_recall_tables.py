"""Tests of a correlation between accuracy and recall, in a group of comparable runs.

The per-problem tables are those of `build_per_problem_table`.
"""

from collections.abc import Collection, Mapping

import pandas as pd

from mathsim_utils.core.confidence_intervals import Estimate, estimate_rate
from mathsim_utils.evaluate.consistency.accuracy_recall_correlation import (
    estimate_recall_gap,
    estimate_slope,
)
from mathsim_utils.report.comparison import select_runs_with_accuracy_and_recall
from mathsim_utils.report.formatting import format_percent, format_points
from mathsim_utils.report.tables import build_display_table
from mathsim_utils.runs.differences import build_per_problem_table
from mathsim_utils.runs.run import Run
from mathsim_utils.runs.selection import Runs

RETRIEVER_LABELS = {"model": "Default embedding", "probe": "Probe"}


def estimate_column_rate(table: pd.DataFrame, column: str) -> Estimate:
    """Estimate the mean of `column` in a per-problem table, resampling partners."""
    measured = table.dropna(subset=column)
    return estimate_rate(measured[column], list(measured["partner"]))


def estimate_slopes(tables: Collection[pd.DataFrame]) -> dict[str, Estimate]:
    """Estimate each retriever's slope of recall on accuracy, over the `tables` that have it."""
    return {
        retriever: estimate_slope(
            [table for table in tables if table[retriever].notna().any()], retriever
        )
        for retriever in RETRIEVER_LABELS
    }


def format_slope(estimate: Estimate) -> str:
    """Format a slope as points of recall per ten points of accuracy."""
    return format_percent(estimate, "", 10)


def join_solved_and_retrieved(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Tabulate recall on solved problems minus recall on unsolved ones, for each of `tables`."""
    return build_display_table(
        {
            name: {
                title: format_points(estimate_recall_gap(table, retriever))
                for retriever, title in RETRIEVER_LABELS.items()
            }
            for name, table in tables.items()
        }
    )


def _select_pretrained_runs(runs: Runs) -> dict[str, Run]:
    """Select one run of each pretrained model: the first of those with the most results."""
    name_by_model: dict[str, str] = {}
    for name in sorted(runs, key=lambda name: -len(runs[name].results)):
        if not runs[name].training:
            name_by_model.setdefault(runs[name].manifest.model, name)
    return {name: run for name, run in runs.items() if name in name_by_model.values()}


def _group_checkpoints(runs: Runs) -> Mapping[str, Runs]:
    """Group the checkpoints of each training, preceded by the run of their base model."""
    trainings: dict[str, dict[str, Run]] = {}
    for name, run in runs.items():
        if run.step:
            record = run.training
            title = (
                f"{run.label.rpartition(' step ')[0]}, {record['details']['steps']} steps on "
                f"{record['dataset']}"
            )
            base = {
                base_name: base_run
                for base_name, base_run in _select_pretrained_runs(runs).items()
                if base_run.manifest.model == record["base"]
            }
            trainings.setdefault(title, base)[name] = run
    return trainings


def build_correlation_table(group: Runs) -> pd.DataFrame:
    """Tabulate the slopes across models and checkpoints, and each run's per-problem test."""
    runs = select_runs_with_accuracy_and_recall(group)
    tables = {name: build_per_problem_table(run) for name, run in runs.items()}
    models, trainings = _select_pretrained_runs(runs), _group_checkpoints(runs)
    across_title = f"Across {len(models)} models"
    probe_count = sum(tables[name]["probe"].notna().any() for name in models)
    if 0 < probe_count < len(models):
        across_title += f" ({probe_count} with a probe)"
    series: dict[str, Runs] = {across_title: models}
    series |= {f"Across checkpoints: {title}": steps for title, steps in trainings.items()}
    rows = {
        title: {
            RETRIEVER_LABELS[retriever]: format_slope(slope)
            for retriever, slope in estimate_slopes([tables[name] for name in members]).items()
        }
        for title, members in series.items()
    }
    last_steps = {max(steps, key=lambda name: runs[name].step) for steps in trainings.values()}
    final_tables = {
        name: tables[name] for name, run in runs.items() if not run.step or name in last_steps
    }
    per_problem = join_solved_and_retrieved(final_tables).rename(
        index="Problem by problem: {}".format
    )
    return pd.concat([build_display_table(rows), per_problem]).fillna("")
