"""The notebook `your_own_method`, executed in this process."""

import nbformat
import pytest

from tests.support.jsonl import write_jsonl
from tests.support.paths import REPOSITORY_ROOT
from tests.support.synthetic_runs import build_problem_rows


@pytest.mark.slow
def test_tutorial_with_few_classes_ends_with_paired_test(make_tiny_model, tmp_path):
    rows = build_problem_rows(120, 4)
    for row in rows:
        row["text"] = f"Story {row['id']}. Is it {row['text']}?"
    parameters = {
        "model": str(make_tiny_model("llama")),
        "dataset": write_jsonl(tmp_path / "mine.jsonl", rows),
        "test_size": 20,
    }
    namespace = {}
    for cell in nbformat.read(REPOSITORY_ROOT / "notebooks/your_own_method.ipynb", 4).cells:
        if cell.cell_type == "code":
            exec(cell.source, namespace)
        if "parameters" in cell.metadata.get("tags", []):
            namespace |= parameters
    assert list(namespace["table"]) == ["Recall@1, %", "minus whole text"]
    ranks = namespace["ranks"]
    recalls = 100 * (ranks["rank"] == 1).groupby(ranks["method"]).mean()
    assert len(ranks.query("method == 'question only'")) == 2 * 20
    summary, *comparisons = namespace["lines"]
    assert f"Recall@1 of {recalls['question only']:.1f} [" in summary
    for line, baseline in zip(comparisons, ["whole text", namespace["best_lexical"]], strict=True):
        assert f": {recalls['question only'] - recalls[baseline]:z.1f} [" in line
