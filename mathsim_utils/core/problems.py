"""Problems, datasets and replies."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal

from mathsim_utils.core import cache
from mathsim_utils.core.arithmetic import parse_number

Archetype = tuple[str, ...]
# A log's own grade of a reply. "ungraded" stands for an empty cell.
Verdict = Literal["correct", "wrong", "ungraded"]

# With these finish reasons the model never answered, so our grader gives the reply no grade.
UNGRADED_FINISH_REASONS = ("too long", "failed")
ORIGINAL = "original"  # the variation of a problem that is no variant


class Text(str):
    """A problem's text that carries its id, since a file may give two equal texts two vectors."""

    id: str
    archetype: Archetype  # only in an annotated KB


def _to_json_number(answer: str) -> str | float:
    """Return `answer` as an int or a float if that prints the same, and otherwise unchanged."""
    if re.fullmatch(r"0|-?[1-9][0-9]{0,999}", answer):
        return int(answer)
    is_decimal = re.fullmatch(r"-?[0-9]+(?:\.[0-9]+)?(?:e-[0-9]+)?", answer)
    return float(answer) if is_decimal and repr(float(answer)) == answer else answer


@dataclass(frozen=True)
class Problem:
    """One problem. `text` and `answer` are empty where a log's verdicts stand in for them."""

    id: str
    text: str
    answer: str  # an integer, a decimal or a/b; any other gold keeps the file's spelling
    archetype: Archetype
    program: str | None = None
    story: str | None = None
    solution: str | None = None  # the worked solution, as the file gives it
    # "equations"; "classes" where a label overrides the program's predicates; otherwise None.
    label_source: str | None = None
    unlabelled_reason: str | None = None
    # The other columns of its row in a user's table.
    extra_columns: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    # The id of its original. A group that has no original shares an id that the dataset lacks.
    variant_of: str | None = field(default=None, compare=False)
    variation: str | None = field(default=None, compare=False)  # the kind of variant
    equation: str | None = field(default=None, compare=False)  # the source of an equation label

    @property
    def is_labelled(self) -> bool:
        """Return whether it has an archetype; that of a program with no predicates is empty."""
        return not self.unlabelled_reason and bool(self.archetype or self.program)

    @property
    def label_kind(self) -> str | None:
        """Return the archetype's source: "programs", "equations", "classes" or None."""
        if not self.is_labelled:
            return None
        return self.label_source or ("programs" if self.program else "classes")

    @cached_property
    def value(self) -> Fraction | None:
        """Return the answer's numeric value, or None if the answer is no single number."""
        number = parse_number(self.answer)
        return number.value if number else None

    def as_text(self, annotated: bool = False) -> Text:
        """Return the text with the id attached and, if `annotated`, the archetype."""
        text = Text(self.text)
        text.id = self.id
        if annotated:
            text.archetype = self.archetype
        return text

    def as_row(self) -> dict[str, Any]:
        """Return the row that `mathsim dataset --export` writes."""
        answer = _to_json_number(self.answer)
        row = {"id": self.id, "text": self.text, "answer": answer, "program": self.program}
        optional = {"story": self.story, "solution": self.solution}
        optional |= {"variant_of": self.variant_of, "variation": self.variation}
        if self.label_source == "equations":
            optional |= {"label_kind": "equations", "why_unlabelled": self.unlabelled_reason}
        non_empty = {name: value for name, value in optional.items() if value}
        return row | {"archetype": list(self.archetype)} | non_empty


@dataclass(frozen=True)
class ExcludedProblem:
    """A problem that is skipped or has no archetype, with the reason."""

    id: str
    reason: str

    def to_record(self) -> dict[str, str]:
        """Serialize for `summary.json` and `mathsim dataset --json`."""
        return {"id": self.id, "reason": self.reason}


@dataclass(frozen=True)
class LogIndex:
    """The problem id of each row of a reply log that is also the dataset's table."""

    file_digest: str
    row_ids: tuple[str, ...]


@dataclass(frozen=True)
class Dataset:
    """A named sequence of problems, and the rows of its source that were skipped."""

    name: str
    problems: tuple[Problem, ...]
    skipped: tuple[ExcludedProblem, ...] = ()
    log_index: LogIndex | None = field(default=None, compare=False, repr=False)

    def __hash__(self) -> int:
        return hash(self.digest)

    @cached_property
    def digest(self) -> str:
        """Return the digest that names stored runs, and must therefore never change.

        It excludes solutions and variant links.
        """
        return cache.compute_digest(
            [[p.id, p.text, p.answer, p.archetype, p.program, p.story] for p in self.problems]
        )

    @cached_property
    def has_labels(self) -> bool:
        """Return whether any problem has an archetype."""
        return any(problem.is_labelled for problem in self.problems)

    @cached_property
    def has_variants(self) -> bool:
        """Return whether any problem is a variant of another."""
        return any(problem.variant_of for problem in self.problems)

    @cached_property
    def has_texts(self) -> bool:
        """Return whether every problem has a text, which embedding and training require."""
        return all(problem.text for problem in self.problems)

    @cached_property
    def has_answers(self) -> bool:
        """Return whether any problem has a gold answer."""
        return any(problem.answer for problem in self.problems)

    @cached_property
    def by_id(self) -> dict[str, Problem]:
        """Return the problems keyed by id."""
        return {problem.id: problem for problem in self.problems}

    def get_root_original(self, problem: Problem) -> Problem:
        """Follow `variant_of` from `problem` to the last problem that the dataset holds."""
        while problem.variant_of in self.by_id:
            problem = self.by_id[problem.variant_of]
        return problem

    def get_group_id(self, problem: Problem) -> str:
        """Return the id shared by an original and its variants, even if the original is absent."""
        root = self.get_root_original(problem)
        return root.variant_of or root.id

    @cached_property
    def label_kind(self) -> str | None:
        """Return the archetypes' source: "programs", "equations", "classes" or None."""
        kinds = {problem.label_kind for problem in self.problems if problem.is_labelled}
        return "classes" if len(kinds) > 1 else next(iter(kinds), None)

    @cached_property
    def unlabelled(self) -> tuple[ExcludedProblem, ...]:
        """Return the problems of a labelled dataset that have no archetype, each with the reason.

        They can be solved and graded, but are in no KB, test set or training pool.
        """
        return tuple(
            ExcludedProblem(
                problem.id, problem.unlabelled_reason or "it has neither a program nor a class"
            )
            for problem in self.problems
            if self.has_labels and not problem.is_labelled
        )

    @cached_property
    def by_archetype(self) -> dict[Archetype, list[int]]:
        """Return the indices of each archetype's problems, with the archetypes sorted."""
        indices = defaultdict(list)
        for index, problem in enumerate(self.problems):
            if problem.is_labelled:
                indices[problem.archetype].append(index)
        return dict(sorted(indices.items()))

    @property
    def texts(self) -> list[str]:
        """Return the problems' texts, in order."""
        return [problem.text for problem in self.problems]


@dataclass(frozen=True)
class Reply:
    """A model's response to one request."""

    text: str
    # stop, length, loop, one of UNGRADED_FINISH_REASONS, or None if a file does not say.
    finish: str | None
    tokens: int | None = None
    reasoning: str | None = None  # thinking that came apart from the text; it is never graded
    log_probabilities: dict[str, float] | None = None  # of each of the request's choices
    verdict: Verdict | None = None  # set only by `--reply-columns correct=`; it replaces our grade

    def to_record(self) -> dict[str, Any]:
        """Serialize the reply for the cache, omitting fields that are None."""
        record = {
            "text": self.text,
            "finish": self.finish,
            "tokens": self.tokens,
            "reasoning": self.reasoning,
            "log_probabilities": self.log_probabilities,
            "verdict": self.verdict,
        }
        return {key: value for key, value in record.items() if value is not None}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Reply":
        """Deserialize a reply that `to_record` wrote."""
        return cls(
            text=record["text"],
            finish=record.get("finish"),
            tokens=record.get("tokens"),
            reasoning=record.get("reasoning"),
            log_probabilities=record.get("log_probabilities"),
            verdict=record.get("verdict"),
        )
