"""Extraction of a number from prose: a statement such as "the answer is 18", or a conclusion."""

import re
from dataclasses import dataclass

from mathsim_utils.core.arithmetic import MAX_CHARACTERS, values_agree
from mathsim_utils.grading import preprocessing
from mathsim_utils.grading.candidate_selection import (
    INCIDENTAL,
    OBJECT,
    RELATIVE_PRONOUN,
    classify_role,
    select_asserted_chain,
)
from mathsim_utils.grading.code_blocks import PROGRAM_MARKER
from mathsim_utils.grading.languages import is_foreign, mask_ambiguous_numbers
from mathsim_utils.grading.marked_answers import (
    LEADING_LETTER,
    LETTER,
    PROSE_WINDOW,
    resolve_option_letter,
)
from mathsim_utils.grading.number_normalization import normalize_numbers
from mathsim_utils.grading.number_spans import (
    ABOUT,
    Answer,
    Chain,
    find_chains,
    resolve_chain,
)
from mathsim_utils.grading.question import has_noun, matches_requested_quantity
from mathsim_utils.grading.word_lists import build_word_pattern

# What may stand between "answer" and "is", as in "the answer, in lowest terms, is".
_PARENTHETICAL = (
    r" ?\([^()\n]{1,60}\)| ?\[[^\[\]\n]{1,60}\]| (?:to|for) [^.:\n]{1,60}?"
    r"|(?:(?:,| ?[-—]) ?[^,.:\n]{1,60}?)? ?[-—,](?= ?(?:is|would|will)\b)"
    r"| (?:in|as|here|now|then|therefore|thus|rounded|expressed|written|after|I|we|you)\b"
    r"[^,.:\n]{0,40}?(?= (?:is|would be|will be)\b)"
    r"|(?:(?<=final answer)|(?<=^answer)),? (?:in|as|rounded)\b[^,.:\n]{0,40}(?=:)"
)
_STATEMENT = re.compile(
    rf"\banswer(?:{_PARENTHETICAL})? ?"
    r"(?:(?P<label>[:=]|\n|is ?:(?= ?\n))|(?:is|would be|will be|should be|must be)\b ?:?)\s*"
    r"|(?:(?<=[\w=,])|(?<=[\w=,] ))(?<!\\n)#### ?(?=[-+\d.\\])"  # no heading starts in mid-sentence
    # Followed by a phrase and more lines, these two are a heading and the start of a solution.
    r"|(?<!#)#### ?(?=[-+\d.\\]\S*(?<![.):])(?-i:(?: [a-z%]+)?\.? ?$| (?![A-Z][a-z]).*\s*\Z))"
    r"|(?:^|(?<=\. )) ?(?-i:A): ?(?=[-\d.\\](?:[^\n]{0,40}\s*\Z|\S* ?$(?!\n ?B:)))",
    re.I | re.M,
)
_SOFT_LINE_BREAK = re.compile(r"(?<=[=:])\n|(?<=\bis)\n|\n(?=[=≈]|\.(?!\d))")
_SENTENCE_END = re.compile(
    r"(?<!i\.e)(?<!approx)(?<!\.\.)[.?](?=\s|$)|!(?=\s+[A-Z]|\s*$)|\n|"
    + preprocessing.CONFIDENCE_MARKER
)
_DIRECT = re.compile(rf"(?:either|{ABOUT}|[a-zA-Z] ?=|[ ≈(,])*")
NON_ANSWER = re.compile(
    r"\b(?:cannot|can't|unable|don't know|do not know|unknown|undefined|no solution|none of"
    r"|not (?:enough|possible|defined)|does not exist)\b"
    r"|(?:\bis|answer:) (?:[零二两三四五六七八九十]|一[十百千万.])",  # a numeral that has no value here
    re.I,
)
# Within the concluding sentence itself, most of those words describe the problem's story.
_REFUSAL = re.compile(
    r"\b(?:(?:cannot|can't|(?:un|not )able to|(?:im|not )possible to|no way to)(?: be| \w+ly){0,2} "
    r"(?:determin|find|found|work(?:ed)? (?:it )?out|solv|answer|calculat|comput|tell|say|know"
    r"|provid|conclud|figur|deduc)|I (?:cannot|can't|am unable)|(?:I|we) do(?:n't| not) know"
    r"|(?:is|are|remains?)(?: still)? (?:unknown|undefined)|(?<!with )no solution|insufficient"
    r"|no way of|(?:missing|more|further|additional) information"
    r"|none of (?:these|the (?:\w+ )?(?:above|options|choices|answers))"
    r"|(?<!of )not (?:enough|possible|defined|known|given|specified|stated|provided)"
    r"|does not exist)",
    re.I,
)
CONDITIONAL = re.compile(r"\b(?:if|unless|otherwise|had|without|wrong|incorrect)\b", re.I)
_NEGATIVE = re.compile(r"\b(?:cannot|can't|unable|unknown|missing|lack\w*|fail\w*|error)\b", re.I)
_DESCRIBES_ANSWER = re.compile(r"[- ](?:digits?|decimals?|significant|times|more|less)\b")
_CONCLUSION = re.compile(
    r"^\W*(?:so|therefore|thus|hence|finally|in conclusion|in total|altogether)\b"
    r"|(?:probability|chance|result|total)\b.{0,200}(?:\bis\b|[=≈:])"
    r"|\bP ?[=≈]|^output ?:",
    re.I,
)
CONTINUATION = re.compile(rf"\b{build_word_pattern('goes_on')}\b", re.I)
_INCOMPLETE_ENDING = re.compile(
    r"\b(?:the|an?|of|to|and|or|by|for|with|in|is|are|so|we|plus|minus)$"
)


@dataclass(frozen=True)
class Statement:
    """The answer that a statement such as "the answer is 18" gives."""

    answer: Answer
    after: str = ""  # the text that follows it
    is_unconditional: bool = False  # the value follows "the answer is" at once, under no condition


def _normalize_prose(reply: str) -> str:
    """Normalize the last `PROSE_WINDOW` characters, without bullets and emphasis."""
    bullet = r"(?m)^[ \t]*[-*•] (?!\S{1,40}\s{1,9}(?:\$\$|\\\]))"  # in a display it is a sign
    text = normalize_numbers(mask_ambiguous_numbers(re.sub(bullet, "", reply[-PROSE_WINDOW:])))
    text = re.sub(r"(?m)^ ?- (?=\d|\\frac)", "-", text)
    text = re.sub(r"(?<![\d)}] )(?<![\d)}])\*([^*\n]{1,40})\*", r"\1", text)
    text = re.sub(r"(?<=\d)(?=[mgL]\b(?! ?[-+]))", " ", text)  # in prose, 30m is a length
    return re.sub(r"\s*\n\s*", "\n", text)


def _find_bold_values(reply: str) -> list[str]:
    """Return the texts of the values that the reply's last line sets in bold."""
    last_line = reply[-MAX_CHARACTERS:].strip().rpartition("\n")[2]
    phrases = [
        normalize_numbers(phrase) for phrase in re.findall(r"\*\*([^*]{1,40})\*\*", last_line)[-3:]
    ]
    return [
        chains[0][-1].text
        for phrase in phrases
        if len(chains := find_chains(phrase)) == 1 and not phrase[: chains[0][0].start].strip()
    ]


def _filter_by_requested_quantity(
    sentence: str, chains: list[Chain], chain: Chain, reply: str, problem: str
) -> list[Chain]:
    """Return the candidate answers, where `chain` counts something else than is requested.

    "She buys 4 pens for $12" answers "how many pens?" as well as "how much does she spend?".
    """

    def get_suffix(value: Chain) -> str:
        is_money = re.search(rf"[$£€]{re.escape(value[-1].text)}(?![\d$])", reply[-MAX_CHARACTERS:])
        return " dollars" if is_money else sentence[value[-1].end :]

    suffix = get_suffix(chain)
    if (
        not has_noun(suffix)
        or matches_requested_quantity(problem, suffix)
        or chain[-1].text in _find_bold_values(reply)
    ):
        return [chain]
    problem_numbers = re.findall(r"\d(?:[\d.,/]*\d)?", problem)
    new_chains = [
        c
        for c in chains
        if c[-1].text not in problem_numbers and classify_role(sentence, c) > INCIDENTAL
    ]
    if requested_chains := [
        value for value in new_chains if matches_requested_quantity(problem, get_suffix(value))
    ]:
        return requested_chains
    if classify_role(sentence, chain) != OBJECT or not new_chains:
        return [chain]
    money_chains = [value for value in new_chains if get_suffix(value) == " dollars"]
    prices = [value for value in money_chains if sentence.endswith("for ", 0, value[0].start)]
    return (
        new_chains
        if chain[-1].text in problem_numbers
        else [chain, *(c for c in prices if c is not chain)]
    )


def _parse_sentence(
    sentence: str, chains: list[Chain], chain: Chain, reply: str, problem: str
) -> Answer:
    """Return a sentence's answer. A foreign sentence with several values has none."""
    if len(chains) > 1 and not is_foreign(sentence):
        chains = _filter_by_requested_quantity(sentence, chains, chain, reply, problem)
    if len(chains) != 1:
        return Answer(sentence.strip()[:200], None)
    return resolve_chain(sentence, chains[0])


def _is_direct(sentence: str, first: Chain) -> bool:
    """Return whether the sentence opens with its value, and not with words or a calculation."""
    rest = sentence[first[-1].end :]
    if not _DIRECT.fullmatch(sentence, 0, first[0].start):
        return False
    equation = r"(?:(?!\b(?:where|when|if|for|with)\b)[^<>])*(?:[=≈]|\bwhich is \d|\bequals \d)"
    if first[-1].number is None and re.match(equation, rest):
        return False
    rest = re.sub(r"\([^()=]*\)", "", rest)  # labels, as in "13 (pupils) - 8 (girls) = 5"
    return not re.match(r"[ a-zA-Z/]{0,30}[-+*/][^,(=]*=| [a-z]+ \d+ ?=", rest)


def find_last_statement(reply: str, problem: str, is_cut_off: bool) -> Statement | None:
    """Return the last answer statement that gives a value or declines to give one."""
    text = _normalize_prose(reply)
    for statement in reversed(list(_STATEMENT.finditer(text))[-8:]):
        rest = _SOFT_LINE_BREAK.sub(" ", text[statement.end() :])
        # The sentence may lead to a value that has a line of its own.
        rest = re.sub(r"(?m)(?<=[a-z])\n(?=[-\d\\]\S* ?$)", " ", rest)
        rest = LEADING_LETTER.sub("", rest) if re.match(r"[^\n\d]{1,14}\d", rest) else rest
        sentence = _SENTENCE_END.split(rest[: MAX_CHARACTERS // 4], maxsplit=1)[0]
        after = rest[len(sentence) :]
        if letter := LETTER.fullmatch(sentence):
            return Statement(resolve_option_letter(letter[1], reply), after)
        if not (chains := find_chains(sentence)):
            if NON_ANSWER.search(sentence):
                return Statement(Answer(sentence.strip(), None), after)
            continue
        is_direct = _is_direct(sentence, chains[0])
        chain = (
            chains[0]
            if is_direct
            else select_asserted_chain(sentence, chains, _find_bold_values(reply))
        )
        # A bare "Answer:" may open the whole solution and not its result.
        prefix = text[: statement.start()].lower()
        if statement["label"] and not prefix.endswith("final "):
            has_more_work = re.search(r"=|\b(?:So|Therefore|Thus|Hence)\b", after)
            opens_solution = (
                (has_more_work and "=" in sentence)
                if is_direct
                else (has_more_work or not prefix.strip())
            )
            if is_cut_off and ("=" in sentence or not is_direct):
                continue
            if opens_solution and (
                conclusion := extract_conclusion(after, problem, is_complete=True)
            ):
                return Statement(conclusion)
        if is_cut_off and (len(rest[chain[-1].end :].strip()) < 2 or not after):
            continue  # the number itself may be incomplete
        full_sentence = _SENTENCE_END.split(prefix[-200:])[-1] + statement[0] + sentence
        is_unconditional = (
            (is_direct or (sentence.startswith("that ") and len(chains) == 1))
            and not CONDITIONAL.search(full_sentence)
            and not _DESCRIBES_ANSWER.match(sentence, chain[-1].end)
        )
        if is_direct:
            return Statement(resolve_chain(sentence, chain), after, is_unconditional)
        return Statement(
            _parse_sentence(sentence, chains, chain, reply, problem), after, is_unconditional
        )
    return None


def _is_refusal(sentence: str, chain: Chain) -> bool:
    """Return True for "the total is unknown", but not "the chance that it is unknown is 0.2"."""
    if classify_role(sentence, chain) == INCIDENTAL and _NEGATIVE.search(sentence):
        return True
    for refusal in _REFUSAL.finditer(sentence):
        before = sentence[: refusal.start()]
        is_reason = re.search(r"(?i)\b(?:because|since)\b[^,;]*$", before)
        if is_reason and refusal[0] == "not enough" and chain[0].start > refusal.end():
            continue
        if not re.search(rf"(?:{RELATIVE_PRONOUN})[^,;]*$", before):
            return True
    return False


def _prefer_solved_variable(
    previous_sentences: list[str], sentence: str, chains: list[Chain], chain: Chain
) -> Chain:
    """Prefer the unknown that was just solved for to a value that the working took as given.

    After "t = 3", "they are 60 miles apart after 3 hours" asserts 3 if the 60 was given.
    """
    if (
        len(chains) < 2
        or not previous_sentences
        or not re.search(r"(?<![\w)])[a-zA-Z] ?[=≈]", previous_sentences[-1])
    ):
        return chain
    solved_chains = find_chains(previous_sentences[-1])
    value_pattern = re.escape(chain[-1].text)
    first_use = re.search(
        rf"(= ?)?(?<![\d./]){value_pattern}(?!\.?\d)", "\n".join(previous_sentences[:-1])
    )
    if not solved_chains or not first_use or first_use[1] or len(chain) > 1:
        return chain
    equal_chains = [
        other for other in chains if values_agree(other[-1].number, solved_chains[-1][-1].number)
    ]
    return equal_chains[0] if equal_chains and chain not in equal_chains else chain


def extract_conclusion(reply: str, problem: str, is_complete: bool) -> Answer | None:
    """Return the value of the last sentence that has one, if the reply is finished there.

    `is_complete` is set where the finish reason shows that the reply was not cut off.
    """
    text = _normalize_prose(reply[-2 * MAX_CHARACTERS :])
    confidence = r"(?im)^\W*confidence\b.*$|[^.\n]{0,200}\bconfidence level\b[^.\n\d]*\."
    text = re.sub(rf"{confidence}|{preprocessing.CONFIDENCE_MARKER}.*", ".", text)
    text = _SOFT_LINE_BREAK.sub(" ", text[-MAX_CHARACTERS:].strip())
    sentences = [sentence.strip() for sentence in _SENTENCE_END.split(text) if sentence.strip()]
    is_punctuated = text.endswith((".", "!"))
    for offset, sentence in enumerate(reversed(sentences[-4:])):
        if not (chains := find_chains(sentence)):
            if not (is_punctuated or is_complete or text.endswith("?")):
                return None
            continue
        chain = select_asserted_chain(sentence, chains, _find_bold_values(reply))
        chain = _prefer_solved_variable(sentences[: -offset - 1], sentence, chains, chain)
        later_text = " ".join(sentences[len(sentences) - offset :])
        is_conclusion = bool(_CONCLUSION.search(sentence))
        tail = sentence[chains[-1][-1].end :].strip(" )")
        if f"{sentence}?" in text or _is_refusal(sentence, chain) or NON_ANSWER.search(later_text):
            is_finished = False
        elif re.search(r"(?i)\b(?:so|therefore|thus|hence),? the answer is\b", later_text):
            is_finished = False  # the reply's answer is something other than a number
        elif offset:  # only a sign-off may follow a conclusion
            is_finished = not CONTINUATION.search(later_text) and (
                is_conclusion or PROGRAM_MARKER not in later_text
            )
        elif tail:
            is_finished = is_punctuated or (
                (is_complete or is_conclusion) and not _INCOMPLETE_ENDING.search(tail)
            )
        else:
            is_finished = is_punctuated or is_complete or is_conclusion or chain[0].start == 0
        return _parse_sentence(sentence, chains, chain, reply, problem) if is_finished else None
    return None
