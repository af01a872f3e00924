"""Fine-tuning of a causal model to write a problem's program or, as the control, its answer."""

import logging
import math
import random
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from mathsim_utils.backends.local.batching import pad
from mathsim_utils.backends.local.bundled_retriever import find_model
from mathsim_utils.backends.local.hardware import check_memory, choose_device, choose_dtype
from mathsim_utils.backends.local.loading import load_model, load_tokenizer
from mathsim_utils.backends.local.model_spec import CONFIG_FILES, STAGING_DIRECTORY, ModelSpec
from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.problems import Problem
from mathsim_utils.data.split import Split
from mathsim_utils.symbolic.shorthand import to_shorthand
from mathsim_utils.training import loop
from mathsim_utils.training.training_record import (
    TrainingRecord,
    compute_text_digest,
    get_training_record,
    read_record,
)

logger = logging.getLogger(__name__)

BATCH_SIZE = 4
LEARNING_RATE = 5e-4
MAX_TOKENS = 256
LORA_RANK, LORA_LEARNING_RATE = 16, 1e-3


@dataclass(frozen=True)
class Example:
    """A tokenized training problem, with each possible target."""

    problem: Problem
    prompt: list[int]
    targets: dict[str, list[int]]
    length: int  # of the text and the program, whichever target is trained


def _build_examples(split: Split, tokenizer: Any, prompt: str) -> list[Example]:
    """Tokenize the problems of `split.pool` that have a program.

    They are filtered and batched by the program's length, so both targets get the same batches.
    """

    def encode(target: str) -> list[int]:
        return [*tokenizer.encode(f" {target}", add_special_tokens=False), tokenizer.eos_token_id]

    examples = []
    for problem in split.pool:
        if problem.program and problem.value is not None:
            answer = f"{float(problem.value):.4g}" if "." in problem.answer else problem.answer
            targets = {"program": to_shorthand(problem.program, problem.text), "answer": answer}
            encoded = {name: encode(target) for name, target in targets.items()}
            length = len(tokenizer.encode(problem.text)) + len(encoded["program"])
            if length <= MAX_TOKENS:
                prompt_tokens = tokenizer.encode(prompt.replace("{problem}", problem.text))
                examples.append(Example(problem, prompt_tokens, encoded, length))
    return examples


def _plan_batches(examples: list[Example], epochs: int, seed: int) -> list[list[Example]]:
    """Return shuffled batches of examples of similar length, which minimises padding."""
    generator, batches = random.Random(seed), []
    for _ in range(epochs):
        order = sorted(examples, key=lambda example: example.length + generator.gauss(0, 3))
        epoch = [order[start : start + BATCH_SIZE] for start in range(0, len(order), BATCH_SIZE)]
        batches += generator.sample(epoch, len(epoch))
    return batches


def _compute_loss(model: Any, batch: list[Example], target: str) -> torch.Tensor:
    """Return the cross-entropy of the target's tokens. Right padding needs no attention mask."""
    tokens = pad(
        [example.prompt + example.targets[target][:-1] for example in batch], 0, model.device
    )
    labels = pad(
        [[-1] * (len(example.prompt) - 1) + example.targets[target] for example in batch],
        -1,
        model.device,
    )
    uses_autocast = choose_dtype(str(model.device)) == "bfloat16"  # the weights stay in float32
    with torch.autocast(model.device.type, torch.bfloat16, enabled=uses_autocast):
        states = model.base_model(input_ids=tokens, use_cache=False).last_hidden_state
        logits = model.get_output_embeddings()(states[labels >= 0])
    return torch.nn.functional.cross_entropy(logits.float(), labels[labels >= 0])


def _freeze_lower_half(model: Any) -> Any:
    """Train only the upper half of the layers, which saves a third of the time."""
    modules = model.base_model.modules()
    blocks = max((module for module in modules if isinstance(module, torch.nn.ModuleList)), key=len)
    model.requires_grad_(False)
    blocks[len(blocks) // 2 :].requires_grad_(True)
    return model


def _add_lora_adapter(model: Any, spec: ModelSpec, seed: int) -> Any:
    """Add LoRA to every layer in place, since a frozen layer's hidden states cannot change."""
    import peft

    torch.manual_seed(seed)
    config = peft.LoraConfig(r=LORA_RANK, lora_alpha=2 * LORA_RANK, target_modules="all-linear")
    return peft.get_peft_model(model, config, revision=spec.pretrained_arguments.get("revision"))


def _save_model(model: Any, tokenizer: Any, record: TrainingRecord, directory: Path) -> None:
    staging_directory = directory / STAGING_DIRECTORY
    tokenizer.chat_template = None
    tokenizer.save_pretrained(staging_directory)
    model.save_pretrained(staging_directory)
    record.move_model(staging_directory, directory)
    shutil.rmtree(staging_directory)


def _plan_checkpoints(
    record: TrainingRecord, directory: Path, checkpoints: int
) -> dict[Path, TrainingRecord]:
    """Return each output directory with its record.

    Each checkpoint has a third of the next one's steps, since most is learnt early.
    """
    if not checkpoints:
        return {directory: record}
    steps = sorted(
        {math.ceil(record.details["steps"] / 3**exponent) for exponent in range(checkpoints)}
    )
    return {
        directory / f"step-{step}": replace(record, details=record.details | {"step": step})
        for step in steps
    }


def finetune(
    base: str,
    split: Split,
    target: str,
    directory: Path,
    epochs: int,
    device: str = "auto",
    checkpoints: int = 0,
) -> list[Path]:
    """Train `base` on `split.pool` to write `target`, and return the directories of the results.

    These are `directory` with a full model or, with `checkpoints`, that many LoRA adapters.
    """
    spec, device = find_model(base), choose_device(device)
    if spec.kind != "causal" or get_training_record(spec) or (checkpoints and spec.base):
        raise MathsimError(
            f"fine-tuning needs a causal model that mathsim has not trained before, unlike {base}"
        )
    tokenizer, dataset = load_tokenizer(spec), split.dataset
    record = TrainingRecord(target, base, dataset.name, dataset.digest, split.seed, {})
    if not (examples := _build_examples(split, tokenizer, record.prompt)):
        raise MathsimError(
            f"{dataset.name} leaves no problem with a program to train on; "
            "if it is small, hold out fewer with --test-size N"
        )
    batches = _plan_batches(examples, epochs, split.seed)
    record.problems.update(
        {example.problem.id: compute_text_digest(example.problem.text) for example in examples}
    )
    record.details.update(
        base_revision=spec.revision,
        examples=len(examples),
        epochs=epochs,
        steps=len(batches),
        batch_size=BATCH_SIZE,
        learning_rate=LORA_LEARNING_RATE if checkpoints else LEARNING_RATE,
        **({"lora_rank": LORA_RANK, "checkpoints": checkpoints} if checkpoints else {}),
    )
    records_by_directory = _plan_checkpoints(record, directory, checkpoints)
    candidates = (directory, *directory.glob("step-*"))
    completed = {
        path for path in candidates if any((path / name).exists() for name in CONFIG_FILES)
    }
    if any(
        path not in records_by_directory or read_record(path) != records_by_directory[path]
        for path in completed
    ):
        raise MathsimError(f"{directory} already holds another model; choose another --out")
    if completed == records_by_directory.keys():
        logger.info(f"{directory} is already trained.")
        return list(records_by_directory)
    check_memory(spec, device, "float32", copies=3)  # with gradients and Adam's two moments
    model = load_model(spec, device, "float32")
    trainable_model = (
        _add_lora_adapter(model, spec, split.seed) if checkpoints else _freeze_lower_half(model)
    )

    def save_checkpoints(step: int) -> None:
        for path, checkpoint_record in records_by_directory.items():
            if (
                step == checkpoint_record.details.get("step", len(batches))
                and path not in completed
            ):
                _save_model(trainable_model, tokenizer, checkpoint_record, path)

    (directory / STAGING_DIRECTORY).mkdir(parents=True, exist_ok=True)
    loop.train(
        model,
        lambda step: _compute_loss(model, batches[step], target),
        record,
        directory,
        save_checkpoints,
    )
    (directory / loop.CHECKPOINT_FILE).unlink(missing_ok=True)
    shutil.rmtree(directory / STAGING_DIRECTORY, ignore_errors=True)
    return list(records_by_directory)
