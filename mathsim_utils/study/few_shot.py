"""Storing few-shot arms one at a time, so that separate commands can add arms to one comparison."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mathsim_utils.evaluate.few_shot.arms import compare_arms, find_completed_arms, score_arm
from mathsim_utils.evaluate.few_shot.selection import get_selector_definition
from mathsim_utils.evaluate.results import Result
from mathsim_utils.evaluate.solving.attempts import Attempt
from mathsim_utils.evaluate.solving.prompts import Examples
from mathsim_utils.experiments.inputs import ExperimentInputs
from mathsim_utils.experiments.phases.examples import EXAMPLES
from mathsim_utils.runs.run import Run
from mathsim_utils.study.result_store import ResultStore

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class FewShotArms:
    """The arms of one study. `store_result` adds a result to `results`, and returns the run."""

    inputs: ExperimentInputs
    results: ResultStore
    store_result: Callable[[Result], Run]

    def select_pending(self, selectors: Mapping[str, Any]) -> dict[str, Any]:
        """Return the usable selectors that `--arms` enables and that have no complete result."""
        completed_arms = find_completed_arms(self.results.find_mergeable_results(EXAMPLES))
        pending_selectors = {}
        for arm, selector in selectors.items():
            if arm in self.inputs.settings.excluded_arms:
                continue
            if (arm, get_selector_definition(selector)) in completed_arms:
                logger.info(f"The arm {arm} is already stored.")
            else:
                pending_selectors[arm] = selector
        return self.inputs.filter_usable_methods(pending_selectors)

    def store_arm(self, arm: str, examples: Examples, attempts: Sequence[Attempt]) -> Run:
        """Store the comparison of one more arm with the arms that are already stored."""
        split, parts = self.inputs.split, self.results.find_mergeable_results(EXAMPLES)
        parts.append(score_arm(arm, examples, attempts, split))
        return self.store_result(compare_arms(parts, len(split.test)))

    def store_comparison(self) -> Run:
        """Store the comparison of all stored arms, including any that another command has added."""
        if parts := self.results.find_mergeable_results(EXAMPLES):
            return self.store_result(compare_arms(parts, len(self.inputs.split.test)))
        return self.store_result(Result(name=EXAMPLES.name, skipped="none of the arms can be run"))
