"""The members of `ExperimentInputs` that compute something."""

import pytest

from mathsim_utils import rank_partners
from mathsim_utils.backends.local.backend import LocalBackend
from mathsim_utils.study.inputs import load_inputs
from tests.support.counting_task import DISSIMILAR_ROWS, write_vectors
from tests.support.jsonl import write_jsonl


@pytest.mark.real_model
def test_sentence_baseline_embeds_only_test_and_kb_problems(tmp_path, empty_cache, monkeypatch):
    dataset = write_jsonl(tmp_path / "problems.jsonl", DISSIMILAR_ROWS)
    vectors = write_vectors(tmp_path / "vectors.jsonl")
    inputs = load_inputs({"dataset": dataset, "embeddings": vectors, "test_size": 4})
    embedded_texts, with_role = set(), LocalBackend.with_role

    def record_texts(backend, role):
        role_backend = with_role(backend, role)
        embed_texts = type(role_backend).embed_texts
        monkeypatch.setattr(
            type(role_backend),
            "embed_texts",
            lambda self, texts: embedded_texts.update(texts) or embed_texts(self, texts),
        )
        return role_backend

    monkeypatch.setattr(LocalBackend, "with_role", record_texts)
    split = inputs.split
    assert len(rank_partners(inputs.sentence_baseline, [split])) == 4
    assert embedded_texts == {
        problem.text for problem in (*split.queries, *split.problems(split.kb))
    }
