"""Measure how often `similar` ranks a teacher's query's match in its top three, beside MiniLM.

python benchmarks/similar.py test

`dev` is the set on which the rule was selected. It also has easier banks, and reports other weights.
"""

import argparse
import tempfile
import tomllib
from pathlib import Path

import numpy as np

from mathsim_utils import baselines
from mathsim_utils.backends.local.sentence_encoder import SentenceEncoder
from mathsim_utils.core.confidence_intervals import estimate_paired_difference, estimate_rate
from mathsim_utils.core.settings import RETRIEVER, SENTENCE_MODEL
from mathsim_utils.retrieval.similar import search_bank

TOP_COUNT = 3
DEV_WEIGHTS = (0.2, 0.35, 0.65)  # of the retriever's cosine


def run_similar(queries, bank):
    """Return the default search's top matches for each query, in a bank without labels."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "bank.txt")
        path.write_text("\n".join(bank), encoding="utf-8")
        return list(search_bank(queries, path, TOP_COUNT))


def report_hits(queries, bank, weights):
    """Print each method's hits. The match of query `i` is `bank[i]`."""
    indices = np.arange(len(queries))
    scores = {name: e.encode(queries) @ e.encode(bank).T for name, e in encoders.items()}
    scores["tfidf"] = baselines()["tfidf"].scores(queries, bank)
    for weight in weights:
        scores[f"weight {weight}"] = weight * scores["retriever"] + (1 - weight) * scores["minilm"]
    results = run_similar(queries, bank)
    hits = {"similar": [bank[i] in [match.text for match in results[i]] for i in indices]}
    for name, rows in scores.items():
        hits[name] = (rows >= rows[indices, indices, None]).sum(axis=1) <= TOP_COUNT
    for name, values in hits.items():
        rate = np.round(100 * np.array(estimate_rate(values, indices)), 1)
        print(f"  {name}: {sum(values)} of {len(queries)}, % with interval {rate}")
    gain = estimate_paired_difference(hits["similar"], hits["minilm"], indices)
    print("  similar minus minilm, in points:", np.round(100 * np.array(gain), 1))
    print(f"  on topic: {sum(matches[0].on_topic for matches in results)} of {len(queries)}")


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("set", choices=("dev", "test"))
set_name = parser.parse_args().set
content = tomllib.loads(
    (Path(__file__).parent / "search_sets" / f"{set_name}.toml").read_text("utf-8")
)
queries, matches, story_distractors, topic_distractors = map(
    list, zip(*content["cases"], strict=True)
)
remaining_texts = topic_distractors + content["fillers"]
encoders = {
    "minilm": SentenceEncoder.from_name(SENTENCE_MODEL),
    "retriever": SentenceEncoder.from_name(RETRIEVER),
}
banks = {"whole bank": matches + story_distractors + remaining_texts}
banks["without story distractors"] = matches + remaining_texts
if set_name == "dev":
    banks["close matches"] = content["close_matches"] + story_distractors + remaining_texts
    banks["close matches, without story distractors"] = content["close_matches"] + remaining_texts
for description, bank in banks.items():
    print(f"{description} ({len(bank)} problems)")
    report_hits(queries, bank, DEV_WEIGHTS if set_name == "dev" else ())
if off_topic := content.get("off_topic"):
    flags = [not matches[0].on_topic for matches in run_similar(off_topic, banks["whole bank"])]
    print(f"off-topic queries flagged: {sum(flags)} of {len(flags)}")
