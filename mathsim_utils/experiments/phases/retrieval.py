"""The phase `retrieval`: ranking the KB by cosine, and the triplets and sweeps that explain it."""

from mathsim_utils.evaluate.retrieval import scorers
from mathsim_utils.evaluate.retrieval.layer_sweep import get_sweep_definition
from mathsim_utils.experiments.experiment import (
    Experiment,
    MethodFactory,
    SummaryPath,
    TerminalRow,
)
from mathsim_utils.experiments.inputs import ExperimentInputs
from mathsim_utils.experiments.methods import METHOD_KEYS, build_cosine
from mathsim_utils.experiments.phases.embeddings import describe_truncation
from mathsim_utils.experiments.preconditions import check_embedder, check_labels
from mathsim_utils.retrieval.baselines import LEXICAL
from mathsim_utils.retrieval.retrievers import Cosine

NOTEBOOK = "05_retrieval"
_METHODS: dict[str, MethodFactory] = {
    "model": build_cosine,
    "sentence_embedder": lambda inputs: inputs.sentence_baseline.get("sentence_embedder"),
}


def build_solution_cosine(inputs: ExperimentInputs) -> Cosine | None:
    """Build retrieval by the cosine of the embedded replies, or return None if there are none."""
    if not inputs.worked_solutions:
        return None
    _, vectors = inputs.worked_solutions
    return Cosine(vectors)


RETRIEVAL = Experiment(
    name="retrieval",
    notebook=NOTEBOOK,
    scorer=scorers.score_retrieval,
    default_methods=_METHODS,
    versions=("leakage", "ranking"),
    describe_inputs=describe_truncation,
    summary_paths=(
        SummaryPath("retrieval", "retrieval/split/*/**", over_splits=False),
        SummaryPath("retrieval", "retrieval/redrawn/*/**"),
        SummaryPath("retrieval", "recall_at_10", "model", "recall_at_10", over_splits=False),
        SummaryPath(
            "retrieval",
            "baselines/*",
            metric="recall_at_10",
            over_splits=False,
            excluded_method="model",
        ),
        SummaryPath("model_minus", "retrieval/lead/*", metric="recall"),
    ),
    nullable_keys=("recall_at_10",),
    terminal_rows=(
        TerminalRow("Recall@{cutoff}", "retrieval", "recall_at_{cutoff}", "model"),
        *(
            TerminalRow("  {method}", "retrieval", "recall_at_{cutoff}", baseline)
            for baseline in ("chance", *LEXICAL, "sentence_embedder", "frequency")
        ),
    ),
    publishable_tables=("ranks",),
    preconditions=(check_labels, check_embedder),
    runs_once=True,
    notebook_parameters=("layers", "pooling"),
    relative_duration=25,
)
STORY = Experiment(
    name="story",
    notebook=NOTEBOOK,
    scorer=scorers.score_story,
    default_methods=_METHODS,
    versions=("triplets",),
    summary_paths=(SummaryPath("story", "mathematics_nearer/*", metric="mathematics_nearer"),),
)
HARD_NEGATIVES = Experiment(
    name="hard_negatives",
    notebook=NOTEBOOK,
    scorer=scorers.score_hard_negatives,
    default_methods=_METHODS,
    versions=("triplets",),
    summary_paths=(SummaryPath("hard_negatives", "look_alike/*", metric="preferred"),),
)
LAYERS = Experiment(
    name="layers",
    notebook=NOTEBOOK,
    scorer=scorers.score_layers,
    default_methods=_METHODS | {"chosen_layer": lambda inputs: get_sweep_definition(inputs.states)},
    versions=("leakage", "ranking", "sweep"),
    summary_paths=(
        SummaryPath(
            "layers",
            "chosen_setting/scores/*/**",
            method_keys=METHOD_KEYS | {"model": "default setting"},
        ),
    ),
)
WORKED_SOLUTIONS = Experiment(
    name="worked_solutions",
    notebook=NOTEBOOK,
    scorer=scorers.score_worked_solutions,
    default_methods={"worked_solution": build_solution_cosine, "problem_text": build_cosine},
    versions=("leakage", "ranking"),
    summary_paths=(
        SummaryPath("worked_solutions", "worked_solutions/scores/*/**", method_keys=METHOD_KEYS),
    ),
)

EXPERIMENTS = (RETRIEVAL, STORY, HARD_NEGATIVES, LAYERS, WORKED_SOLUTIONS)
