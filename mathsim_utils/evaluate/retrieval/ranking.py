"""The loop over splits: train behind the leakage filter, score the KB, and rank the partner."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mathsim_utils.core import cache
from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.progress import create_progress_bar
from mathsim_utils.data.split import Split
from mathsim_utils.retrieval.retrievers import Retriever, as_retriever

# The float32 cosines of equal vectors can differ by this much, depending on their matrix index.
TIE_TOLERANCE = 1e-6
TOP_K = 10
DISCOUNTS = 1 / np.log2(np.arange(TOP_K) + 2)


def score_kb(retriever: Retriever, split: Split, annotated: bool = False) -> np.ndarray:
    """Return a trained retriever's scores on `split`, shaped (queries, KB)."""
    kb = [p.as_text(annotated or retriever.needs_labels) for p in split.problems(split.kb)]
    return retriever.scores([problem.as_text() for problem in split.queries], kb)


def _apply_tie_penalty(scores: np.ndarray, weights: Any = 1) -> np.ndarray:
    """Lower the scores by `weights` times the tie tolerance, so that they lose ties."""
    return scores - weights * TIE_TOLERANCE * np.abs(scores.astype(float)).clip(max=1)


def compute_partner_ranks(scores: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the 1-based rank of each row's entry in `columns`. That entry loses every tie."""
    partner_scores = scores[np.arange(len(scores)), columns]
    return (scores >= _apply_tie_penalty(partner_scores)[:, None]).sum(axis=1)


def rank_kb(scores: np.ndarray, split: Split) -> dict[str, list[Any]]:
    """Return each query's `rank`, `top` ids and nDCG. In a tie, the more relevant problem loses."""
    gains, kb = split.relevance, split.problems(split.kb)
    order = np.lexsort([gains, -_apply_tie_penalty(scores, gains / 2)])
    discounts, ranked_gains = DISCOUNTS[: len(kb)], np.take_along_axis(gains, order, axis=1)
    ideal_dcg = np.sort(gains)[:, ::-1][:, :TOP_K] @ discounts
    return {
        "rank": (ranked_gains.argmax(axis=1) + 1).tolist(),
        "top": [[kb[index].id for index in row] for row in order[:, :TOP_K]],
        "ndcg": (ranked_gains[:, :TOP_K] @ discounts / ideal_dcg).tolist(),
        "ndcg_chance": (gains.mean(axis=1) * discounts.sum() / ideal_dcg).tolist(),
    }


def validate_splits(splits: Any) -> Sequence[Split]:
    """Return `splits` as a list. They need one dataset, and distinct seeds to key their rows."""
    splits = [splits] if isinstance(splits, Split) else splits
    is_list = isinstance(splits, list | tuple) and all(isinstance(s, Split) for s in splits)
    if not is_list or not splits:
        raise MathsimError("splits must be a non-empty list of splits, as draw_splits returns it")
    if len({s.dataset.digest for s in splits}) > 1 or len({s.seed for s in splits}) < len(splits):
        raise MathsimError("splits must all have the same dataset, and distinct seeds")
    return splits


def select_measurable_retrievers(
    methods: Mapping[str, Any], splits: Sequence[Split]
) -> dict[str, Retriever]:
    """Drop the baselines that are undefined on `splits`, and raise an error for any other method."""
    if not isinstance(methods, Mapping) or not methods or "chance" in methods:
        raise MathsimError('methods must be a non-empty dict by name, without the name "chance"')
    dataset, retrievers = splits[0].dataset, {}
    # A table of triplets has neither labels nor variants. It has no dataset that states could be
    # built for, so any states embed its texts.
    is_triplet_table = not dataset.has_labels and not dataset.has_variants
    for name, method in methods.items():
        retriever = as_retriever(method)
        if not is_triplet_table:
            retriever.validate_dataset(dataset)
        reason = next(filter(None, map(retriever.get_skip_reason, splits)), None)
        if reason and not retriever.is_baseline:
            raise MathsimError(f"{name} cannot be measured: {reason}")
        if not reason:
            retrievers[name] = retriever
    return retrievers


def _rank_split(retriever: Retriever, split: Split, annotated: bool) -> dict[str, list[Any]]:
    retriever.train(split)
    ranks = rank_kb(score_kb(retriever, split, annotated), split)
    return ranks | retriever.get_query_diagnostics(split)


def build_query_columns(split: Split) -> dict[str, Any]:
    """Return the columns that identify the queries. `cluster` is the archetype's index."""
    return {
        "split": split.seed,
        "id": [problem.id for problem in split.queries],
        "partner": [problem.id for problem in split.problems(split.partners)],
        "cluster": split.partner_columns,
        "kb_size": len(split.kb),
    }


def rank_partners(
    methods: Mapping[str, Any], splits: Sequence[Split], annotated: bool = False
) -> pd.DataFrame:
    """Rank each query's partner among the KB, for every method and split.

    Args:
        methods: Retrievers by name. A retriever is any object with `scores(queries, kb)`. If it
            has `fit(training)`, that is called with the pool before each split.
        splits: The result of `draw_splits`.
        annotated: Whether each KB text has the attribute `archetype`.

    Returns:
        A row for each `method`, `split` and query `id`, with its `partner`, the partner's 1-based
        `rank`, and the first ten ids as `top`. The partner loses a tie. A baseline that is
        undefined on the splits is omitted.

    Raises:
        MathsimError: If the dataset has no labels, if a method's states come from another
            dataset, or if a method that is not a baseline cannot be measured.
    """
    splits = validate_splits(splits)
    if not splits[0].dataset.has_labels:
        raise MathsimError(
            f"{splits[0].dataset.name} has no labels, so no problem has a partner; specify a label "
            'column, as in columns="archetype=Type" or columns="equation=Equation"'
        )
    if not (retrievers := select_measurable_retrievers(methods, splits)):
        raise MathsimError("none of these baselines is defined on these splits")
    tables = []
    with create_progress_bar("Ranking", len(retrievers) * len(splits), "rankings") as bar:
        for name, retriever in retrievers.items():
            definition = repr(retriever)
            for split in splits:
                compute = partial(_rank_split, retriever, split, annotated)
                key = cache.make_key("ranking", definition, annotated, split.digest)
                ranks = cache.get_or_compute(key, compute) if retriever.is_cacheable else compute()
                columns = {"method": name} | build_query_columns(split) | ranks
                tables.append(pd.DataFrame(columns).assign(definition=definition))
                bar.update()
    return pd.concat(tables, ignore_index=True)
