"""A grid search over layer, pooling and standardisation, with selection on training problems."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mathsim_utils.backends.local.model_cache import release_large_model
from mathsim_utils.core import cache
from mathsim_utils.core.confidence_intervals import get_primary_cutoff
from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.problems import Dataset
from mathsim_utils.core.progress import create_progress_bar
from mathsim_utils.core.vectors import normalize_rows
from mathsim_utils.data.split import Split, can_train, draw_splits
from mathsim_utils.data.triplets import draw_story_triplets
from mathsim_utils.evaluate.retrieval.ranking import (
    build_query_columns,
    compute_partner_ranks,
    rank_kb,
    score_kb,
    validate_splits,
)
from mathsim_utils.evaluate.retrieval.recall import estimate_recall
from mathsim_utils.evaluate.retrieval.triplet_scoring import (
    compute_preferences,
    estimate_triplet_accuracy,
)
from mathsim_utils.retrieval.retrievers import Cosine
from mathsim_utils.retrieval.states import HiddenStates

VALIDATION_DRAWS = 3


@dataclass(frozen=True)
class Sweep:
    """The result of `sweep_layers`.

    Attributes:
        settings: A row for each `pooling`, `layer` and `standardised`, with its `recall` and its
            accuracy on story triplets, `mathematics_nearer`. Both are measured on test problems,
            so they must not be used for selection.
        ranks: A table as from `rank_partners`, under the `setting` that is selected on each
            split's training problems.
    """

    settings: pd.DataFrame
    ranks: pd.DataFrame


class _LayerCosine(Cosine):
    """`Cosine` by a matrix product in place of FAISS, since a sweep ranks thousands of times."""

    def scores(self, queries: Sequence[str], kb: Sequence[str]) -> np.ndarray:
        query_vectors = normalize_rows(self.embed_and_scale(queries))
        return query_vectors @ normalize_rows(self.embed_and_scale(kb)).T


def _sweep_pooling(states: HiddenStates, splits: Sequence[Split], pooling: str) -> list[Any]:
    """Return a row for each layer and standardisation. `validated` is by split."""
    cutoff, triplets = get_primary_cutoff(len(splits[0].kb)), draw_story_triplets(splits[0])
    anchors = pd.DataFrame(
        [(t.anchor.id, t.anchor.archetype) for t in triplets], columns=["id", "cluster"]
    )
    queries = pd.concat([pd.DataFrame(build_query_columns(split)) for split in splits])
    # Validation repeats the retrieval task within each split's training problems.
    inner_splits = [
        draw_splits(Dataset("training", tuple(s.pool)), VALIDATION_DRAWS) for s in splits
    ]
    rows, pooled = [], states.pool_states(states.texts, pooling)
    for layer, standardised in np.ndindex(pooled.shape[1], 2):
        retriever = _LayerCosine(np.ascontiguousarray(pooled[:, layer]), bool(standardised))
        row = {"pooling": pooling, "layer": layer, "standardised": retriever.standardised}
        test_ranks, validation_recalls = [], []
        for split, validation_splits in zip(splits, inner_splits, strict=True):
            retriever.train(split)
            ranks, *validation_ranks = (
                compute_partner_ranks(score_kb(retriever, task), task.partner_columns)
                for task in (split, *validation_splits)
            )
            test_ranks.append(ranks)
            validation_recalls.append(np.mean(np.concatenate(validation_ranks) <= cutoff))
        if triplets:
            retriever.train(splits[0])
            judged = anchors.assign(correct=compute_preferences(retriever, triplets))
            row["mathematics_nearer"] = estimate_triplet_accuracy(judged)
        recall = estimate_recall(queries.assign(rank=np.concatenate(test_ranks)), cutoff)
        rows.append(row | {"recall": recall, "validated": validation_recalls})
    return rows


def get_sweep_definition(states: HiddenStates) -> str:
    """Return the definition that is stored with a sweep's ranks."""
    return f"sweep_layers({states!r})"


def sweep_layers(states: HiddenStates, splits: Sequence[Split]) -> Sweep | None:
    """Measure retrieval by cosine for every layer, pooling and standardisation.

    Args:
        states: The result of `hidden_states`, for the dataset of the splits.
        splits: The result of `draw_splits`.

    Returns:
        The sweep, or None if a split has too few training problems to select a setting on.

    Raises:
        MathsimError: If the states and the splits come from different datasets.
    """
    splits = validate_splits(splits)
    if not isinstance(states, HiddenStates):
        raise MathsimError(
            f"states must come from hidden_states(model, problems), got {type(states).__name__}"
        )
    states.validate_dataset(splits[0].dataset)
    if any(states.get_skip_reason(split) or not can_train(split.pool) for split in splits):
        return None
    rows, split_digests = [], [split.digest for split in splits]
    embeddings = states.embed(states.texts, layers_only=True)
    release_large_model()
    with create_progress_bar("Sweeping layers", len(embeddings.poolings), "poolings") as bar:
        for pooling in embeddings.poolings:
            key = cache.make_key("sweep", embeddings.key, pooling, split_digests, "by setting")
            rows += cache.get_or_compute(key, partial(_sweep_pooling, states, splits, pooling))
            bar.update()
    tables, best_indices = [], np.argmax([row["validated"] for row in rows], axis=0)
    for split, index in zip(splits, best_indices, strict=True):
        best = rows[index]
        vectors = states.vectors([best["layer"]], best["pooling"])
        retriever = _LayerCosine(vectors, best["standardised"])
        retriever.train(split)
        setting = f"layer {best['layer']}, {best['pooling']} pooling"
        if best["standardised"]:
            setting += ", standardised"
        columns = build_query_columns(split) | rank_kb(score_kb(retriever, split), split)
        tables.append(pd.DataFrame({"method": "chosen_layer"} | columns | {"setting": setting}))
    ranks = pd.concat(tables, ignore_index=True).assign(definition=get_sweep_definition(states))
    return Sweep(pd.DataFrame(rows).drop(columns="validated"), ranks)
