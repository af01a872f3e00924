"""Ablations of flan-t5's default embedding, to find why it retrieves so well.

With --out book/published/last_layer.json, the book reports the result.
"""

import argparse
import json
import random
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch

from mathsim_utils import Cosine, load_dataset, rank_partners
from mathsim_utils.backends.local.loading import load_model, load_tokenizer
from mathsim_utils.backends.local.model_spec import identify_model
from mathsim_utils.data.split import draw_split
from mathsim_utils.evaluate.retrieval.recall import estimate_recall, estimate_recall_difference

FLAN_MODEL = "google/flan-t5-base"
# The second is of the first's size, and was not tuned on instructions.
SMALL_MODELS = ("google/flan-t5-small", "google-t5/t5-small")


@torch.inference_mode()
def embed(name, texts, is_causal=False):
    """Return the mean-pooled states with and without each part of the final RMS normalisation.

    That layer divides each token's state by its norm, and multiplies each feature by a learnt gain.
    """
    spec = identify_model(name)
    encoder, tokenizer = load_model(spec, "cpu", "float32").get_encoder(), load_tokenizer(spec)
    norm, inputs, by_length = encoder.final_layer_norm, [], defaultdict(list)
    norm.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0]))
    for index, tokens in enumerate(tokenizer(texts)["input_ids"]):
        by_length[len(tokens)].append((index, tokens))
    vectors_by_variant = defaultdict(lambda: np.zeros((len(texts), len(norm.weight)), np.float32))
    for length, rows in by_length.items():
        indices, tokens = map(list, zip(*rows, strict=True))
        causal_mask = torch.full((1, 1, length, length), -1e9).triu(1) if is_causal else None
        last = encoder(input_ids=torch.tensor(tokens), attention_mask=causal_mask).last_hidden_state
        raw = inputs.pop()
        normalised = torch.nn.functional.normalize(raw, dim=-1)
        parts = {
            "default": last,
            "no_gains": normalised,
            "no_sizing": raw * norm.weight,
            "neither": raw,
        }
        for part, states in parts.items():
            vectors_by_variant[part][indices] = states.mean(1).numpy()
    return vectors_by_variant


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("dataset")
parser.add_argument("--out", type=Path)
options = parser.parse_args()
split = draw_split(load_dataset(options.dataset))
used_indices = np.concatenate([split.test, split.kb])
texts, generator = [problem.text for problem in split.problems(used_indices)], random.Random(0)
shuffled = [" ".join(generator.sample(text.split(), len(text.split()))) for text in texts]
vectors = embed(FLAN_MODEL, texts)
vectors["causal"] = embed(FLAN_MODEL, texts, is_causal=True)["default"]
vectors["shuffled"] = embed(FLAN_MODEL, shuffled)["default"]
vectors |= {name: embed(name, texts)["default"] for name in SMALL_MODELS}

ranks = {}
for name, rows in vectors.items():
    all_vectors = np.zeros((len(split.dataset.problems), rows.shape[1]), np.float32)
    all_vectors[used_indices] = rows
    ranks[name] = rank_partners({name: Cosine(all_vectors)}, [split])
report = {
    "dataset_digest": split.dataset.digest,
    "revisions": {name: identify_model(name).revision for name in (FLAN_MODEL, *SMALL_MODELS)},
    "recall_at_10": {name: estimate_recall(table, 10) for name, table in ranks.items()},
    "minus_default": {
        name: estimate_recall_difference(table, ranks["default"]) for name, table in ranks.items()
    },
    "instructions": estimate_recall_difference(*(ranks[name] for name in SMALL_MODELS)),
}
print(text := json.dumps(report, indent=1))
if options.out:
    options.out.write_text(text + "\n")
