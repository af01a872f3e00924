"""Matching a file's rows to a dataset's problems, where the rows' ids do not settle it."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.core.problems import Dataset
from mathsim_utils.data.tables.cells import Row, normalize_column_name


def normalize_for_matching(text: str) -> str:
    """Remove the whitespace and the typographic variants that tools change."""
    return "".join(unicodedata.normalize("NFKC", text).split())


def iter_normalized_strings(value: Any) -> Iterator[str]:
    """Yield the normalized form of every string in a cell, at any depth."""
    if isinstance(value, str):
        yield normalize_for_matching(value)
    elif isinstance(value, dict | list):
        for name, child in value.items() if isinstance(value, dict) else enumerate(value):
            # GSM-Symbolic and GSM-Plus also carry the problem that a row was made from.
            if not normalize_column_name(name).startswith(("original ", "seed ")):
                yield from iter_normalized_strings(child)


def _index_ids_by_text(dataset: Dataset) -> dict[str, list[str]]:
    """Return the ids of the problems that have each non-empty normalized text."""
    ids_by_text = defaultdict(list)
    for problem in dataset.problems:
        if text := normalize_for_matching(problem.text):
            ids_by_text[text].append(problem.id)
    return dict(ids_by_text)


def match_prompts_to_ids(
    prompts: Sequence[str], samples: Sequence[str], dataset: Dataset
) -> list[str | None]:
    """Return the id of the last problem in each normalized prompt, after any few-shot examples.

    Problems with equal texts are assigned in turn, separately for each value in `samples`.
    """
    ids_by_text = _index_ids_by_text(dataset)
    width = min(map(len, [" " * 32, *ids_by_text]))
    # Index lengths and not texts, since thousands of problems may end in the same sentence.
    lengths_by_suffix: dict[str, dict[int, None]] = defaultdict(dict)
    for text in sorted(ids_by_text, key=len, reverse=True):
        lengths_by_suffix[text[-width:]][len(text)] = None

    def find_last_text(prompt: str) -> str | None:
        for end in range(len(prompt), width - 1, -1):
            for length in lengths_by_suffix.get(prompt[end - width : end], ()):
                if length <= end and prompt[end - length : end] in ids_by_text:
                    return prompt[end - length : end]
        return None

    matched_ids: list[str | None] = []
    use_counts: Counter[tuple[str, str]] = Counter()
    for last_text, sample in zip(map(find_last_text, prompts), samples, strict=True):
        if last_text is None:
            matched_ids.append(None)
            continue
        ids = ids_by_text[last_text]
        matched_ids.append(ids[use_counts[last_text, sample] % len(ids)])
        use_counts[last_text, sample] += 1
    return matched_ids


def find_distinct_filter_rows(rows: list[Row], verdict_column: str | None) -> list[int]:
    """Return the index of each problem's first row; lm-evaluation-harness logs one a filter."""
    first_indices: dict[tuple[str, ...], int] = {}
    for index, row in enumerate(rows):
        key = (row.get_text("doc_id"), *sorted(iter_normalized_strings(row.get("doc"))))
        first = rows[first_indices.setdefault(key, index)]
        if first.get("resps") != row.get("resps"):
            raise MathsimError(
                f"{row.location}: doc_id {key[0]} has another reply in "
                f"{first.position}; give the log of one run"
            )
        if verdict_column and first.get(verdict_column) != row.get(verdict_column):
            raise MathsimError(
                f"{row.location}: doc_id {key[0]} has another verdict in {first.position}; keep "
                "the rows of one filter, or score each with --reply-columns model=filter"
            )
    return list(first_indices.values())


def join_lm_eval(rows: list[Row], dataset: Dataset) -> Iterator[Row]:
    """Yield each row with the `id` of its problem, and the `text` that the log has for it.

    Most tasks' documents have no id, and `doc_id` is an index into the harness's copy of the
    data. So the text decides, and the index only tells equal texts apart.
    """
    texts = {problem.id: normalize_for_matching(problem.text) for problem in dataset.problems}
    dataset_ids = {*texts, *(problem.id for problem in dataset.skipped)}
    unclaimed = _index_ids_by_text(dataset)
    for row in rows:
        fields = list(iter_normalized_strings(row.get("doc")))
        row_id, doc_id = row.get_first_text("doc.id", "id"), row.get_text("doc_id")
        document = "".join(fields)
        row_number = str(int(doc_id) + 1) if doc_id.isdecimal() else ""
        id_candidates = (f"{row_id}-{row.get_text('doc.instance')}", row_id)
        id_matches = [candidate for candidate in id_candidates if candidate in dataset_ids]
        pairs = map("".join, pairwise(fields))  # as with text=body+question
        text_matches = [
            key for field in (*fields, *pairs, document) for key in unclaimed.get(field, [])
        ]
        is_in_document = row_number in texts and texts[row_number] in document
        if id_matches:
            identifier = id_matches[0]
        elif row_number in text_matches or (not text_matches and is_in_document):
            identifier = row_number
        elif text_matches:
            identifier = text_matches[0]
        else:
            identifier = row_id or f"doc_id {doc_id}"
        if identifier in (same_text_ids := unclaimed.get(texts.get(identifier, ""), [])):
            same_text_ids.remove(identifier)
        prompt = document + "".join(iter_normalized_strings(row.get("arguments")))
        yield row.with_cells({"id": identifier, "text": prompt})
