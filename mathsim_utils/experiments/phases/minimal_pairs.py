"""The phase `minimal_pairs`: whether the same mathematics is nearer than the same words."""

from pathlib import Path

from mathsim_utils.core import cache
from mathsim_utils.data.triplets import CHANGING_VARIATIONS, MEAN_CONTRAST, PRESERVING_VARIATIONS
from mathsim_utils.evaluate.retrieval.scorers import score_minimal_pairs
from mathsim_utils.evaluate.retrieval.triplet_scoring import draw_triplets
from mathsim_utils.experiments.experiment import Experiment, SummaryPath, TerminalRow
from mathsim_utils.experiments.inputs import ExperimentInputs
from mathsim_utils.experiments.methods import build_cosine, get_solver
from mathsim_utils.experiments.phases.solving import compute_variants_digest
from mathsim_utils.experiments.preconditions import check_embedder, check_solver
from mathsim_utils.retrieval.baselines import baselines
from mathsim_utils.retrieval.probe import Probe


def check_minimal_pairs(inputs: ExperimentInputs) -> str | None:
    """Check that the dataset's variants or `--triplets` give at least one triplet."""
    if draw_triplets(inputs.settings.triplets or inputs.split):
        return None
    preserving, changing = ", ".join(PRESERVING_VARIATIONS), ", ".join(CHANGING_VARIATIONS)
    return (
        f"no tested original has both a variant that keeps its mathematics ({preserving}) "
        f"and one that changes it ({changing}); use these names, or give --triplets FILE"
    )


def check_judge(inputs: ExperimentInputs) -> str | None:
    """Check that embeddings or, with `--ask`, a solver can judge the triplets."""
    if inputs.settings.ask and not check_solver(inputs):
        return None
    return check_embedder(inputs)


def compute_triplets_digest(inputs: ExperimentInputs) -> str:
    """Compute a digest of the file `--triplets`, or else of the variants' links."""
    if path := inputs.settings.triplets:
        return cache.compute_file_digest(Path(path).expanduser())
    return compute_variants_digest(inputs)


MINIMAL_PAIRS = Experiment(
    name="minimal_pairs",
    notebook="10_minimal_pairs",
    scorer=score_minimal_pairs,
    default_methods={
        "asked": get_solver,
        "asked_easy": get_solver,
        "model": build_cosine,
        "probe": lambda inputs: Probe(inputs.states, source=inputs.labelled_source),
        "word_probe": lambda inputs: baselines(source=inputs.labelled_source)["word_probe"],
    },
    versions=("leakage", "asking"),
    digests={"triplets_digest": compute_triplets_digest},
    summary_paths=(SummaryPath("minimal_pairs", "minimal_pairs/*/**"),),
    terminal_rows=(TerminalRow("Minimal pairs: {method}", "minimal_pairs", MEAN_CONTRAST),),
    publishable_tables=("minimal_pairs",),
    reply_tables=("minimal_pair_replies",),
    preconditions=(check_minimal_pairs, check_judge),
    runs_by_default=lambda inputs: bool(inputs.settings.triplets) or inputs.has_user_variants,
    relative_duration=20,
)

EXPERIMENTS = (MINIMAL_PAIRS,)
