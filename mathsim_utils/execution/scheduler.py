"""Running several models: on several devices, or one after another from a single log."""

import logging
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.files import write_atomically
from mathsim_utils.core.progress import (
    DEVICE_LINE,
    copy_logging_context,
    create_progress_bar,
    deduplicate_messages,
)
from mathsim_utils.execution.in_process import measure_phases
from mathsim_utils.execution.notebook_runner import Kernel
from mathsim_utils.execution.pipeline import run_phases
from mathsim_utils.experiments.experiment import Experiment
from mathsim_utils.runs.layout import ORDER_FILE
from mathsim_utils.runs.run import Run
from mathsim_utils.study.study import Study

logger = logging.getLogger(__name__)

Outcomes = dict[str | None, Run | MathsimError | OSError]  # by model


def _get_timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def _write_order(study: Study, timestamp: str, index: int, model_count: int) -> None:
    """Record the run's position among the command's models, by which reports order their rows."""
    path = study.results.directory / ORDER_FILE
    if model_count > 1 or (study.settings.revision and not path.exists()):
        write_atomically(path, f"{timestamp} {index:05}\n")


def run_logged_models(
    models: Sequence[str | None], parameters: Mapping[str, Any], phases: Sequence[Experiment]
) -> Outcomes:
    """Measure each model of one log in this process, and return its run or its error."""
    outcomes: Outcomes = {}
    timestamp = _get_timestamp()
    with create_progress_bar("Scoring", len(models), "models") as progress_bar:
        for index, model in enumerate(models):
            try:
                study = Study.from_parameters({**parameters, "model": model})
                _write_order(study, timestamp, index, len(models))
                outcomes[model] = measure_phases(study, phases)
            except (MathsimError, OSError) as error:
                outcomes[model] = error
            progress_bar.update()
    return outcomes


def run_models(
    models: Sequence[str | None],
    parameters: Mapping[str, Any],
    phases: Sequence[Experiment],
    kernels: Sequence[tuple[str, Kernel]],
) -> Outcomes:
    """Execute each model's notebooks, and return its run or its error, in the order of `models`.

    `kernels` has a pair of device and kernel for each device. All take their models from one queue.
    """
    outcomes: Outcomes = {}
    timestamp = _get_timestamp()

    def open_study(model: str | None, device: str) -> Study:
        return Study.from_parameters({**parameters, "model": model, "device": device})

    # All are opened first, so that a misspelt last model is reported at once, and not hours later.
    queue: deque[tuple[str | None, Study]] = deque()
    for model in models:
        try:
            queue.append((model, open_study(model, kernels[0][0])))
        except (MathsimError, OSError) as error:
            outcomes[model] = error
    if queue:
        for model, outcome in outcomes.items():
            logger.warning(f"{model} is skipped: {outcome}")

    def drain_queue(row: int) -> None:
        device, kernel = kernels[row]
        while True:
            try:
                model, study = queue.popleft()
            except IndexError:
                return
            if len(kernels) > 1:
                DEVICE_LINE.set((row, f"[{device} {Path(study.settings.checkpoint).name}] "))
            try:
                if device != study.settings.device:
                    study = open_study(model, device)
                _write_order(study, timestamp, models.index(model), len(models))
                with deduplicate_messages():
                    outcomes[model] = run_phases(study, phases, kernel)
            except (MathsimError, OSError) as error:
                outcomes[model] = error
                if len(models) > 1:
                    logger.warning(f"{model} failed: {error}")

    # The kernels' processes do the work, and these threads only wait for them.
    with ThreadPoolExecutor(len(kernels)) as pool:
        workers = [
            pool.submit(copy_logging_context().run, drain_queue, row) for row in range(len(kernels))
        ]
        try:
            wait(workers)
        finally:  # also after Ctrl-C, which reaches only this thread
            queue.clear()
            while wait(workers, timeout=0.1).not_done:
                for _, kernel in kernels:
                    kernel.kill()
    for worker in workers:
        worker.result()
    return {model: outcomes[model] for model in models}
