"""Retrieval by the operators in a written solution, which needs no access to the model.

"She has 16 - 3 - 4 = 9 eggs, worth 9 x $2 = $18."    has the equations    ["--", "*"]
"""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer

from mathsim_utils.data.split import Split
from mathsim_utils.evaluate.retrieval.ranking import compute_partner_ranks
from mathsim_utils.retrieval.retrievers import normalize_rows

OPERATOR_PATTERNS = {
    r"\*\*": "",  # bold type
    r"\\+(?:times|cdot)|[×·]|(?<=[\d ])x(?= ?[$(]?\d)": "*",
    r"\\+div|÷|(?<=\d)\}\{(?=\d)": "/",  # the last is the middle of \frac{1}{2}
    r"[−–]": "-",
}
# A reply in JSON escapes its line breaks as \n.
_CLAUSE_END = re.compile(r"\n|\\n|[.,;:]\s")
_OPERATOR = re.compile(r"[-+*/](?=[ ($\\]*\.?\d)")
_FROM_FIRST_DIGIT = re.compile(r"\d.*")  # a sign or a bullet before it is no operator


def extract_equations(solution: str) -> list[str]:
    """Return the operators of each calculation that an equals sign follows, in the order written."""
    for pattern, symbol in OPERATOR_PATTERNS.items():
        solution = re.sub(pattern, symbol, solution)
    equations = []
    for clause in _CLAUSE_END.split(solution):
        for side in clause.split("=")[:-1]:
            calculation = _FROM_FIRST_DIGIT.search(side)
            if calculation and (operators := _OPERATOR.findall(calculation[0])):
                equations.append("".join(operators))
    return equations


def rank_by_operators(equations: Sequence[list[str]], splits: Sequence[Split]) -> pd.DataFrame:
    """Rank each query's partner by the cosine of the operators' n-gram counts, for n up to three.

    `equations` has an entry for each problem of the dataset. A solution with no equation ties with
    every KB problem, and a tie counts against the partner.
    """
    symbols = ["".join(f"{operators}=" for operators in solution) for solution in equations]
    if any(symbols):
        counter = CountVectorizer(analyzer="char", ngram_range=(1, 3))
        vectors = normalize_rows(counter.fit_transform(symbols).toarray())
    else:
        vectors = np.zeros((len(symbols), 1))
    tables = []
    for split in splits:
        ranks = compute_partner_ranks(
            vectors[split.test] @ vectors[split.kb].T, split.partner_columns
        )
        ids = [problem.id for problem in split.problems(split.test)]
        tables.append(pd.DataFrame({"id": ids, "rank": ranks}))
    return pd.concat(tables)
