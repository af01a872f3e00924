"""The phase `structure`: retrieval by linear probes, also after training on another dataset."""

from typing import Any

from mathsim_utils.data.split import POOL_TOO_SMALL_MESSAGE, can_train
from mathsim_utils.evaluate.retrieval import scorers
from mathsim_utils.experiments.experiment import (
    Experiment,
    MethodFactory,
    SummaryPath,
    TerminalRow,
)
from mathsim_utils.experiments.inputs import ExperimentInputs
from mathsim_utils.experiments.methods import (
    METHOD_KEYS,
    build_cosine,
    build_multi_layer_probe,
    build_probe,
)
from mathsim_utils.experiments.phases.embeddings import describe_truncation
from mathsim_utils.experiments.preconditions import check_embedder, check_labels
from mathsim_utils.retrieval.baselines import baselines
from mathsim_utils.retrieval.probe import Probe

NOTEBOOK = "06_structure"
SPLIT_COUNT = 10  # fewer than retrieval's 20, since a probe is trained for each split
_METHOD_KEYS = METHOD_KEYS | {"model": "cosine, last layer"}
_METHODS: dict[str, MethodFactory] = {
    "model": build_cosine,
    "probe": build_probe,
    "best": build_multi_layer_probe,
    "shuffled": lambda inputs: Probe(inputs.states, shuffled=True),
    "generated_only": lambda inputs: Probe.multi_layer(inputs.states, source=inputs.generated),
}


def check_training_pools(inputs: ExperimentInputs) -> str | None:
    """Check that every split leaves enough problems to train a probe."""
    if all(can_train(split.pool) for split in inputs.draw_splits(SPLIT_COUNT)):
        return None
    return POOL_TOO_SMALL_MESSAGE


def describe_transfer(inputs: ExperimentInputs) -> dict[str, Any]:
    """Name the dataset on which the transferred probes are trained."""
    return {"structure": {"transfer": {"from": inputs.transfer.name}}} if inputs.transfer else {}


STRUCTURE = Experiment(
    name="structure",
    notebook=NOTEBOOK,
    scorer=scorers.score_structure,
    default_methods=_METHODS,
    flags=("generated",),
    versions=("leakage", "ranking", "probe"),
    describe_inputs=describe_truncation,
    summary_paths=(
        SummaryPath("text_only", "structure/text only/*/**", method_keys=_METHOD_KEYS),
        SummaryPath("annotated_kb", "structure/annotated KB/*/**", method_keys=_METHOD_KEYS),
        SummaryPath("probe_minus", "structure/lead", "word_probe", "recall"),
        SummaryPath(
            "unseen_archetypes", "structure/unseen/*", metric="recall", method_keys=_METHOD_KEYS
        ),
        SummaryPath("readability", "structure/readability/*", metric="roc_auc"),
    ),
    terminal_rows=(
        TerminalRow("Recall@{cutoff} by a probe", "text_only", "recall_at_{cutoff}", "probe"),
        TerminalRow("  baseline: {method}", "text_only", "recall_at_{cutoff}", "word_probe"),
        TerminalRow("  baseline: {method}", "text_only", "recall_at_{cutoff}", "frequency"),
    ),
    publishable_tables=("probe_ranks",),
    preconditions=(check_labels, check_embedder, check_training_pools),
    runs_once=True,
    notebook_parameters=("layers", "pooling", "estimator"),
)
PROBE_HARD_NEGATIVES = Experiment(
    name="probe_hard_negatives",
    notebook=NOTEBOOK,
    scorer=scorers.score_probe_hard_negatives,
    default_methods=_METHODS,
    versions=("leakage", "probe", "triplets"),
    summary_paths=(
        SummaryPath(
            "hard_negatives",
            "structure/look_alike/*",
            metric="preferred",
            method_keys=METHOD_KEYS | {"best": "wide_probe"},
        ),
    ),
)
TRANSFER = Experiment(
    name="transfer",
    notebook=NOTEBOOK,
    scorer=scorers.score_transfer,
    default_methods={
        "model": build_cosine,
        "transferred": lambda inputs: Probe(inputs.states, source=inputs.transfer),
        "transferred_shuffled": lambda inputs: Probe(
            inputs.states, source=inputs.transfer, shuffled=True
        ),
        "transferred_words": lambda inputs: baselines(source=inputs.transfer)["word_probe"],
    },
    versions=("leakage", "ranking", "probe"),
    digests={"transfer_digest": lambda inputs: inputs.transfer.digest if inputs.transfer else None},
    describe_inputs=describe_transfer,
    summary_paths=(
        SummaryPath("transfer", "structure/transfer/scores/*/**", method_keys=_METHOD_KEYS),
        SummaryPath("transferred_minus", "structure/transfer/lead", "transferred_words", "recall"),
    ),
    enabled_by="transfer",
)

EXPERIMENTS = (STRUCTURE, PROBE_HARD_NEGATIVES, TRANSFER)
