"""The tab that finds the neighbours of a typed problem. No other tab loads a model."""

import ipywidgets as widgets

import mathsim_utils
from mathsim_utils.core.errors import MathsimError, wrap_errors
from mathsim_utils.core.paths import resolve_notebook_input
from mathsim_utils.core.problems import Dataset
from mathsim_utils.core.settings import DATASET_NAMES, Settings
from mathsim_utils.data.datasets import BUILTIN_FILES, load_dataset
from mathsim_utils.report.display import show_cards, show_paragraph
from mathsim_utils.report.explorer.cards import build_problem_card
from mathsim_utils.report.explorer.controls import (
    capture_into,
    create_input,
    create_row,
    observe_value,
)
from mathsim_utils.report.explorer.run_view import RunView, needs_download

NEIGHBOUR_COUNT = 5
SCORE_DESCRIPTIONS = {
    "probe": "A probe score is the mean of two values: the probe's probability that both problems "
    "have one archetype, and their cosine in a general embedder.",
    "retriever": "A retriever score is the mean of two cosines, in a trained retriever and in a "
    "general embedder. It is no probability.",
    "cosine": "A cosine score is the cosine of the model's embeddings, which often follow the story.",
}


def _select_run_dataset(view: RunView) -> str | Dataset:
    """Return the name of the run's dataset if it loads by name, and otherwise the run's copy.

    A run does not store its file's path, and the copy already has the file's columns mapped.
    """
    name = view.dataset_name
    if name in BUILTIN_FILES or view.run.manifest.sample_of in DATASET_NAMES:
        return name
    return Dataset(name, tuple(view.problems.values())) if view.stores_problems else name


class NeighboursTab(widgets.VBox):
    """A search in `dataset` or, if that is empty, in the dataset of the open run."""

    def __init__(self, dataset: str, model: str | None) -> None:
        self.view: RunView | None = None
        self.query_input = create_input(
            widgets.Textarea, "Problem", rows=4, placeholder="Type a problem"
        )
        self.dataset_input = create_input(widgets.Text, "Dataset", value=dataset)
        self.columns_input = create_input(
            widgets.Text, "Columns", placeholder="of a typed path, as in text=question"
        )
        self.model_input = create_input(
            widgets.Text, "Model", value=model or "", placeholder="the default"
        )
        self.search_button = widgets.Button(description="Find neighbours", button_style="primary")
        self.cost_note, self.matches = widgets.Output(), widgets.Output()
        super().__init__(
            [
                create_row(self.query_input),
                create_row(self.dataset_input, self.columns_input, self.model_input),
                self.cost_note,
                self.search_button,
                self.matches,
            ]
        )
        self.search_button.on_click(lambda _: self._run_search())
        observe_value(self.dataset_input, self._show_search_cost)
        self.set_run(None)

    def set_run(self, view: RunView | None) -> None:
        """Make the run's dataset the one that an empty Dataset input means."""
        self.view, self.matches.outputs = view, ()
        self.dataset_input.placeholder = "the open run's" if view else Settings.dataset
        self._show_search_cost()

    def _select_dataset(self) -> str | Dataset:
        if name_or_path := self.dataset_input.value.strip():
            return resolve_notebook_input(name_or_path)
        return _select_run_dataset(self.view) if self.view else Settings.dataset

    def _show_search_cost(self) -> None:
        with capture_into(self.cost_note):
            show_paragraph(
                "A search loads the model, and downloads it if it is not on this computer.",
                "The first search also embeds the dataset, which can take minutes.",
            )
            if isinstance(dataset := self._select_dataset(), str) and needs_download(dataset):
                show_paragraph(f"It also needs a download of {dataset}.")

    def _run_search(self) -> None:
        self.search_button.disabled = True
        with capture_into(self.matches):
            show_paragraph("Searching.")
        with capture_into(self.matches), wrap_errors("the search failed", Exception):
            self._show_neighbours()
        self.search_button.disabled = False

    def _show_neighbours(self) -> None:
        if not (query := self.query_input.value).strip():
            show_paragraph("Type a problem first.")
            return
        if isinstance(dataset := self._select_dataset(), str):
            dataset = load_dataset(
                dataset, self.columns_input.value.strip() or None, texts_only=True
            )
        if not dataset.has_texts:
            raise MathsimError(f"{dataset.name} lacks problem texts; type another dataset")
        model = resolve_notebook_input(self.model_input.value.strip()) or None
        # The package imports the model libraries on this first access.
        matches = mathsim_utils.similar(query, dataset, NEIGHBOUR_COUNT, model)
        show_paragraph(
            f"The nearest of the {len(dataset.problems):,} problems of {dataset.name}.",
            *dict.fromkeys(SCORE_DESCRIPTIONS[match.method] for match in matches),
        )
        for match in matches:
            heading = f"{match.id}: {match.method} score {match.score:.2f}"
            shared_labels = f"\nIn common: {match.in_words}" if match.in_words else ""
            show_cards([(*build_problem_card(heading, dataset.by_id[match.id]), shared_labels)])
