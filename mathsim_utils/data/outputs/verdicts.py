"""The spellings of a verdict in a harness's log or a spreadsheet."""

import re
from typing import Any

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.problems import Verdict
from mathsim_utils.data.tables.cells import format_cell

# C and I are Inspect's. Spreadsheets translate TRUE and FALSE when they save a CSV file.
# "failed" and "error" are absent, since they may describe the request and not the answer.
_SPELLINGS: dict[Verdict, str] = {
    "correct": "1 100% true t yes y correct c right pass wahr vrai verdadero vero waar",
    "wrong": "0 0% false f no n incorrect i wrong fail falsch faux falso onwaar",
    "ungraded": "nan none null na n/a #n/a <na>",
}
_IGNORED = re.compile(r"(?<=\d)[.,]0+\b|\s")  # zero decimals, and spaces
_VERDICT_BY_SPELLING = {
    spelling: verdict for verdict, names in _SPELLINGS.items() for spelling in names.split()
}


def parse_verdict(cell: Any, location: str) -> Verdict:
    """Return the verdict in `cell`, which is "ungraded" if the cell is empty.

    Any other value, such as a partial score of 0.5, is an error that names `location`.
    """
    text = format_cell(cell)
    spelling = _IGNORED.sub("", text.casefold().removeprefix("'"))
    if not text:
        return "ungraded"
    if spelling not in _VERDICT_BY_SPELLING:
        raise MathsimError(
            f"{location}: the verdict {text[:40]!r} is neither true nor false; write true or "
            "false, 1 or 0, or yes or no, and leave the cell empty for an ungraded reply"
        )
    return _VERDICT_BY_SPELLING[spelling]
