"""Measure each command's CPU time, peak memory and disk use, at one and at ten times a usual size.

python benchmarks/scaling.py [CASE ...] [--factors 1 10]

Each command runs in a subprocess, on synthetic inputs and with an empty cache. `scaling_cases.py`
defines the cases.
"""

import argparse
import tempfile
from pathlib import Path

from resource_usage import ResourceUsage, measure_command
from scaling_cases import CASES, Case


def measure_case(name: str, case: Case, factor: float, root: Path) -> ResourceUsage:
    """Run `case` at `factor` times its usual size in a new directory, and print its usage."""
    size = max(1, round(case.size * factor))
    directory = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=root))
    usage = measure_command(case.prepare(directory, size), directory)
    detail = f"; {case.describe(usage)}" if case.describe else ""
    print(
        f"{name}, {size:,} {case.unit}: {usage.cpu_seconds:.1f} CPU s, "
        f"{usage.memory_bytes / 1e6:,.0f} MB of memory, {usage.disk_bytes / 1e6:,.2f} MB of disk"
        f"{detail}",
        flush=True,
    )
    return usage


def format_ratios(first: ResourceUsage, last: ResourceUsage) -> str:
    """Format the time, memory and disk of `last` as multiples of those of `first`."""
    pairs = {
        "time": (first.cpu_seconds, last.cpu_seconds),
        "memory": (first.memory_bytes, last.memory_bytes),
        "disk": (first.disk_bytes, last.disk_bytes),
    }
    return ", ".join(f"{name} {end / start:.1f}" for name, (start, end) in pairs.items() if start)


def main() -> None:
    """Measure the selected cases."""
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; by default all")
    parser.add_argument("--factors", type=float, nargs="+", default=[1, 10])
    options = parser.parse_args()
    if unknown_names := [name for name in options.cases if name not in CASES]:
        parser.error(f"cases must be among {', '.join(CASES)}, got {', '.join(unknown_names)}")
    with tempfile.TemporaryDirectory() as root:
        for name in options.cases or CASES:
            usages = [measure_case(name, CASES[name], f, Path(root)) for f in options.factors]
            if len(usages) > 1:
                print(f"{name}, ratios: {format_ratios(usages[0], usages[-1])}", flush=True)


if __name__ == "__main__":
    main()
