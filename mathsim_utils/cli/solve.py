"""`mathsim solve`: compute the probability that a program asks for."""

from argparse import Namespace
from pathlib import Path

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.data.tables.text_files import read_text
from mathsim_utils.symbolic import solver


def main(options: Namespace) -> None:
    """Print the probability of the program in `options.file`."""
    program = read_text(Path(options.file))
    try:
        print(f"{solver.solve(program, options.seconds):.12g}")
    except MathsimError as error:
        raise MathsimError(f"{options.file}: {error}") from error
