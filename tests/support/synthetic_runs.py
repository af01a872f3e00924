"""Stored runs with prescribed outcomes, made from files and without a notebook."""

from types import SimpleNamespace

import numpy as np

from tests.support.jsonl import write_jsonl

REPLIES = {
    "correct": {"response": r"\boxed{GOLD}"},
    "wrong": {"response": r"\boxed{-1}"},
    "no answer": {"response": "I cannot say.", "finish_reason": "stop"},
    "cut off": {"response": "First we", "finish_reason": "length"},
    "failed": {"response": None},
}
UNPARSABLE_GOLD = "3 to 5"


def build_problem_rows(count, archetype_count=0, unparsable=()):
    """Return rows with the golds 1 to 7 in turn, and a column `level` that alternates."""
    rows = []
    for index in range(count):
        gold = UNPARSABLE_GOLD if index in unparsable else str(index % 7 + 1)
        row = {"id": f"p{index}", "text": f"w{index} v{index % 5}", "answer": gold}
        if archetype_count:
            row["archetype"] = f"k{index % archetype_count}"
        rows.append(row | {"level": f"L{index % 2}"})
    return rows


def store_synthetic_run(
    directory,
    outcomes,
    archetype_count=0,
    unparsable=(),
    vectors=None,
    file_name="r.jsonl",
    **parameters,
):
    """Store a run in which problem n has `outcomes[n]`, or no row in the log if that is None.

    Return the `run`, its `study` and the graded `attempts`.
    """
    import mathsim_utils as mathsim
    from mathsim_utils.runs.run import Run
    from mathsim_utils.study.study import Study

    rows, replies = build_problem_rows(len(outcomes), archetype_count, unparsable), []
    for row, outcome in zip(rows, outcomes, strict=True):
        if outcome:
            template = REPLIES[outcome]["response"]
            response = template and template.replace("GOLD", row["answer"])
            replies.append(REPLIES[outcome] | {"id": row["id"], "response": response})
    defaults = {
        "model": "mine",
        "out": directory / "runs",
        "dataset": write_jsonl(directory / "own.jsonl", rows),
        "replies": write_jsonl(directory / file_name, replies),
    }
    if vectors is not None:
        defaults["embeddings"] = directory / "v.npz"
        np.savez(defaults["embeddings"], ids=[row["id"] for row in rows], vectors=vectors)
    study = Study.from_parameters(defaults | parameters)
    attempts = mathsim.grade_replies(study.solver.solve(study.select_problems_to_solve()))
    study.store(mathsim.score_solving(attempts, study.split))
    if archetype_count:
        study.store(mathsim.score_consistency(attempts, study.split))
    if archetype_count and study.states.source:
        methods = {"model": mathsim.Cosine(study.states.vectors())} | mathsim.baselines(probe=False)
        study.store("retrieval", mathsim.rank_partners(methods, [study.split]))
    return SimpleNamespace(run=Run(study.results.directory), study=study, attempts=attempts)
