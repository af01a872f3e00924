"""Measure how well `similar --by wording` finds rephrasings of GSM8K's test problems.

python benchmarks/wording.py train.jsonl test.jsonl rephrased.jsonl

A rephrasing's `id` is its original's line in test.jsonl. It is found if its original reaches the
threshold, and is a false positive if any training problem does. Odd ids select the weights and
thresholds, and even ids are reported.
"""

import argparse

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from mathsim_utils import baselines, load_dataset
from mathsim_utils.backends.local.sentence_encoder import SentenceEncoder
from mathsim_utils.core.confidence_intervals import estimate_paired_difference, estimate_rate
from mathsim_utils.core.settings import SENTENCE_MODEL
from mathsim_utils.retrieval.search_methods import WORDING_THRESHOLD, WordingSearch

MINILM_THRESHOLD = 0.83  # it finds 95% of the rephrasings, and sets the baselines' false positives


def compute_ngram_overlaps(queries, bank):
    """Return the fraction of each query's word 8-grams that each problem has."""
    vectorizer = CountVectorizer(token_pattern=r"\w+", ngram_range=(8, 8), binary=True)
    query_ngrams = vectorizer.fit_transform(queries)
    shared_counts = (query_ngrams @ vectorizer.transform(bank).T).toarray()
    return shared_counts / query_ngrams.getnnz(axis=1).clip(1)[:, None]


def select_threshold(negative_scores, false_positive_count):
    """Return the lowest threshold that at most that many of `negative_scores` reach."""
    return np.nextafter(np.sort(negative_scores)[-false_positive_count - 1], np.inf)


def format_rate(hits):
    """Format a rate as a percentage with its interval and count."""
    value, low, high = 100 * np.array(estimate_rate(hits, range(len(hits))))
    return f"{value:.1f}% [{low:.1f}, {high:.1f}], {hits.sum()} of {len(hits)}"


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
for name in ("train", "test", "rephrased"):
    parser.add_argument(name, metavar=f"{name}.jsonl")
options = parser.parse_args()
test_texts, training_texts = (
    load_dataset(path, "text=question", texts_only=True).texts
    for path in (options.test, options.train)
)
rephrasings = load_dataset(options.rephrased, texts_only=True)
queries, bank = rephrasings.texts, [*test_texts, *training_texts]
ids = np.array([int(problem.id) for problem in rephrasings.problems])
is_reported = ids % 2 == 0

encoder, search = SentenceEncoder.from_name(SENTENCE_MODEL), WordingSearch(bank)
cosines = encoder.encode(queries) @ encoder.encode(bank).T
scores = {
    "minilm": cosines,
    "wording": search.compute_scores(search.encode_queries(queries), cosines),
    "tfidf": baselines()["tfidf"].scores(queries, bank),
    "8-grams": compute_ngram_overlaps(queries, bank),
}
fixed_thresholds = {"minilm": MINILM_THRESHOLD, "wording": WORDING_THRESHOLD}
is_minilm_false_positive = cosines[:, len(test_texts) :].max(axis=1) >= MINILM_THRESHOLD
detections = {}
for method, rows in scores.items():
    positives, negatives = rows[range(len(ids)), ids - 1], rows[:, len(test_texts) :].max(axis=1)
    is_first = (rows >= positives[:, None]).sum(axis=1) == 1
    selected_threshold, matched_threshold = (
        select_threshold(negatives[mask], is_minilm_false_positive[mask].sum())
        for mask in (~is_reported, is_reported)
    )
    threshold = fixed_thresholds.get(method, selected_threshold)
    detections[method] = positives[is_reported] >= threshold
    print(f"{method}, at {threshold:.3f}")
    print("  original first, all ids:", format_rate(is_first))
    print("  original first:", format_rate(is_first[is_reported]))
    print("  recall:", format_rate(detections[method]))
    print("  false positives:", format_rate(negatives[is_reported] >= threshold))
    miss_count = (positives[is_reported] < matched_threshold).sum()
    print("  misses with exactly MiniLM's number of false positives:", miss_count)
gain = estimate_paired_difference(detections["wording"], detections["minilm"], ids[is_reported])
print("recall of wording minus minilm, in points:", np.round(100 * np.array(gain), 1))
