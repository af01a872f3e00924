import csv
import json

import ir_measures
import pytest

from mathsim_utils import MathsimError, baselines, rank_partners
from mathsim_utils.cli import main
from mathsim_utils.data.beir import build_beir_files
from mathsim_utils.data.split import draw_split
from tests.support.tables import load_rows


@pytest.mark.slow
def test_build_beir_files_reproduces_scores_in_ir_measures(builtin, tmp_path):
    main(["dataset", "builtin", "--export-beir", str(tmp_path)])
    split = draw_split(builtin)
    for name, positions in (("corpus", split.kb), ("queries", split.test)):
        rows = map(json.loads, (tmp_path / f"{name}.jsonl").read_text().splitlines())
        texts = {row["_id"]: row["text"] for row in rows}
        assert texts == {problem.id: problem.text for problem in split.problems(positions)}
    with (tmp_path / "qrels" / "test.tsv").open() as file:
        qrels = [
            ir_measures.Qrel(row["query-id"], row["corpus-id"], int(row["score"]))
            for row in csv.DictReader(file, delimiter="\t")
        ]
    assert {qrel.relevance for qrel in qrels} == {1, 2}
    ranks = rank_partners({"bm25": baselines()["bm25"]}, [split])
    run = {
        query: {document: -float(rank) for rank, document in enumerate(top)}
        for query, top in zip(ranks["id"], ranks["top"], strict=True)
    }
    ndcg, recall = ir_measures.nDCG @ 10, ir_measures.R(rel=2) @ 10
    reference_values = ir_measures.calc_aggregate([ndcg, recall], qrels, run)
    assert reference_values[ndcg] == pytest.approx(ranks["ndcg"].mean(), abs=1e-9)
    assert reference_values[recall] == pytest.approx((ranks["rank"] <= 10).mean(), abs=1e-9)
    assert 0 < reference_values[recall] < 1


@pytest.mark.parametrize(
    ("row", "message"),
    [({"id": "a b"}, "'a b'"), ({"id": "a\tb"}, r"'a\\tb'"), ({"archetype": None}, "no labels")],
)
def test_build_beir_files_rejects_invalid_ids_or_missing_labels(tmp_path, row, message):
    first = {"id": "a", "answer": 1, "archetype": "x"} | row
    split = draw_split(load_rows(tmp_path, [first, first | {"id": "c"}]))
    with pytest.raises(MathsimError, match=message):
        build_beir_files(split, tmp_path / "beir")
