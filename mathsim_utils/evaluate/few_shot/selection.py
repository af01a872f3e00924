"""Selecting each test problem's few-shot examples from the training problems."""

from typing import Any

import numpy as np

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.problems import Problem
from mathsim_utils.data.split import POOL_TOO_SMALL_MESSAGE, Split
from mathsim_utils.evaluate.solving.prompts import Examples, format_example_replies
from mathsim_utils.grading.grader import is_gradable
from mathsim_utils.retrieval.baselines import WordCosine
from mathsim_utils.retrieval.retrievers import Retriever, as_retriever

# Examples above this quantile of length rank last. On training problems that shortens the prompt
# by a fifth, and the selected examples have the correct form of program as often.
LENGTH_QUANTILE = 0.75
NAMED_SELECTORS = ("none", "random", "oracle")


def get_example_pool(split: Split) -> list[Problem]:
    """Return the training problems whose gold answer can be parsed."""
    return [problem for problem in split.pool if is_gradable(problem.answer)]


def get_selector_definition(selector: Any) -> str:
    """Return the definition that is stored with a selector's results."""
    return selector if selector in NAMED_SELECTORS else repr(as_retriever(selector))


def get_selector_skip_reason(selector: Any, split: Split) -> str | None:
    """Return why `selector` cannot select examples for `split`, or None if it can."""
    if not isinstance(selector, str):
        return as_retriever(selector).get_skip_reason(split)
    if selector not in NAMED_SELECTORS:
        raise MathsimError(
            f"selector must be a retriever or one of {', '.join(NAMED_SELECTORS)}, got {selector!r}"
        )
    if selector == "oracle" and not split.dataset.has_labels:
        return "the dataset has no labels"
    return None


def select_examples(selector: Any, split: Split, count: int) -> Examples:
    """Select each test problem's few-shot examples from the split's pool.

    Args:
        selector: A retriever, which sees the examples' archetypes, or one of "none", "random"
            and "oracle". TF-IDF breaks ties.
        split: The split whose `queries` get examples from its `pool`.
        count: The number of examples for each problem.

    Returns:
        The examples, for `solver.solve_after`. Their `by_problem` lists the best match first.

    Raises:
        MathsimError: If the selector cannot be trained on the split or was built for another
            dataset, or if the pool has fewer than `count` problems.
    """
    if not isinstance(split, Split):
        raise MathsimError(f"split must be one Split, got {type(split).__name__}")
    if type(count) is not int or count < 1:
        raise MathsimError(f"count must be an integer of at least 1, got {count!r}")
    if not isinstance(selector, str):
        as_retriever(selector).validate_dataset(split.dataset)
    if reason := get_selector_skip_reason(selector, split):
        raise MathsimError(f"no examples can be selected: {reason}")
    tests, pool = [p for p in split.queries if is_gradable(p.answer)], get_example_pool(split)
    if selector == "none":
        return Examples({test: [] for test in tests}, count, False, selector)
    if len(pool) < count:
        raise MathsimError(
            f"there are only {len(pool)} examples to select from: {POOL_TOO_SMALL_MESSAGE}"
        )

    def score_pool(retriever: Retriever) -> np.ndarray:
        return retriever.scores([p.as_text() for p in tests], [p.as_text(True) for p in pool])

    if selector == "oracle":  # the smallest symmetric difference of predicates
        scores = np.array([[-len({*p.archetype} ^ {*q.archetype}) for p in pool] for q in tests])
    elif selector == "random":
        scores = np.random.RandomState(split.seed).rand(len(tests), len(pool))
    else:
        retriever = as_retriever(selector)
        retriever.train(split)
        scores = score_pool(retriever)
    as_programs = all(problem.program for problem in split.dataset.problems)
    replies = format_example_replies(pool, as_programs)
    lengths = [len(p.text) + len(reply) for p, reply in zip(pool, replies, strict=True)]
    is_long = np.broadcast_to(lengths > np.quantile(lengths, LENGTH_QUANTILE), scores.shape)
    order = np.lexsort([-score_pool(WordCosine()), -np.round(scores, 6), is_long])[:, :count]
    by_problem = {test: [pool[i] for i in row] for test, row in zip(tests, order, strict=True)}
    return Examples(by_problem, count, as_programs, get_selector_definition(selector))
