"""The triplet test: whether a method scores the same mathematics above other mathematics.

triplets = draw_triplets(split, "variants")
judge_triplets({"model": Cosine(states.vectors()), "asked": solver}, triplets)
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mathsim_utils.core.confidence_intervals import Estimate, estimate_rate
from mathsim_utils.core.errors import MathsimError
from mathsim_utils.data.split import Split
from mathsim_utils.data.triplets import (
    Triplet,
    build_hard_negative_triplets,
    build_minimal_pairs,
    draw_story_triplets,
    read_triplets,
)
from mathsim_utils.evaluate.retrieval.llm_judge import judge_with_solver
from mathsim_utils.evaluate.retrieval.ranking import (
    TIE_TOLERANCE,
    compute_partner_ranks,
    score_kb,
    select_measurable_retrievers,
)
from mathsim_utils.evaluate.solving.solver import Solver
from mathsim_utils.retrieval.baselines import WordCosine, tokenize_words
from mathsim_utils.retrieval.retrievers import Retriever

CHANCE = 0.5
EASY_TRIPLETS = 30
EASY_CANDIDATES = 10


def _draw_shared_word_triplets(split: Split) -> list[Triplet]:
    """Set each query's partner against an irrelevant KB problem that shares more of its words.

    The negative wins by word count and by cosine, so word presence is always wrong. Its archetype's
    training frequency is close to the partner's, and is as often higher as lower.
    """
    if not len(split.kb):
        return []
    kb, cosines = split.problems(split.kb), score_kb(WordCosine(presence=True), split)
    kb_words, triplets = [set(tokenize_words(problem.text)) for problem in kb], []
    counts = Counter(problem.archetype for problem in split.pool)
    log_frequencies = np.log1p([counts[problem.archetype] for problem in kb])
    imbalance = 0  # negatives that are more frequent than their partner, minus less frequent ones
    for row, (query, partner) in enumerate(zip(split.queries, split.partner_columns, strict=True)):
        query_words = set(tokenize_words(query.text))
        overlaps = np.array([len(query_words & words) for words in kb_words])
        log_ratios = log_frequencies - log_frequencies[partner]
        candidates = np.flatnonzero(
            (split.relevance[row] == 0)
            & (overlaps > overlaps[partner])
            & (cosines[row] > cosines[row, partner] + TIE_TOLERANCE)
            & (log_ratios * imbalance <= 0)
        )
        if len(candidates):
            # Rounding makes ties resolve in the same way on every processor.
            keys = np.round([-cosines[row, candidates], abs(log_ratios[candidates])], 9)
            negative = candidates[np.lexsort(keys)[0]]
            imbalance += np.sign(log_ratios[negative])
            triplets.append(Triplet(query, kb[partner], kb[negative], "shared words", split))
    return triplets


def _build_easy_triplets(triplets: Sequence[Triplet]) -> list[Triplet]:
    """Copy the first triplets with an unrelated negative that shares few of the anchor's words."""
    random, easy_triplets = np.random.RandomState(triplets[0].split.seed), []
    for triplet in triplets[:EASY_TRIPLETS]:
        anchor, dataset = triplet.anchor, triplet.split.dataset
        related = {p for t in triplets if t.anchor == anchor for p in (t.positive, t.negative)}
        unrelated = [
            problem
            for problem in dataset.problems
            if dataset.get_group_id(problem) != dataset.get_group_id(anchor)
            and problem not in related
            and not (anchor.is_labelled and problem.archetype == anchor.archetype)
        ]
        indices = random.permutation(len(unrelated))[:EASY_CANDIDATES]
        if candidates := [unrelated[index] for index in indices]:
            cosines = WordCosine(presence=True).scores([anchor.text], [p.text for p in candidates])
            negative = candidates[cosines.round(9).argmin()]
            easy_triplets.append(replace(triplet, negative=negative, contrast="easy negative"))
    return easy_triplets


TRIPLET_SOURCES = {
    "variants": build_minimal_pairs,
    "story": draw_story_triplets,
    "hard negative": build_hard_negative_triplets,
    "shared words": _draw_shared_word_triplets,
}


def draw_triplets(
    split: Split | str | Path, source: str = "variants", count: int | None = None
) -> list[Triplet]:
    """Draw triplets of an anchor, a positive and a negative.

    Args:
        split: The split whose test problems are the anchors, or the path of a table with the
            columns anchor, positive and negative.
        source: "variants", "story", "hard negative" or "shared words". A table ignores it.
        count: The maximum number of triplets. By default all are returned.

    Returns:
        The triplets, for `judge_triplets`. The list is empty if the dataset has none of that kind.

    Raises:
        MathsimError: If `split` or `source` is invalid, or the table cannot be read.
    """
    if isinstance(split, str | Path):
        return read_triplets(Path(split).expanduser())[:count]
    if not isinstance(split, Split):
        raise MathsimError(
            f"draw_triplets: split must be a Split or a path, got {type(split).__name__}; "
            "pass draw_splits(...)[0]"
        )
    if source not in TRIPLET_SOURCES:
        raise MathsimError(
            f"draw_triplets: source must be one of {', '.join(TRIPLET_SOURCES)}, got {source!r}"
        )
    return TRIPLET_SOURCES[source](split)[:count]


def compute_preferences(retriever: Retriever, triplets: Sequence[Triplet]) -> np.ndarray:
    """Return 1 where a trained retriever prefers the positive, 0.5 in a tie, and otherwise 0."""
    scores, first = retriever.score_triplets(triplets), np.zeros(len(triplets), int)
    return (1 + compute_partner_ranks(scores, first + 1) - compute_partner_ranks(scores, first)) / 2


def _build_triplet_table(triplets: Sequence[Triplet]) -> pd.DataFrame:
    """Tabulate the triplets' ids. `cluster` indexes the anchor's archetype, or else the anchor."""
    archetypes = triplets[0].split.dataset.by_archetype
    clusters: dict[Any, int] = {archetype: index for index, archetype in enumerate(archetypes)}
    rows = []
    for triplet in triplets:
        anchor = triplet.anchor
        group = anchor.archetype if anchor.is_labelled else anchor.id
        ids = anchor.id, triplet.positive.id, triplet.negative.id
        rows.append((triplet.contrast, *ids, clusters.setdefault(group, len(clusters))))
    return pd.DataFrame(rows, columns=["contrast", "id", "positive", "negative", "cluster"])


def judge_triplets(methods: Mapping[str, Any], triplets: Sequence[Triplet]) -> pd.DataFrame:
    """Test whether each method prefers each triplet's positive to its negative.

    Args:
        methods: Retrievers and solvers, by name. A retriever is first trained on the triplets'
            split. A solver is prompted, and its positive control is added as NAME_easy.
        triplets: The result of `draw_triplets`, from one split.

    Returns:
        A row for each `method` and triplet, in which `correct` is 1, 0, or 0.5 for a tie.

    Raises:
        MathsimError: If `triplets` is empty or mixes splits, if a method's states come from
            another dataset, or if a method that is not a baseline cannot be measured.
    """
    if not triplets:
        raise MathsimError("there are no triplets to judge")
    if len({triplet.split.digest for triplet in triplets}) > 1:
        raise MathsimError(
            "triplets must come from one split, since one split's pool holds another's test "
            "problems; call judge_triplets once for each split"
        )
    split, tables = triplets[0].split, []
    for name, method in methods.items():
        if isinstance(method, Solver):
            controls = _build_easy_triplets(triplets)
            prompted = [*triplets, *controls]
            table = _build_triplet_table(prompted).join(judge_with_solver(method, prompted))
            names = [name] * len(triplets) + [f"{name}_easy"] * len(controls)
            tables.append(table.assign(method=names, definition=repr(method)))
            continue
        for retriever in select_measurable_retrievers({name: method}, [split]).values():
            retriever.train(split)
            table = _build_triplet_table(triplets)
            table["correct"] = compute_preferences(retriever, triplets)
            tables.append(table.assign(method=name, definition=repr(retriever)))
    return pd.concat(tables, ignore_index=True)


def estimate_triplet_accuracy(judged: pd.DataFrame) -> Estimate:
    """Estimate one method's accuracy, with equal weight for each anchor."""
    anchors = judged.groupby("id", sort=False)
    return estimate_rate(anchors["correct"].mean(), list(anchors["cluster"].first()))
