"""`mathsim book`: build the book from stored runs."""

import logging
from argparse import Namespace
from pathlib import Path

from mathsim_utils.execution.book_builder import build_book

logger = logging.getLogger(__name__)


def main(options: Namespace) -> None:
    """Build the book of the runs in `options.out`, and log the path of its first page."""
    logger.info(f"The book is at {build_book(Path(options.out).expanduser())}")
