"""Markdown and LaTeX tables."""

import re

import pandas as pd
import pytest

from mathsim_utils.report.exports import escape_latex, render_latex_table, render_markdown_table
from tests.support.latex import check_latex_fits_page

NAME = "<b> $x$ a|b {glue} 5% \\input"


def test_render_markdown_table_escapes_names():
    expected = r"| \<b\> \$x\$ a\|b \{glue\} 5% \\input |"
    assert expected in render_markdown_table(pd.DataFrame({"a": ["1"]}, [NAME]))


def test_escape_latex_escapes_every_special_character():
    expected = r"\textless{}b\textgreater{} \$x\$ a\textbar{}b \{glue\} 5\% \textbackslash{}input"
    assert escape_latex(NAME) == expected


@pytest.mark.parametrize(("row_count", "column_count"), [(3, 7), (22, 5), (60, 6)])
@pytest.mark.parametrize("suffix", ["", " (4,993 of 5,000 graded)"])
def test_render_latex_table_continues_a_large_table(row_count, column_count, suffix, tmp_path):
    values = [
        [f"{row}.{column}% [-10.0, 90.7]{suffix}" for column in range(column_count)]
        for row in range(row_count)
    ]
    names = [f"Some-Model-{row}B-Instruct (reasoning off)" for row in range(row_count)]
    columns = [f"Accuracy, all {column},319 problems" for column in range(column_count)]
    latex = render_latex_table(pd.DataFrame(values, names, columns), "A caption.", "tab:a")
    printed = re.findall(r"(\d+\.\d)\\%", latex)
    assert sorted(printed) == sorted(cell.partition("%")[0] for row in values for cell in row)
    assert latex.count(r"\label{tab:a}") == 1
    (tmp_path / "table.tex").write_text(latex)
    check_latex_fits_page(tmp_path)
