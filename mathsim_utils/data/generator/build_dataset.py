"""The generated dataset. Each family is two structures of one archetype, in several stories."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import count
from random import Random

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.problems import Archetype, Dataset, Problem
from mathsim_utils.data.generator.enumeration import compute_answer
from mathsim_utils.data.generator.hard_negatives import build_hard_negatives
from mathsim_utils.data.generator.render_text import render_problem
from mathsim_utils.data.generator.sampling import SETTINGS, draw_setting, draw_structure
from mathsim_utils.data.generator.stories import Story, load_stories
from mathsim_utils.data.generator.structure import Structure
from mathsim_utils.symbolic.program_parser import get_program_archetype
from mathsim_utils.symbolic.solver import solve_programs

SEED, SIZE = 2, 3600  # of the shipped file
MAX_SIZE = 50_000
# The parts of the set. Rare problems are of an archetype not drawn before: a long tail of close
# alternatives, such as a textbook has, among which a retriever must find the right one.
SHARES = {"common": 0.68, "easy": 0.2, "rare": 0.12}
HARD_NEGATIVE_SHARE = 0.35
STORIES_PER_PROGRAM = {"common": 4, "easy": 4, "rare": 2}
ATTEMPTS, ROUNDS, SOLVER_TIMEOUT_SECONDS = 30, 8, 20
# Urns support nearly every structure, so equal weights would crowd out the other stories.
_STORY_WEIGHTS = {"urn": 1, "device": 3}

Variants = tuple[Structure, ...]  # a structure, perhaps with its hard negative


@dataclass(frozen=True)
class Paraphrase:
    """A structure's text in one story, and that of its hard negative if it has one."""

    texts: dict[Structure, str]
    story: str
    is_easy: bool


def _draw_same_shape(rng: Random, setting: str, is_easy: bool, count: int) -> list[Structure]:
    """Draw `count` distinct structures of one archetype, or none if too few turn up."""
    shape_seed, structures = rng.getrandbits(64), dict[Structure, None]()
    for _ in range(ATTEMPTS):
        if structure := draw_structure(setting, is_easy, shape_seed, rng):
            structures[structure] = None
        if len(structures) == count:
            return list(structures)
    return []


def _add_hard_negatives(rng: Random, pair: list[Structure]) -> list[Variants]:
    """Pair both structures with hard negatives of one kind, if they have one in common."""
    first, second = map(build_hard_negatives, pair)
    if not (changes := [change for change in first if change in second]):
        return [(structure,) for structure in pair]
    change = rng.choice(changes)
    return [(pair[0], first[change]), (pair[1], second[change])]


class _FamilyGenerator:
    """The random streams and the usage counts from which successive families are drawn."""

    def __init__(self, seed: int) -> None:
        # Separate streams, so that a new wording changes no program, and cached values stay valid.
        self.rngs = {use: Random(f"{use} {seed}") for use in (*SHARES, "stories", "wordings")}
        self.counts = Counter[str]()
        self.story_counts = defaultdict[Archetype, Counter[str]](Counter)
        self.texts = set[str]()

    def draw_structures(self, part: str) -> tuple[list[Variants], str]:
        """Return a family's structures, and the story that their numbers were made for, if any."""
        rng, is_easy = self.rngs[part], part == "easy"
        for attempt in count():
            setting = draw_setting(rng, is_easy)
            structures = _draw_same_shape(rng, setting, is_easy, 1 if part == "rare" else 2)
            # A large set runs out of new archetypes.
            needs_new_archetype = part == "rare" and attempt < 2 * ATTEMPTS
            if structures and not (
                needs_new_archetype
                and get_program_archetype(structures[0].to_program()) in self.story_counts
            ):
                break
        members: list[Variants] = [(structure,) for structure in structures]
        if len(structures) == 2 and rng.random() < HARD_NEGATIVE_SHARE:
            members = _add_hard_negatives(rng, structures)
        return members, SETTINGS[setting].story

    def rank_stories(self, structures: Variants, preferred_story: str = "") -> list[Story]:
        """Return the stories that support `structures`, the least used for the archetype first."""
        usage_counts, rng = (
            self.story_counts[get_program_archetype(structures[0].to_program())],
            self.rngs["stories"],
        )

        def compute_sort_key(story: Story) -> tuple[bool, int, float]:
            weight = _STORY_WEIGHTS.get(story.form, 12)
            return story.name != preferred_story, usage_counts[story.name], rng.expovariate(weight)

        candidates = sorted(
            (s for s in load_stories() if all(map(s.supports, structures))), key=compute_sort_key
        )
        best_variants = {story.name: story for story in reversed(candidates)}
        return [story for story in candidates if best_variants[story.name] is story]

    def render_paraphrase(self, variants: Variants, story: Story, is_easy: bool) -> Paraphrase:
        """Render `variants` in `story`, drawing new seeds until no text repeats an earlier one."""
        while True:
            seed = str(self.rngs["wordings"].getrandbits(64))
            texts = {
                structure: render_problem(structure, story, seed, is_easy) for structure in variants
            }
            if self.texts.isdisjoint(texts.values()):
                break
        self.texts.update(texts.values())
        for structure in variants:
            self.story_counts[get_program_archetype(structure.to_program())][story.name] += 1
        return Paraphrase(texts, story.name, is_easy)

    def generate_family(self) -> list[Paraphrase]:
        """Generate one family. Its programs share a story, in which only their numbers differ."""
        part = min(SHARES, key=lambda part: self.counts[part] / SHARES[part])
        members, preferred_story = self.draw_structures(part)
        paraphrases = []
        for shared_story in self.rank_stories(sum(members, ()), preferred_story)[:1]:
            for variants in members:
                other_stories = [
                    story
                    for story in self.rank_stories(variants)
                    if story.name != shared_story.name
                ]
                for story in [shared_story, *other_stories][: STORIES_PER_PROGRAM[part]]:
                    paraphrases.append(self.render_paraphrase(variants, story, part == "easy"))
        self.counts[part] += _count_problems(paraphrases)
        return paraphrases

    def generate_families(self, problem_count: int) -> list[list[Paraphrase]]:
        """Generate families until they hold at least `problem_count` problems."""
        families = []
        while problem_count > 0:
            families.append(self.generate_family())
            problem_count -= _count_problems(families[-1])
        return families


def _filter_confirmed(families: list[list[Paraphrase]]) -> list[Paraphrase]:
    """Return the paraphrases of the families in which ProbLog confirms every answer."""
    answers = {
        s.to_program(): compute_answer(s) for family in families for p in family for s in p.texts
    }
    solutions = dict(
        zip(answers, solve_programs(list(answers), SOLVER_TIMEOUT_SECONDS), strict=True)
    )

    def is_confirmed(program: str) -> bool:
        value = solutions[program].value
        return value is not None and abs(value - answers[program]) < 1e-9

    confirmed = [
        f for f in families if all(is_confirmed(s.to_program()) for p in f for s in p.texts)
    ]
    return [paraphrase for family in confirmed for paraphrase in family]


def _count_problems(paraphrases: list[Paraphrase]) -> int:
    return sum(len(paraphrase.texts) for paraphrase in paraphrases)


def _assemble_problems(seed: int, size: int, paraphrases: list[Paraphrase]) -> Dataset:
    """Shuffle the first `size` problems, and give them ids.

    The last family is truncated, which may leave a problem without its hard negative.
    """
    selected, remaining_count = [], size
    for paraphrase in paraphrases:
        if remaining_count > 0:
            selected.append((paraphrase, list(paraphrase.texts.items())[:remaining_count]))
            remaining_count -= len(paraphrase.texts)
    rng, problems, numbers = Random(f"order {seed}"), [], Counter[str]()
    rng.shuffle(selected)
    for paraphrase, variants in selected:
        prefix = f"b{seed}-easy" if paraphrase.is_easy else f"b{seed}"
        numbers[prefix] += 1
        rng.shuffle(variants)
        for suffix, (structure, text) in zip("ab" if variants[1:] else [""], variants, strict=True):
            identifier, program = f"{prefix}-{numbers[prefix]:04}{suffix}", structure.to_program()
            value, archetype = str(compute_answer(structure)), get_program_archetype(program)
            problems.append(Problem(identifier, text, value, archetype, program, paraphrase.story))
    return Dataset(f"textbook-{seed}", tuple(problems))


def generate_unconfirmed(seed: int, size: int) -> Dataset:
    """Generate `size` problems without running ProbLog, for training that needs only archetypes."""
    return _assemble_problems(
        seed,
        size,
        [
            paraphrase
            for family in _FamilyGenerator(seed).generate_families(size)
            for paraphrase in family
        ],
    )


def generate_dataset(seed: int, size: int) -> Dataset:
    """Generate `size` problems, replacing each family in which ProbLog fails to confirm an answer."""
    if not 1 <= size <= MAX_SIZE:
        raise MathsimError(f"--size must be from 1 to {MAX_SIZE:,}, got {size}")
    generator, confirmed = _FamilyGenerator(seed), list[Paraphrase]()
    for _ in range(ROUNDS):
        confirmed += _filter_confirmed(
            generator.generate_families(size - _count_problems(confirmed))
        )
        if _count_problems(confirmed) >= size:
            return _assemble_problems(seed, size, confirmed)
    raise MathsimError("ProbLog fails on most generated programs; try one with `mathsim solve`")
