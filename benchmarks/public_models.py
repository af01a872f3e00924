"""The time and memory of each command that rebuilds the scores of the public models.

python benchmarks/public_models.py DATA [--runs DIRECTORY] [--out DIRECTORY]

DATA has the five files of docs/public-models.md. Nothing is cached but GSM8K. The runs and the
scores are deleted afterwards, unless --runs and --out name directories for them.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from mathsim_utils.data.gsm8k import fetch_gsm8k

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
MAX_BYTES = 2e9
# For each log with verdicts, its --columns. The other logs have replies to GSM8K.
COLUMNS_BY_LOG = {
    "gsm8k/paper_model_replies.jsonl.gz": None,
    "gsm8k/zeroeval_replies.jsonl.gz": None,
    "gsm_plus/verdicts.csv.gz": "id=original+variation,group=original",
    "template_verdicts.csv.gz": "archetype=template",
}


def build_run_arguments(log: Path, columns: str | None, runs_directory: Path) -> list[str | Path]:
    """Return the arguments of `python -m` that make a run of each model in `log`."""
    arguments = ["mathsim_utils.cli", "run", "--replies", log, "--out", runs_directory, "--no-book"]
    if not columns:
        return [*arguments, "--dataset", "gsm8k", "--reply-columns", "model=model"]
    verdicts = ["--reply-columns", "correct=correct,model=model"]
    return [*arguments, "--dataset", log, "--columns", columns, *verdicts]


def measure_command(name: str, arguments: list[str | Path], cache_directory: str) -> None:
    """Run `python -m` with `arguments`, and print its processor time and peak memory."""
    process = subprocess.Popen(
        [sys.executable, "-m", *arguments],
        cwd=REPOSITORY_ROOT,
        env=os.environ | {"MATHSIM_CACHE": cache_directory},
        stdout=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{name}: {usage.ru_utime + usage.ru_stime:.0f} CPU s, {peak_bytes / 1e9:.2f} GB")
    if status or peak_bytes >= MAX_BYTES:
        sys.exit(f"The command failed, or used {MAX_BYTES / 1e9:g} GB or more.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--runs", type=Path)
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    data_directory = options.data.resolve()
    with tempfile.TemporaryDirectory() as cache:
        shutil.copy(fetch_gsm8k("gsm8k"), cache)
        runs = (options.runs or Path(cache, "runs")).resolve()
        for log, columns in COLUMNS_BY_LOG.items():
            measure_command(log, build_run_arguments(data_directory / log, columns, runs), cache)
        expressions = data_directory / "gsm8k/test_expressions.jsonl"
        output_directory = (options.out or Path(cache, "scores")).resolve()
        reduction = [
            "book.public_models",
            runs,
            "--expressions",
            expressions,
            "--out",
            output_directory,
        ]
        measure_command("book.public_models", reduction, cache)
