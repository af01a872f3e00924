"""`mathsim grade`: grade the replies in a table."""

import json
import logging
from argparse import Namespace
from pathlib import Path

from mathsim_utils.core.errors import MathsimError, format_truncated_list
from mathsim_utils.data.outputs.replies import read_single_reply
from mathsim_utils.data.tables.answers import read_gold_answers
from mathsim_utils.data.tables.read_table import read_table
from mathsim_utils.grading.grader import GradingInput, grade_batch, is_gradable

logger = logging.getLogger(__name__)

PROBLEM_COLUMNS = ("text", "problem", "question")


def main(options: Namespace) -> None:
    """Print each row of `options.file` as JSON, with `extracted`, `is_correct` and `outcome`."""
    table = read_table(Path(options.file), ["response", "gold"])
    problems = [row.get_first_text(*PROBLEM_COLUMNS) for row in table.rows]
    golds = read_gold_answers(table, "gold", problems, strict=False)
    inputs, ungraded_rows = {}, []
    for index, (row, gold, problem) in enumerate(zip(table.rows, golds, problems, strict=True)):
        reply = read_single_reply(row)
        if is_gradable(gold):
            inputs[index] = GradingInput(reply.text, gold, reply.finish, problem)
        else:
            ungraded_rows.append(f"{row.position} ({row.get_text('gold')[:30]!r})")
    if ungraded_rows:
        examples = format_truncated_list(ungraded_rows, 5)
        if not inputs:
            raise MathsimError(f"{options.file}: the gold answer cannot be parsed in {examples}")
        logger.info(
            f"{len(ungraded_rows)} of {len(golds)} rows are not graded: their gold answer cannot "
            f"be parsed: {examples}"
        )
    grades = dict(zip(inputs, grade_batch(list(inputs.values())), strict=True))
    for index, row in enumerate(table.rows):
        verdict = grades.get(index)
        cells = {
            "extracted": verdict and verdict.extracted,
            "is_correct": verdict and verdict.is_correct,
            "outcome": verdict.outcome if verdict else "no numeric gold",
        }
        print(json.dumps(row.cells | cells, default=str))
