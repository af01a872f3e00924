"""The cards in which the explorer shows a problem or a reply."""

from typing import Any

from mathsim_utils.core.problems import Problem
from mathsim_utils.data.statistics import format_archetype
from mathsim_utils.report.formulas import delimit_answer

Card = tuple[str, ...]  # a heading and its passages, as `show_cards` takes them
Row = dict[str, Any]  # a row of a stored table, without its null cells


def build_problem_card(heading: str, problem: Problem, placeholder: str = "") -> Card:
    """Build a card of the problem's text, or else of `placeholder`, and its archetype."""
    archetype = f"\n\nArchetype: {format_archetype(problem)}" if problem.is_labelled else ""
    return heading, problem.text or placeholder, archetype


def build_reply_card(heading: str, reply: Row, has_log_verdict: bool) -> Card:
    """Build a card of the outcome, the gold and extracted answers, and the reply's text."""
    if "sample" in reply:
        heading += f", sample {reply['sample']}"
    passages = []
    if gold := str(reply.get("gold", "")):
        passages.append(f"Gold: {delimit_answer(gold)}. ")
    extracted = delimit_answer(str(reply.get("extracted", "nothing")))
    if "response" not in reply:
        passages.append("The run stores the grade, but not the reply.")
    elif not has_log_verdict:
        passages += [f"Read from the reply: {extracted}.\n\n", reply["response"]]
    elif reply["response"]:
        reading = f" Our grader reads {extracted}." if "extracted" in reply else ""
        passages += [f"The verdict is the log's.{reading}\n\n", reply["response"]]
    else:
        passages.append("The verdict is the log's, which has no text for this reply.")
    if "reasoning" in reply:
        passages += ["\n\nReasoning before the reply, not graded:\n", reply["reasoning"]]
    return f"{heading}: {reply['outcome']}", *passages
