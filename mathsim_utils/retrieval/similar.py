"""`similar`: searching a bank for problems with the mathematics, or the wording, of a text."""

import logging
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.problems import Dataset
from mathsim_utils.core.settings import SENTENCE_MODEL
from mathsim_utils.data.datasets import load_dataset
from mathsim_utils.data.tables.problem_validation import MAX_TEXT_CHARACTERS
from mathsim_utils.retrieval.bank_search import BankSearch, Match
from mathsim_utils.retrieval.search_methods import WORDING_THRESHOLD

logger = logging.getLogger(__name__)

Bank = str | Path | Dataset


@lru_cache(maxsize=2)
def _load_search(
    dataset: str | Dataset,
    model: str | None,
    columns: str | None,
    by: str,
    modification_times: tuple[int, ...],
) -> BankSearch:
    """Index a bank once. `modification_times` only invalidates the memo when a file changes."""
    if not isinstance(dataset, Dataset):
        dataset = load_dataset(dataset, columns, texts_only=True)
    return BankSearch(dataset, model, by)


def resolve_min_score(min_score: float | None, by: str, model: str | Path | None) -> float:
    """Validate `by` and `min_score`, and return `min_score` or its default for this search."""
    if by not in ("mathematics", "wording"):
        raise MathsimError(f"by must be 'mathematics' or 'wording', got {by!r}")
    if min_score is not None:
        if not 0 <= min_score <= 1:
            raise MathsimError(f"--min-score must be from 0 to 1, got {min_score:g}")
        return min_score
    if by == "mathematics":
        return 0.0
    if model and model != SENTENCE_MODEL:
        raise MathsimError(
            f"the default --min-score for wording is calibrated for {SENTENCE_MODEL}; "
            f"pass one for {model}"
        )
    return WORDING_THRESHOLD


def search_bank(
    texts: Sequence[str],
    dataset: Bank,
    k: int,
    model: str | Path | None = None,
    columns: str | None = None,
    *,
    by: str = "mathematics",
    min_score: float | None = None,
) -> Iterator[list[Match]]:
    """Return an iterator over the matches of each of `texts`. The arguments are as for `similar`."""
    threshold = resolve_min_score(min_score, by, model)
    if k < 1:
        raise MathsimError(f"k must be 1 or more, got {k}")
    for text in texts:
        if not text.strip() or len(text) > MAX_TEXT_CHARACTERS:
            raise MathsimError(
                f"a query must have from 1 to {MAX_TEXT_CHARACTERS:,} characters, "
                f"got {len(text) if text.strip() else 0:,}"
            )
    source = dataset if isinstance(dataset, Dataset) else str(dataset)
    paths = [Path(name).expanduser() for name in (source, model) if isinstance(name, str | Path)]
    modification_times = tuple(path.stat().st_mtime_ns for path in paths if path.exists())
    search = _load_search(source, str(model) if model else None, columns, by, modification_times)
    return (
        [match for match in matches if match.score >= threshold]
        for matches in search.find_matches([text.strip() for text in texts], k)
    )


def similar(
    text: str,
    dataset: Bank = "builtin-2",
    k: int = 10,
    model: str | Path | None = None,
    columns: str | None = None,
    *,
    by: str = "mathematics",
    min_score: float | None = None,
) -> list[Match]:
    """Find the problems of a bank that have the mathematics, or the wording, of `text`.

    The first call loads the models, and indexes the bank if its index is not cached.

    Args:
        text: The query.
        dataset: The bank, as a dataset's name, the path of a table or a text file, or the result
            of `load_dataset`.
        k: The maximum number of matches.
        model: A trained retriever, a general sentence embedder, or a language model to probe. By
            default a probe trains on the bank's labels, and a bank without labels is searched
            with `mathsim-retriever`.
        columns: The bank's column mapping, as for `load_dataset`.
        by: "mathematics", or "wording" to find copies and rephrasings.
        min_score: The lowest score of a match, from 0 to 1. The default is 0 by mathematics, and
            a calibrated threshold by wording.

    Returns:
        The matches, best first. The list is empty if none reaches `min_score`.

    Raises:
        MathsimError: If an argument is invalid, or the bank or the model cannot be loaded.
    """
    [matches] = search_bank([text], dataset, k, model, columns, by=by, min_score=min_score)
    if matches and not matches[0].on_topic:
        logger.warning("No problem of the bank resembles this query, so its matches mean little.")
    return matches
