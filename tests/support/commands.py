"""Running the `mathsim` command in a subprocess."""

import os
import subprocess
import sys

MATHSIM_COMMAND = [sys.executable, "-m", "mathsim_utils.cli"]


def run_mathsim(*arguments, cwd=None, **environment):
    """Run `mathsim` with additional environment variables, and return the completed process."""
    command = [*MATHSIM_COMMAND, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, cwd=cwd, env=os.environ | environment
    )
