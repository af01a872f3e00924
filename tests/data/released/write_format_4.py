"""Wrote `format-4`, with the package of commit 33006a6: `python write_format_4.py DIRECTORY`."""

import json
import os
import shutil
import sqlite3
import sys
import tempfile
from pathlib import Path
from random import Random

import numpy as np
from mathsim_utils.backends.local.training.training_record import TrainingRecord, text_digest
from mathsim_utils.study.recording import Study

from mathsim_utils import Cosine, hidden_states, load_dataset, rank_partners, solve
from mathsim_utils.cli import main

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
OPERATORS = ("plus", "minus", "times")
NOUNS = [
    "pens",
    "hats",
    "cups",
    "eggs",
    "keys",
    "figs",
    "maps",
    "bags",
    "toys",
    "jars",
    "nets",
    "rugs",
    "oars",
    "pots",
    "tins",
    "vans",
]


def write_rows(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_inputs():
    random, problems, replies = Random(0), [], []
    for index in range(40):
        word = OPERATORS[index % 3 if index < 36 else 0]
        left, right = random.randrange(50, 99), random.randrange(2, 49)
        answer = {"plus": left + right, "minus": left - right, "times": left * right}[word]
        text = f"{left} {word} {right}: {' '.join(random.sample(NOUNS, 4))}?"
        row = {"id": f"p{index}", "text": text, "answer": answer, "archetype": word}
        problems.append(row | {"level": index % 2})
        reply_value = answer + (random.random() < 0.4)
        replies.append({"id": f"p{index}", "response": rf"It is \boxed{{{reply_value}}}."})
    write_rows("problems.jsonl", problems)
    write_rows("replies.jsonl", replies)
    vectors = np.random.RandomState(0).randn(40, 4)
    np.savez("vectors.npz", ids=[row["id"] for row in problems], vectors=vectors)


def run(parameters, phases):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in parameters.items()]
    assert main(["run", *flags, f"--phases={phases}", "--no-book"]) == 0


output_directory = Path(sys.argv[1]).resolve()
output_directory.mkdir()
with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    write_inputs()
    common = {"dataset": "problems.jsonl", "embeddings": "vectors.npz", "test_size": 6}

    os.environ["MATHSIM_CACHE"] = str(Path("other-cache").resolve())
    from_files = common | {"model": "logged", "replies": "replies.jsonl"}
    run(from_files, "dataset,solving,consistency,retrieval,structure")
    study = Study.of(from_files)
    custom = {"model": Cosine(study.states.vectors(), standardised=True)}
    study.store("retrieval", rank_partners(custom, [study.split]))

    os.environ["MATHSIM_CACHE"] = str(Path("cache").resolve())
    from_weights = common | {"model": MODEL, "dtype": "float32", "max_new_tokens": 8, "limit": 2}
    from_weights |= {"examples": 1, "arms": "none,random,bm25,model", "ask": 1}
    run(from_weights, "solving,examples,recognition")
    dataset = load_dataset("problems.jsonl")
    embedder = "sentence-transformers/all-MiniLM-L6-v2"
    hidden_states(embedder, dataset, dtype="float32").embed(dataset.texts[:1])
    solve(load_dataset("builtin").problems[0].program)

    digests = {problem.id: text_digest(problem.text) for problem in dataset.problems[:3]}
    record = TrainingRecord("answer", MODEL, dataset.name, dataset.digest, 0, digests, {"steps": 2})
    record.write(output_directory)

    sqlite3.connect("cache/cache.sqlite").execute("VACUUM")
    for name in ("problems.jsonl", "replies.jsonl", "vectors.npz", "cache/cache.sqlite"):
        shutil.copy(name, output_directory)
    excluded = shutil.ignore_patterns("figures", "notebooks", "*.lock")
    shutil.copytree("runs", output_directory / "runs", ignore=excluded)
