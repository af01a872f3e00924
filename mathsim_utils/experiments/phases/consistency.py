"""The phase `consistency`: whether alike problems are solved alike."""

import pandas as pd

from mathsim_utils.evaluate.consistency.pairs import score_consistency
from mathsim_utils.evaluate.results import Result
from mathsim_utils.experiments.experiment import (
    Experiment,
    SummaryPath,
    TerminalRow,
    build_metric_paths,
)
from mathsim_utils.experiments.inputs import ExperimentInputs
from mathsim_utils.experiments.methods import METHOD_KEYS, get_solver
from mathsim_utils.experiments.preconditions import check_gold_answers, check_labels, check_solver

_TOP_LEVEL_METRICS = ("inconsistency", "inconsistency_chance", "kappa", "kappa_all")
_PAIR_KINDS = ("same_problem", "same_archetype", "same_steps", "other_archetype")


def check_labels_or_variants(inputs: ExperimentInputs) -> str | None:
    """Check that archetypes or variants define which problems are alike."""
    return None if inputs.dataset.has_variants else check_labels(inputs)


def select_weak_archetypes(result: Result) -> pd.DataFrame | None:
    """Return the weak archetypes' rows of the table `archetypes`, or None if there is no table."""
    if "archetypes" not in result.tables:
        return None
    archetypes = result.tables["archetypes"]
    return archetypes[archetypes["is_weak"]].drop(columns="is_weak")


CONSISTENCY = Experiment(
    name="consistency",
    notebook="03_consistency",
    scorer=score_consistency,
    default_methods={"solver": get_solver},
    flags=("samples", "retellings"),
    versions=("grade",),
    summary_paths=(
        *build_metric_paths("consistency", "", "model", _TOP_LEVEL_METRICS),
        *build_metric_paths(
            "consistency", "", "model", ["disagreement_within", "disagreement_between"]
        ),
        SummaryPath("variant_pairs", "variants/*/**"),
        SummaryPath("disagreement", "disagreement/**", "model"),
        SummaryPath("paraphrases", "retellings/*/**", method_keys=METHOD_KEYS),
    ),
    nullable_keys=_TOP_LEVEL_METRICS,
    terminal_rows=tuple(
        TerminalRow("Disagreement: {metric}", "disagreement", kind, "model") for kind in _PAIR_KINDS
    ),
    csv_exports={"weak_archetypes.csv": select_weak_archetypes},
    publishable_tables=("pairs", "archetypes"),
    preconditions=(check_labels_or_variants, check_solver, check_gold_answers),
    relative_duration=7,
)

EXPERIMENTS = (CONSISTENCY,)
