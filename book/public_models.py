"""Reduce the runs of the public models to the scores that the book reports."""

import argparse
import sys
from pathlib import Path

from mathsim_utils import MathsimError, load_dataset
from mathsim_utils.core.files import check_writable
from mathsim_utils.runs.selection import require_runs

from .mathsim_book.public_models.labellings import read_second_labels
from .mathsim_book.public_models.rebuild import rebuild_store
from .mathsim_book.public_models.store import STORE_DIRECTORY

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m book.public_models", description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, help="run directories, or their parents")
    parser.add_argument(
        "--expressions",
        type=Path,
        required=True,
        help="the second labelling of GSM8K: a table with the columns id and expression",
    )
    parser.add_argument("--out", type=Path, default=STORE_DIRECTORY, help="the output directory")
    arguments = parser.parse_args()
    try:
        check_writable(arguments.out / "about.json")
        dataset = load_dataset("gsm8k")
        second_labels = read_second_labels(arguments.expressions, dataset)
        rebuild_store(require_runs(*arguments.runs), dataset, second_labels, arguments.out)
    except MathsimError as error:
        sys.exit(f"error: {error}")
    print(f"The scores are in {arguments.out / 'scores.csv'}.")
