"""The HTML output of the notebooks."""

import pandas as pd
import pytest
from bs4 import BeautifulSoup

from mathsim_utils import plot_recall
from mathsim_utils.core.errors import StopNotebook
from mathsim_utils.report import display


@pytest.mark.parametrize(("shell", "exception"), [(None, SystemExit), (object(), StopNotebook)])
def test_stop_notebook_if_shows_reason_and_stops(capture_html, monkeypatch, shell, exception):
    def stop():
        with pytest.raises(exception):
            display.stop_notebook_if("there are no labels")

    monkeypatch.setattr(display, "get_ipython", lambda: shell)
    assert "skipped: there are no labels" in capture_html((stop,)).text


def test_plot_recall_has_alt_text_and_distinct_colours():
    methods = ["mine", "other", "probe", "bm25"]
    rows = [
        {"method": method, "split": 0, "id": n, "cluster": n, "rank": 1 + n % 2, "kb_size": 4}
        for method in methods
        for n in range(4)
    ]
    figure = plot_recall(pd.DataFrame(rows))
    assert len({line.get_color() for line in figure.axes[0].lines}) == len(methods) + 1
    alt_text = BeautifulSoup(figure._repr_html_(), "html.parser").img["alt"]
    assert "Recall@1: mine 50.0%" in alt_text and "chance 25.0%" in alt_text
