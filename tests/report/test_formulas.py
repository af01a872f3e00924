"""Finding and rendering the LaTeX in problems, replies and answers."""

import gzip
import json
import re
from itertools import islice

import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st

from mathsim_utils.report import display
from mathsim_utils.report.formulas import delimit_answer, split_formulas
from mathsim_utils.runs.selection import PUBLISHED, select_runs
from tests.support.jsonl import read_jsonl
from tests.support.paths import require_shared_data

ALIGN = "\\begin{align*}\nP &= \\frac{3}{8} \\\\\n&= 0.375\n\\end{align*}"
RAW_OPENING_PATTERN = re.compile(r"\\begin\{align|\\boxed\{[^}]|\\[(\[]")


def find_formulas(text):
    parts = list(split_formulas(text))
    assert "".join(part for part, _ in parts) == text
    return [part for part, mathml in parts if mathml]


def has_raw_latex(text):
    parts = split_formulas(text)
    return any(RAW_OPENING_PATTERN.search(part) for part, mathml in parts if not mathml)


@pytest.mark.parametrize(
    "formula",
    [
        r"\(\frac{1}{2}\)",
        "$x$",
        "$3 + y = 2(4 + x)$",
        r"$ \frac{1}{2} $",
        r"$\$5$",
        "$$50% + 1$$",
        "\\[\n\\boxed{3}\n\\]",
        r"\(3 \times 2 = $6\)",
        r"\boxed{\frac{1}{\sqrt{2}}}",
        ALIGN,
        r"\begin{equation}x = 1\end{equation}",
        r"\[\begin{aligned}a &= 1\\[2pt] b &= 2\end{aligned}\]",
        r"\begin{pmatrix} 1 \\ 2 \end{pmatrix}",
    ],
)
def test_split_formulas_finds_formula_between_prices(formula):
    assert find_formulas(f"It costs $5, so {formula} is 10% of $6.") == [formula]


@pytest.mark.parametrize(
    "text",
    [
        "It costs $5 and $6, or $5+$6.",
        "It costs 5$ and 6$, or 5$+6$.",
        r"It costs \$5 and \$x\$.",
        r"$5 \times 3 = $15",
        'He pays $6. That is all.", "answer": "$',
        r"Use the \boxed{} format.",
        r"\begin{itemize} one \end{itemize}",
        r"\(\unknown{1}\) \(x^\) <b>bold</b> \(cut off",
        r"\(\frac{1}{\)",
        r"\(\def\a{\a\a}\a\)",
        "\\boxed{" * 1500,
        "$ { " * 300,
    ],
    ids=lambda text: text[:30],
)
def test_split_formulas_leaves_other_text(text):
    assert find_formulas(text) == []


def test_split_formulas_renders_complete_rows_of_cut_off_environment():
    rows = "\\begin{align*}\nP &= \\frac{3/4}{2} \\\\\n&= \\frac{1}{2} \\\\"
    assert find_formulas(f"So:\n{rows}\n&= \\frac{{1") == [rows]


@pytest.mark.parametrize(
    ("answer", "is_bare_latex"),
    [
        (r"\frac{1}{2}", True),
        ("x^2 + 1", True),
        (r"\$18", True),
        (r"\begin{pmatrix} 1 \\[2pt] 2 \end{pmatrix}", True),
        (r"$\frac{1}{2}$", False),
        (r"\unknown", False),
        ("3/4", False),
        ("$5", False),
    ],
)
def test_delimit_answer(answer, is_bare_latex):
    assert delimit_answer(answer) == (rf"\({answer}\)" if is_bare_latex else answer)


def test_show_cards_renders_each_passage_and_no_heading(capture_html):
    card = ("$h$", r"Is \(p\) in $", r"y$? So $$50% + 1$$, or \boxed{\frac{1}{2}}")
    soup = capture_html((display.show_cards, [card]))
    assert [row.text for row in soup.select("semantics > mrow")] == ["p", "50%+1", "12"]
    assert soup.text.startswith("$h$") and r"\frac{1}{2}" in soup.select("annotation")[-1].text


def test_show_table_renders_cells(capture_html):
    soup = capture_html((display.show_table, {"$a$": {"Gold": r"\(\frac{1}{2}\)"}}))
    assert soup.select("td mfrac") and not soup.select("th math")


def test_render_text_drops_links_and_styles():
    text = r"\(\text{<img src=x>&lt;i&gt;} \href{x}{1} \style{color:red}{2} \class{a}{3}\)"
    [math] = BeautifulSoup(display.render_text(text), "html.parser").select("math")
    assert not math.select("img, i, [href], [style], [class]") and "<img" in math.text


FRAGMENTS = ["$", "$$", r"\(", r"\)", r"\[", r"\]", "{", "}", "\\\\", "&", "%", "x", " ", '"']
FRAGMENTS += [r"\boxed{", r"\text{", r"\hspace{", r"\href{", r"\begin{align*}", r"\end{align*}"]
FRAGMENTS += ["<b>", "</math>", "&lt;b&gt;", "&#x3C;b&#x3E;"]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=12), st.sampled_from(["{}", r"\({}\)"]))
def test_render_text_emits_only_mathml_and_spans(fragments, template):
    text = template.format("".join(fragments))
    find_formulas(text)
    for element in BeautifulSoup(display.render_text(text), "html.parser").find_all():
        assert re.fullmatch(r"span|semantics|annotation|m[a-z]+", element.name)


def test_split_formulas_renders_published_replies():
    runs = select_runs(PUBLISHED / "builtin-2-sample", *PUBLISHED.glob("builtin-2/*135M-Instruct"))
    tables = [table for run in runs if (table := run.get_table("replies")) is not None]
    replies = [text for table in tables for text in table.query("finish == 'stop'")["response"]]
    latex_replies = list(filter(RAW_OPENING_PATTERN.search, replies))
    assert len(latex_replies) > 50
    assert list(filter(has_raw_latex, latex_replies)) == []


def test_split_formulas_renders_math_log():
    with gzip.open(require_shared_data("math_deepseekmath_instruct.jsonl.gz"), "rt") as file:
        rows = list(map(json.loads, islice(file, 0, None, 50)))
    assert not any(has_raw_latex(row["problem"]) for row in rows)
    assert not any(has_raw_latex(delimit_answer(row["gold"])) for row in rows)
    finished_replies = [row["response"] for row in rows if r"\boxed" in row["response"]]
    assert len(finished_replies) > 80
    assert list(filter(has_raw_latex, finished_replies)) == []


def test_split_formulas_finds_none_among_gsm8k_prices():
    questions = [row["question"] for row in read_jsonl(require_shared_data("gsm8k/test.jsonl"))]
    assert sum(question.count("$") > 1 for question in questions) > 100
    assert not any(map(find_formulas, questions))
