"""`mathsim dataset`: count, audit or export a dataset's problems."""

import json
import re
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mathsim_utils.core.errors import MathsimError, format_truncated_list
from mathsim_utils.core.files import check_writable, has_other_content, write_atomically
from mathsim_utils.core.problems import Dataset, ExcludedProblem
from mathsim_utils.data.datasets import (
    check_export_name,
    format_export,
    load_dataset,
    load_dataset_or_bank,
)
from mathsim_utils.data.outputs.loaders import list_reply_models
from mathsim_utils.grading.grader import is_gradable


def _write_exports(dataset: Dataset, options: Namespace) -> None:
    """Write all of the requested export files, or none if one would overwrite other content."""
    files = {}
    if options.export:
        check_export_name(path := Path(options.export).expanduser())
        files[path] = format_export(dataset)
    if options.export_beir:
        from mathsim_utils.data.beir import build_beir_files
        from mathsim_utils.data.split import draw_splits

        [split] = draw_splits(dataset, 1, options.seed, options.test_size)
        files |= build_beir_files(split, Path(options.export_beir).expanduser())
    for path, text in files.items():
        check_writable(path)
        if has_other_content(path, text):
            raise MathsimError(
                f"the export would overwrite {path}; give it another name, or delete that file"
            )
    for path, text in files.items():
        write_atomically(path, text)


def _format_by_reason(problems: Sequence[ExcludedProblem], outcome: str) -> list[str]:
    """Return a line for each reason, merging those that differ only in a number or a quotation."""
    groups: dict[str, list[ExcludedProblem]] = {}
    for problem in problems:
        template = re.sub(r"""(['"]).*\1|-?\d[-\d.,/e]*""", "", problem.reason)
        groups.setdefault(template, []).append(problem)
    lines = []
    for first, *remaining in groups.values():
        remaining_ids = format_truncated_list([problem.id for problem in remaining], 3)
        suffix = f" (likewise {remaining_ids})" if remaining else ""
        lines.append(f"  {outcome} {first.id}: {first.reason}{suffix}")
    return lines


def _summarize_dataset(dataset: Dataset) -> dict[str, Any]:
    """Return the object that `--json` prints."""
    texts = [" ".join(text.lower().split()) for text in dataset.texts if text]
    non_numeric = [problem for problem in dataset.problems if problem.value is None]
    return {
        "problems": len(dataset.problems),
        "archetypes": len(dataset.by_archetype),
        "not_numeric": len(non_numeric),
        "not_gradable": [p.id for p in non_numeric if p.answer and not is_gradable(p.answer)],
        "repeats": len(texts) - len(set(texts)),
        "skipped": [problem.to_record() for problem in dataset.skipped],
        "label_kind": dataset.label_kind,
        "unlabelled": [problem.to_record() for problem in dataset.unlabelled],
    }


def _format_summary(dataset: Dataset, summary: dict[str, Any]) -> list[str]:
    lines = [
        f"{dataset.name}: {summary['problems']} problems, {summary['archetypes']} archetypes, "
        f"{len(dataset.skipped)} skipped, {summary['not_numeric']} whose answer is no single "
        f"number, {summary['repeats']} whose text repeats an earlier one",
        *_format_by_reason(dataset.skipped, "skipped"),
    ]
    if ids := summary["not_gradable"]:
        lines.append(
            f"{len(ids)} of the problems cannot be graded, since their gold answer cannot be "
            f"parsed: {format_truncated_list(ids, 5)}"
        )
    if dataset.unlabelled:
        lines.append(f"{len(dataset.unlabelled)} of the problems have no archetype:")
        lines += _format_by_reason(dataset.unlabelled, "unlabelled")
    return lines


def main(options: Namespace) -> None:
    """Print what was read from a dataset, and write the requested exports."""
    source, reply_columns = options.dataset, options.reply_columns
    if reply_columns:
        dataset = load_dataset(source, options.columns, replies=source, reply_columns=reply_columns)
    else:
        dataset = load_dataset_or_bank(source, options.columns)
    _write_exports(dataset, options)
    summary = _summarize_dataset(dataset)
    lines = _format_summary(dataset, summary)
    if models := list_reply_models(Path(source).expanduser(), reply_columns):
        summary["models"] = models
        lines.append(f"{len(models)} models: {format_truncated_list(models)}")
    if options.audit:
        from mathsim_utils.symbolic.audit import audit_answers

        audit = audit_answers(dataset.problems, compute=True)
        summary["audit"] = {verdict: list(ids) for verdict, ids in audit.groupby("verdict")["id"]}
        lines += [f"{verdict}: {len(ids)}" for verdict, ids in summary["audit"].items()]
        for row in audit[audit["verdict"] == "contradicted"].itertuples():
            lines.append(f"  {row.id}: stated {row.stated}, ProbLog {row.problog:.9g}")
    print(json.dumps(summary) if options.json else "\n".join(lines))
