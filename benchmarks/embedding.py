"""The time for all layers and poolings, over the time sentence-transformers takes for one."""

import argparse
import json
import random
import time

import numpy as np
from sentence_transformers import SentenceTransformer

from mathsim_utils.backends.local.hardware import choose_device, choose_dtype
from mathsim_utils.backends.local.hidden_states import embed_with_model
from mathsim_utils.backends.local.loading import load_model, load_tokenizer
from mathsim_utils.backends.local.model_spec import identify_model
from mathsim_utils.data.datasets import load_dataset


def main() -> None:
    """Time both embedders alternately, and print the ratio of their fastest times."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--dataset", default="builtin")
    parser.add_argument("--texts", type=int, default=512)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    spec, device = identify_model(options.model), choose_device()
    dtype = choose_dtype(device)
    model, tokenizer = load_model(spec, device, dtype), load_tokenizer(spec)
    reference = SentenceTransformer(options.model, device=device, model_kwargs={"dtype": dtype})
    # For a chat model it would add the chat template, and take the last token.
    reference[0].modality_config.pop("message", None)
    reference[1].pooling_mode = "mean"
    texts = random.Random(0).sample(load_dataset(options.dataset).texts, options.texts)

    durations, reference_durations = [], []
    for _ in range(options.repeats):
        start = time.perf_counter()
        states = dict(embed_with_model(model, tokenizer, texts))
        middle = time.perf_counter()
        expected = reference.encode(texts, normalize_embeddings=True)
        durations.append(middle - start)
        reference_durations.append(time.perf_counter() - middle)
    vectors = np.array([states[index].poolings["mean"][-1] for index in range(len(texts))])
    cosines = (vectors * expected).sum(axis=1) / np.linalg.norm(vectors, axis=1)
    result = {
        "ratio": min(durations) / min(reference_durations),
        "seconds": min(durations),
        "sentence_transformers_seconds": min(reference_durations),
        "lowest_cosine_between_the_two": float(cosines.min()),
        "model": spec.name,
        "dtype": dtype,
        "texts": len(texts),
    }
    print(json.dumps(result) if options.json else "\n".join(f"{k}: {v}" for k, v in result.items()))


if __name__ == "__main__":
    main()
