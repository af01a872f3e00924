"""Selection of the value that a sentence asserts, among those that it mentions."""

import re
from collections.abc import Collection
from itertools import pairwise

from mathsim_utils.grading.number_spans import ABOUT, Chain
from mathsim_utils.grading.word_lists import build_word_pattern

# The roles that a value can have in a sentence, in increasing order of priority.
INCIDENTAL, CIRCUMSTANCE, OBJECT, RESULT = range(4)
_PREPOSITION = build_word_pattern("prepositions")
_INCIDENTAL_BEFORE = re.compile(
    r"(?:\b(?:the|these|those|all|each|every|his|(?<!take )(?<!takes )(?<!took )(?<!cost )(?<!costs )her"
    r"|their|its|first|last|next|other|remaining|not"
    r"|instead of|rather than|out of|day|week|month|year|step|page|round|level|grade|part|option"
    r"|case|line|figure|equation|chapter)|#) $|\([^()]*$"
    r"|\b(?:if|when|since|because|given|although|though|while|assuming|whereas|who|where)\b[^,;:]*$"
    r"|\d [a-z]+ (?:that|which) [^,;:]*$"
    rf"|^\W*(?:(?:so|therefore|thus|hence),? )?{_PREPOSITION} (?:[a-z]+ ){{0,2}}$(?<!\bis )(?<!\bare )",
    re.I,
)
_INCIDENTAL_AFTER = re.compile(r"-[a-z]{2}|(?:st|nd|rd|th)\b")
_RESULT_BEFORE = re.compile(
    r"(?:[=≈:]|\b(?:is|are|was|were|be|equals?|gives|leaves|makes|total of|left with|profit of"
    r"|leaving (?:him|her|them|us) with|resulting in"
    rf"|probability(?: of)?|(?:comes?|amounts?|equal|simplifies|up) to|out to))(?: {ABOUT})* ?$",
    re.I,
)
_RESULT_AFTER = re.compile(r"(?: [a-z]+){0,2} (?:in (?:total|all)\b(?! \d)|altogether|left|remain)")
_OBJECT_BEFORE = re.compile(
    r"\b(?:(?:has|have|had|needs?) to [a-z]+|(?:needs?|requires?|get|score) an? [a-z]+ of)"
    rf"(?: {ABOUT})* $"
)
_CIRCUMSTANCE_BEFORE = re.compile(
    rf"\b(?:{_PREPOSITION}|(?!total|leav|giv|mak|get|yield)[a-z]{{2,}}ing|to [a-z]+|or"
    r"|(?<!is )at (?:least|most)"
    rf"|(?:after|before|by) [a-z]+ing(?: [a-z]+)?)(?: {ABOUT})* $",
    re.I,
)
_PROBABILITY_IS = re.compile(
    rf"(?:probability|chance)(?:(?!since|because|while|\().)* is(?: {ABOUT})* $", re.I
)
_COMPARES = re.compile(r"(?: [a-z]+)? (?:more|less|fewer|times|each|per|apiece|for|from)\b")
_NEW_CLAUSE = re.compile(
    r"\b(?:so(?! that| as)|therefore|thus|hence|then|but|which means)\b"
    r"|, (?:meaning|leaving|giving|making)|;",
    re.I,
)


# The "that" of "this means that" opens the main statement, and not a relative clause.
RELATIVE_PRONOUN = (
    r"\b(?:(?<!\bis )(?<!means )(?<!find )(?<!found )(?<!see )(?<!get )(?<!have )(?<!conclude )"
    r"(?<!know )(?<!shows )(?<!say )(?<!follows )(?<!of )(?<!than )(?<!from )"
    r"(?<!, )that|(?<!, )which|who|whose|where|when)\b"
)
_SUBORDINATE = re.compile(
    rf"{RELATIVE_PRONOUN}|\b(?:until|till|before|unless|provided|as long as|once|whenever|if|given)\b"
    r"|\b(?:by the time|as soon as|on condition)\b"
    r"|\bfor (?:[\w'’-]+ ){1,7}to [a-z]"
    r"|(?<!need )(?<!needs )(?<!has )(?<!have )(?<!had )(?<!going )(?<!able )"
    r"\bto (?:be|have|make|get|reach|obtain|ensure|guarantee|become|earn|break|end up)\b"
    r"(?! [a-z] ?=)",
    re.I,
)
_PURPOSE = re.compile(r"\bto (?!(?:the|an?|his|her|their|each|him|them|find)\b)[a-z]")
_SUBORDINATE_ENDS = re.compile(
    r":|, (?!(?:and|or) \d|\d)| and (?:it|s?he|they|has|have|there|the total)\b"
)
_OPEN_SUBJECT = re.compile(
    r"\W*(?:the|his|her|their) (?:\w+ ){0,2}"
    r"(?:probability|chance|odds|number|time|cost|amount|total|distance|price|value)\b"
    r"(?!.*(?:\b(?:is|are|was|be|equals|comes|becomes)\b|[=≈:]))",
    re.I,
)
_TIME = re.compile(r" (?:more )?(?:year|month)s?\b")
_AGE_RATIO = re.compile(r" times (?:as old|older|(?:\S+ ){1,3}age)\b")


def _is_calculated(text: str, chain: Chain) -> bool:
    """Return whether the chain has an equals sign, so that it is the result of a calculation."""
    return "=" in text[chain[0].start : chain[-1].end]


def _find_trailing_clause_chains(text: str, chains: list[Chain], roles: list[int]) -> list[Chain]:
    """Return the values of conditions after the main value, as in "4 hours to be 180 km apart"."""
    trailing = []
    prominent = [chain for chain, role in zip(chains, roles, strict=True) if role >= OBJECT]
    starts = [match.end() for match in _NEW_CLAUSE.finditer(text)]
    for start, end in pairwise([0, *starts, len(text)]):
        main = next((chain for chain in prominent if start <= chain[0].start < end), None)
        if not main:
            continue
        subject = text[start : main[0].start]
        clause = _SUBORDINATE.search(text, main[-1].end, end)
        if re.search(r"\b(?:takes?|took|needs?)\b", subject):
            purpose = _PURPOSE.search(text, main[-1].end, clause.start() if clause else end)
            clause = purpose or clause
        # In "the chance that 2 are red when 3 are drawn is 0.4", the main verb is still to come.
        if not clause or _OPEN_SUBJECT.match(subject) or re.search(RELATIVE_PRONOUN, subject):
            continue
        closing = _SUBORDINATE_ENDS.search(text, clause.end(), end)
        clause_end = closing.start() if closing else end
        clause_chains = [chain for chain in chains if clause.start() < chain[0].start < clause_end]
        # A value that is calculated on the spot is a result, wherever it stands.
        trailing += [chain for chain in clause_chains if not _is_calculated(text, chain)]
    return trailing


def classify_role(text: str, chain: Chain) -> int:
    """Return the grammatical role of a value, from `INCIDENTAL` to `RESULT`."""
    before, end = text[max(0, chain[0].start - 200) : chain[0].start], chain[-1].end
    before = _NEW_CLAUSE.split(before)[-1] if "(" not in before else before
    is_bracketed = re.fullmatch(r"\([^()]*\)", text[chain[0].start : end])
    is_list_number = not before.strip() and text.startswith(")", end)
    number = chain[-1].number
    # The subject of "the probability ... is" is often long, with clauses and numbers of its own.
    if number and 0 < number.value < 1 and _PROBABILITY_IS.search(before):
        return RESULT
    if chain[0].number is None and re.match(r"\)+ ?[=≈]", text[chain[0].end : end]):
        return RESULT  # the value of a function, as in "f(2) = 9"
    if _INCIDENTAL_BEFORE.search(before) or _INCIDENTAL_AFTER.match(text, end):
        return INCIDENTAL
    if is_bracketed or is_list_number:
        return INCIDENTAL
    if re.search(r"\d[ a-z]*(?:, |,? which is )$", before) and _COMPARES.match(text, end):
        return CIRCUMSTANCE
    if _RESULT_BEFORE.search(before) or _is_calculated(text, chain):
        return RESULT
    if _OBJECT_BEFORE.search(before):
        return OBJECT
    if _CIRCUMSTANCE_BEFORE.search(before):
        return CIRCUMSTANCE
    return RESULT if _RESULT_AFTER.match(text, end) else OBJECT


def select_asserted_chain(text: str, chains: list[Chain], bold: Collection[str] = ()) -> Chain:
    """Return the chain that a sentence asserts: the 18 of "she earns 18 dollars in 2 days"."""
    bold_chains = [chain for chain in chains if chain[-1].text in bold]
    if len(bold_chains) == 1:
        return bold_chains[0]
    chains = chains[-30:]
    roles = [classify_role(text, chain) for chain in chains]
    for index in range(1, len(chains)):
        # In "a mix of 2 kg of nuts and 3 kg of oats", the 3 has the role of the 2.
        link = text[chains[index - 1][-1].end : chains[index][0].start]
        is_conjunct = re.fullmatch(r"(?: [a-z]+){1,3} and ", link) and roles[index] == OBJECT
        if is_conjunct and roles[index - 1] == CIRCUMSTANCE:
            roles[index] = CIRCUMSTANCE
    trailing = _find_trailing_clause_chains(text, chains, roles)
    # "In 8 years she will be 3 times as old" answers "when?".
    if any(_TIME.match(text, chain[-1].end) for chain in chains):
        trailing += [chain for chain in chains if _AGE_RATIO.match(text, chain[-1].end)]
    clause_starts = [match.start() for match in _NEW_CLAUSE.finditer(text)]

    def get_priority(index: int) -> tuple[int, ...]:
        start, role = chains[index][0].start, roles[index]
        if chains[index] in trailing:
            return (-1,)
        if role == INCIDENTAL:
            return (0, role, start)
        if role == CIRCUMSTANCE:
            return (0, role, -start)
        return (1, sum(clause < start for clause in clause_starts), role, start)

    return chains[max(range(len(chains)), key=get_priority)]
