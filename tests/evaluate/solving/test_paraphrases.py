"""The selection of paraphrases."""

from mathsim_utils.data.split import draw_split
from mathsim_utils.evaluate.solving.paraphrases import draw_paraphrases


def test_draw_paraphrases_changes_one_factor_within_the_limit(builtin):
    split = draw_split(builtin)
    groups = draw_paraphrases(split, 100)
    solved = {*split.problems(split.test), *split.problems(split.partners)}
    assert 95 <= len({problem for group in groups for problem in group} - solved) <= 100
    for original, paraphrase, renumbered in groups:
        assert paraphrase.program == original.program and paraphrase.story != original.story
        assert renumbered.program != original.program and renumbered.story == original.story
        assert renumbered.archetype == original.archetype
