"""The cases of `scaling.py`. Each writes its synthetic inputs, and returns the command to measure.

This module imports no large library, since a subprocess inherits its parent's peak resident size.
"""

import json
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

from resource_usage import MATHSIM, ResourceUsage, measure_command

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
PROBLEMS_PER_ARCHETYPE = 10  # so the KB grows with the dataset, which is the worst case
VOCABULARY_SIZE = 3_000
FEATURE_COUNT = 384

Command = list[str]


@dataclass(frozen=True)
class Case:
    """A command, as a function of its working directory and of the size of its input."""

    size: int  # the usual size, in `unit`
    unit: str
    prepare: Callable[[Path, int], Command]
    describe: Callable[[ResourceUsage], str] | None = None  # adds a count to the printed line


def _build_command(arguments: str) -> Command:
    return [*MATHSIM, *arguments.split()]


def _write_rows(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def _draw_words(random: Random, count: int) -> str:
    return " ".join(f"w{number}" for number in random.choices(range(VOCABULARY_SIZE), k=count))


def _build_problems(count: int) -> list[dict[str, Any]]:
    """Build problems of random words. They end in one sentence, so no TF-IDF cosine is zero."""
    random, archetype_count = Random(0), max(2, count // PROBLEMS_PER_ARCHETYPE)
    return [
        {
            "id": f"p{index}",
            "text": f"{_draw_words(random, 12)}. What is the total?",
            "answer": random.randrange(1_000),
            "archetype": f"k{index % archetype_count}",
        }
        for index in range(count)
    ]


def _draw_response(random: Random, answer: int, word_count: int = 100) -> str:
    """Draw a reply of random words, whose final answer is correct with probability 0.7."""
    return rf"{_draw_words(random, word_count)}. So \boxed{{{answer + (random.random() < 0.3)}}}."


def _build_urn_program(red_count: int, blue_count: int) -> str:
    return (
        f"group(urn). given(exactly({red_count}, urn, red)). "
        f"given(exactly({blue_count}, urn, blue)). property(colour, [red, blue]). "
        "take(urn, hand, 3). probability(all(hand, red))."
    )


def prepare_replies(directory: Path, size: int) -> Command:
    """Run on a replies file that has no ids, and so is joined to the dataset by its prompts."""
    problems, random = _build_problems(size), Random(1)
    _write_rows(directory / "problems.jsonl", problems)
    replies = (
        {"text": f"Q: {problem['text']}\nA:", "response": _draw_response(random, problem["answer"])}
        for problem in problems
    )
    _write_rows(directory / "replies.jsonl", replies)
    return _build_command("run --dataset problems.jsonl --replies replies.jsonl --no-book")


def prepare_embeddings(directory: Path, size: int) -> Command:
    """Run retrieval and the probes on a file of random vectors."""
    problems, random = _build_problems(size), Random(1)
    _write_rows(directory / "problems.jsonl", problems)
    vectors = (
        {"id": problem["id"], "embedding": [random.gauss(0, 1) for _ in range(FEATURE_COUNT)]}
        for problem in problems
    )
    _write_rows(directory / "vectors.jsonl", vectors)
    return _build_command(
        "run --dataset problems.jsonl --embeddings vectors.jsonl --test-size 100 "
        "--phases retrieval,structure --no-book"
    )


def describe_embedded_texts(usage: ResourceUsage) -> str:
    """Count the texts that the run logged as embedded, which are those of the MiniLM baseline."""
    counts = re.findall(r"Embeddings: \d+ stored, (\d+) to compute", usage.output)
    return f"MiniLM embedded {sum(map(int, counts)):,} texts"


def prepare_models(directory: Path, size: int) -> Command:
    """Run on a log in which each model has replied to 500 problems."""
    problems, random = _build_problems(500), Random(1)
    rows = (
        problem | {"model": f"model-{index}", "response": _draw_response(random, problem["answer"])}
        for index in range(size)
        for problem in problems
    )
    _write_rows(directory / "log.jsonl", rows)
    return _build_command(
        "run --dataset log.jsonl --replies log.jsonl --reply-columns model=model --no-book"
    )


def prepare_results(directory: Path, size: int) -> Command:
    """Add results to a run with 500 replies of 28,000 characters."""
    random = Random(1)
    rows = (
        problem | {"response": _draw_response(random, problem["answer"], 5_000)}
        for problem in _build_problems(500)
    )
    _write_rows(directory / "log.jsonl", rows)
    return [sys.executable, str(BENCHMARK_DIRECTORY / "add_results.py"), "log.jsonl", str(size)]


def get_last_line(usage: ResourceUsage) -> str:
    """Return the last line that the command printed."""
    return usage.output.splitlines()[-1]


@cache
def _create_template_run(root: Path) -> Path:
    """Run on 1,000 replies, and return the run's directory. It has three executed notebooks."""
    random, directory = Random(0), root / "template"
    directory.mkdir()
    rows = (
        {
            "id": index,
            "text": f"What is {index} plus {random.random()}, rounded down?",
            "answer": index,
            "archetype": f"k{index % 100}",
            "response": rf"\boxed{{{index + (random.random() < 0.3)}}}",
        }
        for index in range(1_000)
    )
    _write_rows(directory / "log.jsonl", rows)
    arguments = "run --dataset log.jsonl --replies log.jsonl --model template --no-book"
    measure_command(_build_command(arguments), directory)
    return next(directory.glob("runs/*/*/seed*"))


def _copy_template_run(directory: Path, indices: Iterable[int]) -> None:
    """Store a copy of one run under the model name `model-INDEX`, for each of `indices`."""
    for index in indices:
        name = f"model-{index:02}"
        run_directory = directory / "runs" / "log" / name / f"seed0-{index:08x}"
        shutil.copytree(_create_template_run(directory.parent), run_directory)
        manifest = run_directory / "manifest.json"
        manifest.write_text(manifest.read_text().replace('"template"', f'"{name}"'))


def prepare_compare(directory: Path, size: int) -> Command:
    """Compare stored runs."""
    _copy_template_run(directory, range(size))
    return _build_command("compare runs --out paper")


def prepare_book(directory: Path, size: int) -> Command:
    """Build the book of stored runs for the first time."""
    _copy_template_run(directory, range(size))
    return _build_command("book")


def prepare_book_update(directory: Path, size: int) -> Command:
    """Build the book again, after one more run."""
    command = prepare_book(directory, size)
    measure_command(command, directory)
    _copy_template_run(directory, [size])
    return command


def describe_written_pages(usage: ResourceUsage) -> str:
    """Count the HTML pages that the command wrote."""
    pages = [p for p in usage.written_paths if p.suffix == ".html" and "_static" not in p.parts]
    return f"{len(pages)} pages written"


def prepare_dataset(directory: Path, size: int) -> Command:
    """Check a table, and write both of its exports."""
    _write_rows(directory / "problems.jsonl", _build_problems(size))
    return _build_command("dataset problems.jsonl --export export.jsonl --export-beir beir")


def prepare_grade(directory: Path, size: int) -> Command:
    """Grade a table of replies with numeric gold answers."""
    random = Random(1)
    rows = (
        {"text": p["text"], "gold": p["answer"], "response": _draw_response(random, p["answer"])}
        for p in _build_problems(size)
    )
    _write_rows(directory / "replies.jsonl", rows)
    return _build_command("grade replies.jsonl")


def prepare_solve(directory: Path, size: int) -> Command:
    """Solve a program that draws three balls from an urn."""
    (directory / "urn.pl").write_text(_build_urn_program(size // 2, size - size // 2))
    return _build_command("solve urn.pl")


def prepare_generate(directory: Path, size: int) -> Command:
    """Generate problems, and confirm their answers with ProbLog."""
    return _build_command(f"generate problems.jsonl --seed 5 --size {size}")


def prepare_similar(directory: Path, size: int) -> Command:
    """Search a bank without labels, for the first time."""
    random = Random(0)
    rows = (
        {"text": "Ann has {} pens and buys {} more. How many has she now?".format(*numbers)}
        for numbers in (random.sample(range(1_000), 2) for _ in range(size))
    )
    _write_rows(directory / "bank.jsonl", rows)
    query = "Bob has 3 cups and buys 4 more. How many has he now?"
    return [*_build_command("similar --dataset bank.jsonl"), query]


def prepare_similar_again(directory: Path, size: int) -> Command:
    """Repeat that search, with the cache that it left."""
    command = prepare_similar(directory, size)
    measure_command(command, directory)
    return command


@cache
def _create_tiny_model(root: Path) -> Path:
    """Save the tests' random Llama model of two layers, and return its directory."""
    texts = [problem["text"] for problem in _build_problems(100)]
    script = (
        "import pathlib, sys; from tests.support.models import save_tiny_model; "
        "save_tiny_model(pathlib.Path(sys.argv[1]), 'llama', sys.argv[2:])"
    )
    command = [sys.executable, "-c", script, str(root / "tiny"), *texts]
    subprocess.run(command, cwd=BENCHMARK_DIRECTORY.parent, check=True, capture_output=True)
    return root / "tiny"


def prepare_finetune(directory: Path, size: int) -> Command:
    """Train a tiny model to write programs, for one epoch."""
    rows = (
        {"text": p["text"], "answer": 0.5, "program": _build_urn_program(index + 3, 4)}
        for index, p in enumerate(_build_problems(size))
    )
    _write_rows(directory / "problems.jsonl", rows)
    arguments = "finetune --target program --dataset problems.jsonl --test-size 20 --epochs 1"
    return [*_build_command(arguments), "--model", str(_create_tiny_model(directory.parent))]


CASES = {
    "replies": Case(1_300, "problems", prepare_replies),
    "embeddings": Case(200, "problems", prepare_embeddings, describe_embedded_texts),
    "models": Case(3, "models", prepare_models),
    "results": Case(2, "results", prepare_results, get_last_line),
    "compare": Case(5, "runs", prepare_compare),
    "book": Case(5, "runs", prepare_book, describe_written_pages),
    "book-update": Case(5, "runs", prepare_book_update, describe_written_pages),
    "dataset": Case(5_000, "problems", prepare_dataset),
    "grade": Case(1_300, "replies", prepare_grade),
    "solve": Case(20, "balls", prepare_solve),
    "generate": Case(40, "problems", prepare_generate),
    "similar": Case(100, "problems", prepare_similar),
    "similar-again": Case(100, "problems", prepare_similar_again),
    "finetune": Case(200, "problems", prepare_finetune),
}
