"""What a dataset holds: its archetypes' parts, its duplicates, and groups for colouring plots."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from mathsim_utils.core.problems import Archetype, Dataset, Problem
from mathsim_utils.data.leakage import NEAR_DUPLICATE_COSINE, compute_tfidf_vectors
from mathsim_utils.data.split import Split
from mathsim_utils.data.tables.cells import Row

MAX_COMPARED = 2_500

# A problem belongs to the first family that has one of its predicates.
_FAMILIES = {
    "sum, max or min": {"aggcmp"},
    "conditional": {"observe"},
    "several draws": {"union", "rest"},
    "position": {"nth"},
    "same or different": {"all_same", "all_diff"},
    "at least, at most": {"atleast", "atmost", "more_than", "less_than"},
    "all, some or none": {"all", "some", "none"},
}
# Model-written keywords, for datasets that name no stories.
_TOPICS = {
    "dice": "die|dice",
    "cards": "cards?|deck",
    "coins": "coins?",
    "balls, marbles": "balls?|marbles?|urns?",
    "school": "students?|class|school|exam|quiz",
    "products": "defective|machines?|factory|bulbs?|components?",
    "people": "people|persons?|men|women|children|patients?|boys?|girls?",
}
# The same for arithmetic word problems.
_ARITHMETIC_TOPICS = {
    "ages": "years? old|older|younger|ages?",
    "money": "costs?|dollars?|cents?|pay|pays|paid|price|money|earns?|spends?|spent|profit",
    "distance": "miles?|meters?|kilometers?|km|feet|inches|speed",
    "school": "students?|class|school|exam|quiz|pages?|books?",
    "food": "eats?|ate|cookies?|apples?|pizzas?|cakes?|candy|candies|eggs?|fruits?",
    "time": "hours?|minutes?|days?|weeks?",
}


def get_column_value(problem: Problem, column: str) -> str:
    """Return the text in `column` of the problem's row, or "" if the row has no such column."""
    row = Row("", problem.extra_columns)
    if row.has(column):
        return row.get_text(column)
    # A column that is named after its field is stored only as that field.
    fields = {
        "id": problem.id,
        "answer": problem.answer,
        "archetype": format_archetype(problem) if problem.is_labelled else None,
        "story": problem.story,
        "variant_of": problem.variant_of,
        "variation": problem.variation,
    }
    return Row("", fields).get_text(column)


def get_archetype_parts(problem: Problem) -> Archetype:
    """Return what related archetypes share: predicates, classes, or operator counts."""
    return problem.archetype[1:] if problem.label_kind == "equations" else problem.archetype


def format_archetype(problem: Problem) -> str:
    """Return the display name of the problem's archetype."""
    if not problem.is_labelled:
        return "(no label)"
    if problem.label_kind == "equations":
        return problem.archetype[0]
    return ", ".join(problem.archetype) or "(none of the 29)"


def _classify_expression(parts: Archetype) -> str:
    """Return an expression's family, by its depth and its last operation."""
    is_sum = "ends in a sum" in parts
    if "at least 3 levels" in parts:
        return "deeper sum" if is_sum else "deeper product"
    if "at least 2 levels" in parts:
        return "sum of products" if is_sum else "product of sums"
    return "plain sum" if is_sum else "plain product"


def get_archetype_family(problem: Problem) -> str:
    """Return which of a few broad groups the problem's archetype belongs to."""
    if problem.label_kind == "equations":
        return _classify_expression(problem.archetype)
    if problem.label_kind != "programs":
        return format_archetype(problem)
    return next(
        (name for name, predicates in _FAMILIES.items() if predicates & set(problem.archetype)),
        "exact count",
    )


def infer_topic(problem: Problem) -> str:
    """Return the problem's story label, else the first topic whose keywords it has, else "other"."""
    topics = _ARITHMETIC_TOPICS if problem.label_source == "equations" else _TOPICS
    matches = (
        name for name, words in topics.items() if re.search(rf"\b({words})\b", problem.text, re.I)
    )
    return problem.story or next(matches, "other")


def build_colour_groups(problems: Sequence[Problem]) -> dict[str, list[str]]:
    """Return each problem's group under each way to colour a map, keyed by the legend's title."""
    groups = {}
    if label_kinds := {problem.label_kind for problem in problems if problem.is_labelled}:
        title = "class" if label_kinds == {"classes"} else "broad family of archetypes"
        groups[title] = list(map(get_archetype_family, problems))
    has_stories = any(problem.story for problem in problems)
    title = "story" if has_stories else "topic, guessed from keywords"
    groups[title] = list(map(infer_topic, problems))
    return groups


def compute_co_occurrence(dataset: Dataset, max_parts: int = 30) -> pd.DataFrame:
    """Return, for the commonest archetype parts, the probability of each column given each row."""
    counts = Counter(name for problem in dataset.problems for name in get_archetype_parts(problem))
    names = [name for name, _ in counts.most_common(max_parts)]
    indicators = np.array(
        [[name in problem.archetype for name in names] for problem in dataset.problems], dtype=float
    )
    probabilities = indicators.T @ indicators / indicators.sum(axis=0)[:, None]
    return pd.DataFrame(probabilities, index=names, columns=names)


def count_duplicates(dataset: Dataset) -> dict[str, float]:
    """Count the problems that share a text, and estimate the fraction that have a near-duplicate.

    The fraction is of the first `MAX_COMPARED` problems, each against all others. A problem with
    no text is no duplicate.
    """
    texts = [" ".join(text.lower().split()) for text in dataset.texts]
    labelled_texts = {
        (text, problem.archetype)
        for text, problem in zip(texts, dataset.problems, strict=True)
        if text and problem.is_labelled
    }
    text_counts = Counter(filter(None, texts))
    archetype_counts = Counter(text for text, _ in labelled_texts)
    vectors, has_near_duplicate = compute_tfidf_vectors(dataset.texts), []
    for start in range(0, min(len(texts), MAX_COMPARED), 250):
        cosines = (vectors[start : start + 250] @ vectors.T).toarray()
        np.fill_diagonal(cosines[:, start:], 0)
        has_near_duplicate.extend(cosines.max(axis=1) >= NEAR_DUPLICATE_COSINE)
    return {
        "same_text": sum(text_counts[text] > 1 for text in texts),
        "same_text_other_archetype": sum(archetype_counts[text] > 1 for text in texts),
        "near_share": float(np.mean(has_near_duplicate)),
    }


def summarize_split(split: Split) -> pd.DataFrame:
    """Return the number of problems and of archetypes in each part of a split."""
    parts = {
        "knowledge base": split.kb,
        "test set": split.test,
        "KB partners of the test set": np.unique(split.partners),
        "left for choosing and training": split.get_pool_indices(),
    }
    rows = {}
    for name, indices in parts.items():
        archetypes = {p.archetype for p in split.problems(indices) if p.is_labelled}
        rows[name] = (len(indices), len(archetypes))
    if unlabelled := split.dataset.unlabelled:
        rows["without an archetype"] = (len(unlabelled), 0)
    return pd.DataFrame.from_dict(rows, orient="index", columns=["problems", "archetypes"])
