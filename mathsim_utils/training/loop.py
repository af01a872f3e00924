"""The training loop, which a later call resumes from its last checkpoint."""

import logging
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from mathsim_utils.core import cache
from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.progress import create_progress_bar
from mathsim_utils.training.training_record import TrainingRecord

logger = logging.getLogger(__name__)

CHECKPOINT_FILE = "checkpoint.pt"
CHECKPOINT_INTERVAL_SECONDS = 120.0


def train(
    model: Any,
    compute_loss: Callable[[int], torch.Tensor],
    record: TrainingRecord,
    directory: Path,
    on_step: Callable[[int], None] | None = None,
) -> None:
    """Train with AdamW for the steps and learning rate in `record`, checkpointing to `directory`.

    `compute_loss` takes a step's index, and `on_step` the number of completed steps.
    """
    model.train()
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, betas=(0.9, 0.98), weight_decay=0.0, fused=True)
    checkpoint_path, step_count = directory / CHECKPOINT_FILE, record.details["steps"]
    record_digest, losses = cache.compute_digest(record.to_record()), []
    if checkpoint_path.exists():
        state = torch.load(checkpoint_path, map_location=parameters[0].device, weights_only=True)
        if state["plan"] != record_digest:
            raise MathsimError(f"{directory} holds an unfinished training with other settings")
        model.load_state_dict(state.pop("network"))
        optimizer.load_state_dict(state.pop("optimizer"))
        losses = state["losses"]
        logger.info(f"Resuming after step {len(losses)} of {step_count}.")
    saved_time, warmup_steps = time.monotonic(), math.ceil(step_count / 20)
    with create_progress_bar("Training", step_count - len(losses), "steps") as progress_bar:
        for step in range(len(losses), step_count):
            torch.manual_seed(record.seed + step)  # dropout is the same after a resume
            schedule_factor = min(
                (step + 1) / warmup_steps, (step_count - step) / (0.6 * step_count), 1
            )
            optimizer.param_groups[0]["lr"] = record.details["learning_rate"] * schedule_factor
            loss = compute_loss(step)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(parameters, 1.0)
            optimizer.step()
            optimizer.zero_grad()
            losses.append(loss.item())
            progress_bar.set_description_str(
                f"Training, loss {sum(losses[-20:]) / len(losses[-20:]):.3f}", False
            )
            progress_bar.update()
            if on_step:
                on_step(len(losses))
            if time.monotonic() - saved_time >= CHECKPOINT_INTERVAL_SECONDS:
                state = {"network": model.state_dict(), "optimizer": optimizer.state_dict()}
                torch.save(
                    state | {"plan": record_digest, "losses": losses},
                    checkpoint_path.with_suffix(".partial"),
                )
                checkpoint_path.with_suffix(".partial").replace(checkpoint_path)
                saved_time = time.monotonic()
