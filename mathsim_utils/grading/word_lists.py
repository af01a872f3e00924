"""The words and units of `resources/grading_words.toml`."""

from mathsim_utils.core.resources import read_toml

_TABLES = read_toml("grading_words")
TRANSLATIONS = {english: "|".join(foreign) for english, foreign in _TABLES["translations"].items()}
UNITS = _TABLES["units"]


def build_word_pattern(name: str) -> str:
    """Return a regular expression that matches any entry of the list `name`."""
    return f"(?:{'|'.join(_TABLES['lists'][name])})"
