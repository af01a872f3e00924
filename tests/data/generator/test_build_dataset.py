import csv
import re
from collections import Counter
from dataclasses import replace
from importlib.resources import files
from itertools import product
from random import Random

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.preprocessing import normalize

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.problems import Dataset
from mathsim_utils.data.datasets import load_dataset
from mathsim_utils.data.generator import build_dataset
from mathsim_utils.data.generator.build_dataset import SEED, SIZE, generate_dataset
from mathsim_utils.data.generator.problem_ids import is_easy, link_generated_variants
from mathsim_utils.data.split import Split, draw_split
from mathsim_utils.data.triplets import build_hard_negative_triplets
from mathsim_utils.symbolic.program_parser import PREDICATES
from mathsim_utils.symbolic.solver import Solution, compute_program_digest, solve_programs
from tests.support.brute_force import compute_probability

RESOURCES = files("mathsim_utils") / "resources"
VOCABULARIES = (30, 60, 100, 200, 300, 500, 1000, 3000, None)
# A word that can signal a predicate, and the predicates that it can signal.
CUE_WORDS = {
    "at least": ("some", "atleast", ">="),
    "at most": ("atmost", "aggcmp"),
    "more than": ("more_than", ">"),
    "less than": ("less_than", "<"),
    "given": ("observe",),
    "sum": ("sum",),
    "same": ("all_same",),
    "different": ("all_diff",),
    r"replace\w*": ("take_wr",),
    "first": ("nth",),
    "or": ("or",),
    "not": ("not",),
    "all": ("all",),
    "none": ("none",),
    "even": ("is_even",),
    "odd": ("is_odd",),
}


@pytest.fixture(scope="module")
def builtin_2(session_cache):
    return load_dataset("builtin-2")


@pytest.fixture(scope="module")
def bundled_values():
    rows = csv.DictReader((RESOURCES / "builtin-2_values.csv").read_text().splitlines())
    return {row["program_digest"]: float(row["value"]) for row in rows if row["status"] == "solved"}


def test_builtin_2_digest_and_size_are_stable(builtin_2):
    assert builtin_2.digest[:16] == "155bb927aa90b2f5", "a changed set needs a new version and file"
    assert len(set(builtin_2.texts)) == SIZE >= 3000 and not builtin_2.skipped
    assert len(builtin_2.by_archetype) >= 200
    assert {name for archetype in builtin_2.by_archetype for name in archetype} == set(PREDICATES)
    assert len({problem.story for problem in builtin_2.problems}) >= 50


def test_generate_dataset_reproduces_builtin_2(builtin_2, bundled_values, monkeypatch):
    def lookup_solutions(programs, seconds):
        values = (bundled_values.get(compute_program_digest(program)) for program in programs)
        return [Solution("solved" if value else "timed out", value) for value in values]

    monkeypatch.setattr(build_dataset, "solve_programs", lookup_solutions)
    start = generate_dataset(SEED, 500).problems  # a larger set begins with the same families
    bundled_problems = {(p.text, p.answer, p.program, p.story) for p in builtin_2.problems}
    assert {(p.text, p.answer, p.program, p.story) for p in start} <= bundled_problems


@pytest.mark.slow
def test_builtin_2_answers_match_enumeration_and_bundled_values(builtin_2, bundled_values):
    exact = {
        program: compute_probability(program) for program in {p.program for p in builtin_2.problems}
    }
    for problem in builtin_2.problems:
        assert 0 < problem.value == exact[problem.program] < 1, problem.id
        assert bundled_values[compute_program_digest(problem.program)] == pytest.approx(
            problem.value
        )


@pytest.mark.slow
def test_builtin_2_answers_match_problog(builtin_2, empty_cache):
    sample = Random(0).sample(builtin_2.problems, 6)
    values = [solution.value for solution in solve_programs([p.program for p in sample], 60)]
    assert values == pytest.approx([float(problem.value) for problem in sample])


def test_generate_dataset_confirms_answers_with_problog(builtin_2, monkeypatch):
    values = {}

    def record_solutions(programs, seconds):
        solutions = solve_programs(programs, seconds)
        values.update(zip(programs, (solution.value for solution in solutions), strict=True))
        return solutions

    monkeypatch.setattr(build_dataset, "solve_programs", record_solutions)
    generated = generate_dataset(seed=2024, size=5)
    assert all(values[p.program] == pytest.approx(float(p.value)) for p in generated.problems)
    assert len(generated.problems) == 5 and not set(generated.texts) & set(builtin_2.texts)
    assert all(
        problem.value == compute_probability(problem.program) for problem in generated.problems
    )
    assert generate_dataset(seed=2024, size=5) == generated


@pytest.mark.parametrize("solution", [Solution("timed out"), Solution("solved", 1.0)])
def test_generate_dataset_fails_without_confirmation(monkeypatch, solution):
    monkeypatch.setattr(
        build_dataset, "solve_programs", lambda programs, _: [solution] * len(programs)
    )
    with pytest.raises(MathsimError, match="ProbLog fails"):
        generate_dataset(seed=1, size=5)


@pytest.mark.parametrize("size", [0, -1, build_dataset.MAX_SIZE + 1])
def test_generate_dataset_rejects_size_out_of_range(size):
    with pytest.raises(MathsimError, match="from 1 to"):
        generate_dataset(seed=1, size=size)


@pytest.mark.slow
def test_builtin_2_pool_has_a_thousand_problems(builtin_2):
    assert min(len(draw_split(builtin_2, seed).pool) for seed in range(10)) >= 1000


def iter_lexical_rankings(counts):
    """Yield each ranking's name, its query vectors and its document vectors."""
    present = counts.sign()
    lengths, frequencies = np.ravel(counts.sum(axis=1)), np.ravel(present.sum(axis=0))
    idf = np.log(1 + (counts.shape[0] - frequencies + 0.5) / (frequencies + 0.5))
    damping = 1.5 * (0.25 + 0.75 * np.repeat(lengths / lengths.mean(), np.diff(counts.indptr)))
    bm25 = counts.copy()
    bm25.data = idf[counts.indices] * counts.data / (counts.data + damping)
    yield "bm25", counts, bm25
    yield "tfidf", *[TfidfTransformer().fit_transform(counts)] * 2
    yield "word presence", *[normalize(present)] * 2


def iter_lexical_recalls(dataset, seeds):
    """Yield each ranking's Recall@10 on each split, in expectation over random tie-breaking."""
    splits = [draw_split(dataset, seed) for seed in seeds]
    for ngram_range, stop, token in product(
        ((1, 1), (2, 2), (1, 2)), (None, "english"), (r"\w+", r"\w\w+")
    ):
        words = CountVectorizer(
            ngram_range=ngram_range, stop_words=stop, token_pattern=token, dtype=float
        )
        counts = words.fit_transform(dataset.texts)
        by_frequency = np.argsort(-np.ravel(counts.sum(axis=0)), kind="stable")
        for size in VOCABULARIES:
            for name, queries, documents in iter_lexical_rankings(counts[:, by_frequency[:size]]):
                recalls = []
                for split in splits:
                    scores = (queries[split.test] @ documents[split.kb].T).toarray()
                    partner_scores = scores[np.arange(len(scores)), split.partner_columns, None]
                    above, tied = (
                        (scores > partner_scores + 1e-9).sum(axis=1),
                        (abs(scores - partner_scores) <= 1e-9).sum(axis=1),
                    )
                    recalls.append(np.clip((10 - above) / tied, 0, 1).mean())
                yield (name, ngram_range, stop, token, size), recalls


@pytest.mark.slow
def test_builtin_2_lexical_recall_is_low(builtin_2):
    worst = max(iter_lexical_recalls(builtin_2, [0]), key=lambda ranking: max(ranking[1]))
    assert max(worst[1]) <= 0.3, worst


@pytest.mark.parametrize("word", CUE_WORDS)
def test_builtin_2_cue_words_occur_in_other_senses(builtin_2, word):
    signals = Counter(
        not set(problem.archetype).isdisjoint(CUE_WORDS[word])
        for problem in builtin_2.problems
        if re.search(rf"\b{word}\b", problem.text, re.I)
    )
    assert min(signals[True], signals[False]) >= 20


def test_build_hard_negative_triplets_opposes_words_and_mathematics(builtin_2):
    all_indices = np.arange(len(builtin_2.problems))
    triplets, overlaps = (
        build_hard_negative_triplets(Split(builtin_2, 0, [], all_indices, all_indices)),
        [],
    )
    assert len(triplets) >= 1000
    for query, hard_negative, paraphrase in ((t.anchor, t.negative, t.positive) for t in triplets):
        assert (
            hard_negative.story == query.story != paraphrase.story
            and paraphrase.program == query.program
        )
        assert hard_negative.archetype != query.archetype and hard_negative.value != query.value
        query_words, *word_sets = (
            set(re.findall(r"\w+", p.text.lower())) for p in (query, hard_negative, paraphrase)
        )
        overlaps.append([len(query_words & w) / len(query_words | w) for w in word_sets])
    negative_overlap, paraphrase_overlap = np.median(overlaps, axis=0)
    assert negative_overlap > 0.85 and paraphrase_overlap < 0.4


def test_link_generated_variants_ignores_other_ids(builtin_2):
    ids = ("easy-1", "7a", "7b")
    problems = tuple(replace(p, id=id) for p, id in zip(builtin_2.problems, ids, strict=False))
    problems = tuple(replace(problem, variant_of=None) for problem in problems)
    assert not link_generated_variants(Dataset("other", problems)).has_variants
    assert not any(map(is_easy, problems))


def test_is_easy_selects_small_draws_with_varied_answers(builtin_2):
    easy = list(filter(is_easy, builtin_2.problems))
    assert len(easy) / SIZE == pytest.approx(0.2, abs=0.01)
    assert max(Counter(problem.value for problem in easy).values()) < 0.15 * len(easy)
    for problem in easy:
        assert re.findall(r"take\w*\(.*, (\d)\)", problem.program) in (["1"], ["2"])
        assert "observe" not in problem.archetype


def test_builtin_2_has_paraphrases_and_same_story_programs(builtin_2):
    stories = Counter(program for program, _ in {(p.program, p.story) for p in builtin_2.problems})
    cells = {(p.archetype, p.story, p.program) for p in builtin_2.problems}
    programs = Counter(cell[:2] for cell in cells)
    sample = Random(0).sample(builtin_2.problems, 1000)
    assert np.mean([stories[p.program] > 1 for p in sample]) > 0.98
    assert np.mean([programs[p.archetype, p.story] > 1 for p in sample]) > 0.4


def test_builtin_2_texts_have_no_template_errors(builtin_2):
    error_pattern = (
        r"\ba (?!one\b|uni)[aeiou]|\ban [^aeiouhX18]|  | [,.?]|,[,.]|\b([a-z]+) \1\b|[][$|{}_]"
        r"|\bone \w+s are\b|[.?] [a-z]|^[a-z]|[^.?]$"
    )
    assert [text for text in builtin_2.texts if re.search(error_pattern, text)] == []
