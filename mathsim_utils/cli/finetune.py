"""`mathsim finetune`: train a model on the training problems of one or more datasets."""

import shlex
from argparse import Namespace
from pathlib import Path

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.settings import (
    DEFAULT_MODEL,
    RETRIEVER_BASE,
    TEST_SIZE,
    Settings,
)
from mathsim_utils.data.datasets import load_dataset
from mathsim_utils.data.split import draw_split
from mathsim_utils.data.training_sets import TEST_SETS, build_training_sets

REDISTRIBUTABLE_DATASETS = ["builtin-2", "gsm8k-train"]
DEFAULT_CAUSAL_EPOCHS = 3


def _print_scoring_command(directories: list[Path], dataset: str, options: Namespace) -> None:
    command = ["mathsim", "run"]
    for directory in directories:
        command += ["--model", str(directory)]
    command += ["--dataset", dataset, "--seed", str(options.seed)]
    if options.test_size != TEST_SIZE:
        command += ["--test-size", str(options.test_size)]
    if options.columns:
        command += ["--columns", options.columns]
    print(f"Score it with: {shlex.join(command)}")


def _train_retriever(options: Namespace) -> None:
    if options.checkpoints:
        raise MathsimError("--checkpoints is for the targets program and answer")
    if options.steps is not None and options.epochs is not None:
        raise MathsimError("give --steps or --epochs, not both")
    names, base = options.dataset or REDISTRIBUTABLE_DATASETS, options.model or RETRIEVER_BASE
    test_size = None if options.all else options.test_size
    datasets_by_name = build_training_sets(names, options.columns, options.seed, test_size)

    from mathsim_utils.training.model_card import describe_redistribution
    from mathsim_utils.training.retriever_training import count_steps, train_retriever

    datasets = list(datasets_by_name.values())
    steps = count_steps(datasets, options.steps, options.epochs)
    name = "-".join([Path(base).name, *(dataset.name for dataset in datasets), "retrieval"])
    directory = Path(options.out or f"models/{name}").expanduser()
    metadata = {"holds_out": not options.all}
    record = train_retriever(
        base, datasets_by_name, directory, steps, options.seed, metadata, options.device
    )
    print(describe_redistribution(record))
    if options.all:
        print(
            f"Search with: mathsim similar TEXT --model {shlex.quote(str(directory))} --dataset BANK"
        )
        return
    for argument in datasets_by_name:
        _print_scoring_command([directory], TEST_SETS.get(argument, argument), options)


def _train_causal_model(options: Namespace) -> None:
    """Fine-tune a causal model to write programs or answers."""
    dataset, *extra_datasets = options.dataset or [Settings().dataset]
    if extra_datasets or options.steps is not None or options.all:
        raise MathsimError("--steps, --all and a second --dataset are for --target retrieval")
    if not 0 <= options.checkpoints <= 10:
        raise MathsimError(f"--checkpoints must be from 0 to 10, got {options.checkpoints}")
    problems = load_dataset(dataset, options.columns)
    split = draw_split(problems, options.seed, test_size=options.test_size)

    from mathsim_utils.training.finetuning import finetune

    base, epochs = options.model or DEFAULT_MODEL, options.epochs or DEFAULT_CAUSAL_EPOCHS
    name = f"{Path(base).name}-{split.dataset.name}-{options.target}"
    if options.checkpoints:
        name += "-lora"
    directory = Path(options.out or f"models/{name}").expanduser()
    directories = finetune(
        base, split, options.target, directory, epochs, options.device, options.checkpoints
    )
    _print_scoring_command(directories, dataset, options)


def main(options: Namespace) -> None:
    """Train the model that `options` describe, and print how to score it."""
    Settings(seed=options.seed, test_size=options.test_size)  # checks their ranges
    if options.epochs is not None and options.epochs < 1:
        raise MathsimError(f"--epochs must be 1 or more, got {options.epochs}")
    if options.target == "retrieval":
        _train_retriever(options)
    else:
        _train_causal_model(options)
