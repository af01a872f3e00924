"""Formatting of estimates, counts and lists as text."""

from collections.abc import Mapping, Sequence

from mathsim_utils.evaluate.results import Estimated, Score


def format_graded_count(estimate: Estimated) -> str:
    """Return " (x of y graded)" for a score that leaves problems out, and otherwise ""."""
    if isinstance(estimate, Score) and estimate.graded < estimate.asked:
        return f" ({estimate.graded:,} of {estimate.asked:,} graded)"
    return ""


def format_percent(
    estimate: Estimated, unit: str = "%", scale: float = 100, digits: int = 1
) -> str:
    """Format a rate with its interval, as "75.7% [69.3, 81.7]", or as "n/a" if it is undefined."""
    if estimate.value is None:
        return "n/a"
    value, low, high = (f"{(number or 0) * scale:z.{digits}f}" for number in estimate[:3])
    interval = "" if estimate.low == estimate.high else f" [{low}, {high}]"
    return f"{value}{unit}{interval}{format_graded_count(estimate)}"


def format_points(estimate: Estimated) -> str:
    """Format a difference of two rates in percentage points, with its interval.

    A bound that would round to zero gets a second decimal, to show its sign.
    """
    if estimate.value is None or estimate.low == estimate.high:
        return format_percent(estimate, "")
    bounds = [100 * (bound or 0) for bound in (estimate.low, estimate.high)]
    low, high = (
        f"{bound:z.2f}" if 0.005 < abs(bound) < 0.05 else f"{bound:z.1f}" for bound in bounds
    )
    return f"{100 * estimate.value:z.1f} [{low}, {high}]{format_graded_count(estimate)}"


def format_decimal(estimate: Estimated) -> str:
    """Format an estimate that is not a percentage, such as kappa, with two decimals."""
    return format_percent(estimate, "", 1, 2)


def format_count(count: int, noun: str, plural: str = "") -> str:
    """Format a count with its noun, as "1 reply" or "1,200 replies"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"


def join_with_and(names: Sequence[str], max_count: int = 5) -> str:
    """Join names as "a, b and c". A list longer than `max_count` ends in "N others"."""
    if len(names) > max_count:
        names = [*names[: max_count - 1], f"{len(names) - max_count + 1} others"]
    if len(names) < 3:
        return " and ".join(names)
    if any(", " in name for name in names):
        return f"{'; '.join(names[:-1])}; and {names[-1]}"
    return f"{', '.join(names[:-1])} and {names[-1]}"


def describe_direction(
    estimate: Estimated, above: str, below: str, unclear: str, null: float = 0
) -> str:
    """Return `above` or `below` if the whole interval is on that side of `null`, else `unclear`."""
    if estimate.low is not None and estimate.low > null:
        return above
    return below if estimate.high is not None and estimate.high < null else unclear


def find_highest(estimates: Mapping[str, Estimated]) -> list[str]:
    """Return the names of all estimates that tie for the highest value."""
    values = {
        name: round(estimate.value, 9)
        for name, estimate in estimates.items()
        if estimate.value is not None
    }
    return [name for name, value in values.items() if value == max(values.values())]
