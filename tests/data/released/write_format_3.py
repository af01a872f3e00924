"""Wrote `format-3`, with the package of commit 3a30ffb: `python write_format_3.py FOLDER`."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from mathsim_utils import load_dataset

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def mathsim(*arguments):
    subprocess.run([sys.executable, "-m", "mathsim_utils.cli", *arguments], check=True)


def run(*arguments):
    flags = [f"--model={MODEL}", "--dtype=float32", "--max-new-tokens=16", "--no-book"]
    mathsim("run", *flags, *arguments)


target = Path(sys.argv[1]).resolve()
target.mkdir()
with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    os.environ["MATHSIM_CACHE"] = "other-cache"
    dataset = load_dataset("builtin-2")
    groups = [*dataset.by_archetype.values()][:2]
    rows = [dataset.problems[at].as_row() for group in groups for at in group[:2]]
    Path("four.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

    # The records of the later phases, from random vectors, since real states would take megabytes.
    vectors = np.random.RandomState(0).randn(len(dataset.problems), 8)
    np.savez("vectors.npz", ids=[problem.id for problem in dataset.problems], vectors=vectors)
    flags = ["--dataset=builtin-2", "--quick", "--limit=3", "--embeddings=vectors.npz", "--ask=2"]
    flags += ["--examples=1", "--arms=random,bm25"]
    run(*flags, "--phases=retrieval,structure,examples,recognition")

    # A retriever's record needs some problems outside the test set and the KB.
    rows = [
        {"text": f"Problem w{n} of v{n * 7}", "answer": n, "archetype": f"k{n % 2}"}
        for n in range(390)
    ]
    Path("many.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    mathsim("finetune", "--target=retrieval", "--dataset=many.jsonl", "--steps=1", "--out=trained")
    shutil.copy("trained/mathsim_training.json", target)

    os.environ["MATHSIM_CACHE"] = "cache"
    flags = ["--dataset=four.jsonl", "--force-answer", "--samples=2"]
    run(*flags, "--phases=dataset,solving,consistency")
    sqlite3.connect("cache/cache.sqlite").execute("VACUUM")
    shutil.copy("four.jsonl", target)
    shutil.copy("cache/cache.sqlite", target)
    left_out = shutil.ignore_patterns("figures", "notebooks", ".lock")
    shutil.copytree("runs", target / "runs", ignore=left_out)
