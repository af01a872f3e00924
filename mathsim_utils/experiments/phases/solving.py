"""The phase `solving`: accuracy, also with forced answers, by kind of variant and by column."""

from mathsim_utils.core import cache
from mathsim_utils.evaluate.solving.accuracy import score_solving
from mathsim_utils.evaluate.solving.breakdowns import score_accuracy_by
from mathsim_utils.evaluate.solving.variants import score_variants
from mathsim_utils.experiments.experiment import Experiment, SummaryPath, build_metric_paths
from mathsim_utils.experiments.inputs import ExperimentInputs
from mathsim_utils.experiments.methods import get_solver
from mathsim_utils.experiments.phases.dataset import compute_extra_columns_digest
from mathsim_utils.experiments.preconditions import check_gold_answers, check_solver

NOTEBOOK = "02_solving"


def compute_variants_digest(inputs: ExperimentInputs) -> str:
    """Compute a digest of the variants' links, which the dataset's digest does not cover."""
    problems = inputs.dataset.problems
    return cache.compute_digest([(problem.variant_of, problem.variation) for problem in problems])


SOLVING = Experiment(
    name="solving",
    notebook=NOTEBOOK,
    scorer=score_solving,
    default_methods={"solver": get_solver},
    flags=("samples",),
    versions=("grade",),
    recorded_flags=("solve_all",),
    summary_paths=(
        *build_metric_paths("solving", "", "model", ["accuracy", "accuracy_all"]),
        *build_metric_paths(
            "solving", "solving/", "model", ["minus_guess", "minus_guess_all", "grader_agreement"]
        ),
        *build_metric_paths("solving", "samples/", "model", ["pass_at_n", "majority"]),
        SummaryPath("solving", "baselines/always_half", "always_half", "accuracy"),
        SummaryPath("solving", "baselines/constant_guess", "constant_guess", "accuracy"),
        SummaryPath("solving", "baselines/constant_guess_all", "constant_guess", "accuracy_all"),
    ),
    nullable_keys=("accuracy", "n_graded", "accuracy_all", "n_graded_all"),
    publishable_tables=("grades",),
    reply_tables=("replies",),
    preconditions=(check_solver, check_gold_answers),
    relative_duration=80,
)
FORCED = Experiment(
    name="forced",
    notebook=NOTEBOOK,
    scorer=score_solving,
    default_methods={"solver": get_solver},
    flags=("samples",),
    versions=("grade",),
    recorded_flags=("force_answer",),
    summary_paths=(SummaryPath("solving", "accuracy_forced", "model", "accuracy_forced"),),
    nullable_keys=("accuracy_forced",),
    reply_tables=("forced",),
    enabled_by="force_answer",
)
VARIANTS = Experiment(
    name="variants",
    notebook=NOTEBOOK,
    scorer=score_variants,
    default_methods={"solver": get_solver},
    flags=("samples",),
    versions=("grade",),
    digests={"variants_digest": compute_variants_digest},
    summary_paths=(SummaryPath("variants", "variants/*/**"),),
    publishable_tables=("variant_outcomes",),
)
ACCURACY_BY = Experiment(
    name="accuracy_by",
    notebook=NOTEBOOK,
    scorer=score_accuracy_by,
    default_methods={"solver": get_solver},
    flags=("samples", "group_by"),
    versions=("grade",),
    digests={"own_columns": compute_extra_columns_digest},
    summary_paths=(SummaryPath("accuracy_by", "accuracy_by/*/**/accuracy"),),
    enabled_by="group_by",
)

EXPERIMENTS = (SOLVING, FORCED, VARIANTS, ACCURACY_BY)
