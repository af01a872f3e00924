"""Writes the fixtures beside it. Run it with the package of the commit that they stand for.

`python write.py FOLDER`, at commit 1a2b31f, gave `format-1`. The checkout's path was then cut
from the executed notebooks' metadata. `summary_keys.json` has the keys of a full run of that commit.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

from mathsim_utils import load_dataset

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"


def mathsim(*arguments):
    subprocess.run([sys.executable, "-m", "mathsim_utils.cli", *arguments], check=True)


target = Path(sys.argv[1]).resolve()
target.mkdir()
with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    builtin = load_dataset("builtin")
    rows = [
        builtin.problems[at].as_row()
        for group in [*builtin.by_archetype.values()][:2]
        for at in group[:2]
    ]
    Path("four.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    os.environ["MATHSIM_CACHE"] = "cache"
    flags = ["--dataset=four.jsonl", "--dtype=float32", "--max-new-tokens=16", "--no-book"]
    mathsim("run", f"--model={MODEL}", "--phases=dataset,solving,consistency", *flags)
    mathsim("run", f"--model={EMBEDDER}", "--phases=retrieval", *flags)
    sqlite3.connect("cache/cache.sqlite").execute("VACUUM")
    shutil.copy("four.jsonl", target)
    shutil.copy("cache/cache.sqlite", target)
    shutil.copytree("runs", target / "runs", ignore=shutil.ignore_patterns("figures", ".lock"))

    import transformers

    shape = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(vocab_size=49152, num_attention_heads=2, **shape)
    transformers.LlamaForCausalLM(config).save_pretrained("tiny")
    transformers.AutoTokenizer.from_pretrained(MODEL).save_pretrained("tiny")
    mathsim("finetune", "--model=tiny", "--epochs=1", "--out=tuned")
    shutil.copy("tuned/mathsim_training.json", target)
