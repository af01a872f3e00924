"""The `mathsim` command. Each subcommand's module is imported only when it runs, for a fast start."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from mathsim_utils.cli.arguments import build_parser
from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.progress import deduplicate_messages


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line `arguments`, by default `sys.argv`, and return the exit status."""
    options = build_parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    import_module("mathsim_utils.core.startup_tuning")
    try:
        with deduplicate_messages():
            import_module(f"mathsim_utils.cli.{options.command}").main(options)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (MathsimError, OSError) as error:
        print(f"mathsim: {' '.join(str(error).split())}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(
            "\nmathsim: interrupted; finished work is saved, and a rerun does the rest",
            file=sys.stderr,
        )
        return 130
    return 0
