import pytest

from mathsim_utils import MathsimError, load_dataset
from mathsim_utils.data.datasets import export_dataset
from tests.support.paths import require_shared_data
from tests.support.tables import load_rows


@pytest.mark.parametrize(
    ("source", "columns", "counts"),
    [
        ("nlp4plp", None, (2160, 301)),
        ("SVAMP.json", "text=Body+Question,archetype=Type", (1000, 5)),
        ("math500_test.jsonl", "text=problem,archetype=subject", (500, 7)),
    ],
)
@pytest.mark.slow
def test_export_dataset_round_trips_public_data(source, columns, counts, tmp_path):
    dataset = load_dataset(require_shared_data(source), columns)
    assert (len(dataset.problems), len(dataset.by_archetype)) == counts
    export_dataset(dataset, tmp_path / "export.jsonl")
    assert load_dataset(tmp_path / "export.jsonl").problems == dataset.problems


@pytest.mark.parametrize(
    ("source", "columns", "digest"),
    [
        ("builtin", None, "666244bd148e1510"),
        ("SVAMP.json", "text=Body+Question,archetype=Type", "f9cdbb93bb3f17e2"),
        ("math500_test.jsonl", "text=problem,archetype=subject", "f2f006a6cd83ba90"),
    ],
)
def test_dataset_digest_is_stable(source, columns, digest):
    assert load_dataset(
        require_shared_data(source) if columns else source, columns
    ).digest.startswith(digest)


def test_load_dataset_reads_bank_of_texts(tmp_path):
    (path := tmp_path / "bank.txt").write_bytes(b'\xef\xbb\xbfOne, "two"?\r\n\r\nThree?\r\n')
    bank = load_dataset(path, texts_only=True)
    assert [(p.id, p.text, p.value) for p in bank.problems] == [
        ("1", 'One, "two"?', None),
        ("2", "Three?", None),
    ]
    assert not bank.has_labels
    path.write_text("id\ttext\nq\tThree?\n")
    assert load_dataset(path, texts_only=True).problems[0].id == "q"
    with pytest.raises(MathsimError, match="no column 'answer'"):
        load_dataset(path)
    rows = [{"answer": "e", "archetype": "a"}, {}]
    assert [p.value for p in load_rows(tmp_path, rows, texts_only=True).problems] == [None, None]


@pytest.mark.parametrize("gold", [r"7^{3000}\cdot(\frac{10}{11})^{1500}", "10^{5000}", "2^{2000}"])
def test_export_dataset_round_trips_huge_gold(tmp_path, gold):
    dataset = load_rows(tmp_path, [{"answer": gold}])
    export_dataset(dataset, tmp_path / "export.jsonl")
    assert dataset.problems[0].value > 10**308
    assert load_dataset(tmp_path / "export.jsonl").problems == dataset.problems
