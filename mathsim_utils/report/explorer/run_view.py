"""One stored run with the texts of its problems: its table, its groups and its pages."""

import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache, cached_property

import pandas as pd

from mathsim_utils.core.cache import get_cache_directory
from mathsim_utils.core.errors import MathsimError, format_truncated_list
from mathsim_utils.core.problems import Problem
from mathsim_utils.data import gsm8k
from mathsim_utils.data.datasets import load_dataset
from mathsim_utils.data.statistics import format_archetype, get_archetype_parts
from mathsim_utils.report.display import show_cards, show_paragraph, show_table
from mathsim_utils.report.explorer.cards import Card, Row, build_problem_card, build_reply_card
from mathsim_utils.report.formatting import format_count, join_with_and
from mathsim_utils.report.labels import get_label, get_part_label
from mathsim_utils.runs.details import SolvingDetails
from mathsim_utils.runs.differences import have_same_split
from mathsim_utils.runs.problem_table import load_run
from mathsim_utils.runs.run import Run

logger = logging.getLogger(__name__)

IdsByGroup = dict[str, list[str]]
DOWNLOADABLE_DATASETS = ("nlp4plp", *gsm8k.FILES)
ROLE_LABELS = {"test": "Test problem", "kb": "KB problem", "retelling": "Paraphrase"}

_load_dataset_cached = cache(load_dataset)  # it takes seconds, and published runs share datasets


def validate_choice(value: object, choices: Collection[str], noun: str, max_count: int = 12) -> str:
    """Return `value` as one of `choices`, or raise an error that lists the closest ones first."""
    if (name := str(value).strip()) in choices:
        return name
    if not choices:
        raise MathsimError(f"there is no {noun} {name!r}, nor any other to choose")
    ordered_choices = dict.fromkeys([*get_close_matches(name, choices, 3), *choices])
    listing = format_truncated_list([repr(choice) for choice in ordered_choices], max_count)
    raise MathsimError(f"there is no {noun} {name!r}; choose from {listing}")


def needs_download(dataset_name: str) -> bool:
    """Return whether the dataset is a downloadable one that is not in the cache."""
    pattern = f"{dataset_name}-{'?' * 12}.*"  # the file's name has 12 digits of its checksum
    return dataset_name in DOWNLOADABLE_DATASETS and not any(get_cache_directory().glob(pattern))


def _build_problem(row: Row, label_kind: str | None) -> Problem:
    return Problem(
        row["id"],
        row["text"],
        str(row["answer"]),
        tuple(row.get("archetype", ())),
        row.get("program"),
        label_source=None if label_kind == "programs" else label_kind,
        unlabelled_reason=row.get("why_unlabelled"),
        variant_of=row.get("variant_of"),
    )


@dataclass(frozen=True)
class RunView:
    """A run under its name in the explorer. `may_download` permits downloading its dataset."""

    name: str
    run: Run
    may_download: bool = True

    def _read_rows(self, *table_names: str) -> list[Row]:
        """Return the rows of the named tables that the run has, without their null cells."""
        tables = (table for table in map(self.run.get_table, table_names) if table is not None)
        return [
            {str(column): cell for column, cell in row.items() if pd.isna(cell) is not True}
            for table in tables
            for row in table.to_dict("records")
        ]

    @property
    def dataset_name(self) -> str:
        """The name of the run's dataset; for a quick run, that of the full dataset."""
        return self.run.manifest.sample_of or self.run.manifest.dataset

    @property
    def stores_problems(self) -> bool:
        """Whether the run has a copy of its problems. A published run has none."""
        return any("problems" in result.tables for result in self.run.results.values())

    @cached_property
    def needs_download(self) -> bool:
        """Whether reading the problems' texts takes a download."""
        return not self.stores_problems and needs_download(self.dataset_name)

    @cached_property
    def problems(self) -> dict[str, Problem]:
        """The problems by id, from the run or else from its dataset; empty if neither has them."""
        if rows := self._read_rows("problems", "other_problems"):
            return {row["id"]: _build_problem(row, self.run.manifest.label_kind) for row in rows}
        if self.needs_download and not self.may_download:
            return {}
        try:
            return _load_dataset_cached(self.dataset_name).by_id
        except MathsimError as error:
            logger.info(f"The problems are shown by their ids alone: {error}")
            return {}

    @cached_property
    def part_label(self) -> str:
        """The noun for a component of this dataset's archetypes, such as "predicate"."""
        kinds = (problem.label_kind for problem in self.problems.values() if problem.is_labelled)
        return get_part_label(self.run.manifest.label_kind or next(kinds, None))

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each test problem or, with several samples, for each problem and sample."""
        frame = load_run(self.run.directory)
        texts = pd.DataFrame([problem.as_row() for problem in self.problems.values()])
        texts = texts.reindex(columns=["id", "text", "answer", "archetype"]).set_index("id")
        return frame.join(texts.drop(columns=frame.columns, errors="ignore"))

    @cached_property
    def rows_by_id(self) -> dict[str, Row]:
        """The role, partner and ranks of each test, KB or graded problem."""
        rows: dict[str, Row] = {}
        for row in self._read_rows("problems", "grades", "ranks", "probe_ranks"):
            rows[row["id"]] = {"role": "test"} | row | rows.get(row["id"], {})
        for partner_id in [row["partner"] for row in rows.values() if "partner" in row]:
            rows.setdefault(partner_id, {"role": "kb"})  # a published run has no table of problems
        return rows

    @cached_property
    def replies_by_id(self) -> dict[str, list[Row]]:
        """The grade and the text of each sample of each problem."""
        texts = {(row["id"], row.get("sample")): row for row in self._read_rows("replies")}
        replies: dict[str, list[Row]] = {}
        for row in self._read_rows("grades"):
            reply = row | texts.get((row["id"], row.get("sample")), {})
            replies.setdefault(row["id"], []).append(reply)
        return replies

    def get_problem(self, problem_id: str) -> Problem:
        """Return the problem, or one that has only its id if the texts are not loaded."""
        return self.problems.get(problem_id) or Problem(problem_id, "", "", ())

    def get_partner_id(self, problem_id: str) -> str | None:
        """Return the id of the problem's partner, or None for a KB or unlabelled problem."""
        partner_id = self.rows_by_id[problem_id].get("partner")
        return None if partner_id == problem_id else partner_id

    def get_role_label(self, problem_id: str) -> str:
        """Return the display label of the problem's role."""
        default = "Variant" if self.get_problem(problem_id).variant_of else "Other problem"
        return ROLE_LABELS.get(self.rows_by_id[problem_id]["role"], default)

    def get_solved_fraction(self, problem_id: str) -> float | None:
        """Return the fraction of the graded samples that are correct, or None if there are none."""
        replies = self.replies_by_id.get(problem_id, [])
        grades = [reply["is_correct"] for reply in replies if "is_correct" in reply]
        return sum(grades) / len(grades) if grades else None

    def is_partner_retrieved(self, problem_id: str) -> bool | None:
        """Return whether the default embedding ranks the partner within the cutoff, or None."""
        rank = self.rows_by_id[problem_id].get("rank")
        return None if rank is None else rank <= self.run.cutoff

    @property
    def cutoff_label(self) -> str:
        """The phrase for a rank within the cutoff."""
        return "ranked first" if self.run.cutoff == 1 else f"in the top {self.run.cutoff}"

    def group_problem_ids(self, get_groups: Callable[[str], Collection[str]]) -> IdsByGroup:
        """Put each problem's id in every group that `get_groups` returns for it."""
        ids_by_group: IdsByGroup = {}
        for problem_id in self.rows_by_id:
            for group in get_groups(problem_id):
                ids_by_group.setdefault(group, []).append(problem_id)
        return dict(sorted(ids_by_group.items()))

    @cached_property
    def ids_by_part(self) -> IdsByGroup:
        """The ids of the problems that have each predicate, class or feature."""
        return self.group_problem_ids(
            lambda problem_id: get_archetype_parts(self.get_problem(problem_id))
        )

    def with_predicate(self, predicate: str) -> pd.DataFrame:
        """Select the rows of `table` whose archetype has a component.

        Args:
            predicate: A predicate, a class, or a feature of an expression.

        Returns:
            Those rows of `table`.

        Raises:
            MathsimError: If no problem has `predicate`. The message lists the choices.
        """
        part = validate_choice(predicate, self.ids_by_part, self.part_label, 40)
        return self.table[self.table.index.isin(self.ids_by_part[part])]

    def search_problems(self, query: str) -> list[Problem]:
        """Return the problems with every word of `query` in their id, archetype or text.

        A problem whose id equals `query` comes first.
        """
        query = query.strip().lower()
        words, matches = query.replace(",", " ").split(), []
        for problem in map(self.get_problem, self.rows_by_id):
            archetype = format_archetype(problem) if problem.is_labelled else ""
            content = f"{problem.id} {archetype} {problem.text}".lower()
            if all(word in content for word in words):
                matches.append(problem)
        return sorted(matches, key=lambda problem: problem.id.lower() != query)

    def build_problem_card(self, heading: str, problem_id: str) -> Card:
        """Build the card of a problem, with its id after `heading`."""
        placeholder = "It has no text." if self.problems else "Its text has not been loaded."
        return build_problem_card(
            f"{heading}: {problem_id}", self.get_problem(problem_id), placeholder
        )

    def build_reply_cards(self, heading: str, problem_id: str) -> list[Card]:
        """Build a card for each sample of a problem."""
        has_log_verdicts = SolvingDetails.from_run(self.run).verdict_source == "log"
        replies = self.replies_by_id.get(problem_id, [])
        return [build_reply_card(heading, reply, has_log_verdicts) for reply in replies]

    def _show_with_replies(self, heading: str, problem_id: str) -> None:
        cards = [
            self.build_problem_card(heading, problem_id),
            *self.build_reply_cards("Reply", problem_id),
        ]
        for start in range(0, len(cards), 2):
            show_cards(cards[start : start + 2])

    def _show_retrievers(self, row: Row) -> None:
        """Display each retriever's rank of the partner, and any other problem that it put first."""
        ranks, labels_by_top_id = {}, dict[str, list[str]]()
        for column in (column for column in row if column.partition("_")[0] == "rank"):
            method = column.partition("_")[2] or "model"
            if method == "frequency" and self.run.get_recall(method).value is None:
                continue
            ranks[get_label(method)] = {"Rank of the partner": f"{row[column]:.0f}"}
            top_ids = row.get(column.replace("rank", "top", 1))  # format 1 does not store them
            if top_ids and top_ids[0] != row["partner"]:
                labels_by_top_id.setdefault(top_ids[0], []).append(get_label(method))
        if not ranks:
            return
        show_paragraph(
            f"Each retriever ranks the partner among the {self.run.manifest.n_kb} KB problems."
        )
        show_table(ranks)
        show_cards(
            [
                self.build_problem_card(
                    f"Ranked first by {join_with_and(labels, len(labels))}", top_id
                )
                for top_id, labels in labels_by_top_id.items()
            ]
        )

    def _show_queries(self, partner_id: str) -> None:
        """Display the test problems whose partner is `partner_id`, with their outcomes and ranks."""
        rows = [
            {
                "Test problem": problem_id,
                "Outcome": ", ".join(r["outcome"] for r in self.replies_by_id.get(problem_id, [])),
                "Rank of the partner": f"{row['rank']:.0f}" if "rank" in row else "",
                "Text": self.get_problem(problem_id).text,
            }
            for problem_id, row in self.rows_by_id.items()
            if row["role"] == "test" and row.get("partner") == partner_id
        ]
        if rows:
            table = pd.DataFrame(rows)
            caption = f"It is the partner of {format_count(len(rows), 'test problem')}."
            show_table(table.loc[:, (table != "").any()], caption, index=False)

    def show(self, problem: object = None) -> None:
        """Display a problem with its replies, and its partner or the problems whose partner it is.

        Args:
            problem: The problem's id; by default the first test problem.

        Raises:
            MathsimError: If the run lists no problem with that id.
        """
        problem_id = next(iter(self.rows_by_id))
        if problem is not None:
            problem_id = validate_choice(problem, self.rows_by_id, "problem")
        show_paragraph(f"In {self.name}:")
        self._show_with_replies(self.get_role_label(problem_id), problem_id)
        if partner_id := self.get_partner_id(problem_id):
            self._show_with_replies("Its partner", partner_id)
            self._show_retrievers(self.rows_by_id[problem_id])
        self._show_queries(problem_id)

    def _build_verdict_rank_table(self) -> pd.DataFrame:
        table = self.table.filter(["outcome", "rank", "rank_probe"])
        if not table.index.has_duplicates:
            return table
        samples = table["outcome"].dropna().groupby("id")
        verdicts = samples.agg(lambda outcomes: f"{sum(outcomes == 'correct')} of {len(outcomes)}")
        return table[~table.index.duplicated()].assign(outcome=verdicts + " correct")

    def beside(self, other: "RunView") -> pd.DataFrame:
        """Join this run's verdicts and ranks with another's.

        Args:
            other: A run that `open_rival` returned.

        Returns:
            A row for each test problem that both have, with columns under "first" and "second".

        Raises:
            MathsimError: If the runs differ in their dataset or seed.
        """
        if not have_same_split(self.run, other.run):
            raise MathsimError(f"{self.name} and {other.name} differ in their dataset or seed")
        tables = [self._build_verdict_rank_table(), other._build_verdict_rank_table()]
        return pd.concat(tables, axis=1, keys=["first", "second"], join="inner")
