"""The numeric value of a box or an answer tag.

The content is parsed whole: whatever surrounds its one value must be a label, a unit or a gloss.
"""

import re
from dataclasses import replace
from itertools import pairwise

from mathsim_utils.core.arithmetic import MAX_CHARACTERS, find_numbers, is_pair, values_agree
from mathsim_utils.core.boxed_parser import Box
from mathsim_utils.grading.candidate_selection import INCIDENTAL, classify_role
from mathsim_utils.grading.number_normalization import SCALE, normalize_numbers
from mathsim_utils.grading.number_spans import Answer, Chain, find_chains, resolve_chain
from mathsim_utils.grading.question import has_noun, matches_requested_quantity

# A final answer stands near the end. Reading no further back bounds the time a reply can take.
PROSE_WINDOW = 10_000

# Between two boxes, the signs that the later one corrects the earlier, or is derived from it.
BOX_CORRECTION = re.compile(
    r"(?i)\b(?:but|however|wait|actually|instead|correct|mistake|final|answer)"
)
BOX_DERIVATION = re.compile(
    r"(?i)\b(?:so|therefore|thus|hence|then|total|gives?|get|comes)\b|[\d})][ $]*="
)
_AFTER_BOX = re.compile(
    rf"\}}(?:[ $*~]|\\[,;! )]|\\text ?\{{){{0,8}}(\\?%|％|per ?cent\b|{SCALE})", re.I
)
_MINUS_BOX = re.compile(r"(?:[=:$(]|\bis) ?[-−] ?(?:\\\$)?\\boxed ?\{$")
LETTER = re.compile(r"\W*(?:(?i:option|choice) )?\(?([A-J]|[a-e])\)?\W*")
LEADING_LETTER = re.compile(r"^ ?(?:(?i:option|choice) )?(?:\( ?[A-Ea-e] ?\)|[A-Ea-e] ?[).:,]) ")
_NO_VALUE = re.compile(
    r"\b(?:not|than|least|most|is (?:wrong|incorrect))\b|\\infty|∞"
    r"|^[^=]*(?<![a-zA-Z])[a-df-z](?:\^\d)? ?[-+] ?\d+ ?="  # an equation still to be solved
)
# The words before the value in "the chance that it is not red is 5/8".
_DESCRIPTION = re.compile(
    r"^(?=[^=≈]*[a-zA-Z]{3} [a-zA-Z]{2})(?![^=≈]*\d,? (?:or|and|but) (?!more|fewer|less))"
    r"(?![^=≈]*(?:\bwhich|\bthat) is [-\d\\.])(?!-?[\d.])[^=≈]*(?:\bis |[=≈:] ?)(?=[-\d\\.])"
)
# What may surround the value: words and punctuation, with - / * only before a word, as in a unit.
# A lone lower-case letter is a variable, unless it is a unit or an article.
_WORDS_ONLY = re.compile(
    r"(?:(?!(?<![\w'’.])[b-fi-kn-rt-z](?![\w'’.])|[α-ωΓΔΘΛΠΣΦΨ])[^-\x00-@\[-`{-~∀-⋿]"
    r"|(?<=[\w'’.])[a-z]|\\(?:Omega|mu)\b|[-/*] ?(?=[^\W\d])|(?<=[^\W\d])[\d!]|[ .,:;'\"?#()≈])*"
)
# An integer times brackets. In a box, only a decimal or a percentage is read as a gloss.
_SPACED_PRODUCT = re.compile(r"(?<![\d.])(\d+!?) (?=\((?:[^.%a-zA-Z]|\\[a-z]+|e\^)*$)")
_TRAILING_GLOSS = re.compile(r" \((?!or\b)[^()]*(?<![\\a-z])[a-z]{3}[^()]*\)$")
_CHOICES = re.compile(r"\b(?:option|choice)s?\b|\b[a-d] ?\) ", re.I)


def _drop_variable_name(left_side: re.Match[str]) -> str:
    """Drop the name on the left of an equation, as in `p_2 =`, but keep a value there."""
    name = re.sub(r"\\(?:frac|binom|sqrt|pi)|\de|e\^|\bor\b", "", left_side[0])
    return "" if re.search("[a-zA-Z]", name) else left_side[0]


def resolve_option_letter(letter: str, reply: str) -> Answer:
    """Return the value that the reply itself lists beside a multiple-choice letter, if any."""
    label = rf"(?:(?<![\w(])\({letter}\)|(?<![^\s,]){letter} ?\)|^{letter}[.:]) ?([^\n]{{1,40}})"
    answers = set()
    for line in re.findall(label, normalize_numbers(reply[-PROSE_WINDOW:]), re.M)[-5:]:
        text = re.split(r"[,;]? \(?[A-Ja-j] ?\)", line)[0]
        if (chains := find_chains(text)) and chains[0][0].start == 0:
            answers.add(resolve_chain(text, chains[0]))
    return answers.pop() if len(answers) == 1 else Answer(letter, None)


def _is_complete_parse(text: str, chain: Chain) -> bool:
    """Return whether `chain` is one value, and the rest of `text` is a label, a unit or a gloss."""
    if any(text[left.end : right.start].strip() == "," for left, right in pairwise(chain)):
        return False
    prefix, suffix = text[: chain[0].start], text[chain[-1].end :]
    if len(chain) > 1 and chain[0].number is None:
        prefix = ""  # the reply evaluates what the parser cannot, as in "2 \ln 3 ≈ 2.197"
    # Numbers in the suffix are conversions that hold, or they would be chains of their own.
    for start, end, _ in reversed(list(find_numbers(suffix))):
        suffix = suffix[:start].rstrip(" =") + suffix[end:]
    return all(_WORDS_ONLY.fullmatch(part) for part in (prefix, suffix))


def parse_marked_answer(content: str, reply: str) -> Answer:
    """Parse the content of a box or a tag. `reply` supplies the values of option letters."""
    display_text = " ".join(content.split())[:200]
    if len(content) > MAX_CHARACTERS // 2:
        return Answer(display_text, None)
    text = normalize_numbers(" ".join(content.split())).strip()
    is_euler = re.fullmatch(r"\s*-?\s*e\s*", content) and not _CHOICES.search(reply)
    if (letter := LETTER.fullmatch(text)) and not is_euler:
        return replace(resolve_option_letter(letter[1], reply), text=display_text)
    text = re.sub(r"(?<=[\d}%]) \(not [a-z ]+\)$", "", _DESCRIPTION.sub("", text))
    if _NO_VALUE.search(text) or is_pair(text):
        return Answer(display_text, None)
    text = LEADING_LETTER.sub("", text)
    text = re.sub(r"^[^=≈<>]*[a-zA-Z][^=≈<>]*(?<!!)[=≈] ?", _drop_variable_name, text)
    # `find_numbers` takes e for Euler's number at the start of a term only if it has an exponent.
    text = re.sub(r"(?<![a-zA-Z\\])e(?![\w^]| \^)(?!(?<=\de)[-+]\d)", "e^1", text)
    text = _SPACED_PRODUCT.sub(r"\1", re.sub("^- ", "-", text))
    chains = find_chains(text)
    if len(chains) == 2 and (gloss := _TRAILING_GLOSS.search(text)):
        chains = [chain for chain in chains if classify_role(text, chain) > INCIDENTAL]
        text = text[: gloss.start()]
    if len(chains) != 1 or not _is_complete_parse(text, chains[0]):
        return Answer(display_text, None)
    return replace(resolve_chain(text, chains[0]), text=display_text)


def _parse_box_in_context(box: Box, reply: str) -> Answer:
    """Parse a box together with any sign, percent sign or scale word that stands outside it."""
    content = box.content
    if _MINUS_BOX.search(reply[max(0, box.start - 20) : box.start]):
        content = f"-{content}"
    answer = parse_marked_answer(content, reply)
    if "%" not in content and (suffix := _AFTER_BOX.match(reply, box.end)):
        scaled = parse_marked_answer(f"{content} {suffix[1]}", reply)
        return replace(scaled, face_value=scaled.face_value or answer.number)
    return answer


def parse_last_box(reply: str, boxes: list[Box], problem: str) -> Answer:
    """Parse the last box. Of adjacent boxes that differ, only `problem` can select one."""

    def get_suffix(box: Box) -> str:
        return normalize_numbers(reply[box.end : box.end + 40])

    def is_requested(box: Box) -> bool:
        return matches_requested_quantity(problem, get_suffix(box))

    candidates = {boxes[-1]: _parse_box_in_context(boxes[-1], reply)}
    for box, later in zip(boxes[-2:-6:-1], boxes[::-1], strict=False):
        answer, between = _parse_box_in_context(box, reply), reply[box.end : later.start]
        is_alternative = len(between) < 60 and re.search(r"(?:\b|quad)(?:or|and)\b", between)
        is_off_topic = is_requested(box) and has_noun(get_suffix(later)) and not is_requested(later)
        is_step = BOX_DERIVATION.search(between) and not is_off_topic
        if is_step or BOX_CORRECTION.search(between) or not (answer.number or is_alternative):
            break
        candidates[box] = answer
    answers = list(candidates.values())
    if all(values_agree(answers[0].number, answer.number) for answer in answers[1:]):
        return min(answers, key=lambda answer: (answer.number and answer.number.step) or 0)
    if len(requested_boxes := list(filter(is_requested, candidates))) == 1:
        return candidates[requested_boxes[0]]
    return Answer(" or ".join(answer.text for answer in reversed(answers)), None)
