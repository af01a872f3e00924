"""Building each retrieval experiment's `Result` from ranks or judged triplets."""

from typing import Any

import numpy as np
import pandas as pd

from mathsim_utils.core.confidence_intervals import (
    Estimate,
    estimate_mean,
    estimate_paired_difference,
    estimate_rate,
    get_primary_cutoff,
)
from mathsim_utils.data.triplets import MEAN_CONTRAST
from mathsim_utils.evaluate.results import Result, Score, build_scores
from mathsim_utils.evaluate.retrieval.recall import (
    compute_method_metrics,
    estimate_recall,
    estimate_recall_difference,
    get_kb_size,
    group_by_method,
)
from mathsim_utils.evaluate.retrieval.triplet_scoring import estimate_triplet_accuracy
from mathsim_utils.retrieval.baselines import LEXICAL

MAX_LABELS = 30  # the number of labels whose area under the ROC curve is reported


def _build_result(name: str, table: pd.DataFrame, scores: list[Score], **fields: Any) -> Result:
    """Build a result whose methods are the columns `method` and `definition` of `table`."""
    methods = dict(zip(table["method"], table["definition"], strict=True))
    return Result(name=name, methods=methods, scores=scores, **fields)


def _select_first_split(ranks: pd.DataFrame) -> pd.DataFrame:
    return ranks[ranks["split"] == ranks["split"].iloc[0]]


def _count_queries(ranks: pd.DataFrame) -> int:
    return _select_first_split(ranks)["id"].nunique()


def _count_splits(ranks: pd.DataFrame) -> int:
    return ranks["split"].nunique()


def _score_recalls(experiment: str, ranks: pd.DataFrame) -> list[Score]:
    """Score every method on the first split and, if there are more, as the mean over all."""
    subsets = [ranks] if _count_splits(ranks) == 1 else [_select_first_split(ranks), ranks]
    scores = []
    for subset in subsets:
        estimates = compute_method_metrics(subset)
        # summary.json documents this baseline as null where it is undefined.
        estimates.setdefault("frequency", dict.fromkeys(estimates["chance"], Estimate()))
        scores += build_scores(
            experiment, estimates, _count_queries(subset), splits=_count_splits(subset)
        )
    return scores


def _score_lead(ranks: pd.DataFrame, method: str, baselines: tuple[str, ...]) -> list[Score]:
    """Score the paired difference in recall between `method` and the strongest of `baselines`."""
    tables = group_by_method(ranks)
    differences = {
        baseline: estimate_recall_difference(tables[method], tables[baseline])
        for baseline in baselines
        if method in tables and baseline in tables
    }
    if not differences:
        return []
    strongest = min(differences, key=lambda baseline: round(differences[baseline].value or 0, 9))
    estimates = {strongest: {"recall": differences[strongest]}}
    return build_scores(
        f"{method}_minus", estimates, _count_queries(ranks), splits=_count_splits(ranks)
    )


def _build_rank_table(ranks: pd.DataFrame) -> pd.DataFrame:
    """Build a row for each query of the first split, with each method's rank and first ten ids."""
    tables = group_by_method(_select_first_split(ranks))
    rank_table = next(iter(tables.values()))[["id", "partner"]].reset_index(drop=True)
    for method, method_ranks in tables.items():
        suffix = "" if method == "model" else f"_{method}"
        for column in ("rank", "top"):
            rank_table[column + suffix] = list(method_ranks[column])
    return rank_table


def score_retrieval(ranks: pd.DataFrame) -> Result:
    """Score every method's recall, and the model's lead over the strongest lexical baseline."""
    scores = _score_recalls("retrieval", ranks) + _score_lead(ranks, "model", LEXICAL)
    table = _build_rank_table(ranks)
    if "rank_frequency" not in table:  # ranks.jsonl documents these columns for every baseline
        table = table.assign(rank_frequency=None, top_frequency=None)
    metadata = {"retrieval": {"splits": _count_splits(ranks)}}
    return _build_result("retrieval", ranks, scores, metadata=metadata, tables={"ranks": table})


def score_layers(sweep_ranks: pd.DataFrame, other_ranks: pd.DataFrame) -> Result:
    """Score the ranks of a layer sweep, beside other methods' ranks on the same splits."""
    ranks = pd.concat([sweep_ranks, other_ranks[other_ranks["split"].isin(sweep_ranks["split"])]])
    modal_setting = sweep_ranks["setting"].value_counts().index[0]
    metadata = {
        "chosen_setting": {"most_often": modal_setting, "splits": _count_splits(sweep_ranks)}
    }
    return _build_result("layers", ranks, _score_recalls("layers", ranks), metadata=metadata)


def score_worked_solutions(ranks: pd.DataFrame) -> Result:
    """Score retrieval by the model's replies, on the reduced test set and KB that have one."""
    metadata = {"worked_solutions": {"n_test": _count_queries(ranks), "n_kb": get_kb_size(ranks)}}
    scores = _score_recalls("worked_solutions", ranks)
    return _build_result("worked_solutions", ranks, scores, metadata=metadata)


def _score_readability(probe_ranks: pd.DataFrame) -> list[Score]:
    """Score the area under the ROC curve of each of the commonest labels, the highest first."""
    rows = [
        (label, query.id, query.cluster, placement)
        for query in probe_ranks.itertuples()
        for label, placement in query.placements.items()
    ]
    by_label = pd.DataFrame(rows, columns=["label", "id", "cluster", "placement"]).groupby("label")
    scores = []
    for label in by_label.size().nlargest(MAX_LABELS).index:
        label_rows = by_label.get_group(label)
        area = estimate_mean(label_rows["placement"], list(label_rows["cluster"]))
        scores += build_scores(
            "readability",
            {label: {"roc_auc": area}},
            label_rows["id"].nunique(),
            splits=_count_splits(probe_ranks),
        )
    return sorted(scores, key=lambda score: -(score.value or 0))


def _combine_kb_settings(
    ranks: pd.DataFrame, annotated_ranks: pd.DataFrame, prefixes: dict[str, str]
) -> pd.DataFrame:
    """List each method in `prefixes` once for each KB setting, then the other methods of `ranks`.

    Those methods are renamed `PREFIX_text_only` and `PREFIX_annotated_kb`.
    """
    tables = [
        table[table["method"] == method].assign(method=f"{prefix}_{setting}")
        for method, prefix in prefixes.items()
        for setting, table in (("text_only", ranks), ("annotated_kb", annotated_ranks))
    ]
    return pd.concat([*tables, ranks[~ranks["method"].isin(prefixes)]])


def _score_unseen_archetypes(ranks: pd.DataFrame, annotated_ranks: pd.DataFrame) -> list[Score]:
    """Score the probe and the untrained methods on queries whose archetype training lacks."""
    is_probe, cutoff = ranks["method"] == "probe", get_primary_cutoff(get_kb_size(ranks))
    is_unseen = ranks.loc[is_probe, "unseen"].to_numpy(bool)
    compared_ranks = ranks[is_probe | ranks["unseen"].isna()]
    tables = group_by_method(
        _combine_kb_settings(compared_ranks, annotated_ranks, {"probe": "probe"})
    )
    estimates = {
        method: {"recall": estimate_recall(table[is_unseen], cutoff)}
        for method, table in tables.items()
    }
    query_count = ranks[is_probe][is_unseen]["id"].nunique()
    return build_scores("unseen_archetypes", estimates, query_count, splits=_count_splits(ranks))


def score_structure(ranks: pd.DataFrame, annotated_ranks: pd.DataFrame) -> Result:
    """Score the probes and their controls, from text only and with an annotated KB."""
    scores = _score_recalls("text_only", ranks) + _score_recalls("annotated_kb", annotated_ranks)
    scores += _score_lead(ranks, "probe", ("word_probe",))
    trained_ranks = ranks
    if "unseen" in ranks:  # only our probes fill this column
        trained_ranks = ranks[ranks["unseen"].notna()]
        if len(probe_ranks := trained_ranks[trained_ranks["method"] == "probe"]):
            scores += _score_unseen_archetypes(ranks, annotated_ranks)
            scores += _score_readability(probe_ranks)
    metadata = {"structure": {"splits": _count_splits(ranks)}}
    table = _build_rank_table(trained_ranks[trained_ranks["method"] != "shuffled"])
    return _build_result(
        "structure", ranks, scores, metadata=metadata, tables={"probe_ranks": table}
    )


def score_transfer(ranks: pd.DataFrame, annotated_ranks: pd.DataFrame) -> Result:
    """Score the probes that were trained on another dataset, under both KB settings."""
    prefixes = {"transferred": "probe", "transferred_shuffled": "shuffled"}
    scores = _score_recalls("transfer", _combine_kb_settings(ranks, annotated_ranks, prefixes))
    scores += _score_lead(ranks, "transferred", ("transferred_words",))
    return _build_result("transfer", ranks, scores)


def _score_triplet_rates(experiment: str, metric: str, judged: pd.DataFrame) -> list[Score]:
    """Score each method's mean of the column `correct`."""
    estimates = {
        method: {metric: estimate_triplet_accuracy(table)}
        for method, table in group_by_method(judged).items()
    }
    return build_scores(experiment, estimates, judged["id"].nunique())


def score_story(judged: pd.DataFrame) -> Result:
    """Score how often each method ranks the same mathematics above the same story."""
    return _build_result(
        "story", judged, _score_triplet_rates("story", "mathematics_nearer", judged)
    )


def score_hard_negatives(judged: pd.DataFrame, name: str = "hard_negatives") -> Result:
    """Score how often each method ranks a hard negative above a paraphrase."""
    inverted = judged.assign(correct=1 - judged["correct"])
    return _build_result(
        name, judged, _score_triplet_rates("hard_negatives", "preferred", inverted)
    )


def score_probe_hard_negatives(judged: pd.DataFrame) -> Result:
    """Score hard negatives as `score_hard_negatives` does, under the name of the probes' result."""
    return score_hard_negatives(judged, "probe_hard_negatives")


def _build_triplet_tables(
    judged: pd.DataFrame, verdict_table: str, reply_table: str
) -> dict[str, pd.DataFrame]:
    """Tabulate each method's verdict on each triplet and, if a model was asked, its two replies."""
    keys = ["contrast", "id", "positive", "negative", "cluster"]
    # A user's table may hold a triplet twice.
    numbered = judged.assign(copy=judged.groupby(["method", *keys]).cumcount())
    numbered = numbered[numbered["method"] != "asked_easy"]
    verdicts = numbered.pivot_table("correct", [*keys, "copy"], "method", sort=False)
    tables = {verdict_table: verdicts.add_prefix("correct_").reset_index().drop(columns="copy")}
    if "replies" in judged:
        rows = [
            {"id": row.id, "contrast": row.contrast, "partner_letter": letter} | reply
            for row in judged.dropna(subset="replies").itertuples()
            for letter, reply in zip("AB", row.replies, strict=True)
        ]
        tables[reply_table] = pd.DataFrame(rows, dtype=object)
    return tables


def _count_completed_triplets(judged: pd.DataFrame) -> int:
    return len(judged.dropna(subset=["replies", "correct"])) if "replies" in judged else 0


def score_minimal_pairs(*judged_tables: pd.DataFrame) -> Result:
    """Score each method by contrast, and by the mean in which every contrast has the same weight."""
    judged, scores = pd.concat(judged_tables, ignore_index=True), []
    for method, table in group_by_method(judged).items():
        for contrast, triplets in [*table.groupby("contrast"), (MEAN_CONTRAST, table)]:
            completed = triplets.dropna(subset="correct")
            weights = 1 / completed.groupby("contrast")["correct"].transform("size")
            rate = estimate_rate(completed["correct"], list(completed["cluster"]), weights)
            estimates = {method: {contrast: rate}}
            scores += build_scores("minimal_pairs", estimates, len(triplets), len(completed))
    tables = _build_triplet_tables(judged, "minimal_pairs", "minimal_pair_replies")
    reply_count = _count_completed_triplets(judged)
    return _build_result("minimal_pairs", judged, scores, reply_count=reply_count, tables=tables)


def _select_answered(completed: pd.DataFrame) -> pd.DataFrame:
    """Return the triplets on which the model prefers a letter in at least one order."""
    return completed[(completed["as_a"] != 0) | (completed["as_b"] != 0)]


def _score_position_bias(completed: pd.DataFrame, asked_count: int) -> list[Score]:
    """Score the accuracy in each order, and how often the model chooses the first position."""
    correct_as_a, correct_as_b = ((1 + np.sign(completed[key])) / 2 for key in ("as_a", "as_b"))
    clusters, answered = list(completed["cluster"]), _select_answered(completed)
    by_position = {
        "A": {"accuracy": estimate_rate(correct_as_a, clusters)},
        "B": {"accuracy": estimate_rate(correct_as_b, clusters)},
    }
    chose_first = (correct_as_a + 1 - correct_as_b)[answered.index] / 2
    when_answered = {
        "when_answered": estimate_triplet_accuracy(answered),
        "chose_first": estimate_rate(chose_first, list(answered["cluster"])),
    }
    scores = build_scores("by_position", by_position, asked_count, len(completed))
    return scores + build_scores("recognition", {"asked": when_answered}, len(answered))


def score_recognition(judged: pd.DataFrame) -> Result:
    """Score the method `asked` beside the retrievers, on the triplets that have both its replies."""
    by_method = {
        method: table.reset_index(drop=True) for method, table in group_by_method(judged).items()
    }
    asked_count, completed = len(by_method["asked"]), by_method["asked"].dropna(subset="correct")
    scores = []
    for method, table in by_method.items():
        is_control = method == "asked_easy"
        triplets = table.dropna(subset="correct") if is_control else table.loc[completed.index]
        estimates = {method: {"accuracy": estimate_triplet_accuracy(triplets)}}
        scores += build_scores("recognition", estimates, len(table), len(triplets))
        if method != "asked" and not is_control:
            difference = estimate_paired_difference(
                completed["correct"], triplets["correct"], list(completed["cluster"])
            )
            estimates = {method: {"accuracy": difference}}
            scores += build_scores("asked_minus", estimates, asked_count, len(completed))
    scores += _score_position_bias(completed, asked_count)
    counts = {
        "n": len(completed),
        "unheard": asked_count - len(completed),
        "unanswered": len(completed) - len(_select_answered(completed)),
    }
    tables = _build_triplet_tables(judged, "triplets", "triplet_replies")
    stored_columns = {
        "positive": "partner",
        "negative": "hard_negative",
        "correct_model": "correct_embedding",
    }
    tables["triplets"] = tables["triplets"].rename(columns=stored_columns)
    return _build_result(
        "recognition",
        judged,
        scores,
        reply_count=_count_completed_triplets(judged),
        metadata={"recognition": counts},
        tables=tables,
    )
