"""Rewriting of numbers as replies spell them into the notation that `core.arithmetic` parses.

Answer columns are read without these rules, since each one is a guess from its context.
"""

import math
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal

from mathsim_utils.core.arithmetic import normalize_notation
from mathsim_utils.grading.word_lists import TRANSLATIONS, build_word_pattern


def _enumerate_words(words: str, first: int, step: int = 1) -> dict[str, int]:
    return {word: first + step * index for index, word in enumerate(words.split())}


_SMALL = _enumerate_words(
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen",
    0,
) | _enumerate_words("twenty thirty forty fifty sixty seventy eighty ninety", 20, 10)
_PARTS = {"fourth": 4, "halve": 2} | _enumerate_words(
    "half third quarter fifth sixth seventh eighth ninth tenth eleventh twelfth", 2
)
SCALES = {"dozen": 12, "hundred": 100, "thousand": 1000, "万": 10**4, "lakh": 10**5}
SCALES |= {"million": 10**6, "crore": 10**7, "亿": 10**8, "billion": 10**9, "trillion": 10**12}
SCALE = rf"(?:{'|'.join(SCALES)})s?(?![a-z])"
_WORD = rf"(?:{'|'.join(_SMALL)})\b"
_WORDS = rf"(?:{_WORD}|a(?= {SCALE}))(?:[- ](?:{_WORD}|{SCALE}(?: and(?= {_WORD}))?)){{0,12}}"
_COUNT = rf"(?:{_WORDS}|\d[\d,]{{0,20}}(?<!,))"

UNIT = build_word_pattern("unit_symbols")
_CHANCE = re.compile(r"probab|chance|odds|likel|fraction|proportion|ratio\b|\bP\b", re.I)


def _convert_to_digits(count: str) -> str:
    """Convert a count such as "two hundred and six" or "1,200" to digits."""
    if count[0].isdigit():
        return count.replace(",", "")
    total = group = 0
    for word in re.split("[- ]", count.lower()):
        scale = SCALES.get(word.removesuffix("s"), 0)
        if scale > 100:
            total, group = total + (group or 1) * scale, 0
        else:
            group = (group or 1) * scale if scale else group + _SMALL.get(word, 0)
    return str(total + group)


def replace_number_words(text: str) -> str:
    """Rewrite every English cardinal, such as "two hundred and six", in digits."""
    return re.sub(rf"(?ia)\b{_WORDS}", lambda match: _convert_to_digits(match[0]), text)


def _apply_scale(match: re.Match[str]) -> str:
    """Multiply out scale words, as in "2.5 million"."""
    words = re.findall("|".join(SCALES), match[2].lower())
    factor = math.prod(SCALES[word] for word in words)
    if not match[1]:
        return f"*{factor} "
    return f"{(Decimal(match[1].replace(',', '')) * factor).normalize():f} "


_NOUN = re.compile(
    r" (?!(?:chances?|probability|odds|shot|or|and|of|which|that|since|because|as|so|for|if|when)\b)"
    r"[a-z]+",
    re.I,
)
_PERIOD = re.compile(r" (?:second|minute|hour|day|week|month|year)s?\b")


def _rewrite_ratio(match: re.Match[str]) -> str:
    """Rewrite "1 in 6" as 1/6, but leave "200 in 5 days" as it is."""
    text, numerator, link, denominator = (
        match.string,
        _convert_to_digits(match[1]),
        match[2],
        _convert_to_digits(match[3]),
    )
    sentence = re.split(r"[.\n]\s", text[max(0, match.start() - 120) : match.start()])[-1]
    is_about_chance = _CHANCE.search(sentence + text[match.end() : match.end() + 12])
    if _NOUN.match(text, match.end()):
        is_duration = link == "over" or (numerator != "1" and _PERIOD.match(text, match.end()))
        is_ratio = bool(is_about_chance) and not (is_duration and link != "out of")
    else:
        is_year = numerator != "1" and re.fullmatch(r"(?:19|20)\d\d", match[3])
        is_ratio = bool(is_about_chance) or link != "in" or not is_year
    if link == "in" and int(numerator) > int(denominator):
        is_ratio = False
    return f"{numerator}/{denominator}" if is_ratio else match[0]


def _rewrite_combinatorics(match: re.Match[str]) -> str:
    """Rewrite combinations or permutations, whose notations differ in the operands' order."""
    k, n = sorted((int(match["one"]), int(match["other"])))
    if match["kind"] in ("P", "A", "nPr", "perm"):
        return f"{{{n}!/{n - k}!}}"
    return rf"\binom{{{n}}}{{{k}}}"


def _remove_digit_separators(match: re.Match[str]) -> str:
    return re.sub(r"\D", "", match[0])


_CJK = "\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7af"
_NUMBER_START = r"(?<![\d.,/^_])"
_OPERATORS = {"times": "*", "multiplied by": "*", "divided by": "/", "plus": "+", "minus": "-"}
_FIRST_OPERAND, _SECOND_OPERAND = (
    r"\{?(?P<one>\d{1,4})",
    r"(?P<brace>\{)?(?P<other>\d{1,4})(?(brace)\})(?![\d]|\.\d)",
)
_Rewrites = list[tuple[str, str | Callable[[re.Match[str]], str]]]
# These need what `normalise` erases: which kind of space, a currency sign, a \text.
_RAW_TEXT_REWRITES: _Rewrites = [
    (r"<<[^<>\n]{0,200}>>", ""),  # GSM8K's calculator notes
    (r"\bRs\.? ?(?=\d)|\b(?:USD|EUR|GBP|INR) ?(?=\d)|[£€¥￥₹]|\\(?:pounds|euro|textdollar)\b", "$"),
    (r"(?<=[-−–])(?:\\text ?\{\\?\$\}|\\?\$ ?)(?=\.?\d)", ""),
    (r"(?<=\$)(\d[\d.]{0,9})[kK]\b", r"\1 thousand"),
    (r"(?<=\d)(?:\{,\}|,\\!) ?(?=\d{3}(?!\d))|(?<=\d)\{,\}(?=\d)", ","),
    (
        r"(?<![\d.,^_])[1-9]\d{0,2}(?:(?:[ '’_~\u00a0\u202f\u2009]|\\[,; ])\d{3})+(?![\d/])",
        _remove_digit_separators,
    ),
    (
        rf"{_NUMBER_START}[1-9]\d?(?:,\d\d){{1,5}},\d{{3}}(?!,?\d)",
        _remove_digit_separators,
    ),  # lakhs and crores
    (
        rf"{_NUMBER_START}[1-9]\d{{0,2}}(?:(?:\.\d{{3}}){{2,9}}(?!\.?\d)|\.\d{{3}}(?=,\d))",
        _remove_digit_separators,
    ),
    # A decimal comma, unless it groups thousands or parts a pair or a list.
    (
        r"(?<![\d.,(\[_])(?<![(\[]-)(?<![\\_]\{)(?![1-9]\d{0,2},\d{3}(?!\d))(\d+),(\d+)(?![,.]?\d)",
        r"\1.\2",
    ),
    (
        r"(?<=[\d}])(?: |\\[,; ]){0,2}\\(?:text|mathrm) ?\{[ ~]?(?![eix]\})[a-zA-Z]\}(?![_\d])",
        " units",
    ),
    ("[⁰¹²³⁴-⁹]{1,9}[⁄/][₀-₉]+", lambda match: f" {unicodedata.normalize('NFKC', match[0])}"),
    ("[₀-₉]+", lambda match: f"_{{{unicodedata.normalize('NFKC', match[0])}}}"),
    (r"(?<=\d\d)_\{10\}(?! ?[CP^])", ""),  # base ten
    (r"(?<=\b[A-Z])&(?=[A-Z])", "and"),  # the M of "M&Ms" is no variable
    (r"\{(\\(?:div|times|cdot))\}", r"\1 "),
    (r"(?<=[\d}])\^\{?\\(?:text|mathrm) ?\{(st|nd|rd|th)\}\}?", r"\1"),
    (r"\\(?:text)?degree\b", "°"),
    (rf"\bhalf a (?={SCALE})", "0.5 "),
    # 4万2000 is 42,000. With one digit the remainder is ambiguous: 4万2 may be the same.
    (
        r"(?<![\d.,亿億])(\d{1,4}) ?[万萬만] ?(\d,\d{3}|\d{3,4})(?![\d.,]?\d| ?[千百万萬])",
        lambda match: str(int(match[1]) * 10_000 + int(match[2].replace(",", ""))),
    ),
    (r"百分之 ?([\d.]{1,20})", r"\1%"),
    (r"(\d{1,20}) ?(?:分[之の]|분의) ?(\d{1,20})", r"\2/\1"),
    (r"(?:负|零下) ?(?=\d)", " -"),
]
_PUNCTUATION = str.maketrans(
    {"。": ". ", "，": ", ", "：": ": ", "；": "; ", "（": " (", "）": ") ", "＝": "=", "！": ". "}
    | dict.fromkeys("।۔։።။", ". ")  # the full stops of Indic, Urdu, Armenian, Ethiopic and Burmese
)
# Patterns that ignore case take these for ASCII letters, and the tables of words would not.
_CASELESS = str.maketrans("ſİı", "sIi")
_VALUE_PREFIX = (
    r"(?:^ ?|[:=≈(] ?|\b(?:is|are|was|be|equals|gets?|gives|shows|reads|of|to|at|with) )"
)
_OPERAND_START = r"\.?\d|\\(?:frac|binom|sqrt|pi)|e ?\^|[({] ?[-\d\\(]"
_TERM_UNIT = rf" +(?:{UNIT}|[a-z]{{3,}}s) *"  # as in a fraction of 90 km over 2 hours
_NORMALIZED_TEXT_REWRITES: _Rewrites = [
    # 9C2, ^9C_2, 9 choose 2, C_9^2 and nCr(9, 2), and the same for permutations.
    (
        rf"(?<![\w.])(?:\{{ ?\}})?[_^]{_FIRST_OPERAND}\}}? ?(?P<kind>[CP]) ?_{_SECOND_OPERAND}",
        _rewrite_combinatorics,
    ),
    (
        rf"(?<![\w.])(?P<one>\d{{1,4}})(?P<gap>[ -]?)(?P<kind>[CPc]|choose)(?P=gap)_?{_SECOND_OPERAND}",
        _rewrite_combinatorics,
    ),
    (rf"\b(?P<kind>[CPA])[_^]{_FIRST_OPERAND}\}}?[_^]{_SECOND_OPERAND}", _rewrite_combinatorics),
    (
        rf"\b(?P<kind>P|n[CP]r|comb|perm|binom(?:ial)?)\({_FIRST_OPERAND}, ?{_SECOND_OPERAND}\)",
        _rewrite_combinatorics,
    ),
    (r"(?<=[\d)}!]) [xX] (?=[\d({]|\\binom|\\frac|C ?\()", "*"),
    (rf"(?<=[{_CJK}])(?=[-\d\\])|(?<=\d)(?=[{_CJK}])", " "),
    (
        rf"(?<=\d)(?=(?:{UNIT}|kgs|kms|gms?|(?:gram|hour|minute|second|day|week|month|year|mile"
        r"|met(?:er|re)|lit(?:er|re)|dollar|cent|pound)s?|feet|inches)\b)",
        " ",
    ),
    (r"(?<![\d:])(\d\d?):00\b(?!:)", r"\1"),  # a full hour
    (r"(?<=[ap])\.m\b\.(?= [a-z])|(?<=\d [ap])\.m\b", "m"),
    (r"\bno (?:fewer|less) than\b", "at least"),
    (
        r"(\b(?:should|must|ways)\b[^,.;\n]{0,60}(?:[,.]\d[^,.;\n]{0,40})? so) (?!that\b)",
        r"\1 that ",
    ),
    (
        rf"(\b(?:{UNIT}|m|s|in|units?|inches|feet|miles?|yards?"
        r"|\w{0,6}met(?:er|re)s?)) ?\^\{?-?[123]\}?",
        r"\1",
    ),
    (r"(?i)\b(option|choice) \(e\)", r"\1 e)"),  # not Euler's number in brackets
    (r"\b(sq|cu)\.", r"\1"),
    (
        rf"(?i)(?:{_NUMBER_START}(\d[\d,]{{0,20}}(?:\.\d{{1,9}})?)|(?<=[\d}}]))((?: {SCALE}){{1,2}})",
        _apply_scale,
    ),
    (
        rf"(?i)\b({_WORDS}|(?<=\bis )a)[- ]({'|'.join(_PARTS)})s?\b",
        lambda match: f"{int(_convert_to_digits(match[1])) or 1}/{_PARTS[match[2].lower()]}",
    ),
    (
        rf"(?i)(?<![\w./])({_COUNT}) and (a half|1/[2-9]|2/3|3/4)\b",
        lambda match: f"{_convert_to_digits(match[1])} {match[2].lower().replace('a half', '1/2')}",
    ),
    (
        rf"(?i)(?<![\w./])({_COUNT})[- ](?:chances? )?(in|out of|over)[- ](?:every )?({_COUNT})"
        r"(?!\w|[.,/]\d)",
        _rewrite_ratio,
    ),
    # Number words are values only where a value is due: "is six", but not "the two shelves".
    (
        r"(?im)(^ ?(?=[a-z -]{1,60}[.!]?$)|: |\b(?:is|are|be|equals|has|have|needs?|gets?|negative) )"
        rf"(?!one (?!{SCALE}|%)[a-z])({_WORDS})(?!-)",
        lambda match: match[1] + _convert_to_digits(match[2]),
    ),
    (rf"(?i)(?:\bnegative|({_VALUE_PREFIX})minus) (?=\.?\d|\\(?:frac|sqrt|pi))", r"\1-"),
    (rf"({_VALUE_PREFIX})(?:(-) |\+ ?)(?={_OPERAND_START})", r"\1\2"),
    (rf"(\\frac\{{[\d.,]+){_TERM_UNIT}(\}}\{{[\d.,]+)(?:{_TERM_UNIT})?\}}", r"\1\2}"),
    (r"(?<![-\d.])(\d[\d.]{0,9}(?: \w{1,9}){0,2}) below zero", r"-\1"),
    (
        rf"(?<=[\d}}]) ({'|'.join(_OPERATORS)}) (?=\\[bf]|\d[\d.,/]{{0,20}}(?![\d.,/]?\d)"
        rf"(?! (?!is |equals |or |{'|'.join(_OPERATORS)})[a-z]))",
        lambda match: f" {_OPERATORS[match[1]]} ",
    ),
    (
        r"(?im)(^|\b(?:so|therefore|thus|hence),?) ?(-?\d[\d.,/%]{0,20}) is (?:the|our|my) "
        r"((?:final |correct )?answer)\b(?! (?:to|for|if)\b)",
        r"\1 the \3 is \2",
    ),
    # Not a bound but the least number that will do, which is what was asked.
    (
        r"\b(needs?|requires?|must|can|should|ha(?:ve|s) to)((?: \w{1,12}){0,2}) at (?:least|most)\b",
        r"\1\2",
    ),
    (
        r"(?im)(^ ?|\banswer(?: is:?|:)(?: that)? |\b(?:so|therefore|thus|hence),? "
        r"|\bthere (?:are|(?:will|must) be) |\b(?:takes?|(?:minimum|maximum)\b[^.\n]{0,80} is) )"
        r"at (?:least|most) (?=\d[\d,]{0,20}(?![\d/%]|[.,]\d))"
        r"(?![^.\n]{1,30}\b(?:and|but) (?:at most|at least|no more|less|fewer)\b)",
        r"\1",
    ),
    (
        r"(?i),? ?\(?(?:rounded )?to \w{1,6} (?:decimal|significant|d\.?p\b|s\.?f\b)[ a-z]{0,8}\)?",
        "",
    ),
    (r"\b(?:P|Pr|Prob) ?(?:\((?:[^()]|\([^()]{0,80}\)){0,200}\)|\[[^\[\]]{0,200}\])", "P"),
    (r" {2,}", " "),
]


def normalize_numbers(text: str) -> str:
    """Return the normalized text, with each number in digits and with its sign and scale."""
    if text.isascii() and text.isdigit():
        return text
    for pattern, replacement in _RAW_TEXT_REWRITES:
        text = re.sub(pattern, replacement, text)
    for english, foreign in TRANSLATIONS.items():
        text = re.sub(foreign, f" {english} ", text, flags=re.I)
    text = normalize_notation(text.translate(_PUNCTUATION).translate(_CASELESS))
    for pattern, replacement in _NORMALIZED_TEXT_REWRITES:
        text = re.sub(pattern, replacement, text)
    return text
