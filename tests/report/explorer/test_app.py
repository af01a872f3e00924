"""The explorer's widgets, driven without a browser."""

import functools
import hashlib
import http.server
import shutil
import threading

import numpy as np
import pytest
from bs4 import BeautifulSoup

import mathsim_utils as mathsim
from mathsim_utils.data import gsm8k
from mathsim_utils.data.split import draw_split
from mathsim_utils.report.custom_methods import build_custom_method_tables
from mathsim_utils.report.display import render_html_table, render_text
from mathsim_utils.report.explorer import Explorer, run_view
from mathsim_utils.study.study import Study
from tests.support.explorer import GSM8K_RUN, get_option_ids, get_option_numbers, select_tab
from tests.support.jsonl import write_jsonl
from tests.support.paths import FORMAT_1_DIRECTORY
from tests.support.runs import run_solving_phase
from tests.support.synthetic_runs import build_problem_rows


def test_explorer_without_user_runs_opens_published_run(pop_html, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    explorer = Explorer()
    assert "only the published runs are listed" in pop_html() and explorer.view.replies_by_id
    assert repr(explorer)  # IPython calls it before it draws a widget
    explorer.directory_input.value = "rusn"
    assert "there is no directory" in pop_html()
    assert (explorer.run_menu.options, explorer.tabs.titles) == ((), ("Neighbours",))


def test_explorer_downloads_only_on_click(pop_html, tmp_path, empty_cache, monkeypatch):
    rows = [{"question": f"Story {n}.", "answer": "<<2+3=5>>\n#### 5"} for n in range(1, 1320)]
    digest = hashlib.sha256(write_jsonl(tmp_path / "hidden", rows).read_bytes()).hexdigest()
    monkeypatch.setitem(gsm8k.FILES, "gsm8k", ("test.jsonl", digest))
    # No other test must find these problems in the memo.
    monkeypatch.setattr(run_view, "_load_dataset_cached", functools.cache(mathsim.load_dataset))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(gsm8k, "URL", f"http://127.0.0.1:{server.server_port}")
        explorer = Explorer(tmp_path)
        explorer.run_menu.value = GSM8K_RUN
        html, first_id = pop_html(), select_tab(explorer, "Problems").problem_list.value
        assert "needs a download of gsm8k" in html and "Downloading" not in html
        assert f"Test problem: {first_id}" in html and "Its text has not been loaded" in html
        explorer.download_button.click()
        assert "404" in pop_html() and explorer.download_button.layout.display is None
        (tmp_path / "hidden").rename(tmp_path / "test.jsonl")
        explorer.download_button.click()
        server.shutdown()
    html = pop_html()
    assert "Downloading GSM8K" in html and f"Story {first_id}." in html
    assert explorer.download_button.layout.display == "none"
    assert not run_view.needs_download("gsm8k") and run_view.needs_download("gsm8k-train")


@pytest.mark.usefixtures("no_published_runs")
class TestUserRuns:
    def test_enter_reloads_directory(self, pop_html, user_runs, tmp_path, monkeypatch):
        (tmp_path / "notebooks").mkdir()
        monkeypatch.chdir(tmp_path / "notebooks")
        explorer = Explorer("./runs")
        assert f"There is no directory {tmp_path / 'runs'} yet" in pop_html()
        shutil.copytree(user_runs.directory, tmp_path / "runs" / "mine")
        message = {"content": {"data": {"method": "custom", "content": {"event": "submit"}}}}
        explorer.directory_input.comm.handle_msg(message | {"buffers": []})
        assert len(explorer.run_menu.options) == 3

    def test_tabs_list_every_graded_problem(self, pop_html, tmp_path):
        rows = [{"id": f"p{n}", "text": f"Sum {n}.", "archetype": n % 2} for n in range(12)]
        rows += [
            {"id": f"v{n}", "text": f"Add {n}.", "archetype": n % 2, "variant_of": f"p{n}"}
            for n in range(12)
        ]
        dataset = write_jsonl(tmp_path / "mine.jsonl", [row | {"answer": 1} for row in rows])
        ids = sorted(row["id"] for row in rows)
        parameters = {"dataset": dataset, "test_size": 4, "out": tmp_path / "runs"}
        for model, response in {"right": "1", "wrong": "2"}.items():
            replies = [{"id": problem_id, "response": response} for problem_id in ids]
            run_solving_phase(
                parameters | {"replies": write_jsonl(tmp_path / f"{model}.jsonl", replies)}
            )
        explorer = Explorer(tmp_path / "runs")
        problems, two_runs = select_tab(explorer, "Problems"), select_tab(explorer, "Two runs")
        assert two_runs.browser.menus["Show"].value == "only one of the two solves it"
        assert sorted(get_option_ids(problems)) == sorted(get_option_ids(two_runs.browser)) == ids
        ids_by_role = problems.filters["Role"]
        split = draw_split(mathsim.load_dataset(dataset), test_size=4)
        test_ids = [problem.id for problem in split.queries]
        assert list(explorer.view.table.index) == ids_by_role["Test problem"] == test_ids
        assert set(ids_by_role["KB problem"]) == {p.id for p in split.problems(split.kb)}
        for role, text in {"KB problem": "Archetype", "Variant": "Add "}.items():
            problems.search_input.value = (problem_id := ids_by_role[role][-1]).upper()
            pop_html()
            problems.show_problem(problems.problem_list.value)
            html = pop_html()
            assert f"{role}: {problem_id}<" in html and "Reply: wrong" in html and text in html
            assert ("Its partner" in html) == (role == "Variant")

    def test_outcome_filter_groups_unsolved_problems(self, pop_html, store_run, tmp_path):
        store_run(["correct", "wrong", "no answer", "cut off"])
        groups = select_tab(Explorer(tmp_path / "runs"), "Problems").filters["Outcome"]
        assert sorted(groups["not solved"]) == ["p1", "p2", "p3"]
        assert [groups[name] for name in ("wrong", "no answer", "cut off")] == [
            ["p1"],
            ["p2"],
            ["p3"],
        ]

    @pytest.mark.parametrize("format_number", [1, 2, 3, 4])
    def test_runs_of_earlier_formats_open(self, pop_html, format_number):
        directory = FORMAT_1_DIRECTORY.with_name(f"format-{format_number}") / "runs"
        explorer = Explorer(directory)
        assert len(explorer.runs) == len(list(directory.glob("*/*/seed*"))) > 0
        for name in explorer.runs:
            explorer.run_menu.value = name
            for title in ("Problems", "Two runs", "Scores"):
                select_tab(explorer, title)
            html, first_row = pop_html(), explorer.view.table.iloc[0]
            assert render_text(first_row["text"]) in html and "mathsim:" not in html
            assert ("ranks the partner among" in html) == ("rank" in first_row)

    def test_filters_combine(self, pop_html, user_runs):
        problems = select_tab(Explorer(user_runs.directory), "Problems")
        assert list(problems.menus) == ["Role", "Outcome", "Class"]
        assert "predicate" not in pop_html()
        problems.menus["Outcome"].value = "wrong"
        problems.menus["Class"].value = "$b <b>"
        problems.search_input.value = "EGGS, basket"
        assert get_option_numbers(problems) == [1, 11, 16]
        problems.search_input.value = "zeppelin"
        problems.next_button.click()
        assert problems.position_label.value == "No problem matches."
        with pytest.raises(mathsim.MathsimError, match="there is no class 'take'"):
            problems.view.with_predicate("take")

    def test_tabs_with_several_samples(self, pop_html, user_runs):
        explorer = Explorer(user_runs.directory)
        tab = select_tab(explorer, "Two runs")
        tab.run_menu.value = "mine/twice (2 samples)"
        tab.browser.menus["Show"].value = "twice (2 samples) solves it more often"
        assert get_option_numbers(tab.browser) == [n for n in range(40) if n % 3 and n % 2 == 0]
        explorer.run_menu.value = "mine/twice (2 samples)"
        unsolved_ids = select_tab(explorer, "Problems").filters["Outcome"]["not solved"]
        assert set(unsolved_ids) == {f"p{n}" for n in range(40) if n % 2 and n % 3}

    @pytest.mark.parametrize("columns", ["archetype=template", "group=template"])
    def test_tabs_with_verdicts_and_no_texts(self, pop_html, tmp_path, columns):
        rows = [
            {"model": model, "id": f"p{n}", "template": n % 4, "correct": n < count if n else None}
            for model, count in {"weak": 5, "strong": 9}.items()
            for n in range(17)
        ]
        log = write_jsonl(tmp_path / "log.jsonl", rows)
        parameters = {"dataset": log, "replies": log, "columns": columns, "out": tmp_path / "runs"}
        parameters["reply_columns"] = "correct=correct,model=model"
        for model in ("weak", "strong"):
            run_solving_phase(parameters | {"model": model})
        explorer = Explorer(tmp_path / "runs")
        groups = select_tab(explorer, "Problems").filters["Outcome"]
        assert groups["ungraded"] == ["p0"] and len(groups["not solved"]) == 8
        assert get_option_numbers(select_tab(explorer, "Two runs").browser) == [5, 6, 7, 8]
        select_tab(explorer, "Scores")
        text = BeautifulSoup(pop_html(), "html.parser").text
        for expected in ("are the log's own", "It has no text.", "strong minus weak 25.0", "50.0%"):
            assert expected in text
        for unexpected in ("Gold", "Read from the reply", "not been loaded", "mathsim:"):
            assert unexpected not in text
        tab = select_tab(explorer, "Neighbours")
        tab.query_input.value = "Add 2 and 3."
        tab.search_button.click()
        assert "log lacks problem texts" in pop_html()

    def test_scores_tab_shows_custom_method_beside_default(self, pop_html, tmp_path):
        rows = build_problem_rows(24, 4)
        vectors = np.random.RandomState(0).normal(size=(24, 4))
        np.savez(tmp_path / "vectors.npz", ids=[row["id"] for row in rows], vectors=vectors)
        parameters = {
            "dataset": write_jsonl(tmp_path / "mine.jsonl", rows),
            "out": tmp_path / "runs",
        }
        study = Study.from_parameters(parameters | {"embeddings": tmp_path / "vectors.npz"})
        default_methods = {"model": mathsim.Cosine(study.states.vectors())}
        custom_methods = default_methods | {"mine": mathsim.baselines(probe=False)["bm25"]}
        # The first explorer opens a run that has only the custom result.
        for methods in (custom_methods, default_methods):
            study.store("retrieval", mathsim.rank_partners(methods, [study.split]))
            explorer = Explorer(tmp_path / "runs")
            select_tab(explorer, "Scores")
            [(caption, table)] = build_custom_method_tables(explorer.view.run).items()
            assert render_html_table(table, caption) in pop_html()
        assert sorted(table.index) == ["default embedding (default)", "mine (custom result 1)"]
