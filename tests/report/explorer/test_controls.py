"""The widgets that the tabs share."""

import logging
import sys

import ipywidgets

from mathsim_utils.core.progress import create_progress_bar
from mathsim_utils.report.explorer.controls import capture_into


def test_capture_into_shows_progress_and_retains_only_messages(pop_html, capsys):
    output = ipywidgets.Output()
    with capture_into(output):
        with create_progress_bar("Embedding", 3) as bar:
            logging.getLogger("mathsim_utils").info("Some have no label.")
            bar.update(3)
            assert "Embedding" in output.outputs[0]["data"]["text/plain"]
        retained_stream = sys.stderr
    retained_stream.write("From a library's logger, later.")
    html = pop_html()
    assert "Some have no label." in html and "Embedding" not in html
    assert output.outputs == () and capsys.readouterr().err == ""
