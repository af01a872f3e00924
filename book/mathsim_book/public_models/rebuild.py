"""Reducing the runs of the public models to the stored scores."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mathsim_utils import draw_splits
from mathsim_utils.core.cache import VERSIONS
from mathsim_utils.core.errors import MathsimError, format_truncated_list
from mathsim_utils.core.problems import Dataset
from mathsim_utils.evaluate.consistency.disagreement import describe_problems
from mathsim_utils.evaluate.paired_differences import summarize_grades
from mathsim_utils.evaluate.results import Score
from mathsim_utils.runs.run import Run
from mathsim_utils.runs.selection import get_grader_version

from . import sources
from .archetypes import score_hosts, score_nulls
from .kappa import assign_difficulty_bands
from .labellings import score_label_precision, score_labellings
from .paper_models import score_run_difference
from .relations import ORIGINAL, SAME_ARCHETYPE, score_relations
from .retrieval import score_operator_retrieval
from .store import GSM_PLUS_RUN, TEMPLATE_RUN, ZEROEVAL_RUN, build_rows, write_store
from .templates import score_reasoning, score_templates

# A problem that ZeroEval's models solve less often than this may have a wrong gold answer.
SUSPECT_SOLVE_RATE = 0.5
OPENING_WORD_COUNT = 40
SPLIT_COUNT = 10
COPIED_METRICS = ("accuracy_all", "kappa_all", "disagreement_within", "disagreement_between")


def select_model_runs(runs: Sequence[Run], models: Iterable[str]) -> dict[str, Run]:
    """Return the one run of each of `models`, in their order."""
    matches = {model: [run for run in runs if run.manifest.model == model] for model in models}
    if missing := [model for model, model_runs in matches.items() if not model_runs]:
        raise MathsimError(
            f"there is no run of {format_truncated_list(missing)}; "
            "docs/public-models.md has the commands that make them"
        )
    for model, model_runs in matches.items():
        if len(model_runs) > 1:
            raise MathsimError(
                f"{model} has {len(model_runs)} runs; pass a directory with only one"
            )
    return {model: run for model, [run] in matches.items()}


def read_verdicts(runs: Mapping[str, Run], ids: Collection[str] | None = None) -> pd.DataFrame:
    """Return the runs' verdicts as (problems, models), for `ids` or for all of their problems."""
    verdicts = pd.DataFrame(
        {model: summarize_grades(run.get_table("grades"))["solved"] for model, run in runs.items()}
    )
    verdicts = verdicts.sort_index() if ids is None else verdicts.reindex(ids)
    for model, solved in verdicts.items():
        if ungraded := list(solved.index[solved.isna()]):
            raise MathsimError(
                f"{model} has no grade for problem {format_truncated_list(ungraded)}"
            )
    return verdicts


def _read_replies(runs: Mapping[str, Run], ids: Collection[str]) -> pd.DataFrame:
    tables = {model: run.get_table("replies").set_index("id") for model, run in runs.items()}
    return pd.DataFrame({model: table["response"] for model, table in tables.items()}).reindex(ids)


def _copy_run_scores(runs: Mapping[str, Run]) -> pd.DataFrame:
    return pd.concat(
        build_rows(
            model, (s for s in run.scores if s.method == "model" and s.metric in COPIED_METRICS)
        )
        for model, run in runs.items()
    )


def measure_opening_overlap(replies: pd.DataFrame, families: pd.Series) -> dict[str, float]:
    """Return how often, at most, two models' replies open with the same words.

    This detects copies whatever their names, so it checks the families.
    """

    def extract_opening(reply: str) -> str:
        words = re.findall(r"\w+", reply.lower().removeprefix("```json"))
        return " ".join(words[:OPENING_WORD_COUNT])

    openings = replies.map(extract_opening).to_numpy()
    codes = pd.factorize(openings.ravel())[0].reshape(openings.shape)
    overlaps = np.triu((codes[:, :, None] == codes[:, None, :]).mean(axis=0), k=1)
    is_same_family = np.equal.outer(*[pd.factorize(families)[0]] * 2)
    return {
        "within_families": float(overlaps[is_same_family].max()),
        "across_families": float(overlaps[~is_same_family].max()),
    }


def score_gsm_plus(
    verdicts: pd.DataFrame, grades: pd.DataFrame, archetypes: pd.Series, second_labels: pd.Series
) -> pd.DataFrame:
    """Score the relations and the labellings, from `verdicts` with ids such as `7-original`.

    The difficulty of an original comes from ZeroEval's `grades`.
    """
    families = sources.index_by_model(sources.GSM_PLUS_FAMILIES)
    ids = verdicts.index.to_series().str.partition("-")
    by_variation = {
        variation: table.set_axis(ids.loc[table.index, 0])
        for variation, table in verdicts[families.index].groupby(ids[2])
    }
    grade_families = sources.index_by_model(sources.ZEROEVAL_FAMILIES)
    difficulty = assign_difficulty_bands(grades, grade_families, families)
    suspect_ids = grades.index[grades.mean(axis=1) < SUSPECT_SOLVE_RATE]
    rows = score_relations(by_variation, families, archetypes, difficulty, suspect_ids)

    is_kappa = (rows["run"] == GSM_PLUS_RUN) & (rows["metric"] == "kappa")
    [kappa] = rows.loc[
        is_kappa & (rows["method"] == SAME_ARCHETYPE), list(Score._fields)
    ].to_numpy()
    scores = score_labellings(by_variation[ORIGINAL], families, archetypes, second_labels)
    scores += score_label_precision(archetypes, second_labels, Score(*kappa))
    return pd.concat([rows, build_rows(GSM_PLUS_RUN, scores)]).assign(dataset="gsm-plus-verdicts")


def score_template_log(verdicts: pd.DataFrame, templates: pd.Series) -> pd.DataFrame:
    """Score the relation of kappa to accuracy and to reasoning, given each problem's template."""
    # A template is named by its first id, so that the resamples do not depend on the run's split.
    templates = templates.index.to_series().groupby(templates).transform("min")
    families = sources.index_by_model(sources.TEMPLATE_FAMILIES)
    scores = score_templates(verdicts[families.index], families, templates)
    scores += score_reasoning(verdicts, sources.REASONING_PAIRS, templates)
    return build_rows(TEMPLATE_RUN, scores)


def rebuild_store(
    runs: Sequence[Run], dataset: Dataset, second_labels: pd.Series, directory: Path
) -> None:
    """Compute every score from `runs`, and write the store to `directory`. `dataset` is GSM8K."""
    families = sources.index_by_model(sources.ZEROEVAL_FAMILIES)
    zeroeval_runs, paper_runs, gsm_plus_runs, template_runs = (
        select_model_runs(runs, models)
        for models in (
            families.index,
            sources.PAPER_MODELS,
            sources.index_by_model(sources.GSM_PLUS_FAMILIES).index,
            sources.index_by_model(sources.TEMPLATE_FAMILIES).index,
        )
    )
    for model, run in (zeroeval_runs | paper_runs).items():
        if run.manifest.dataset_digest != dataset.digest:
            raise MathsimError(
                f"the run of {model} is on {run.manifest.dataset}, not {dataset.name}"
            )
        if (version := get_grader_version(run)) != VERSIONS["grade"]:
            raise MathsimError(
                f"the run of {model} has grader version {version}, not {VERSIONS['grade']}; "
                "repeat its command"
            )

    ids = [problem.id for problem in dataset.problems]
    grades, replies = read_verdicts(zeroeval_runs, ids), _read_replies(zeroeval_runs, ids)
    problems = describe_problems([problem for problem in dataset.problems if problem.is_labelled])
    archetypes, baseline_run = problems["archetype"], paper_runs[sources.DEEPSEEK]
    gsm8k_tables = [
        score_nulls(grades, families, problems),
        build_rows(ZEROEVAL_RUN, score_hosts(grades[sources.HOSTS], problems)),
        build_rows(ZEROEVAL_RUN, score_labellings(grades, families, archetypes, second_labels)),
        score_operator_retrieval(
            replies, grades.mean(), families, draw_splits(dataset, SPLIT_COUNT)
        ),
        _copy_run_scores(zeroeval_runs),
        *(
            build_rows(model, score_run_difference(paper_runs[model], baseline_run))
            for model in (sources.QWEN, sources.DEEPSEEK_RL)
        ),
    ]
    templates = summarize_grades(next(iter(template_runs.values())).get_table("grades"))[
        "archetype"
    ]
    template_tables = [
        score_template_log(read_verdicts(template_runs), templates),
        _copy_run_scores(template_runs),
    ]
    scores = pd.concat(
        [
            score_gsm_plus(read_verdicts(gsm_plus_runs), grades, archetypes, second_labels),
            pd.concat(gsm8k_tables).assign(dataset="gsm8k"),
            pd.concat(template_tables).assign(dataset="gsm8k-templates"),
        ]
    )
    metadata = {
        "source": "Replies: ZeroEval (Lin, 2024), Apache-2.0. Problems: GSM8K (Cobbe et al., 2021), MIT.",
        "grader": VERSIONS["grade"],
        "dataset_digest": dataset.digest,
        "n_archetypes": int((archetypes.value_counts() > 1).sum()),
        "n_templates": templates.nunique(),
        "opening_overlap": measure_opening_overlap(replies, families),
    }
    write_store(scores, grades, metadata, directory)
