"""Synthetic datasets, replies and vectors."""

from random import Random

import numpy as np

from mathsim_utils.symbolic.shorthand import from_shorthand
from tests.support.brute_force import compute_probability
from tests.support.jsonl import write_jsonl

MARKUP = (
    r"=1+1 <script>window.attacked = 1</script> $x$ \(y\) a|b {glue}`z` **bold** </title></svg>"
)
MARKUP_TEXTS = MARKUP.split(r" $x$ \(y\) ")  # the parts that are no formula


def write_small_dataset(path):
    """Write 481 short problems in 12 archetypes: enough for a training pool, and fast to embed."""
    random, rows = Random(0), []
    stories = ("pens", "hats", "cups", "eggs", "keys")
    questions = ("all(B,", "some(B,", "none(B,", "atleast(2, B,", "atmost(1, B,", "nth(2, B,")
    for number in range(401):  # one archetype is commoner, so that frequency is defined
        red, blue = random.sample(range(10, 100), 2)
        question, take = questions[number % 6], ("take", "take_wr")[number // 6 % 2]
        program = from_shorthand(
            f"A: {red} red; {blue} blue\n{take}(A, B, 3)\nprobability({question} red))"
        )
        for story in random.sample(stories, 2 if number < 80 else 1):
            text = f"{red} red, {blue} blue {story}; {take} 3: {question.split('(')[0]} red?"
            answer = str(compute_probability(program))
            rows.append({"text": text, "answer": answer, "program": program, "story": story})
    return write_jsonl(path, rows)


def write_markup_files(directory):
    """Write `own.jsonl`, `replies.jsonl` and `vectors.npz`, with markup in every text and class."""
    rows = [
        {
            "id": f"p{n}",
            "text": f"{MARKUP} {n}",
            "answer": n if n % 10 else "3 to 5",
            "archetype": f"${n % 3}$ <b>",
        }
        for n in range(40)
    ]
    replies = [
        {"id": f"p{n}", "response": rf"{MARKUP} \boxed{{{n if n % 2 else -1}}}"} for n in range(40)
    ]
    write_jsonl(directory / "replies.jsonl", [*replies, {"id": "stranger", "response": "?"}])
    np.savez(
        directory / "vectors.npz",
        ids=[row["id"] for row in rows],
        vectors=np.eye(3)[np.arange(40) % 3],
    )
    write_jsonl(directory / "own.jsonl", rows)
