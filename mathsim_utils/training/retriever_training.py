"""Training of a retriever on archetype labels."""

import logging
import math
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from mathsim_utils.backends.local.bundled_retriever import find_model
from mathsim_utils.backends.local.hardware import check_memory, choose_device
from mathsim_utils.backends.local.model_spec import STAGING_DIRECTORY, ModelSpec
from mathsim_utils.backends.local.retriever_model import load_body, save_retriever
from mathsim_utils.core import cache
from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.problems import Dataset
from mathsim_utils.training import loop
from mathsim_utils.training.model_card import get_licence_terms, render_model_card
from mathsim_utils.training.retriever_loss import BATCH_SIZE, ArchetypeLearner
from mathsim_utils.training.training_record import (
    FORMAT,
    TrainingRecord,
    compute_text_digest,
    get_training_record,
    read_record,
)

logger = logging.getLogger(__name__)

DEFAULT_STEPS = 1_000
DEFAULT_EPOCHS = 10  # where that is fewer steps
MAX_STEPS = 100_000
LEARNING_RATES = {"causal": 5e-4, "encoder": 2e-4}
FROZEN_LAYER_FRACTION = 0.25  # counted from the lowest layer
# Of the trained weights against the pretrained ones. A weight of 1 does worse on paraphrases.
INTERPOLATION_WEIGHT = 0.7
DECODER_DEPTH = 0.4  # the fraction of a decoder's layers that is retained


def count_steps(datasets: Sequence[Dataset], steps: int | None, epochs: int | None) -> int:
    """Return the number of training steps, from `steps`, `epochs` or the defaults."""
    if steps is None:
        problem_count = sum(len(dataset.problems) for dataset in datasets)
        steps = math.ceil((epochs or DEFAULT_EPOCHS) * problem_count / BATCH_SIZE)
        if epochs is None:
            steps = min(steps, DEFAULT_STEPS)
    if not 1 <= steps <= MAX_STEPS:
        raise MathsimError(f"a training must have from 1 to {MAX_STEPS:,} steps, not {steps:,}")
    return steps


def _build_record(
    base: ModelSpec,
    datasets_by_name: Mapping[str, Dataset],
    steps: int,
    seed: int,
    metadata: dict[str, Any],
) -> TrainingRecord:
    dataset_entries = [
        {
            "name": dataset.name,
            "problems": len(dataset.problems),
            "archetypes": len(dataset.by_archetype),
            "terms": get_licence_terms(argument),
        }
        for argument, dataset in datasets_by_name.items()
    ]
    # Two files may have one name, so an id starts with its dataset's number too.
    problems = {
        f"{number} {dataset.name}:{problem.id}": compute_text_digest(problem.text)
        for number, dataset in enumerate(datasets_by_name.values(), 1)
        for problem in dataset.problems
    }
    details = {
        "base_revision": base.revision,
        "datasets": dataset_entries,
        "examples": len(problems),
        "steps": steps,
        "batch_size": BATCH_SIZE,
        "learning_rate": LEARNING_RATES[base.kind],
        **metadata,
    }
    if base.kind == "causal":
        details["layers"] = math.ceil(DECODER_DEPTH * base.config["num_hidden_layers"])
    name = " + ".join(dataset.name for dataset in datasets_by_name.values())
    digest = cache.compute_digest([dataset.digest for dataset in datasets_by_name.values()])
    return TrainingRecord("retrieval", base.name, name, digest, seed, problems, details, FORMAT)


def _read_comparable_record(directory: Path) -> TrainingRecord | None:
    """Return the record in `directory` without `fields`, which only earlier releases wrote."""
    if record := read_record(directory):
        record.details.pop("fields", None)
    return record


def _train_learner(
    base: ModelSpec, datasets: list[Dataset], record: TrainingRecord, device: str, directory: Path
) -> ArchetypeLearner:
    body = load_body(base, record.details.get("layers"), device)
    transformer = body[0].auto_model.requires_grad_(False)
    layers = max(
        (module for module in transformer.modules() if isinstance(module, torch.nn.ModuleList)),
        key=len,
    )
    layers[int(FROZEN_LAYER_FRACTION * len(layers)) :].requires_grad_(True)
    if device == "cpu":  # in bfloat16, fused attention's backward pass would take most of a step
        transformer.set_attn_implementation("eager")
    pretrained = {
        name: tensor.to("cpu", copy=True) for name, tensor in transformer.state_dict().items()
    }
    learner = ArchetypeLearner(body, datasets, record.seed).eval()
    (directory / STAGING_DIRECTORY).mkdir(parents=True, exist_ok=True)
    record.write(directory / STAGING_DIRECTORY)
    batches = learner.plan_batches(record.details["steps"])
    if not (directory / loop.CHECKPOINT_FILE).exists():
        learner.initialize_head()
    loop.train(learner, lambda step: learner.compute_loss(batches[step]), record, directory)
    for name, weights in transformer.state_dict().items():
        weights.lerp_(pretrained[name].to(device), 1 - INTERPOLATION_WEIGHT)
    return learner


def train_retriever(
    base: str,
    datasets_by_name: Mapping[str, Dataset],
    directory: Path,
    steps: int,
    seed: int,
    metadata: dict[str, Any],
    device: str = "auto",
) -> TrainingRecord:
    """Train a retriever, save it in `directory`, and return its record. A second call resumes.

    `datasets_by_name` has the training problems of each `--dataset` argument. `metadata` is added to
    the record's details.
    """
    spec, device = find_model(base), choose_device(device)
    is_truncatable = spec.kind == "causal" and spec.config["model_type"] == "llama"
    if not (spec.kind == "encoder" or is_truncatable) or spec.base or get_training_record(spec):
        raise MathsimError(
            "a retriever starts from an encoder, or a decoder of Llama's architecture, "
            f"that mathsim has not trained before, unlike {base}"
        )
    record, staging_directory = (
        _build_record(spec, datasets_by_name, steps, seed, metadata),
        directory / STAGING_DIRECTORY,
    )
    if (directory / "config.json").exists() and _read_comparable_record(directory) == record:
        logger.info(f"{directory} is already trained.")
        return record
    if staged_record := _read_comparable_record(staging_directory):
        if staged_record != record:
            raise MathsimError(f"{directory} holds an unfinished training with other settings")
    elif directory.exists() and any(
        path != staging_directory or any(path.iterdir()) for path in directory.iterdir()
    ):
        raise MathsimError(
            f"{directory} already holds another model or other files; choose another --out"
        )
    check_memory(spec, device, "float32", copies=4)  # with the gradients and AdamW's two averages
    learner = _train_learner(spec, list(datasets_by_name.values()), record, device, directory)
    model_directory = staging_directory / "model"
    save_retriever(learner.body, learner.export_head(), model_directory)
    (model_directory / "README.md").write_text(render_model_card(record), encoding="utf-8")
    record.move_model(model_directory, directory)
    (directory / loop.CHECKPOINT_FILE).unlink(missing_ok=True)
    shutil.rmtree(staging_directory)
    return record
