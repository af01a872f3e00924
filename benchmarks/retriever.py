"""Compare a retriever with all-MiniLM-L6-v2, by cosine and with 95% intervals.

python benchmarks/retriever.py [MODEL] --gsm-plus test.jsonl --recall nlp4plp gsm8k --speed

Each flag adds one measurement. With --out book/published/retriever.json, the book reports them.
"""

import argparse
import json
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from mathsim_utils import (
    Cosine,
    baselines,
    draw_splits,
    draw_triplets,
    hidden_states,
    judge_triplets,
    load_dataset,
    rank_partners,
    score_ranks,
    shortcuts,
)
from mathsim_utils.backends.local.backend import LocalBackend
from mathsim_utils.backends.local.sentence_encoder import SentenceEncoder
from mathsim_utils.core.confidence_intervals import estimate_mean
from mathsim_utils.core.settings import RETRIEVER, SENTENCE_MODEL
from mathsim_utils.data.leakage import compute_tfidf_vectors
from mathsim_utils.evaluate.retrieval import scorers
from mathsim_utils.retrieval.similar import search_bank

THRESHOLDS = (0.0, 0.5, 0.7, 0.8, 0.9, 0.95)
SAME_STORY_COSINE = 0.3  # two SVAMP problems with this TF-IDF cosine or more count as one story
SVAMP_QUERY_COUNT = 200


def embed(method, texts):
    """Return the unit vectors of `texts` under one of the two models."""
    return encoders[method].encode(texts)


def build_cosine_methods(dataset):
    """Return a `Cosine` on each model's default embedding."""
    return {
        method: Cosine(hidden_states(model, dataset, dtype="float32").vectors())
        for method, model in models.items()
    }


def encode_archetypes(problems):
    """Return an integer code for each problem's archetype."""
    return np.unique([str(problem.archetype) for problem in problems], return_inverse=True)[1]


def measure_minimal_pairs(dataset):
    """Measure how often the variant with the same mathematics is nearer, by method and contrast."""
    triplets = draw_triplets(draw_splits(dataset, count=1)[0])
    judged = judge_triplets(build_cosine_methods(dataset) | shortcuts(), triplets)
    accuracies = defaultdict(dict)
    for score in scorers.score_minimal_pairs(judged).scores:
        accuracies[score.method][score.metric] = (score.value, score.low, score.high)
    return {"originals": judged["id"].nunique(), "shares": accuracies}


def measure_recall(dataset):
    """Measure Recall@10 as a mean over ten splits."""
    methods = build_cosine_methods(dataset)
    methods |= {method: baselines()[method] for method in ("word_presence", "frequency")}
    table = score_ranks(rank_partners(methods, draw_splits(dataset)))
    table = table[["recall_at_10", "recall_at_10_low", "recall_at_10_high"]]
    return {method: list(row) for method, row in table.iterrows()}


def measure_thresholds(dataset):
    """Measure the precision and recall of same-archetype pairs at each cosine threshold."""
    problems = [problem for problem in dataset.problems if problem.is_labelled]
    vectors = embed("retriever", [problem.text for problem in problems])
    labels, is_off_diagonal = encode_archetypes(problems), ~np.eye(len(problems), dtype=bool)
    cosines, is_same, rows = (vectors @ vectors.T).clip(0), labels[:, None] == labels, {}
    for threshold in THRESHOLDS:
        is_near = is_off_diagonal & (cosines >= threshold)
        counts = is_near.sum(axis=1)
        precisions, mask = (is_near & is_same).sum(axis=1) / counts.clip(1), counts > 0
        rows[threshold] = {
            "pairs": int(counts.sum() // 2),
            "same_archetype": estimate_mean(precisions[mask], labels[mask], counts[mask]),
            "of_like_pairs": (is_near & is_same).sum() / (is_off_diagonal & is_same).sum(),
        }
    return rows


def rank_bank(texts, queries):
    """Return each method's ranking of the bank's indices by query. `similar` gets no labels."""
    rankings = {}
    for method in encoders:
        vectors = embed(method, texts)
        rankings[method] = np.argsort(-vectors[queries] @ vectors.T, kind="stable")
    with tempfile.TemporaryDirectory() as directory:
        bank = Path(directory, "bank.jsonl")
        bank.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        matches = search_bank([texts[query] for query in queries], bank, len(texts), options.model)
    return rankings | {"similar": np.array([[int(m.id) - 1 for m in row] for row in matches])}


def compute_precision(dataset, queries, is_candidate):
    """Return each method's Precision@10 for each query, among that query's candidates."""
    labels = encode_archetypes(dataset.problems)
    is_same = labels[queries, None] == labels
    precisions = {"chance": (is_same & is_candidate).sum(axis=1) / is_candidate.sum(axis=1)}
    for method, rows in rank_bank(dataset.texts, queries).items():
        top_ten = [row[mask[row]][:10] for row, mask in zip(rows, is_candidate, strict=True)]
        precisions[method] = np.take_along_axis(is_same, np.array(top_ten), axis=1).mean(axis=1)
    return precisions | {"difference": precisions["similar"] - precisions["minilm"]}


def measure_svamp(path):
    """Measure Precision@10 among problems of other stories, since SVAMP repeats each story."""
    dataset = load_dataset(path, "id=ID,text=Body+Question,answer=Answer,equation=Equation")
    eligible = [i for indices in dataset.by_archetype.values() if len(indices) > 1 for i in indices]
    queries = np.random.RandomState(0).permutation(eligible)[:SVAMP_QUERY_COUNT]
    tfidf = compute_tfidf_vectors(dataset.texts)
    is_other_story = (tfidf[queries] @ tfidf.T).toarray() < SAME_STORY_COSINE
    precisions = compute_precision(dataset, queries, is_other_story)
    clusters = [dataset.problems[query].archetype for query in queries]
    estimates = {method: estimate_mean(values, clusters) for method, values in precisions.items()}
    return {"queries": len(queries), "shares": estimates}


def measure_math_subjects(path):
    """Measure Precision@10 of the subject on MATH-500, mostly outside the retriever's domains."""
    dataset = load_dataset(path, "text=problem,archetype=subject", texts_only=True)
    queries = np.arange(len(dataset.problems))
    precisions = compute_precision(dataset, queries, queries[:, None] != queries)
    groups = {"all": queries} | {subject: rows for [subject], rows in dataset.by_archetype.items()}
    return {
        subject: {"queries": len(rows)}
        | {method: estimate_mean(values[rows], rows) for method, values in precisions.items()}
        for subject, rows in groups.items()
    }


def measure_throughput():
    """Measure texts per second, as the best of three interleaved passes over 100 problems."""
    texts, rates = load_dataset("builtin-2").texts[::36], {method: [] for method in encoders}
    backends = {
        method: LocalBackend.from_model(model, dtype="float32").with_role("query")
        for method, model in models.items()
    }
    for _ in range(3):
        for method, backend in backends.items():
            model = backend.sentence_model
            start_time = time.perf_counter()
            model.encode(texts)
            rates[method].append(len(texts) / (time.perf_counter() - start_time))
    return {method: max(values) for method, values in rates.items()}


def report(name, result):
    """Round `result`, add it to the results, and print it."""
    results[name] = json.loads(json.dumps(result), parse_float=lambda x: round(float(x), 4))
    print(json.dumps({name: results[name]}), flush=True)


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("model", nargs="?", help=f"a trained retriever (default: {RETRIEVER})")
parser.add_argument("--gsm-plus", type=Path, metavar="FILE.jsonl", help="rows of GSM-Plus")
parser.add_argument("--recall", nargs="+", default=[], metavar="DATASET")
parser.add_argument("--svamp", metavar="SVAMP.json")
parser.add_argument("--math", metavar="FILE.jsonl", help="MATH-500")
parser.add_argument("--speed", action="store_true")
parser.add_argument("--out", type=Path, help="where to write the results")
options, results = parser.parse_args(), {}
models = {"retriever": options.model or RETRIEVER, "minilm": SENTENCE_MODEL}
encoders = {method: SentenceEncoder.from_name(model) for method, model in models.items()}
if options.gsm_plus:
    report("minimal_pairs", measure_minimal_pairs(load_dataset(options.gsm_plus)))
for dataset in map(load_dataset, options.recall):
    report(f"recall_at_10 {dataset.name}", measure_recall(dataset))
    report(f"scores {dataset.name}", measure_thresholds(dataset))
if options.svamp:
    report("svamp", measure_svamp(options.svamp))
if options.math:
    report("math_subjects", measure_math_subjects(options.math))
if options.speed:
    report("texts_per_second", measure_throughput())
if options.out:
    options.out.write_text(json.dumps(results) + "\n", encoding="utf-8")
