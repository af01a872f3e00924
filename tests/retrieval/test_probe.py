"""The probe as a retriever."""

import pytest

from mathsim_utils import (
    Probe,
    baselines,
    draw_splits,
    rank_partners,
    score_ranks,
)
from mathsim_utils.evaluate.retrieval.recall import estimate_recall
from tests.support.embeddings import build_hidden_states, draw_noise, encode_predicates


@pytest.mark.slow
def test_probe_recovers_encoded_labels_unless_shuffled(nlp4plp, tmp_path):
    states = build_hidden_states(
        nlp4plp, encode_predicates(nlp4plp) + 0.2 * draw_noise(nlp4plp, 29), tmp_path
    )
    methods = {"probe": Probe(states), "shuffled": Probe(states, shuffled=True)}
    methods["frequency"] = baselines()["frequency"]
    for annotated in (False, True):
        ranks = rank_partners(methods, draw_splits(nlp4plp, 2), annotated)
        recalls = score_ranks(ranks)["recall_at_10"]
        assert recalls["probe"] > 0.9 and recalls["shuffled"] < recalls["frequency"] + 0.03
    unseen = ranks.query("method == 'probe' and unseen == True")
    assert len(unseen) and estimate_recall(unseen, 10).value > 0.5
