"""Does predicting each problem's program retrieve better than the multi-layer probe?

The model is one that `mathsim finetune` taught to write programs, so it has one split. KB problems
are ranked by how many predicates they are apart from the query, and ties go by TF-IDF.
"""

import argparse
import json

import numpy as np

from mathsim_utils import MathsimError, Probe, rank_partners
from mathsim_utils.core.problems import Archetype
from mathsim_utils.evaluate.retrieval.recall import (
    estimate_recall,
    estimate_recall_difference,
    group_by_method,
)
from mathsim_utils.retrieval.baselines import WordCosine
from mathsim_utils.study.inputs import load_inputs
from mathsim_utils.symbolic.program_parser import get_program_archetype
from mathsim_utils.symbolic.shorthand import from_shorthand


def parse_predicates(shorthand: str) -> Archetype:
    """Return the archetype of a program in shorthand, or () if it does not parse."""
    try:
        return get_program_archetype(from_shorthand(shorthand))
    except MathsimError:
        return ()


class ByProgram(WordCosine):
    """Ranks by the number of predicates in which two predicted archetypes differ."""

    def scores(self, queries: list[str], kb: list[str]) -> np.ndarray:
        """Return minus the distances, with TF-IDF to break ties."""
        kb_archetypes = [getattr(text, "archetype", predicted_archetypes[text]) for text in kb]
        distances = [
            [len({*predicted_archetypes[query]} ^ {*other}) for other in kb_archetypes]
            for query in queries
        ]
        return super().scores(queries, kb) / 2 - np.array(distances)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("dataset")
parser.add_argument("--dtype", default="auto", help="of the probe's model, which is pretrained")
options = parser.parse_args()
tuned = load_inputs({"model": options.model, "dataset": options.dataset})
solver, split = tuned.base_solver, tuned.split
problems = split.queries + split.problems(split.kb)
replies = solver.generate_replies(
    [solver.generation_config.build_request(problem.text, problem.id) for problem in problems]
)
predicted_archetypes = {
    p.text: parse_predicates(reply.text) for p, reply in zip(problems, replies, strict=True)
}

base = load_inputs(vars(options) | {"model": solver.training.base})
probe = Probe.multi_layer(base.states, extra=base.generated)
methods, report = {"programs": ByProgram(), "multi-layer probe": probe}, {}
for setting, annotated in {"text only": False, "annotated KB": True}.items():
    ranks = group_by_method(rank_partners(methods, [split], annotated))
    report[setting] = {name: estimate_recall(table, 10) for name, table in ranks.items()}
    report[setting]["difference"] = estimate_recall_difference(*ranks.values())
print(json.dumps(report, indent=1))
