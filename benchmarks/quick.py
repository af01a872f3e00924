"""Measure the time and memory of one `mathsim run`, from an empty cache and with its book.

The arguments are the run's flags, in which a path must be absolute. Without any, it is the run of a
bare `make run` on an x86 CPU.
"""

import sys
import tempfile
from pathlib import Path

from resource_usage import MATHSIM, measure_command

DEFAULT_FLAGS = (
    "--quick --model HuggingFaceTB/SmolLM2-360M-Instruct --max-new-tokens 320 --dtype int8"
)

if __name__ == "__main__":
    flags = sys.argv[1:] or DEFAULT_FLAGS.split()
    with tempfile.TemporaryDirectory() as directory:
        usage = measure_command([*MATHSIM, "run", *flags], Path(directory))
    print(usage.output, file=sys.stderr)
    print(
        f"{usage.wall_seconds:.0f} s, {usage.cpu_seconds:.0f} CPU s, "
        f"{usage.memory_bytes / 1e9:.1f} GB of memory"
    )
