"""`mathsim similar`: find the problems with the same mathematics, or the same wording."""

import json
import logging
import sys
from argparse import Namespace
from pathlib import Path

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.progress import create_progress_bar
from mathsim_utils.data.datasets import read_queries
from mathsim_utils.retrieval.bank_search import Match
from mathsim_utils.retrieval.similar import resolve_min_score, search_bank

logger = logging.getLogger(__name__)


def _print_matches(query_id: str | None, text: str, matches: list[Match], as_json: bool) -> None:
    if as_json:
        query = {"query_id": query_id, "query": text}
        print(json.dumps([query | match.to_record() for match in matches]))
        return
    print(f"\n{query_id}: {text}" if query_id else f"\n{text}")
    if not matches[0].on_topic:
        print("This does not read as a problem like the dataset's, so these matches mean little.")
    for rank, match in enumerate(matches, 1):
        reason = f"  shares: {match.in_words}" if match.in_words else ""
        print(f"\n{rank:>3}. {match.id}  score {match.score:.3f} ({match.method}){reason}")
        print(f"     {' '.join(match.text.split())}")


def main(options: Namespace) -> None:
    """Print the matches of one query, or of each query in `--file`."""
    min_score = resolve_min_score(options.min_score, options.by, options.model)
    queries: list[tuple[str | None, str]] = [(None, options.text)]
    if options.file is not None:
        queries = read_queries(Path(options.file).expanduser(), options.columns)
    if not queries:
        raise MathsimError(f"{options.file} has no queries")
    texts = [text for _, text in queries]
    arguments = options.dataset, options.k, options.model, options.columns
    results = search_bank(texts, *arguments, by=options.by, min_score=min_score)
    matched_count, bar = 0, None
    for (query_id, text), matches in zip(queries, results, strict=True):
        if matches:
            _print_matches(query_id, text, matches, options.json)
            matched_count += 1
        # The bar starts after embedding. On a terminal, it would interleave with the matches.
        if len(queries) > 1 and not sys.stdout.isatty():
            bar = bar or create_progress_bar("Searching", len(queries), "queries")
            bar.update()
    if bar:
        bar.close()
    if options.by == "wording" or options.min_score is not None:
        sys.stdout.flush()  # so that the count comes last where both streams are piped together
        logger.info(
            f"{matched_count:,} of {len(queries):,} queries have a match of at least {min_score:g}."
        )
