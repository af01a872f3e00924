import re
from collections import Counter
from random import Random

import numpy as np
import pytest

from mathsim_utils.symbolic.audit import audit_answers
from mathsim_utils.symbolic.program_parser import PREDICATES, get_program_archetype
from mathsim_utils.symbolic.solver import solve_programs
from tests.support.brute_force import compute_probability

CUES = {
    "take_wr": "with replacement|before the next|more than once|again",
    "rest": "remaining|that are left",
    "union": "from the second",
    "observe": "given that",
    "outcome": "number",
    "size": r"\d+ \w+\. Of these|of the \d+|consecutive",
    "some": "at least one",
    "none": "none of|neither of",
    "atleast": "at least (two|three)",
    "atmost": "at most",
    "more_than": "more than (one|two)",
    "less_than": "fewer than",
    "nth": r"the (first|second|third|fourth) \w+ \w+ (is|has)",
    "all_same": "the same",
    "all_diff": "different|no two",
    "not": r"\bnot\b",
    "or": r"\bor\b",
    "sum": "sum of|total of",
    "max": "larger|largest|higher|highest",
    "min": "smaller|smallest|lower|lowest",
    ">=": r"at least \d",
    ">": r"(greater|more) than \d",
    "<": r"(less than|below) \d",
    "is_even": r"\beven\b",
    "is_odd": r"\bodd\b",
}
BIDIRECTIONAL_CUES = (
    "take_wr",
    "rest",
    "union",
    "observe",
    "outcome",
    "some",
    "none",
    "not",
    "sum",
    "is_odd",
)


def test_builtin_digest_and_size_are_stable(builtin):
    assert builtin.digest[:16] == "666244bd148e1510", "a changed set needs a new version and file"
    assert (
        len(builtin.problems) >= 2000 and len(builtin.by_archetype) >= 282 and not builtin.skipped
    )
    assert {name for archetype in builtin.by_archetype for name in archetype} == set(PREDICATES)
    assert len({problem.story for problem in builtin.problems}) >= 12
    assert len(set(builtin.texts)) == len(builtin.problems)


@pytest.mark.slow
def test_builtin_answers_match_enumeration(builtin):
    for problem in {problem.program: problem for problem in builtin.problems}.values():
        assert 0 < problem.value < 1
        assert compute_probability(problem.program) == problem.value, problem.id
        assert get_program_archetype(problem.program) == problem.archetype


@pytest.mark.slow
def test_builtin_answers_match_problog(builtin, empty_cache):
    """ProbLog runs on a sample, and the values that ship with the package cover the rest."""
    sample = Random(0).sample(builtin.problems, 6)
    values = [solution.value for solution in solve_programs([p.program for p in sample], 60)]
    assert values == pytest.approx([float(problem.value) for problem in sample])
    assert set(audit_answers(builtin.problems)["verdict"]) == {"confirmed"}


@pytest.mark.parametrize("predicate", CUES)
def test_builtin_texts_signal_their_predicates(builtin, predicate):
    for problem in builtin.problems:
        is_cued = bool(re.search(CUES[predicate], problem.text, re.I))
        if predicate in problem.archetype or predicate in BIDIRECTIONAL_CUES:
            assert is_cued == (predicate in problem.archetype), problem.text


def test_builtin_texts_have_correct_articles_and_spacing(builtin):
    error_pattern = r"\ba [aeio]|\ban [^aeiou]|  | [,.]|\b(\w+) \1\b|\bone \w+s are\b|[{}]"
    assert [text for text in builtin.texts if re.search(error_pattern, text, re.I)] == []


def test_builtin_story_does_not_predict_archetype(builtin):
    """Guess each problem's archetype as the commonest among the other problems of its story."""
    rng, hits = Random(0), []
    for story in {problem.story for problem in builtin.problems}:
        counts = Counter(p.archetype for p in builtin.problems if p.story == story)
        assert len(counts) > 50
        for archetype in counts.elements():
            other_counts = counts - Counter([archetype])
            hits.append(
                max(other_counts, key=lambda a, n=other_counts: (n[a], rng.random())) == archetype
            )
    assert np.mean(hits) < 2 / len(builtin.by_archetype)
    # Even a guess that may see the answers is right for at most 2 of a story's 100 or more problems.
    cells = Counter((problem.story, problem.archetype) for problem in builtin.problems)
    assert max(cells.values()) <= 2
    assert min(Counter(archetype for _, archetype in cells).values()) >= 4
