"""The search for a typed problem's neighbours."""

import pytest

from mathsim_utils import similar
from mathsim_utils.report.display import escape_html
from mathsim_utils.report.explorer import Explorer
from mathsim_utils.report.explorer.neighbours_tab import SCORE_DESCRIPTIONS
from tests.support.explorer import select_tab

QUERY = "A basket holds 3 eggs."


@pytest.mark.real_model
def test_neighbours_tab_searches_open_run_or_typed_path(
    pop_html, user_runs, no_published_runs, make_tiny_model, monkeypatch
):
    model = str(make_tiny_model("llama"))
    (notebook_directory := user_runs.dataset_path.with_name("notebooks")).mkdir()
    monkeypatch.chdir(notebook_directory)
    tab = select_tab(Explorer(model=model), "Neighbours")
    assert "A search loads the model" in pop_html()
    matches = similar(QUERY, user_runs.dataset_path, 5, model, user_runs.columns)
    tab.query_input.value = QUERY
    for path, columns in [("", ""), (user_runs.dataset_path.name, user_runs.columns)]:
        tab.dataset_input.value, tab.columns_input.value = path, columns
        tab.search_button.click()
        html = pop_html()
        assert "of the 40 problems of mine" in html and "<script>" not in html
        offsets = [html.index(f"{match.id}: {match.method} score") for match in matches]
        assert offsets == sorted(offsets)
        for match, offset in zip(matches, offsets, strict=True):
            card = html[offset:].partition("</div>")[0]
            assert escape_html(f"Archetype: {match.archetype[0]}") in card
        described = {name for name, text in SCORE_DESCRIPTIONS.items() if escape_html(text) in html}
        assert described == {match.method for match in matches}


def test_neighbours_tab_reports_missing_dataset(pop_html, tmp_path, no_published_runs):
    tab = select_tab(Explorer(tmp_path, dataset="no-such.csv"), "Neighbours")
    tab.query_input.value = QUERY
    tab.search_button.click()
    assert "there is no dataset" in pop_html() and not tab.search_button.disabled
