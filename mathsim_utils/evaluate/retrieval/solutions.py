"""Retrieval by the model's worked solution in place of the problem's text."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mathsim_utils.data.split import Split
from mathsim_utils.retrieval.states import HiddenStates


def embed_solutions(
    split: Split, replies: pd.DataFrame, states: HiddenStates
) -> tuple[Split, np.ndarray] | None:
    """Restrict `split` to the problems whose first reply is complete, and embed those replies.

    Returns the restricted split and an array with one row for each problem of the dataset, or
    None if too few problems remain. The KB is restricted too.
    """
    first = replies.drop_duplicates("id").set_index("id")
    solutions = first.loc[first["finish"].fillna("stop") == "stop", "response"]
    has_solution = np.array([bool(solutions.get(p.id, "").strip()) for p in split.dataset.problems])
    kb = split.kb[has_solution[split.kb] & np.isin(split.kb, split.partners)]
    test = split.test[has_solution[split.test] & has_solution[split.partners]]
    if len(kb) < 2 or not len(test):
        return None
    subset = replace(split, kb=kb, test=test, held_out=np.concatenate([split.held_out, split.kb]))
    indices, vectors = np.concatenate([kb, test]), np.zeros_like(np.asarray(states.vectors()))
    vectors[indices] = states.vectors()([solutions[p.id] for p in split.problems(indices)])
    return subset, vectors
