"""Add runs to the published book, and execute the pages that report them.

python book/publish.py runs
"""

import argparse
import sys
from pathlib import Path

from mathsim_book.publishing import publish_runs
from mathsim_book.roles import BOOK_DIRECTORY
from mathsim_utils.core.errors import MathsimError

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("runs", nargs="*", type=Path, help="run directories, or their parents")
    try:
        publish_runs(parser.parse_args().runs, BOOK_DIRECTORY)
    except MathsimError as error:
        sys.exit(f"Nothing is published: {error}")
