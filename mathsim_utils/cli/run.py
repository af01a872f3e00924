"""`mathsim run`: measure each model, print the scores, and build the book."""

import json
import logging
import time
from argparse import Namespace
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from mathsim_utils.backends.generation_config import get_preset_models
from mathsim_utils.core.errors import MathsimError, format_truncated_list
from mathsim_utils.data.outputs.loaders import list_reply_models
from mathsim_utils.data.outputs.reply_columns import has_model_column
from mathsim_utils.execution.book_builder import build_book, check_output_directory
from mathsim_utils.execution.notebook_runner import Kernel
from mathsim_utils.execution.scheduler import Outcomes, run_logged_models, run_models
from mathsim_utils.experiments.registry import parse_phase_names
from mathsim_utils.report.terminal import format_terminal_report
from mathsim_utils.runs.run import Run

logger = logging.getLogger(__name__)


def _parse_devices(names: str) -> list[str]:
    if "," not in names and names != "cuda:all":
        return [names]  # it is validated only if the run has local weights
    from mathsim_utils.backends.local.hardware import choose_devices

    return choose_devices(names)


def _list_models(options: Namespace) -> list[str | None]:
    """List the models that the flags name, or else those in the log. None is the default model."""
    models = get_preset_models(options.preset, options.recipes) if options.preset else []
    models = list(dict.fromkeys([*models, *(options.model or [])]))
    if options.replies and not models:
        models = list_reply_models(Path(options.replies).expanduser(), options.reply_columns)
    if len(models) > 1 and options.embeddings:
        raise MathsimError("--embeddings holds one model's vectors, so give one --model")
    if len(models) > 1 and options.replies and not has_model_column(options.reply_columns):
        raise MathsimError(
            "--replies holds one model's replies, so give one --model; if it holds several "
            "models', name their column with --reply-columns model=COLUMN"
        )
    return [*models] or [None]


def _start_kernels(
    options: Namespace, model_count: int, stack: ExitStack
) -> list[tuple[str, Kernel]]:
    """Start a kernel for each device that gets a model. `stack` stops them when it exits."""
    devices = _parse_devices(options.device)[:model_count]
    kernels = [(device, stack.enter_context(Kernel())) for device in devices]
    modules = ["mathsim_utils.core.startup_tuning", "mathsim_utils.study.study"]
    if not (options.endpoint or options.replies):
        modules.append("mathsim_utils.backends.local.decoding.generation")
    for _, kernel in kernels:
        kernel.start_importing(modules)
    return kernels


def _raise_for_failures(outcomes: Outcomes) -> None:
    """Raise one error that gives each distinct cause, with the models that it stopped."""
    models_by_cause = defaultdict(list)
    for model, outcome in outcomes.items():
        if not isinstance(outcome, Run):
            models_by_cause[str(outcome)].append(str(model))
    failure_count = sum(map(len, models_by_cause.values()))
    if len(models_by_cause) == 1 and failure_count == len(outcomes):
        raise MathsimError(*models_by_cause)
    if models_by_cause:
        causes = "; ".join(
            f"{format_truncated_list(models)}: {cause}" for cause, models in models_by_cause.items()
        )
        raise MathsimError(f"{failure_count} of {len(outcomes)} models failed. {causes}")


def main(options: Namespace) -> None:
    """Run the command. A model that fails does not stop the others, and is reported at the end."""
    start_time, output_directory = time.monotonic(), Path(options.out).expanduser()
    phases = parse_phase_names(options.phases) if options.phases else []
    if not options.no_book:
        check_output_directory(output_directory)
    models = _list_models(options)
    has_embedder = options.embeddings_model or options.embeddings_endpoint
    with ExitStack() as stack:
        if len(models) > 1 and options.replies and not has_embedder:
            outcomes, kernel = run_logged_models(models, vars(options), phases), None
        else:
            kernels = _start_kernels(options, len(models), stack)
            outcomes, kernel = run_models(models, vars(options), phases, kernels), kernels[0][1]
        runs = [outcome for outcome in outcomes.values() if isinstance(outcome, Run)]
        if runs and options.json:
            print(json.dumps([run.summary for run in runs]), flush=True)
        elif runs:
            print(format_terminal_report(runs), flush=True)
        if runs and not options.no_book:
            logger.info(f"The book is at {build_book(output_directory, kernel)}")
    _raise_for_failures(outcomes)
    logger.info(f"Done in {(time.monotonic() - start_time) / 60:.1f} minutes.")
