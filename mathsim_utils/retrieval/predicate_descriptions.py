"""English descriptions of the predicates, for readers who do not know the program syntax."""

from collections.abc import Collection

_DESCRIPTIONS = {
    "take_wr": "independent trials, or draws with replacement",
    "rest": "a second draw from what is left",
    "union": "several draws taken together",
    "observe": "a condition that is known to hold",
    "all": "every item drawn is of some kind",
    "some": "at least one of a kind",
    "none": "none of a kind",
    "atleast": "at least so many",
    "atmost": "at most so many",
    "more_than": "more than so many",
    "less_than": "fewer than so many",
    "nth": "what comes at a certain place in the order",
    "all_same": "all alike",
    "all_diff": "all different",
    "and": "two things together",
    "or": "one thing or another",
    "not": "something that does not hold",
    "aggcmp": "a test on the numbers drawn",
    "sum": "their total",
    "max": "the largest of them",
    "min": "the smallest of them",
    "=:=": "equal to a value",
    ">=": "at least a value",
    ">": "above a value",
    "<": "below a value",
    "is_even": "an even number",
    "is_odd": "an odd number",
    "size": "a stated total",
    "outcome": "items that bear numbers",
}


def describe_predicates(predicates: Collection[str]) -> str:
    """Join the descriptions of `predicates` with semicolons."""
    return "; ".join(text for name, text in _DESCRIPTIONS.items() if name in predicates)
