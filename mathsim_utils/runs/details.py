"""Typed views of the counts and names that results store beside their scores.

Each class maps the stored keys of one result's `metadata` to attributes. A run that lacks the result
gives the defaults, and so does a run whose release did not store a key.
"""

from typing import Any, ClassVar, Literal, Self

from pydantic import AliasPath, BaseModel, ConfigDict, Field

from mathsim_utils.runs.run import Run


def _map_key(path: str, default: Any) -> Any:
    """Declare a field that is stored under `path`, whose keys are separated by slashes."""
    return Field(default, validation_alias=AliasPath(*path.split("/")))


class ResultDetails(BaseModel):
    """The base class of the views."""

    model_config = ConfigDict(frozen=True)
    result_name: ClassVar[str]

    @classmethod
    def from_run(cls, run: Run) -> Self:
        """Read the details of the run's result that is named `result_name`."""
        result = run.results.get(cls.result_name)
        return cls.model_validate(result.metadata if result else {})


class DatasetDetails(ResultDetails):
    """The size of the dataset."""

    result_name = "dataset"
    problem_count: int | None = _map_key("problems", None)


class SolvingDetails(ResultDetails):
    """How the replies were graded. Fields that end in `_all` are not limited to the test split."""

    result_name = "solving"
    problem_count: int | None = _map_key("solving/n_problems", None)
    graded_count: int = _map_key("n_graded", 0)
    graded_count_all: int = _map_key("n_graded_all", 0)
    unparsable_gold_count: int = _map_key("solving/not_numeric", 0)
    unparsable_gold_count_all: int = _map_key("solving/not_numeric_all", 0)
    constant_guess: str | None = _map_key("solving/guess", None)
    constant_guess_all: str | None = _map_key("solving/guess_all", None)
    outcome_counts: dict[str, int] = _map_key("solving/outcomes", {})
    sample_count: int = _map_key("samples/n", 1)
    grader_version: int | None = _map_key("solving/grader", None)
    verdict_source: Literal["grader", "log"] = _map_key("solving/verdicts", "grader")
    empty_verdict_count: int = _map_key("solving/empty_verdicts", 0)


class VariantCounts(BaseModel):
    """The problems of one kind of variant."""

    graded_count: int = _map_key("n", 0)
    unparsable_gold_count: int = _map_key("not_numeric", 0)


class InstanceSetAccuracy(BaseModel):
    """The spread of accuracy over the sets that hold one instance of every template."""

    set_count: int = _map_key("n", ...)
    minimum: float = _map_key("min", ...)
    maximum: float = _map_key("max", ...)
    standard_deviation: float = _map_key("std", ...)


class VariantDetails(ResultDetails):
    """The counts behind the accuracy by kind of variant."""

    result_name = "variants"
    counts_by_kind: dict[str, VariantCounts] = _map_key("variants", {})
    instance_sets: InstanceSetAccuracy | None = _map_key("instance_sets", None)


class ConsistencyDetails(ResultDetails):
    """The number of pairs behind each kappa."""

    result_name = "consistency"
    partner_pair_count: int = _map_key("n_pairs", 0)
    all_pair_count: int = _map_key("n_pairs_all", 0)


class EmbeddingDetails(ResultDetails):
    """The problems that exceed the embedder's context."""

    result_name = "embeddings"
    truncated_ids: list[str] = _map_key("embedded_in_part", [])


class LayerDetails(ResultDetails):
    """The layer, pooling and scaling that most splits selected."""

    result_name = "layers"
    modal_setting: str | None = _map_key("chosen_setting/most_often", None)


class WorkedSolutionDetails(ResultDetails):
    """The size of the KB that remains where only problems with a complete reply count."""

    result_name = "worked_solutions"
    kb_size: int | None = _map_key("worked_solutions/n_kb", None)


class TransferDetails(ResultDetails):
    """The dataset on which the transferred probe was trained."""

    result_name = "transfer"
    source_dataset: str | None = _map_key("structure/transfer/from", None)


class FewShotDetails(ResultDetails):
    """The conditions that all few-shot arms share."""

    result_name = "examples"
    example_count: int = _map_key("examples/k", 0)
    graded_count: int | None = _map_key("examples/n_graded", None)
    uses_programs: bool = _map_key("examples/as_programs", False)


class RecognitionDetails(ResultDetails):
    """The triplets that the model was asked."""

    result_name = "recognition"
    triplet_count: int | None = _map_key("recognition/n", None)
    unanswered_count: int = _map_key("recognition/unanswered", 0)
