"""How far int8 moves a model from float32: its next-token distributions, and its Recall@10.

The KL divergence is the mean over every token of a seeded sample of problem texts. Recall is over
ten splits, for the default embedding and for the text-only probe; the embeddings are cached.
"""

import argparse
import json
import random
from typing import Any

import pandas as pd
import torch

from mathsim_utils import Cosine, Probe, draw_splits, hidden_states, load_dataset, rank_partners
from mathsim_utils.backends.local.loading import load_model, load_tokenizer
from mathsim_utils.backends.local.model_spec import identify_model
from mathsim_utils.evaluate.retrieval.recall import (
    estimate_recall,
    estimate_recall_difference,
    group_by_method,
)

DTYPES = ("float32", "int8")


@torch.inference_mode()
def compute_log_probabilities(name: str, dtype: str, texts: list[str]) -> torch.Tensor:
    """Return the next-token log-probabilities, shaped (tokens of all texts, vocabulary)."""
    spec = identify_model(name)
    model, tokenizer = load_model(spec, "cpu", dtype), load_tokenizer(spec)
    logits = [model(torch.tensor([tokenizer.encode(text)])).logits[0] for text in texts]
    return torch.cat(logits).float().log_softmax(-1)


def compare_predictions(name: str, texts: list[str]) -> dict[str, Any]:
    """Return the mean KL divergence and the top-1 agreement of int8 with float32."""
    exact, quantised = (compute_log_probabilities(name, dtype, texts) for dtype in DTYPES)
    return {
        "kl": (exact.exp() * (exact - quantised)).sum(-1).mean().item(),
        "same_next_token": (exact.argmax(-1) == quantised.argmax(-1)).float().mean().item(),
        "tokens": len(exact),
    }


def compute_ranks(name: str, dataset: str, dtype: str) -> dict[str, pd.DataFrame]:
    """Return the ranks of the default embedding and of the probe, by method."""
    problems = load_dataset(dataset)
    states = hidden_states(name, problems, device="cpu", dtype=dtype)
    methods = {"default": Cosine(states.vectors()), "probe": Probe(states)}
    return group_by_method(rank_partners(methods, draw_splits(problems)))


def compare_recall(name: str, dataset: str) -> dict[str, Any]:
    """Return each method's Recall@10 in both dtypes, and the paired difference."""
    exact, quantised = (compute_ranks(name, dataset, dtype) for dtype in DTYPES)
    return {
        f"{method}_recall_at_10": {
            "float32": estimate_recall(exact[method], 10),
            "int8": estimate_recall(quantised[method], 10),
            "difference": estimate_recall_difference(quantised[method], exact[method]),
        }
        for method in exact
    }


def main() -> None:
    """Run the comparisons, and print them as JSON."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--dataset", default="nlp4plp")
    parser.add_argument("--texts", type=int, default=32, help="for the KL divergence")
    parser.add_argument("--skip-recall", action="store_true")
    options = parser.parse_args()

    texts = random.Random(0).sample(load_dataset(options.dataset).texts, options.texts)
    result = {"model": options.model} | compare_predictions(options.model, texts)
    if not options.skip_recall:
        result |= compare_recall(options.model, options.dataset)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
