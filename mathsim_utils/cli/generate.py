"""`mathsim generate`: write a fresh set of probability problems."""

import logging
from argparse import Namespace
from pathlib import Path

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.files import check_writable, has_other_content
from mathsim_utils.data.datasets import check_export_name, export_dataset
from mathsim_utils.data.generator.build_dataset import generate_dataset

logger = logging.getLogger(__name__)


def main(options: Namespace) -> None:
    """Generate a dataset, and write it to `options.file`."""
    path = Path(options.file).expanduser()
    check_export_name(path)
    check_writable(path)
    if has_other_content(path) and not options.force:
        raise MathsimError(f"{path} exists; give another name, or pass --force to overwrite it")
    dataset = generate_dataset(options.seed, options.size)
    export_dataset(dataset, path)
    logger.info(f"Wrote {len(dataset.problems)} problems to {options.file}.")
