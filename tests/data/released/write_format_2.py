"""Wrote `format-2`, with the package of commit 697a51f: `python write_format_2.py FOLDER`.

The checkout's path was then cut from the executed notebooks' metadata.
"""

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
    command = [sys.executable, "-m", "mathsim_utils.cli", "run", f"--model={MODEL}", *arguments]
    subprocess.run([*command, "--dtype=float32", "--max-new-tokens=16", "--no-book"], check=True)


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
    flags = ["--dataset=builtin-2", "--quick", "--limit=3", "--embeddings=vectors.npz"]
    mathsim(*flags, "--examples=1", "--arms=random,bm25", "--phases=retrieval,structure,examples")
    shutil.rmtree(next(Path("runs").glob("*/*/*/notebooks")))

    os.environ["MATHSIM_CACHE"] = "cache"
    mathsim("--dataset=four.jsonl", "--force-answer", "--phases=dataset,solving,consistency")
    sqlite3.connect("cache/cache.sqlite").execute("VACUUM")
    shutil.copy("four.jsonl", target)
    shutil.copy("cache/cache.sqlite", target)
    shutil.copytree("runs", target / "runs", ignore=shutil.ignore_patterns("figures", ".lock"))
