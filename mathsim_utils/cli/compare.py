"""`mathsim compare`: tables and a figure for the runs that the user names."""

import logging
from argparse import Namespace
from pathlib import Path

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.report.comparison import collect_metrics
from mathsim_utils.report.comparison_exports import COMPARE_EXPORTS, export_comparison
from mathsim_utils.runs.differences import have_same_split
from mathsim_utils.runs.selection import label_runs, require_runs

logger = logging.getLogger(__name__)


def main(options: Namespace) -> None:
    """Export the comparison of `options.runs` to `options.out`, and print its tables."""
    runs = label_runs(require_runs(*options.runs))
    if not collect_metrics(runs):
        raise MathsimError("none of these runs has an accuracy or a recall to compare")
    reference_name, reference = next(iter(runs.items()))
    for name, run in runs.items():
        if not have_same_split(reference, run):
            logger.info(
                f"{name} has other test problems than {reference_name}, so it has no paired "
                "difference on the test split."
            )
    output_directory = Path(options.out).expanduser()
    for table, caption, _ in export_comparison(runs, output_directory):
        print(f"{table.to_markdown(disable_numparse=True)}\n\n{caption.strip()}\n")
    logger.info(f"Wrote {', '.join(COMPARE_EXPORTS)} to {output_directory}.")
