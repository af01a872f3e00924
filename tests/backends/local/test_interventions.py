import numpy as np
import pytest
import torch

from mathsim_utils.backends.local.backend import LocalBackend
from mathsim_utils.backends.local.interventions import InterventionRunner

TEXTS = ["A die is rolled.", "Two coins are tossed, and then a third coin too.", "One ball."]
PROMPTS = [("Problem: one\nProblem: ", text, "\nEquation: 12") for text in TEXTS]
CHOICES = [" +", " -"]


def compute_reference(runner, prompt, layer, offset, basis):
    """One unpadded forward pass over the whole prompt, with no cache and no replay."""
    tokens, span_mask, choice_tokens = runner._encode(prompt)
    span = torch.tensor(span_mask).bool()
    assert runner.tokenizer.decode(torch.tensor(tokens)[span]).strip() == prompt[1]

    def edit_input(block, arguments):
        states = arguments[0].clone()
        projection = torch.tensor(basis.T @ basis)
        states[0, span] += torch.tensor(offset) - states[0, span] @ projection
        return states, *arguments[1:]

    with runner.blocks[layer].register_forward_pre_hook(edit_input), torch.no_grad():
        return runner.model(torch.tensor([tokens])).logits[0, -1].log_softmax(0)[choice_tokens]


@pytest.mark.parametrize("architecture", ["llama", "qwen2", "gpt2", "gpt_neox"])
def test_predict_on_a_padded_batch_equals_single_inputs(make_tiny_model, architecture):
    backend = LocalBackend.from_model(str(make_tiny_model(architecture)), "cpu", "float32")
    runner, rng = InterventionRunner(backend, CHOICES), np.random.RandomState(0)
    offsets = rng.standard_normal((3, 32)).astype("float32")
    bases = np.linalg.qr(rng.standard_normal((3, 32, 2)))[0].swapaxes(1, 2).astype("float32")
    interventions = [
        {},
        {1: (0 * offsets, bases[:, :0])},
        {1: (offsets, bases)},
        {0: (offsets, bases)},
    ]
    unedited, at_zero, *edited = runner.predict(PROMPTS, interventions, "Steering")

    assert np.array_equal(at_zero, unedited)
    for layer, scores in zip((1, 0), edited, strict=True):
        expected = [
            compute_reference(runner, prompt, layer, offset, basis)
            for prompt, offset, basis in zip(PROMPTS, offsets, bases, strict=True)
        ]
        np.testing.assert_allclose(scores[:, :2], np.stack(expected), atol=1e-4)
        assert np.abs(scores - unedited).max() > 1e-2
    single_states = [runner.compute_states([prompt])[0] for prompt in PROMPTS]
    np.testing.assert_allclose(runner.compute_states(PROMPTS), single_states, atol=1e-4)
