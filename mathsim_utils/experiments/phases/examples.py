"""The phase `examples`: few-shot accuracy, with one arm for each example selector."""

from mathsim_utils.core import cache
from mathsim_utils.evaluate.few_shot.arms import compare_arms
from mathsim_utils.evaluate.few_shot.selection import get_example_pool
from mathsim_utils.experiments.experiment import Experiment, SummaryPath, TerminalRow
from mathsim_utils.experiments.inputs import ExperimentInputs
from mathsim_utils.experiments.methods import (
    build_cosine,
    build_multi_layer_probe,
    build_probe,
    get_solver,
)
from mathsim_utils.experiments.preconditions import check_gold_answers, check_solver


def check_example_pool(inputs: ExperimentInputs) -> str | None:
    """Check that the training pool has at least `--examples` problems."""
    pool_size = len(get_example_pool(inputs.split))
    if pool_size >= (inputs.settings.examples or 0):
        return None
    return (
        f"the leakage filter leaves only {pool_size} problems to take examples from; "
        "lower --test-size"
    )


def compute_solutions_digest(inputs: ExperimentInputs) -> str:
    """Compute a digest of the worked solutions, which the dataset's digest does not cover."""
    return cache.compute_digest([problem.solution for problem in inputs.dataset.problems])


EXAMPLES = Experiment(
    name="examples",
    notebook="08_examples",
    scorer=compare_arms,
    default_methods={
        "solver": get_solver,
        "none": lambda inputs: "none",
        "random": lambda inputs: "random",
        "oracle": lambda inputs: "oracle",
        "model": build_cosine,
        "probe": build_probe,
        "best": build_multi_layer_probe,
    },
    flags=("examples",),
    versions=("leakage", "grade"),
    digests={"solutions_digest": compute_solutions_digest},
    merge=compare_arms,
    summary_paths=(SummaryPath("examples", "examples/arms/*/**"),),
    terminal_rows=(TerminalRow("Few-shot: {method}", "examples", "accuracy"),),
    publishable_tables=("examples",),
    reply_tables=("example_replies",),
    enabled_by="examples",
    preconditions=(check_solver, check_gold_answers, check_example_pool),
    relative_duration=300,
)

EXPERIMENTS = (EXAMPLES,)
