"""From the records of a file to validated problems."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from mathsim_utils.core import cache
from mathsim_utils.core.arithmetic import parse_number
from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.problems import Archetype, Dataset, ExcludedProblem, Problem
from mathsim_utils.data.tables.spreadsheet_numbers import to_ascii_digits
from mathsim_utils.data.tables.variants import GROUP_ID_PREFIX, link_variants
from mathsim_utils.symbolic.equations import parse_calculation
from mathsim_utils.symbolic.expressions import Expression, get_expression_archetype
from mathsim_utils.symbolic.program_parser import get_program_archetype, normalize_program

MAX_TEXT_CHARACTERS = 20_000
# Part of a cache key: raise it when an equation would get another archetype.
EQUATION_PARSER_VERSION = 2

# A comma between digits that cannot separate thousands, as in 2,5 or 0,125.
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d\d?\b|\d{4})|(?<=\b0),(?=\d)")


def normalize_gold(gold: str) -> str:
    """Return one spelling for each numeric value; a decimal stays one, as it may be rounded."""
    number = parse_number(gold)
    if number is None or max(abs(number.value.numerator), number.value.denominator) > 10**900:
        return gold
    value = number.value
    is_irrational = value.denominator > 2**40 and any(
        symbol in gold for symbol in ("sqrt", "pi", "e^", "π", "√")
    )
    if value.denominator > 1 and (number.step or is_irrational) and 1e-300 < abs(value) < 1e15:
        return repr(float(value))
    return str(value)


@dataclass(frozen=True)
class ProblemRecord:
    """A problem as a file states it, before validation."""

    id: str
    text: str
    answer: str
    program: str = ""
    label: Archetype = ()
    story: str = ""
    solution: str = ""
    is_arithmetic: bool = False  # its label is derived from an equation
    unlabelled_reason: str = ""
    extra_columns: dict[str, Any] = field(default_factory=dict)
    variant_of: str = ""
    variation: str = ""
    is_grouped: bool = False  # `variant_of` comes from `group`, so it may name no problem
    equation: str = ""  # set only if it gives the label


def parse_equation_cell(equation: str, text: str, answer: str) -> Expression:
    """Parse a table's equation, which may use decimal commas and the digits of any script."""
    equation, text = to_ascii_digits(equation), to_ascii_digits(text)
    if any(map(_DECIMAL_COMMA.search, re.findall(r"<<[^<>]*>>", equation) or [equation])):
        equation, text = _DECIMAL_COMMA.sub(".", equation), _DECIMAL_COMMA.sub(".", text)
    return parse_calculation(equation, text, answer)


def _read_equation(equation: str, text: str, answer: str) -> tuple[Archetype, str]:
    """Return the equation's archetype and "", or no archetype and the reason."""
    try:
        return get_expression_archetype(parse_equation_cell(equation, text, answer)), ""
    except MathsimError as error:
        return (), str(error)


def label_by_equations(records: list[ProblemRecord], equations: list[str]) -> list[ProblemRecord]:
    """Give each record the archetype of its equation, or the reason why it has none."""
    inputs = [
        (equation, record.text, record.answer)
        for equation, record in zip(equations, records, strict=True)
    ]
    labels = cache.get_or_compute(
        cache.make_key("archetypes", "equations", EQUATION_PARSER_VERSION, inputs),
        lambda: [_read_equation(*arguments) for arguments in inputs],
    )
    return [
        replace(
            record,
            label=tuple(archetype),
            is_arithmetic=True,
            equation="" if reason else equation,
            unlabelled_reason=reason,
        )
        for record, equation, (archetype, reason) in zip(records, equations, labels, strict=True)
    ]


def _classify_program(program: str) -> dict[str, Any]:
    """Return the cached form of a program's archetype, or of its parse error."""
    if not program:
        return {}
    try:
        return {"archetype": get_program_archetype(program)}
    except MathsimError as error:
        return {"fault": str(error)}


def _get_skip_reason(record: ProblemRecord, required_fields: set[str]) -> str | None:
    if "text" in required_fields and not record.text:
        return "the text is empty"
    if len(record.text) > MAX_TEXT_CHARACTERS:
        return f"the text is longer than {MAX_TEXT_CHARACTERS:,} characters"
    if "answer" in required_fields and record.answer in ("", "?"):
        return "no answer is stated"
    if "label" in required_fields and not (record.program or record.label or record.is_arithmetic):
        return "it has neither a program nor a class"
    return None


def _build_problem(record: ProblemRecord, program: str, predicates: Archetype) -> Problem:
    label_source = None
    if record.is_arithmetic:
        label_source = "equations"
    elif program and record.label and record.label != predicates:
        label_source = "classes"
    return Problem(
        id=record.id,
        text=record.text,
        answer=normalize_gold(record.answer),
        archetype=record.label if label_source else record.label or predicates,
        program=program or None,
        story=record.story or None,
        solution=record.solution or None,
        label_source=label_source,
        unlabelled_reason=record.unlabelled_reason or None,
        extra_columns=record.extra_columns,
        variant_of=record.variant_of or None,
        variation=record.variation or None,
        equation=record.equation or None,
    )


def assemble_dataset(
    name: str,
    records: Iterable[ProblemRecord | ExcludedProblem],
    required_fields: Iterable[str] = ("text", "answer", "label"),
) -> Dataset:
    """Validate `records`, and list each that lacks one of `required_fields` as skipped.

    "label" is required only if some record has one.
    """
    records = list(records)
    candidates = [record for record in records if isinstance(record, ProblemRecord)]
    programs = [
        normalize_program(record.program) if isinstance(record, ProblemRecord) else ""
        for record in records
    ]
    # Parsing takes most of the time of loading, and each notebook loads the dataset again.
    classifications = cache.get_or_compute(
        cache.make_key("archetypes", programs), lambda: list(map(_classify_program, programs))
    )
    required = set(required_fields)
    if not any(record.program or record.label for record in candidates):
        required.discard("label")
    problems, skipped = [], []
    for record, program, classification in zip(records, programs, classifications, strict=True):
        if isinstance(record, ExcludedProblem):
            skipped.append(record)
        elif reason := _get_skip_reason(record, required) or (
            program and classification.get("fault")
        ):
            skipped.append(ExcludedProblem(record.id, reason))
        else:
            predicates = tuple(classification["archetype"]) if program else ()
            problems.append(_build_problem(record, program, predicates))
    if not problems:
        example = f" ({skipped[0].id}: {skipped[0].reason})" if skipped else ""
        raise MathsimError(f"{name} holds no usable problem{example}")
    group_ids = frozenset(
        record.variant_of
        for record in candidates
        if record.is_grouped and record.variant_of.startswith(GROUP_ID_PREFIX)
    )
    return link_variants(Dataset(name, tuple(problems), tuple(skipped)), group_ids)
