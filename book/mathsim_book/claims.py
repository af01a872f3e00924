"""Inserting computed values into a page's prose, and checking the claims of that prose."""

from collections.abc import Mapping

import myst_nb

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.evaluate.results import Estimated
from mathsim_utils.report.formatting import format_percent


def glue_values(**values: Estimated | str | int) -> None:
    """Make each value available as {glue:text}`name`; an estimate becomes a percentage and interval."""
    for name, value in values.items():
        text = format_percent(value) if isinstance(value, tuple) else str(value)
        myst_nb.glue(name, text, display=False)


def check_claims(claims: Mapping[str, object]) -> None:
    """Raise MathsimError, which stops publishing, if any claim's condition is false.

    Each key of `claims` is a claim in the page's words, and its value is the condition.
    """
    if false_claims := [claim for claim, is_true in claims.items() if not is_true]:
        raise MathsimError(
            f"the book claims what the published runs do not show: {'; '.join(false_claims)}"
        )


def is_positive(estimate: Estimated) -> bool:
    """Return whether the interval lies above zero."""
    return (estimate.low or 0) > 0


def is_negative(estimate: Estimated) -> bool:
    """Return whether the interval lies below zero."""
    return (estimate.high or 0) < 0


def includes_zero(estimate: Estimated) -> bool:
    """Return whether the estimate is defined and its interval includes zero."""
    return estimate.value is not None and not is_positive(estimate) and not is_negative(estimate)
