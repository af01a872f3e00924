"""The inputs of an experiment: one model on one split. Nothing in this module writes to a run."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mathsim_utils.backends.base import Backend
from mathsim_utils.backends.local.backend import LocalBackend
from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.problems import Dataset
from mathsim_utils.core.settings import SENTENCE_MODEL, Settings
from mathsim_utils.data.datasets import load_generated_problems
from mathsim_utils.data.generator.problem_ids import is_generated
from mathsim_utils.data.split import Split, draw_splits
from mathsim_utils.evaluate.few_shot.selection import get_selector_skip_reason
from mathsim_utils.evaluate.retrieval.solutions import embed_solutions
from mathsim_utils.evaluate.solving.solver import Solver
from mathsim_utils.retrieval.retrievers import Cosine, Retriever
from mathsim_utils.retrieval.states import HiddenStates

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExperimentInputs:
    """The datasets, split and backends that a command's parameters name.

    Attributes:
        settings: The parameters.
        split: The seed's split or, in a quick run, a sample of it.
        full_split: The seed's split, also in a quick run.
        transfer: The dataset of `--transfer`, if any.
        local_backend: The local weights that generate or embed, if any. They load on first use.
        base_solver: The solver without the run's stored replies, or None if nothing can generate.
        states: The model's hidden states. They are computed on first use.
        load_stored_replies: Returns the run's current `replies` table, if it has one.
    """

    settings: Settings
    split: Split
    full_split: Split
    transfer: Dataset | None
    local_backend: LocalBackend | None
    base_solver: Solver | None
    states: HiddenStates
    load_stored_replies: Callable[[], pd.DataFrame | None] = lambda: None

    @property
    def dataset(self) -> Dataset:
        """The dataset of `split`."""
        return self.split.dataset

    @property
    def backends(self) -> dict[str, Backend]:
        """The backends that exist, by role: `replies` and `embeddings`."""
        backends = {"replies": self.base_solver.backend} if self.base_solver else {}
        if self.states.source:
            backends["embeddings"] = self.states.source
        return backends

    @property
    def has_user_variants(self) -> bool:
        """Whether the dataset has variants that our generator did not write.

        Generated variants are measured separately, as paraphrases and hard negatives.
        """
        problems = self.dataset.problems
        return any(problem.variant_of and not is_generated(problem) for problem in problems)

    @property
    def labelled_source(self) -> Dataset | None:
        """The dataset on which a probe is trained before it judges minimal pairs, if any."""
        return self.transfer or (self.dataset if self.dataset.has_labels else None)

    @cached_property
    def generated(self) -> Dataset | None:
        """Additional training problems, or None unless they share the labels and can be embedded."""
        settings, has_programs = self.settings, self.dataset.label_kind == "programs"
        if not (settings.generated and has_programs) or settings.quick or settings.embeddings:
            return None
        generated = load_generated_problems(settings.generated)
        return None if set(generated.texts) <= set(self.dataset.texts) else generated

    @cached_property
    def sentence_baseline(self) -> dict[str, Retriever]:
        """The method `sentence_embedder`, or no method if its model cannot be downloaded.

        It is not trained, so it embeds only the problems that it ranks.
        """
        device = self.local_backend.device if self.local_backend else "cpu"
        try:
            embedder = LocalBackend.from_model(SENTENCE_MODEL, device, "float32").with_role("query")
            states = HiddenStates(SENTENCE_MODEL, embedder, self.dataset, embeds_on_demand=True)
            states.vectors()([problem.as_text() for problem in self.split.queries])
        except MathsimError as error:
            logger.warning(f"The sentence-embedder baseline is omitted: {error}")
            return {}
        return {"sentence_embedder": Cosine(states.vectors())}

    @cached_property
    def worked_solutions(self) -> tuple[Split, np.ndarray] | None:
        """The output of `embed_solutions` for the run's stored replies, if they can be embedded.

        A quick run has none: its replies are slow to embed, and leave a KB of a few problems.
        """
        if self.settings.embeddings or self.settings.quick:
            return None
        if (replies := self.load_stored_replies()) is None:
            return None
        try:
            return embed_solutions(self.split, replies, self.states)
        except MathsimError as error:  # a reply may exceed a server's context length
            logger.warning(f"The worked solutions are omitted: {error}")
            return None

    def get_flag(self, name: str) -> Any:
        """Return the value of the `Settings` field `name`, with the default of `samples` resolved."""
        if name == "samples":
            return self.base_solver and self.base_solver.samples
        return getattr(self.settings, name)

    def draw_splits(self, count: int) -> list[Split]:
        """Draw the splits of `count` consecutive seeds, starting with the run's.

        A fine-tuned model has seen the other splits' problems, and a quick run's sample is too small
        to redraw, so both get only the run's split.
        """
        settings, training = self.settings, self.states.training
        if settings.quick or (training and training.find_trained_ids(self.dataset.problems)):
            return [self.split]
        return draw_splits(self.dataset, count, settings.seed, settings.test_size, settings.limit)

    def filter_usable_methods(
        self, methods: Mapping[str, Any], split: Split | None = None
    ) -> dict[str, Any]:
        """Drop, and log, the methods that lack embeddings, labels or training problems.

        `split` defaults to the run's.
        """
        usable_methods = {}
        for name, method in methods.items():
            if reason := get_selector_skip_reason(method, split or self.split):
                logger.info(f"The method {name} is omitted, because {reason}.")
            else:
                usable_methods[name] = method
        return usable_methods
