"""A triplet: an anchor, a problem with the same mathematics, and one with other mathematics."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import numpy as np

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.problems import Dataset, Problem
from mathsim_utils.data.split import Split, draw_split
from mathsim_utils.data.tables.problem_validation import MAX_TEXT_CHARACTERS
from mathsim_utils.data.tables.read_table import read_table

TRIPLETS_PER_QUERY = 8
MAX_TRIPLETS = 5_000  # of a user's table; a retriever scores every anchor against every candidate
# The kinds of variant that keep the mathematics, and those that change it. Most are GSM-Plus's.
PRESERVING_VARIATIONS = (
    "problem understanding",
    "distraction insertion",
    "numerical substitution",
    "paraphrase",
)
CHANGING_VARIATIONS = ("adding operation", "reversing operation", "hard negative")
MEAN_CONTRAST = "mean"  # the key of the mean over contrasts


@dataclass(frozen=True)
class Triplet:
    """An anchor, a positive and a negative, with the name of their contrast."""

    anchor: Problem
    positive: Problem
    negative: Problem
    contrast: str
    split: Split = field(repr=False)  # whose training problems a method may learn from


def draw_story_triplets(split: Split) -> list[Triplet]:
    """Draw triplets of the same archetype in another story against another in the same story."""
    problems, rng = split.dataset.problems, np.random.RandomState(split.seed)
    by_story = defaultdict(list)
    for index, problem in enumerate(problems):
        if problem.is_labelled and problem.story:
            by_story[problem.story].append(index)
    triplets = []
    for query in split.queries:
        same_archetype = split.dataset.by_archetype.get(query.archetype, [])
        positives = [
            index
            for index in same_archetype
            if problems[index].story not in (None, query.story)
            and (not query.program or problems[index].program != query.program)
        ]
        negatives = np.setdiff1d(by_story[query.story or ""], same_archetype)
        if positives and len(negatives):
            samples = [
                split.problems(rng.choice(c, TRIPLETS_PER_QUERY)) for c in (positives, negatives)
            ]
            triplets += [
                Triplet(query, a, b, "story", split) for a, b in zip(*samples, strict=True)
            ]
    return triplets


def build_hard_negative_triplets(split: Split) -> list[Triplet]:
    """Build triplets of a paraphrase against the anchor's hard negative."""
    problems, by_program = split.dataset.problems, defaultdict(list)
    negatives: dict[str, Problem] = {}
    for anchor_index, problem in enumerate(problems):
        by_program[problem.program].append(anchor_index)
        if problem.variation == "hard negative" and problem.variant_of in split.dataset.by_id:
            original = split.dataset.by_id[problem.variant_of]
            negatives |= {problem.id: original, original.id: problem}
    triplets = []
    for anchor_index in sorted(split.test):
        if (query := problems[anchor_index]).id not in negatives or not query.program:
            continue
        if candidates := [
            index for index in by_program[query.program] if problems[index].story != query.story
        ]:
            # Take the next one in turn, so that no paraphrase serves every query of its program.
            paraphrase = problems[
                next((index for index in candidates if index > anchor_index), candidates[0])
            ]
            triplets.append(Triplet(query, paraphrase, negatives[query.id], "hard negative", split))
    return triplets


def build_minimal_pairs(split: Split) -> list[Triplet]:
    """Build triplets of an original, a variant that keeps its mathematics, and one that changes it.

    They are interleaved, each original starting at another contrast, so any prefix is balanced.
    """
    variants = defaultdict(list)
    for problem in split.dataset.problems:
        variants[problem.variant_of, (problem.variation or "").casefold()].append(problem)
    ranked = []
    for number, anchor in enumerate(p for p in split.queries if not p.variant_of):
        triplets = [
            Triplet(
                anchor, positive, negative, f"{positive.variation} vs {negative.variation}", split
            )
            for preserving, changing in product(PRESERVING_VARIATIONS, CHANGING_VARIATIONS)
            for positive, negative in zip(
                variants[anchor.id, preserving], variants[anchor.id, changing], strict=False
            )
        ]
        ranked += [
            ((index - number) % len(triplets), triplet) for index, triplet in enumerate(triplets)
        ]
    return [triplet for _, triplet in sorted(ranked, key=lambda pair: pair[0])]


def read_triplets(path: Path) -> list[Triplet]:
    """Read a table of triplets. All its texts are held out, so that no method trains on them."""
    columns = ("anchor", "positive", "negative")
    rows = read_table(path, columns).rows
    if len(rows) > MAX_TRIPLETS:
        raise MathsimError(f"{path} has {len(rows):,} triplets, and the limit is {MAX_TRIPLETS:,}")
    problems: dict[str, Problem] = {}
    for (number, row), column in product(enumerate(rows, 1), columns):
        text = row.get_text(column).encode(errors="replace").decode()
        if not text:
            raise MathsimError(f"{row.location}: the {column} is empty")
        if len(text) > MAX_TEXT_CHARACTERS or isinstance(row.get(column), list | dict):
            raise MathsimError(
                f"{row.location}: the {column} must be one text "
                f"of at most {MAX_TEXT_CHARACTERS:,} characters"
            )
        if row.get_text("contrast") == MEAN_CONTRAST:
            raise MathsimError(
                f"{row.location}: {MEAN_CONTRAST!r} names the mean of the contrasts; rename it"
            )
        problems.setdefault(row.get_text(column), Problem(f"{column}-{number}", text, "", ()))
    split = draw_split(Dataset(path.stem, tuple(problems.values())), test_size=len(problems))
    triplets = []
    for row in rows:
        anchor, positive, negative = (problems[row.get_text(column)] for column in columns)
        contrast = row.get_text("contrast") or "positive vs negative"
        triplets.append(Triplet(anchor, positive, negative, contrast, split))
    return triplets
