"""A column of answers as spreadsheets save it: decimal commas, and fractions turned to dates."""

import datetime
import logging
import re
import unicodedata

from mathsim_utils.core.arithmetic import FULL_WIDTH, parse_number
from mathsim_utils.core.errors import MathsimError
from mathsim_utils.data.tables.cells import Row, Table

logger = logging.getLogger(__name__)

_MONTH = r"(?:jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]{0,6}\.?"
_DATE = re.compile(
    rf"\d{{1,2}}\.?[-/ ]?{_MONTH}(?:[-/ ]\d{{2,4}})?|{_MONTH}[-/ ]\d{{1,4}}"
    r"|(?:\d{4}([-/])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d\d|\d{4}))(?:[ T][\d:]+)?",
    re.I,
)
_EXPONENT_OR_PERCENT = r"(?:[eE][-+]?\d+)?\s?%?"
_COMMA_DECIMAL = re.compile(rf"-?(?:\d*|\d{{1,3}}(?:[.\s]\d{{3}})+),\d+{_EXPONENT_OR_PERCENT}")
_POINT_DECIMAL = re.compile(rf"-?[\d,]*\.\d+{_EXPONENT_OR_PERCENT}")
_DECIMAL_OR_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}\s?%?")
_COMMA_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(?:,000|(?:,\d{3}){2,})")
_SPACED_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(?:[\s']\d{3})+(?:[.,]\d+)?")
_INTEGER_PAIR = re.compile(r"(-?\d{1,15}),([1-9]\d{0,14})")
# A list or an expression, as in "1, 2", "x+6" or "\pi r^2".
_SYMBOLIC = re.compile(r"\d,\s*-?\d|[\\^=]|\w\s*[+*]\s*\w")
_SPREADSHEET_ERROR = re.compile(r"#(?:N/A|DIV/0!|VALUE!|REF!|NAME\?|NUM!|#+)")
# Commas and brackets belong to the number in a cell; in a reply they are punctuation.
_FULL_WIDTH = str.maketrans(FULL_WIDTH | {"，": ",", "（": "(", "）": ")"})


def to_ascii_digits(text: str) -> str:
    """Replace the decimal digits of any script, such as Devanagari, by 0 to 9."""
    return re.sub(r"[^\D0-9]", lambda digit: str(unicodedata.decimal(digit[0])), text)


def _clean_cell(row: Row, column: str, strict: bool) -> str:
    """Return the cell's text without a spreadsheet's quoting and spaced digit groups."""
    text = row.get_text(column).translate(_FULL_WIDTH)
    if isinstance(row.get(column), datetime.date | datetime.time) or _DATE.fullmatch(text):
        if not strict:
            return f"the date {text}"  # so that 1/2/2025 is not read as a division
        raise MathsimError(
            f"{row.location}: the answer {text!r} is a date, as a spreadsheet makes of a fraction "
            "such as 1/2; format the column as text and type it again"
        )
    if _SPREADSHEET_ERROR.fullmatch(text) and strict:
        raise MathsimError(f"{row.location}: the answer is the spreadsheet error {text}")
    text = re.sub(r"^(?:'|=(?=[\d(.]))|^=\"(.*)\"$", r"\1", text)
    return re.sub(r"[\s']", "", text) if _SPACED_THOUSANDS.fullmatch(text) else text


def _is_symbolic(text: str) -> bool:
    """Return whether `text` is a list or an expression, and not a number or a worked solution."""
    if len(text) > 100 or _COMMA_DECIMAL.fullmatch(text):
        return False
    return bool(_SYMBOLIC.search(text)) and not parse_number(text)


def _is_ascending_pair(text: str) -> bool:
    """Return whether `text` could list two roots in order, as "2,5" does and "2,05" does not."""
    match = _INTEGER_PAIR.fullmatch(text)
    return bool(match and int(match[1]) < int(match[2]))


def _has_decimal_commas(table: Table, texts: list[str], point_count: int) -> bool:
    """Decide, by a vote of all cells, whether "2,5" in this column is a decimal or two numbers.

    "0,5" votes for decimals. So does "2,5" in a spreadsheet's export that has no decimal points.
    Decimal points, thousands commas, lists and expressions vote against.
    """
    comma_cells = {
        index: text
        for index, text in enumerate(texts)
        if _COMMA_DECIMAL.fullmatch(text) and not _DECIMAL_OR_THOUSANDS.fullmatch(text)
    }
    zero_count = sum(text.startswith("0,") for text in comma_cells.values())
    is_export = table.delimiter == ";" or (table.delimiter is not None and not point_count)
    votes_for = len(comma_cells) if is_export else zero_count
    if not votes_for:
        return False
    symbolic_count = sum(map(_is_symbolic, texts))
    votes_against = symbolic_count
    if table.delimiter != ";":  # the delimiter of the locales that write decimal commas
        votes_against += point_count + sum(bool(_COMMA_THOUSANDS.fullmatch(t)) for t in texts)
    pair_indices = [index for index, text in comma_cells.items() if _is_ascending_pair(text)]
    index = (pair_indices or list(comma_cells))[0]
    example = f"{table.rows[index].location}: the answer {texts[index]!r}"
    if votes_for <= votes_against:
        if pair_indices:
            logger.info(
                f"{example} is read as two numbers, since the column's other answers do not "
                "suggest decimal commas."
            )
        return False
    nonzero_count = len(comma_cells) - zero_count
    could_be_roots = len(pair_indices) == len(comma_cells) and nonzero_count > max(2, zero_count)
    if could_be_roots and (symbolic_count or not is_export):
        raise MathsimError(
            f"{example} could be a decimal or two numbers; write decimals with a point, "
            "and lists with a space after each comma"
        )
    return True


def read_answer_column(table: Table, column: str, strict: bool = True) -> list[str]:
    """Return each row's answer, with a point as the decimal mark.

    "1,234" is read as the column's other numbers suggest, and refused where they do not settle it.
    A date or a spreadsheet error is refused too, or without `strict` is returned as text.
    """
    texts = [_clean_cell(row, column, strict) for row in table.rows]
    point_count = sum(
        bool(_POINT_DECIMAL.fullmatch(text)) and not _DECIMAL_OR_THOUSANDS.fullmatch(text)
        for text in texts
    )
    has_commas = _has_decimal_commas(table, texts, point_count)
    answers = []
    for row, text in zip(table.rows, texts, strict=True):
        if _DECIMAL_OR_THOUSANDS.fullmatch(text) and isinstance(row.get(column), str):
            is_ambiguous = has_commas
            if "," in text:
                is_undecided = has_commas == bool(point_count)
                is_ambiguous = is_undecided and (has_commas or table.delimiter in (";", "\t"))
            if is_ambiguous:
                raise MathsimError(
                    f"{row.location}: the answer {text!r} could be a decimal or a number of "
                    "thousands; write it without a thousands mark, or with a fourth decimal"
                )
        if _COMMA_DECIMAL.fullmatch(text):
            if not has_commas and text.startswith("0,") and _is_ascending_pair(text):
                text = text.replace(",", ", ")  # so that it is no decimal in another column
            elif has_commas or text.startswith("0,"):
                text = re.sub(r"[.\s]", "", text).replace(",", ".")
        answers.append(text)
    return answers
