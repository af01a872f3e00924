"""The tables and pages of one opened run."""

import pytest
from bs4 import BeautifulSoup

from mathsim_utils import MathsimError, load_dataset
from mathsim_utils.report.display import render_text
from mathsim_utils.report.explorer import open_rival, open_run
from tests.support.explorer import EMBEDDER_RUN, NLP4PLP_RUN, SOLVER_RUN
from tests.support.jsonl import write_jsonl
from tests.support.runs import run_solving_phase


@pytest.fixture(scope="module")
def solver_view(tmp_path_factory):
    return open_run(SOLVER_RUN, tmp_path_factory.mktemp("empty"))


def test_show_displays_reply_partner_and_retrievers(solver_view, pop_html):
    row, problems = solver_view.table.iloc[0], load_dataset("builtin-2").by_id
    solver_view.show(f" {row.name} ")
    top_ids = [row[f"top{method}"][0] for method in ("", "_bm25", "_probe")]
    expected = [problems[problem_id].text for problem_id in (row.name, row["partner"], *top_ids)]
    expected += [row["response"], f"Reply: {row['outcome']}"]
    expected += [solver_view.replies_by_id[row["partner"]][0]["response"]]
    html = pop_html()
    assert [text for text in expected if render_text(text) not in html] == []
    assert f"<th>BM25</th> <td>{row['rank_bm25']:.0f}</td>" in html
    assert "It is the partner of" not in html


def test_show_lists_test_problems_of_kb_problem(solver_view, pop_html):
    partner_id = solver_view.table["partner"].mode()[0]
    queries = solver_view.table[solver_view.table["partner"] == partner_id]
    solver_view.show(partner_id)
    soup = BeautifulSoup(pop_html(), "html.parser")
    assert f"It is the partner of {len(queries)} test problems." in soup.text
    assert [[cell.text for cell in row("td")] for row in soup.select("tbody tr")] == [
        [problem_id, row["outcome"], f"{row['rank']:.0f}", row["text"]]
        for problem_id, row in queries.iterrows()
    ]


def test_show_renders_symbolic_answers(pop_html, tmp_path, no_published_runs):
    rows = [{"id": "a", "text": r"Halve $x$. It costs $5.", "answer": r"\frac{x}{2}"}]
    replies = [{"id": "a", "response": r"It is \boxed{x^2} for $6."}]
    parameters = {
        "dataset": write_jsonl(tmp_path / "problems.jsonl", rows),
        "replies": write_jsonl(tmp_path / "replies.jsonl", replies),
    }
    run_solving_phase(parameters | {"out": tmp_path / "runs"})
    open_run(out=tmp_path / "runs").show()
    soup = BeautifulSoup(pop_html(), "html.parser")
    assert [annotation.text for annotation in soup("annotation")] == [
        f" (LaTeX: {latex})" for latex in ("x", r"\frac{x}{2}", "x^2", r"\boxed{x^2}")
    ]
    assert all(text in soup.text for text in ("Reply: wrong", "It costs $5.", "for $6."))


def test_with_predicate_selects_rows(solver_view):
    table = solver_view.table
    expected = [problem_id for problem_id, row in table.iterrows() if "take_wr" in row["archetype"]]
    assert list(solver_view.with_predicate("take_wr").index) == expected != []


def test_beside_joins_runs_of_one_split(solver_view, pop_html, tmp_path):
    other_view = open_rival(solver_view, EMBEDDER_RUN, tmp_path)
    table = solver_view.beside(other_view)
    for key, view in (("first", solver_view), ("second", other_view)):
        assert (table[key, "rank"] <= 10).mean() == pytest.approx(view.run.get_recall().value)
    with pytest.raises(MathsimError, match="differ in their dataset or seed"):
        solver_view.beside(open_run(NLP4PLP_RUN, tmp_path))


def test_validate_choice_lists_closest_choices(solver_view, pop_html, tmp_path):
    with pytest.raises(MathsimError, match=f"no run .* choose from '{SOLVER_RUN}'"):
        open_run(SOLVER_RUN[:-1], tmp_path)
    with pytest.raises(MathsimError, match="no predicate 'take_w'; choose from 'take_wr'"):
        solver_view.with_predicate("take_w")
    with pytest.raises(MathsimError, match="no problem '7'; choose from"):
        solver_view.show(7)
    with pytest.raises(MathsimError, match="no comparable run"):
        open_rival(solver_view, NLP4PLP_RUN, tmp_path)


def test_search_problems_finds_ungraded_partner_and_predicate(pop_html, tmp_path):
    view = open_run(EMBEDDER_RUN, tmp_path)
    partner_id = view.table["partner"].iloc[0]
    assert view.search_problems(partner_id.upper())[0].id == partner_id
    assert partner_id in [problem.id for problem in view.search_problems(partner_id[3:])]
    assert [p.id for p in view.search_problems("take_wr")] == view.ids_by_part["take_wr"]


def test_run_view_with_several_samples(pop_html, user_runs, no_published_runs):
    view, numbers = open_run("mine/twice (2 samples)", user_runs.directory), user_runs.test_numbers
    assert len(view.table) == 2 * len(numbers)
    assert len(view.with_predicate("$b <b>")) == 2 * sum(n % 5 == 1 for n in numbers)
    verdicts = view.beside(open_rival(view, "mine/evens", user_runs.directory))["first", "outcome"]
    assert list(verdicts) == [f"{(n % 2 == 0) + (n % 3 == 0)} of 2 correct" for n in numbers]
    view.show(f"p{next(n for n in numbers if n % 6 == 3)}")
    html = pop_html()
    assert "sample 0: wrong" in html and "sample 1: correct" in html
