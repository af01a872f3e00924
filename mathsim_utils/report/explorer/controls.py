"""The widgets that the explorer's tabs share.

ipywidgets typesets a widget's description as LaTeX, so text from a run goes only into the options
of a list, or through `report.display` into an `Output`.
"""

import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr
from typing import Any

import ipywidgets as widgets
from IPython.utils.capture import capture_output

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.problems import Problem
from mathsim_utils.report.display import show_paragraph
from mathsim_utils.report.explorer.run_view import IdsByGroup, RunView


def build_display_output(bundle: Mapping[str, str]) -> dict[str, object]:
    """Wrap a MIME bundle as an element of `Output.outputs`."""
    return {"output_type": "display_data", "data": bundle, "metadata": {}}


class _StatusStream(io.StringIO):
    """A replacement for stderr that shows each write in `output`, and stores no progress bar."""

    output: widgets.Output | None = None

    def write(self, text: str) -> int:
        if self.output and text.strip():
            self.output.outputs = (build_display_output({"text/plain": text.strip()}),)
        return len(text) if text.startswith(("\r", "\x1b")) else super().write(text)


@contextmanager
def capture_into(output: widgets.Output) -> Iterator[None]:
    """Replace the content of `output` with the block's log messages, and then its HTML.

    The content is set at once as the widget's state, so it does not flicker, and it reaches a
    widget that the browser has not drawn yet. A `MathsimError` is displayed and not raised.
    """
    stream = _StatusStream()
    stream.output = output
    with capture_output(stdout=False, stderr=False) as captured, redirect_stderr(stream):
        try:
            yield
        except MathsimError as error:
            show_paragraph(f"mathsim: {error}")
        finally:
            stream.output = None  # a library that the block imported may retain the stream
        display_count = len(captured.outputs)
        show_paragraph(*dict.fromkeys(stream.getvalue().splitlines()))
    displays = captured.outputs[display_count:] + captured.outputs[:display_count]
    # A display without HTML is a library's progress bar.
    output.outputs = tuple(
        build_display_output(display.data) for display in displays if "text/html" in display.data
    )


def create_input(widget_class: type, description: str, **options: Any) -> Any:
    """Create a labelled input that shares a row, or wraps to a new one on a narrow screen."""
    layout = {"flex": "1 1 20em", "width": "auto", "min_width": "0"}
    return widget_class(description=description, layout=layout, **options)


def create_row(*children: widgets.Widget) -> widgets.HBox:
    """Create a row of widgets that wraps."""
    return widgets.HBox(children, layout={"flex_flow": "row wrap", "flex": "none"})


def observe_value(widget: widgets.Widget, callback: Callable[[], None]) -> None:
    """Call `callback` whenever the widget's value changes."""
    widget.observe(lambda _: callback(), "value")


def _format_option(problem: Problem) -> str:
    return f"{problem.id}: {problem.text[:200]}" if problem.text else problem.id


class ProblemBrowser(widgets.VBox):
    """A filtered list of a run's problems, above the page that `show_problem` displays for an id.

    `filters` has the groups of each menu, by its title. The list is the intersection of the
    selected groups and the search results.
    """

    def __init__(
        self, view: RunView, show_problem: Callable[[str], None], filters: Mapping[str, IdsByGroup]
    ) -> None:
        self.view, self.show_problem, self.filters = view, show_problem, filters
        self.menus = {}
        for title, groups in filters.items():
            options = [(f"{name} ({len(ids)})", name) for name, ids in groups.items()]
            self.menus[title] = create_input(widgets.Dropdown, title, options=options)
        self.search_input = create_input(
            widgets.Text, "Words", placeholder="in the text, id or archetype"
        )
        self.problem_list = widgets.Select(rows=6, layout={"width": "auto"})
        self.previous_button = widgets.Button(description="Previous", layout={"width": "7em"})
        self.next_button = widgets.Button(description="Next", layout={"width": "7em"})
        self.position_label, self.page = widgets.Label(), widgets.Output()
        filter_inputs = [*self.menus.values(), self.search_input]
        navigation = create_row(self.previous_button, self.next_button, self.position_label)
        super().__init__([create_row(*filter_inputs), self.problem_list, navigation, self.page])
        self.previous_button.on_click(lambda _: self._move_selection(-1))
        self.next_button.on_click(lambda _: self._move_selection(1))
        observe_value(self.problem_list, self._update_page)
        for filter_input in filter_inputs:
            observe_value(filter_input, self._apply_filters)
        self._apply_filters()

    def _apply_filters(self) -> None:
        groups = [set(self.filters[title][menu.value]) for title, menu in self.menus.items()]
        problems = [
            problem
            for problem in self.view.search_problems(self.search_input.value)
            if all(problem.id in group for group in groups)
        ]
        self.problem_list.options = [(_format_option(problem), problem.id) for problem in problems]
        self.problem_list.index = 0 if problems else None
        self._update_page()

    def _move_selection(self, offset: int) -> None:
        # A second click can arrive before the button is disabled.
        if 0 <= (self.problem_list.index or 0) + offset < len(self.problem_list.options):
            self.problem_list.index += offset

    def _update_page(self) -> None:
        index, problem_count = self.problem_list.index, len(self.problem_list.options)
        self.previous_button.disabled = index in (None, 0)
        self.next_button.disabled = index in (None, problem_count - 1)
        self.position_label.value = (
            "No problem matches." if index is None else f"{index + 1} of {problem_count}"
        )
        with capture_into(self.page):
            if index is not None:
                self.show_problem(self.problem_list.value)
