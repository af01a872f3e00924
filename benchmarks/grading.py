"""Compare the grader with Math-Verify, in agreement with labels and in CPU time.

python benchmarks/grading.py [DIRECTORY] [--disagreements] [--no-stress]
python benchmarks/grading.py DIRECTORY --math [--disagreements]
python benchmarks/grading.py DIRECTORY --zeroeval
python benchmarks/grading.py --published [--disagreements]
"""

import argparse
import gzip
import json
import logging
import os
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mathsim_utils import grade, load_dataset
from mathsim_utils.grading.grader import GradingInput, grade_batch, is_gradable
from mathsim_utils.runs.selection import PUBLISHED, select_runs
from mathsim_utils.symbolic.latex_client import stop_worker

Row = dict[str, Any]
ROOT = Path(__file__).resolve().parent.parent

FRAGMENTS = (
    *("(", "{", "9", "9^", "1+", "1+(", "1/", "2999!*", "1,", "-", " ", "\n", "1 ", "1.", "*"),
    *(r"\boxed{", r"\boxed{}", r"\frac{", r"\frac", r"\text{", r"\sqrt", r"\binom{999999}{2999}"),
    *("1 or ", "answer is ", "answer is ((((((((((1+", "answer to ", "P(", "probability "),
    *("<think>", "1 a a ", "2999!/2999! ", "C(999999,2999) and ", "1e999*1e-999*"),
    "(" * 30 + "2999!/2999!+",
    *("<answer>", "<think></think>", "\nQuestion: ", "Answer: a 1=\n", "confidence ", "Check: "),
    *("one ", "1 in ", "111 ", "1 million ", "if 1 ", "a", "答", "(a) 1 ", "Check: so. "),
    *(
        "```python\n",
        "```\n",
        "<code>",
        "print(\n",
        '"answer": "',
        "9C2 ",
        "2999P2999 ",
        "é",
        "1.000 ",
    ),
    *("1 hour, or 60 minutes, ", "is 1 that ", "for a ", "must so ", "answer, a ", r"\boxed 1"),
)
TEMPLATES = ("%s.", r"\boxed{%s}", "The answer is %s.", "<answer>%s</answer>")


def read_rows(path: Path) -> list[Row]:
    """Read a JSON Lines file, which may be gzipped."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def grade_with_mathsim(row: Row) -> bool:
    """Return our verdict on a row."""
    return grade(row["response"], row["gold"], row.get("finish"), row.get("problem", "")).is_correct


def grade_with_math_verify(row: Row) -> bool:
    """Return Math-Verify's verdict, with its defaults: a parse or a comparison may take 5 s."""
    from math_verify import parse, verify

    gold = str(row["gold"])
    return bool(verify(parse(gold if gold[0] == "$" else f"${gold}$"), parse(row["response"])))


def load_labelled_sets(directory: Path | None) -> dict[str, list[Row]]:
    """Return the tests' cases and the real replies in `directory`, by file."""
    paths = sorted(ROOT.glob("tests/data/grading/*.jsonl"))
    if directory:
        paths += sorted(directory.glob("real_replies*.jsonl"))
    return {
        path.stem: [
            row | {"label": row.get("correct", row.get("other"))} for row in read_rows(path)
        ]
        for path in paths
    }


def count_agreement(verdicts: list[bool], labels: list[bool], list_lines: bool) -> Row:
    """Count the verdicts that agree with their labels, and those that differ in each direction."""
    pairs = list(enumerate(zip(verdicts, labels, strict=True), 1))
    accepted = [line for line, (verdict, label) in pairs if verdict and not label]
    refused = [line for line, (verdict, label) in pairs if label and not verdict]
    return {
        "agree": len(labels) - len(accepted) - len(refused),
        "accepted_against_label": accepted if list_lines else len(accepted),
        "refused_against_label": refused if list_lines else len(refused),
    }


def compare_on_labelled_sets(directory: Path | None, list_lines: bool) -> None:
    """Print each grader's agreement with the labels of each set."""
    graders = {"mathsim": grade_with_mathsim, "math_verify": grade_with_math_verify}
    for set_name, rows in load_labelled_sets(directory).items():
        labels = [row["label"] for row in rows]
        scores = {
            name: count_agreement(list(map(grader, rows)), labels, list_lines)
            for name, grader in graders.items()
        }
        print(json.dumps({"set": set_name, "replies": len(rows), **scores}), flush=True)


def compare_on_math(directory: Path, list_lines: bool) -> None:
    """Print each grader's accuracy and CPU time, workers included, on 5,000 replies to MATH."""
    rows = read_rows(directory / "math_deepseekmath_instruct.jsonl.gz")
    labels = [row["source_verdict"] for row in rows]

    def grade_all_with_mathsim() -> list[bool]:
        assert all(is_gradable(row["gold"]) for row in rows)
        inputs = [GradingInput(row["response"], row["gold"], None, row["problem"]) for row in rows]
        grades = grade_batch(inputs)
        stop_worker()  # a child's time is counted when it has exited
        return [verdict.is_correct for verdict in grades]

    graders: dict[str, Callable[[], list[bool]]] = {
        "mathsim": grade_all_with_mathsim,
        "math_verify": lambda: list(map(grade_with_math_verify, rows)),
    }
    for name, grade_all in graders.items():
        start = sum(os.times()[:4])
        verdicts = grade_all()
        scores = {
            "cpu_seconds": round(sum(os.times()[:4]) - start, 1),
            "accuracy": 100 * sum(verdicts) / len(rows),
            **count_agreement(verdicts, labels, list_lines),
        }
        print(json.dumps({"grader": name, "replies": len(rows), **scores}), flush=True)


def measure_slowest_reply() -> Row:
    """Time replies that are built to be slow, against a numeric gold and against a text."""

    def measure_seconds(reply: str, gold: str) -> float:
        start = time.process_time()
        grade(reply, gold)
        return time.process_time() - start

    seconds = {
        f"{template % fragment!r} x {length} for {gold}": measure_seconds(
            template % (fragment * (length // len(fragment))), gold
        )
        for fragment in FRAGMENTS
        for template in TEMPLATES
        for length in (900, 1_000_000)
        for gold in ("1/3", "Tuesday")
    }
    slowest = max(seconds, key=seconds.__getitem__)
    return {"replies": len(seconds), "cpu_seconds": round(seconds[slowest], 3), "slowest": slowest}


def regrade_published(list_ids: bool) -> None:
    """Count the verdicts that today's grader changes, on the published runs that keep replies."""
    for run in select_runs(PUBLISHED):
        if (replies := run.get_table("replies")) is None:
            continue
        dataset = load_dataset(run.manifest.sample_of or run.manifest.dataset)
        verdict_changes, outcome_changes = [], []
        grades = json.loads(run.get_table("grades").to_json(orient="records"))
        for response, stored in zip(replies["response"], grades, strict=True):
            if stored["is_correct"] is None:
                continue
            problem = dataset.by_id[stored["id"]].text
            current = grade(response, stored["gold"], stored["finish"], problem)
            if current.is_correct != stored["is_correct"]:
                verdict_changes.append(stored["id"])
            if current.outcome != stored["outcome"]:
                outcome_changes.append(f"{stored['id']}: {stored['outcome']} -> {current.outcome}")
        changes = {
            "is_correct_changes": verdict_changes if list_ids else len(verdict_changes),
            "outcome_changes": outcome_changes if list_ids else len(outcome_changes),
        }
        print(json.dumps({"model": run.directory.parent.name, "replies": len(grades), **changes}))


def grade_zeroeval(directory: Path) -> None:
    """Print each model's accuracy on GSM8K's test problems, and the time for all replies."""
    problems = read_rows(directory / "gsm8k/test.jsonl")
    replies = read_rows(directory / "gsm8k/zeroeval_replies.jsonl.gz")
    outcomes: dict[str, Counter[str]] = defaultdict(Counter)
    start = time.process_time()
    for reply in replies:
        problem = problems[int(reply["id"]) - 1]
        gold = problem["answer"].rpartition("####")[2]
        verdict = grade(reply["response"], gold, problem=problem["question"])
        outcomes[reply["model"]][verdict.outcome] += 1
    seconds = time.process_time() - start
    for model, counts in outcomes.items():
        accuracy = round(100 * counts["correct"] / counts.total(), 2)
        print(json.dumps({"model": model, "accuracy": accuracy, **counts}))
    print(json.dumps({"replies": len(replies), "cpu_seconds": round(seconds, 1)}))


def main() -> None:
    """Run the comparison that the command line selects."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", nargs="?", type=Path, help="holds the files of real replies")
    parser.add_argument("--disagreements", action="store_true", help="list their lines or ids")
    parser.add_argument("--no-stress", action="store_true")
    parser.add_argument("--math", action="store_true", help="time both graders on MATH")
    parser.add_argument("--zeroeval", action="store_true", help="grade 43 models' GSM8K replies")
    parser.add_argument("--published", action="store_true", help="regrade the published replies")
    options = parser.parse_args()
    if (options.math or options.zeroeval) and not options.directory:
        parser.error("--math and --zeroeval need DIRECTORY")
    logging.getLogger("math_verify").setLevel(logging.CRITICAL)
    if options.published:
        regrade_published(options.disagreements)
    elif options.math:
        compare_on_math(options.directory, options.disagreements)
    elif options.zeroeval:
        grade_zeroeval(options.directory)
    else:
        compare_on_labelled_sets(options.directory, options.disagreements)
        if not options.no_stress:
            print(json.dumps(measure_slowest_reply()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache_directory:  # so that no grade is a cache hit
        os.environ["MATHSIM_CACHE"] = cache_directory
        main()
