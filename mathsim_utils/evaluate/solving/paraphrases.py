"""Problems that differ from a test problem only in the story, or only in the numbers."""

from typing import NamedTuple

from mathsim_utils.core.problems import Problem
from mathsim_utils.data.split import Split


class ParaphraseGroup(NamedTuple):
    """A test problem and two problems of its archetype."""

    original: Problem
    paraphrase: Problem  # the same program in another story
    renumbered: Problem  # the same archetype and story, with other numbers


def draw_paraphrases(split: Split, max_extra_problems: int) -> list[ParaphraseGroup]:
    """Draw groups for the test problems, in order, that add at most `max_extra_problems` to solve."""
    dataset, groups = split.dataset, []
    selected = {*split.queries, *split.problems(split.partners)}
    limit = len(selected) + max_extra_problems
    for original in split.queries:
        if not (original.story and original.program):
            continue
        peers = [dataset.problems[index] for index in dataset.by_archetype[original.archetype]]
        paraphrases = [
            p
            for p in peers
            if p.program == original.program and p.story not in (None, original.story)
        ]
        renumbered = [
            p for p in peers if p.program != original.program and p.story == original.story
        ]
        if paraphrases and renumbered and len(selected | {paraphrases[0], renumbered[0]}) <= limit:
            selected |= {paraphrases[0], renumbered[0]}
            groups.append(ParaphraseGroup(original, paraphrases[0], renumbered[0]))
    return groups
