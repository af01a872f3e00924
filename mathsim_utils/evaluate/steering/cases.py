"""The steering task: a problem and its equation up to the last operator, which the model writes."""

from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

import numpy as np
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import radius_neighbors_graph

from mathsim_utils.core.problems import Problem
from mathsim_utils.data.leakage import compute_tfidf_vectors
from mathsim_utils.data.split import Split
from mathsim_utils.data.tables.problem_validation import parse_equation_cell
from mathsim_utils.symbolic.expressions import Expression

OPERATORS = ("+", "-", "*", "/")
_OPERATORS_BY_KIND = {"sum": ("+", "-"), "product": ("*", "/")}
# Texts that a chain of TF-IDF cosines this high connects are one family, that is, one story.
FAMILY_COSINE = 0.4

# Model-written few-shot examples, by the number of operations. Each operator comes last once.
_EXAMPLES = {
    1: (
        ("A crate holds 6 melons. How many melons are in 3 crates?", "6 * 3"),
        ("A pond had 15 ducks, and 4 flew away. How many ducks remain?", "15 - 4"),
        ("Ida shares 20 figs equally among 5 guests. How many does each get?", "20 / 5"),
        ("Tom swam 9 laps at noon and 7 at night. How many laps did he swim?", "9 + 7"),
    ),
    2: (
        ("A crate holds 6 melons and 2 pumpkins. How many fruits are in 3 crates?", "(6 + 2) * 3"),
        ("A pond had 15 ducks. First 4 flew away, then 2. How many remain?", "(15 - 4) - 2"),
        ("Ida eats 3 of 23 figs, and 5 guests share the rest. What does each get?", "(23 - 3) / 5"),
        ("Tom swam 9 laps on each of 2 days, and 7 today. How many in all?", "(9 * 2) + 7"),
    ),
}


@dataclass(frozen=True)
class SteeringCase:
    """One problem as a prompt. `operator` and `target` index `OPERATORS`."""

    id: str
    prompt: tuple[str, str, str]  # the examples, the problem's text, and the equation's beginning
    operation_count: int
    family: int
    operator: int
    target: int  # a wrong operator, drawn at random


def _format_number(value: Fraction) -> str:
    return str(value) if value.denominator == 1 else str(float(value))


def split_last_operation(expression: Expression) -> tuple[str, str] | None:
    """Return the text before the last operator, and that operator, for one or two operations.

    The larger operand comes first, so that the text does not reveal the operator. Returns None where
    the last operation is ambiguous, as in `a + b - c`, or cannot come last, as in `a - b * c`.
    """
    operands, inverses = expression.operands, expression.inverses
    if expression.number_count > 3 or not operands or (inverses and len(operands) > 1):
        return None
    operator = _OPERATORS_BY_KIND[expression.kind][bool(inverses)]
    terms = sorted(operands, key=lambda term: (-term.number_count, -term.value))
    *leading_terms, last_term = *terms, *sorted(inverses, key=lambda term: -term.value)
    if last_term.number_count > 1 or any(t.kind != "number" and t.number_count == 1 for t in terms):
        return None
    if expression.number_count == 2:
        is_descending = terms[0].value >= last_term.value
        return (_format_number(terms[0].value), operator) if is_descending else None
    inner_operator = operator
    if len(leading_terms) == 1:
        [inner] = leading_terms
        inner_operator = _OPERATORS_BY_KIND[inner.kind][bool(inner.inverses)]
        leading_terms = [*inner.operands, *inner.inverses]
        if not inner.operands:
            return None
    inner_text = f" {inner_operator} ".join(_format_number(term.value) for term in leading_terms)
    return f"({inner_text})", operator


def _find_families(problems: list[Problem]) -> np.ndarray:
    """Return each problem's family, numbered from 0."""
    vectors = compute_tfidf_vectors([problem.text for problem in problems])
    graph = radius_neighbors_graph(vectors, 1 - FAMILY_COSINE, metric="cosine")
    return np.asarray(connected_components(graph)[1])


@lru_cache(maxsize=1)
def draw_cases(split: Split) -> tuple[list[SteeringCase], list[SteeringCase]]:
    """Return the training cases and the test cases, which share no family.

    A random half of the families supplies the training cases, from the one-operation problems of
    `split.pool`. The other half supplies the test cases, from the split's test problems.
    """
    problems = [problem for problem in split.dataset.problems if problem.equation]
    if not problems:
        return [], []
    families, rng = _find_families(problems), np.random.RandomState(split.seed)
    is_training_family = rng.permutation(families.max() + 1) % 2 == 0
    cases = {}
    for problem, family in zip(problems, families, strict=True):
        expression = parse_equation_cell(str(problem.equation), problem.text, "")
        if last_operation := split_last_operation(expression):
            operation_count = expression.number_count - 1
            examples = "".join(
                f"Problem: {text}\nEquation: {equation}\n\n"
                for text, equation in _EXAMPLES[operation_count]
            )
            prompt = f"{examples}Problem: ", problem.text, f"\nEquation: {last_operation[0]}"
            operator = OPERATORS.index(last_operation[1])
            target = (operator + rng.randint(1, len(OPERATORS))) % len(OPERATORS)
            cases[problem.id] = SteeringCase(
                problem.id, prompt, operation_count, int(family), operator, target
            )
    pool_cases = [cases[problem.id] for problem in split.pool if problem.id in cases]
    test_cases = [cases[problem.id] for problem in split.queries if problem.id in cases]
    return (
        [c for c in pool_cases if is_training_family[c.family] and c.operation_count == 1],
        [c for c in test_cases if not is_training_family[c.family]],
    )
