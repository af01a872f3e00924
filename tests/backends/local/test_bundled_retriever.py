"""`mathsim-retriever`, with the weights that are bundled with the package."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest

from mathsim_utils import MathsimError, hidden_states, load_dataset, load_retriever, similar
from mathsim_utils.backends.local.bundled_retriever import BUNDLED_DIRECTORY, find_model
from mathsim_utils.backends.local.sentence_encoder import SentenceEncoder
from mathsim_utils.cli import main
from mathsim_utils.core.settings import RETRIEVER, SENTENCE_MODEL
from mathsim_utils.data.split import draw_split
from mathsim_utils.training.model_card import describe_redistribution
from mathsim_utils.training.training_record import get_training_record, read_record
from tests.support.paths import REPOSITORY_ROOT

QUERY = "A coin is tossed 5 times. Find the probability of at least 3 heads."
BANK = [
    "A coin is tossed 5 times. Find the probability of no heads.",
    "Each of 8 seeds sprouts with probability 0.7. How likely is it that at least 6 sprout?",
    "Ana buys 4 boxes of 6 eggs and breaks 5. How many eggs are left?",
]


@pytest.fixture(scope="module")
def cosines():
    query, *bank = load_retriever().encode([QUERY, *BANK])
    return np.array(bank) @ query


def test_bundled_retriever_is_small_and_redistributable():
    assert sum(file.stat().st_size for file in BUNDLED_DIRECTORY.iterdir()) <= 12_000_000
    record = read_record(BUNDLED_DIRECTORY)
    assert (
        record.dataset == "builtin-2 + gsm8k-train"
        and "may be shared" in describe_redistribution(record)
    )


@pytest.mark.real_model
def test_load_retriever_prefers_the_same_mathematics_to_the_same_story(cosines):
    assert cosines[1] > max(cosines[0], cosines[2]) + 0.5


@pytest.mark.real_model
def test_load_retriever_saves_a_model_that_needs_no_mathsim(cosines, tmp_path):
    load_retriever().save_pretrained(str(tmp_path))  # which calls `save`
    assert get_training_record(find_model(str(tmp_path))) == read_record(BUNDLED_DIRECTORY)
    program = (
        "import sys; sys.modules['mathsim_utils'] = None\n"
        "from sentence_transformers import SentenceTransformer\n"
        "print(SentenceTransformer(sys.argv[1]).encode(sys.argv[2:]).tolist())"
    )
    output = subprocess.check_output([sys.executable, "-c", program, tmp_path, QUERY, *BANK])
    query, *bank = json.loads(output)
    assert np.array(bank) @ query == pytest.approx(cosines, abs=1e-4)


@pytest.mark.real_model
def test_similar_searches_an_unlabelled_bank_without_training(cosines, tmp_path, capsys):
    (bank := tmp_path / "bank.txt").write_text("\n".join(BANK))
    matches = similar(QUERY, bank, k=3)
    assert matches[0].text == BANK[1] and {match.method for match in matches} == {"retriever"}
    query, *vectors = SentenceEncoder.from_name(SENTENCE_MODEL).encode([QUERY, *BANK])
    scores, expected = {m.text: m.score for m in matches}, (cosines + np.array(vectors) @ query) / 2
    assert [scores[text] for text in BANK] == pytest.approx(expected.clip(0), abs=0.02)
    assert matches[1].score >= matches[2].score
    assert "Training" not in capsys.readouterr().err


@pytest.mark.real_model
def test_find_model_accepts_the_retrievers_name(cosines, tmp_path):
    (bank := tmp_path / "bank.txt").write_text("\n".join([QUERY, *BANK]))
    states = hidden_states(RETRIEVER, load_dataset(bank, texts_only=True), dtype="float32")
    query, *bank_vectors = states.vectors()([QUERY, *BANK])
    assert np.array(bank_vectors) @ query == pytest.approx(cosines, abs=1e-4)
    with pytest.raises(MathsimError, match="has no revisions"):
        find_model(RETRIEVER, "main")


@pytest.mark.kernel
@pytest.mark.real_model
def test_run_rejects_a_split_that_the_retriever_was_trained_on(tmp_path, capsys):
    split = draw_split(load_dataset("builtin-2"))
    assert not read_record(BUNDLED_DIRECTORY).find_trained_ids(split.queries)
    flags = ["--dataset=builtin-2", "--seed=1", "--phases=retrieval", f"--out={tmp_path}"]
    assert main(["run", f"--model={RETRIEVER}", *flags]) == 1
    assert "was trained on" in capsys.readouterr().err


@pytest.mark.real_model
def test_retriever_documentation_examples_run(tmp_path, monkeypatch):
    page = (REPOSITORY_ROOT / "docs" / "retriever.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names := {})
    assert names["neighbours"].shape == (1, 2) and names["same_mathematics"].shape == (4, 4)
