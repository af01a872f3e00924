"""A split in the layout of BEIR, which retrieval toolkits read."""

import json
import re
from pathlib import Path

import numpy as np

from mathsim_utils.core.errors import MathsimError, format_truncated_list
from mathsim_utils.data.split import Split


def build_beir_files(split: Split, directory: Path) -> dict[Path, str]:
    """Return the text of each BEIR file. The KB is the corpus, and the test set the queries.

    A query's partner scores 2, and a problem of an equivalent archetype 1.
    """
    if not split.dataset.has_labels:
        raise MathsimError(
            f"{split.dataset.name} has no labels to say which problems are relevant; "
            "name their column with --columns archetype=NAME"
        )
    corpus, queries = split.problems(split.kb), split.problems(split.test)
    # Toolkits split qrels and runs at any whitespace, and only some of them undo quoting.
    if invalid_ids := [repr(p.id) for p in (*corpus, *queries) if re.search(r'\s|^"', p.id)]:
        raise MathsimError(
            f"an id in a BEIR export can hold no whitespace and start with no quote: "
            f"{format_truncated_list(invalid_ids, 5)}; "
            "change the ids, or name another column with --columns id=NAME"
        )
    files = {}
    for name, problems, extra in (("corpus", corpus, {"title": ""}), ("queries", queries, {})):
        rows = ({"_id": problem.id, **extra, "text": problem.text} for problem in problems)
        files[directory / f"{name}.jsonl"] = "".join(json.dumps(row) + "\n" for row in rows)
    judgements = (
        f"{queries[row].id}\t{corpus[column].id}\t{split.relevance[row, column]}\n"
        for row, column in np.argwhere(split.relevance)
    )
    files[directory / "qrels" / "test.tsv"] = "query-id\tcorpus-id\tscore\n" + "".join(judgements)
    return files
