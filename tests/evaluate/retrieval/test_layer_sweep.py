"""The selection of a layer and a pooling."""

import numpy as np
import pytest

from mathsim_utils import (
    sweep_layers,
)
from mathsim_utils.backends.base import Backend, TextEmbedding
from mathsim_utils.data.split import draw_split
from mathsim_utils.evaluate.retrieval.recall import estimate_recall
from mathsim_utils.retrieval.states import HiddenStates
from tests.support.embeddings import draw_noise, encode_predicates


@pytest.mark.slow
def test_sweep_layers_selects_without_the_test_problems(builtin):
    """Layer 1 is perfect on the test set and the KB alone; layer 0 is fair everywhere."""
    split, truth = draw_split(builtin), encode_predicates(builtin) + 0.01
    test_only_layer = draw_noise(builtin, 29, seed=1)
    test_only_layer[split.test], test_only_layer[split.kb] = truth[split.test], truth[split.kb]
    states = np.stack([truth + 0.35 * draw_noise(builtin, 29), test_only_layer], axis=1)
    by_text = dict(zip(builtin.texts, states, strict=True))

    class TwoLayerBackend(Backend):
        identity, poolings = {"model": "decoy"}, ("mean",)

        def embed_texts(self, texts):
            return enumerate(TextEmbedding({"mean": by_text[text]}) for text in texts)

    sweep = sweep_layers(HiddenStates("decoy", TwoLayerBackend(), builtin), [split])
    recalls = {(row.layer, row.standardised): row.recall for row in sweep.settings.itertuples()}
    assert max(recalls, key=recalls.get)[0] == 1
    [setting] = set(sweep.ranks["setting"])
    assert setting.startswith("layer 0")
    assert list(estimate_recall(sweep.ranks, 10)) == recalls[0, "standardised" in setting]
