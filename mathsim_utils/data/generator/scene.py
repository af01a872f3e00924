"""An experiment as rendered in one story, and the phrases by which a question refers to it."""

from dataclasses import dataclass, field
from fractions import Fraction

from mathsim_utils.data.generator.grammar import Kind, join_series
from mathsim_utils.data.generator.templates import TemplateRenderer


@dataclass(frozen=True)
class Referent:
    """The noun phrases for the items of one draw."""

    first_mention: str  # "the three marbles drawn", or "the marble drawn"
    later_mention: str  # at a second mention
    unit: str = ""  # "marble", where "both marbles" and "the first marble" can mean only these
    is_only_draw: bool = False  # nothing else is drawn, so the scene's frames refer to it
    numbers: str = ""  # "the numbers on the tickets drawn"


@dataclass(frozen=True)
class Scene:
    """The sentences that describe an experiment, and the vocabulary for its question."""

    setup: list[str]
    steps: list[str]
    referents: list[Referent]
    kinds: dict[str, Kind] = field(default_factory=dict)
    summary: str = ""  # the setup and the one step in a single clause
    notes: list[str] = field(default_factory=list)  # clauses that can follow "assume that"
    reminder: str = ""  # a definition, to follow the question
    statement_frames: list[str] = field(default_factory=list)  # "$what $is drawn"
    gerund_frames: list[str] = field(default_factory=list)  # "drawing $what"
    likeness: str = ""
    number_verb: str = "be"  # the verb between an item and its number
    has_container: bool = False  # so "two marbles" alone could mean those in the jar
    repeats: bool = False  # a result can be said to come "twice"


def render_numbering(renderer: TemplateRenderer, group: tuple[Fraction, ...]) -> str:
    """Return the numbers of `group`, as a range from 1 if they are consecutive."""
    is_consecutive = group == tuple(range(1, len(group) + 1))
    return (
        renderer.render("numbering.run", last=str(group[-1]))
        if is_consecutive
        else join_series(group)
    )
