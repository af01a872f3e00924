"""The explorer's top-level widget: a directory, one of its runs, and the tabs that show it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import ipywidgets as widgets

from mathsim_utils.report.display import show_paragraph
from mathsim_utils.report.explorer import run_selection
from mathsim_utils.report.explorer.controls import (
    build_display_output,
    capture_into,
    create_input,
    create_row,
    observe_value,
)
from mathsim_utils.report.explorer.neighbours_tab import NeighboursTab
from mathsim_utils.report.explorer.problems_tab import build_problems_tab
from mathsim_utils.report.explorer.run_view import RunView
from mathsim_utils.report.explorer.scores_tab import build_scores_tab
from mathsim_utils.report.explorer.two_runs_tab import TwoRunsTab
from mathsim_utils.runs.selection import Runs

# The style lifts the book's limit on a card's height. The script sets Lumino's attribute on a
# focused menu or button; JupyterLab would otherwise take its keys for notebook commands.
_PAGE_SETUP = """
<style>
.mathsim-explorer .mathsim div {max-height: none !important}
.mathsim-explorer .mathsim table :is(th, td) {text-align: left; max-width: none}
.mathsim-explorer .mathsim table {table-layout: auto; margin-left: 0}
</style>
<script>
document.addEventListener("keydown", ({target}) => {
    if (target.matches(".mathsim-explorer :not(input, textarea)"))
        target.setAttribute("data-lm-suppress-shortcuts", "true")
}, {capture: true})
</script>
"""


class Explorer(widgets.VBox):
    """A widget that browses and compares stored runs.

    Args:
        out: A directory of runs, or one run's directory.
        dataset: The dataset that the tab Neighbours searches; by default the open run's.
        model: The model of the tab Neighbours; by default that of `similar`.
    """

    def __init__(
        self,
        out: str | Path = run_selection.DEFAULT_RUNS_DIRECTORY,
        dataset: str | Path | None = None,
        model: str | None = None,
    ) -> None:
        self.runs: Runs = {}
        self.view: RunView | None = None
        self._pending_tab_builders: dict[int, Callable[[], widgets.Widget]] = {}  # by tab index
        self.directory_input = create_input(
            widgets.Text, "Folder", value=str(out), continuous_update=False
        )
        self.run_menu = create_input(widgets.Dropdown, "Run")
        self.download_button = widgets.Button(
            description="Download the texts", button_style="primary"
        )
        self.directory_status, self.run_status = widgets.Output(), widgets.Output()
        self.neighbours_tab = NeighboursTab(str(dataset or ""), model)
        self.tabs = widgets.Tab()
        super().__init__(
            [
                create_row(self.directory_input, self.run_menu),
                self.directory_status,
                self.run_status,
                self.download_button,
                self.tabs,
                widgets.Output(outputs=(build_display_output({"text/html": _PAGE_SETUP}),)),
            ]
        )
        self.add_class("mathsim-explorer")
        observe_value(self.directory_input, self._load_directory)
        # Enter sends a message, also when the path is unchanged.
        self.directory_input.on_msg(lambda *_: self._load_directory())
        observe_value(self.run_menu, self._open_selected_run)
        self.download_button.on_click(lambda _: self._open_selected_run(may_download=True))
        self.tabs.observe(lambda _: self._build_selected_tab(), "selected_index")
        self._reset_tabs()
        self._load_directory()

    def _load_directory(self) -> None:
        out = self.directory_input.value.strip() or run_selection.DEFAULT_RUNS_DIRECTORY
        self.runs = {}
        self.run_menu.options = []
        with capture_into(self.directory_status):
            self.runs = run_selection.named_runs(out)
            show_paragraph(run_selection.explain_missing_user_runs(self.runs, out))
        self.run_menu.options = list(self.runs)
        self.run_menu.value = run_selection.select_default_run(self.runs) if self.runs else None

    def _open_selected_run(self, may_download: bool = False) -> None:
        self.view, name = None, self.run_menu.value
        with capture_into(self.run_status):
            if name:
                view = RunView(name, self.runs[name], may_download)
                run_selection.show_run_description(view)
                _ = (
                    view.problems
                )  # loaded here, so that a download or an error shows under the menu
                self.view = view
        self._reset_tabs()

    def _reset_tabs(self) -> None:
        """Replace the tabs with those of the open run. Each is built when it is first selected."""
        builders: dict[str, Callable[[], widgets.Widget]] = {}
        if view := self.view:
            builders = {
                "Problems": partial(build_problems_tab, view),
                "Two runs": partial(TwoRunsTab, view, self.runs),
                "Scores": partial(build_scores_tab, view.run),
            }
        lacks_texts = view and view.needs_download and not view.problems
        self.download_button.layout.display = None if lacks_texts else "none"
        self.neighbours_tab.set_run(view)
        self._pending_tab_builders = {}
        self.tabs.children = [*(widgets.VBox() for _ in builders), self.neighbours_tab]
        self.tabs.titles = [*builders, "Neighbours"]
        self._pending_tab_builders = dict(enumerate(builders.values()))
        self._build_selected_tab()

    def _build_selected_tab(self) -> None:
        index = self.tabs.selected_index
        if build_tab := self._pending_tab_builders.pop(index, None):
            self.tabs.children[index].children = [build_tab()]
