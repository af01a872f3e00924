"""Evaluating a custom retriever on the study's splits, beside the baselines."""

from pathlib import Path
from typing import Any

import pandas as pd

from mathsim_utils.core.problems import Dataset
from mathsim_utils.core.settings import TEST_SIZE
from mathsim_utils.data.datasets import load_dataset
from mathsim_utils.data.split import draw_splits
from mathsim_utils.evaluate.retrieval.ranking import rank_partners
from mathsim_utils.evaluate.retrieval.recall import score_ranks
from mathsim_utils.retrieval.baselines import baselines


def evaluate_retriever(
    retriever: Any,
    dataset: str | Path | Dataset = "builtin-2",
    *,
    annotated: bool = False,
    splits: int = 10,
    seed: int = 0,
    limit: int | None = None,
    columns: str | None = None,
    test_size: int = TEST_SIZE,
) -> pd.DataFrame:
    """Score one retriever and the baselines in one call.

    Args:
        retriever: Any object with `scores(queries, kb)`, and optionally `fit(training)`.
        dataset: A dataset's name, the path of a table, or the result of `load_dataset`.
        annotated: Whether each KB text has the attribute `archetype`.
        splits: The number of splits.
        seed: The seed of the first split.
        limit: Test only the first `limit` held-out problems.
        columns: The column mapping, as for `load_dataset`.
        test_size: The number of problems that each split holds out.

    Returns:
        A table as from `score_ranks`, with the row `retriever`. An undefined baseline has NaN.

    Raises:
        MathsimError: If the dataset has no labels, or the retriever's scores are invalid.
    """
    problems = dataset if isinstance(dataset, Dataset) else load_dataset(dataset, columns)
    methods = {"retriever": retriever} | baselines()
    ranks = rank_partners(methods, draw_splits(problems, splits, seed, test_size, limit), annotated)
    return score_ranks(ranks).reindex([*methods, "chance"])
