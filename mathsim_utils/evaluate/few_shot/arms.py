"""The few-shot experiment: the same test problems, with examples from several selectors."""

from collections.abc import Sequence
from fractions import Fraction

import pandas as pd

from mathsim_utils.core.arithmetic import Number
from mathsim_utils.core.confidence_intervals import (
    Estimate,
    estimate_paired_difference,
    estimate_rate,
)
from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.settings import ARMS
from mathsim_utils.data.split import Split
from mathsim_utils.evaluate.clusters import CLUSTER_COLUMN, assign_clusters, read_clusters
from mathsim_utils.evaluate.results import Result, Score, build_scores
from mathsim_utils.evaluate.solving.attempts import (
    Attempt,
    build_attempt_tables,
    build_provenance,
    group_graded_attempts,
)
from mathsim_utils.evaluate.solving.problem_scores import estimate_accuracy, make_constant_scorer
from mathsim_utils.evaluate.solving.prompts import Examples
from mathsim_utils.symbolic.audit import audit_answers

# Every arm is compared with these. The last occurs only in the published few-shot run.
REFERENCE_ARMS = ("random", "bm25", "word_probe", "small_word_probe")
GRADE_COLUMNS = ["id", "partner", "finish", "outcome", "is_correct", CLUSTER_COLUMN]


def _score_controls(
    arm: str, examples: Examples, attempts: Sequence[Attempt], split: Split
) -> list[Score]:
    """Score copying the top example, and the accuracy by whether it has the same archetype."""
    graded, clusters = [a for a in attempts if a.grade], assign_clusters(split.dataset)
    top_examples = [examples.by_problem[attempt.problem][0] for attempt in graded]
    cluster_ids = [clusters[attempt.problem.id] for attempt in graded]
    pairs = list(zip(graded, top_examples, strict=True))

    hits = {"copying_answer": [make_constant_scorer(e.answer)([a]) > 0 for a, e in pairs]}
    if all(example.program for example in top_examples):
        values = audit_answers(top_examples, compute=True)["problog"]
        hits["copying_program"] = [
            pd.notna(value) and a.gold is not None and Number(Fraction(value)).matches(a.gold)
            for value, a in zip(values, graded, strict=True)
        ]
        hits["invalid_program"] = [attempt.is_invalid_program for attempt in graded]
    scores = []
    if any(attempt.problem.archetype for attempt in graded):
        is_same = hits["same_archetype"] = [a.problem.archetype == e.archetype for a, e in pairs]
        for metric, expected in (("accuracy_if_same", True), ("accuracy_if_other", False)):
            subset = [a for a, flag in zip(graded, is_same, strict=True) if flag == expected]
            accuracy = estimate_accuracy(group_graded_attempts(subset), clusters)
            scores += build_scores("examples", {arm: {metric: accuracy}}, len(subset))
    controls = {metric: estimate_rate(flags, cluster_ids) for metric, flags in hits.items()}
    return build_scores("examples", {arm: controls}, len(split.test), len(graded)) + scores


def score_arm(arm: str, examples: Examples, attempts: Sequence[Attempt], split: Split) -> Result:
    """Return one arm's controls and tables. `compare_arms` adds its accuracy."""
    provenance, tables = build_provenance(attempts, split), build_attempt_tables(attempts, split)
    provenance["methods"][arm] = examples.selector
    example_ids = [[e.id for e in reversed(examples.by_problem[a.problem])] for a in attempts]
    grades = tables["grades"][GRADE_COLUMNS].assign(examples=example_ids)
    tables = {"examples": grades, "example_replies": tables["replies"]}
    return Result(
        name="examples",
        scores=_score_controls(arm, examples, attempts, split) if any(example_ids) else [],
        metadata={"examples": {"as_programs": examples.as_programs, "k": examples.count}},
        tables={name: table.assign(arm=arm) for name, table in tables.items()},
        **provenance,
    )


def find_completed_arms(results: Sequence[Result]) -> set[tuple[str, str]]:
    """Return the name and definition of each arm in which no request failed.

    Custom results are ignored, since a custom selector can change without changing its definition.
    """
    completed: set[tuple[str, str]] = set()
    for result in (result for result in results if not result.is_custom):
        table = result.tables["examples"]
        arms = set(table["arm"]) - set(table.loc[table["finish"] == "failed", "arm"])
        completed |= {(arm, result.methods[arm]) for arm in arms}
    return completed


def compare_arms(results: Sequence[Result], test_count: int) -> Result:
    """Score every arm in `results` on the problems that are graded in all arms.

    Each arm comes from the result with the most graded replies for it, and in a tie from the last.
    """
    reply_counts: dict[str, int] = {}
    result_by_arm: dict[str, Result] = {}
    for result in results:
        for arm, count in result.tables["examples"].groupby("arm")["is_correct"].count().items():
            if count >= reply_counts.get(str(arm), 0):
                reply_counts[str(arm)], result_by_arm[str(arm)] = count, result
    arms = sorted(result_by_arm, key=lambda arm: (*ARMS, arm).index(arm))
    tables = {}
    for name in results[-1].tables:
        parts = {arm: result_by_arm[arm].tables.get(name) for arm in arms}
        rows = [table[table["arm"] == arm] for arm, table in parts.items() if table is not None]
        tables[name] = pd.concat(rows, ignore_index=True)
    grades = tables["examples"]
    hits = grades.pivot(index="id", columns="arm", values="is_correct").loc[grades["id"].unique()]
    if (hits := hits.dropna().astype(bool)).empty:
        raise MathsimError("no problem got a reply in every arm; rerun to retry the requests")
    clusters, scores = list(read_clusters(grades)[hits.index]), []
    for arm in arms:
        estimates = {"accuracy": estimate_rate(hits[arm], clusters)}
        for reference in (name for name in REFERENCE_ARMS if name in arms):
            difference = estimate_paired_difference(hits[arm], hits[reference], clusters)
            estimates[f"minus_{reference}"] = Estimate(0, 0, 0) if reference == arm else difference
        scores += build_scores("examples", {arm: estimates}, test_count, len(hits))
        controls = result_by_arm[arm].scores
        scores += [s for s in controls if s.method == arm and s.metric not in estimates]
    metadata = {
        key: max(result.metadata["examples"][key] for result in result_by_arm.values())
        for key in ("k", "as_programs")
    }
    methods = {arm: result_by_arm[arm].methods.get(arm, "") for arm in arms}
    return Result(
        name="examples",
        methods=methods | {"solver": results[-1].methods.get("solver", "")},
        reply_count=int(sum(reply_counts.values())),
        scores=scores,
        metadata={"examples": metadata | {"n_graded": len(hits)}},
        tables=tables,
    )
