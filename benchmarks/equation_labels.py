"""How often GSM8K's test solutions leave steps out of their `<<...>>` annotations.

python benchmarks/equation_labels.py            the counts in docs/data.md
python benchmarks/equation_labels.py --pairs    the 60 pairs that were read for that page
"""

import re
import sys
from random import Random

from mathsim_utils import load_dataset
from mathsim_utils.core.problems import Dataset, Problem
from mathsim_utils.symbolic.equations import parse_steps

# A number, an operator and another number, with an equals sign later in the line.
WRITTEN_CALCULATION = re.compile(r"\d[^-+*/×x=\n]{0,30}(?:[+*/×]| [-–x] )[ ($]*\.?\d[^=\n]*=")
ANNOTATED_CALCULATION = re.compile(r"<<[^=<>]*[\d)] ?[-+*/]")


def has_unannotated_line(problem: Problem) -> bool:
    """Return whether the solution calculates on a line that has no annotation."""
    lines = (problem.solution or "").splitlines()
    return any(
        WRITTEN_CALCULATION.search(line) and not ANNOTATED_CALCULATION.search(line)
        for line in lines
    )


def has_unused_step(problem: Problem) -> bool:
    """Return whether an annotated result is used by no later step."""
    return not all(step.is_used for step in parse_steps(problem.solution or "", problem.text)[:-1])


def print_counts(dataset: Dataset) -> None:
    """Print how many labelled solutions have each kind of gap."""
    labelled = [problem for problem in dataset.problems if problem.is_labelled]
    print(f"{len(labelled)} of {len(dataset.problems)} problems are labelled. Of those:")
    lines, steps = (set(filter(test, labelled)) for test in (has_unannotated_line, has_unused_step))
    for name, problems in (
        ("a calculation on a line with no annotation", lines),
        ("an annotated result that no later step uses", steps),
        ("either", lines | steps),
    ):
        print(f"  {name}: {len(problems)} ({len(problems) / len(labelled):.1%})")


def print_pairs(dataset: Dataset) -> None:
    """Print 60 random pairs of problems that share an archetype."""
    random, groups = Random(0), dataset.by_archetype
    candidates = sorted(index for group in groups.values() if len(group) > 1 for index in group)
    for number, index in enumerate(random.sample(candidates, 60), 1):
        archetype = dataset.problems[index].archetype
        other = random.choice([position for position in groups[archetype] if position != index])
        print(f"{number}. {archetype[0]}")
        for problem in (dataset.problems[index], dataset.problems[other]):
            print(f"   [{problem.id}] {problem.text}")


if __name__ == "__main__":
    (print_pairs if "--pairs" in sys.argv else print_counts)(load_dataset("gsm8k"))
