"""Compiling an exported table."""

import shutil
import subprocess

import pytest

DOCUMENT = (
    r"\documentclass{article}\usepackage{array,booktabs}\begin{document}\input{table}\end{document}"
)


def check_latex_fits_page(directory):
    """Assert that `directory/table.tex` compiles, and that no table exceeds the text block."""
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    (directory / "paper.tex").write_text(DOCUMENT)
    command = ["pdflatex", "-halt-on-error", "paper"]
    process = subprocess.run(command, cwd=directory, capture_output=True, stdin=subprocess.DEVNULL)
    log = process.stdout.decode(errors="replace")
    assert process.returncode == 0 and "Overfull" not in log and "too large" not in log, log[-1500:]
