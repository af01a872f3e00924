"""Behavioural fingerprints: a served model's outputs on fixed texts, and their comparison.

Fingerprints are stored in caches and runs, so a change to the probe texts or to the format makes
every served model a new one.
"""

import math
from collections.abc import Callable
from itertools import combinations
from statistics import fmean
from typing import Any

import numpy as np

from mathsim_utils.backends.server.completions import parse_reply

PROBE_TEXTS = (
    "A farmer has 17 sheep and sells 5. How many are left?",
    "Two dice are rolled. How likely is a sum of 9?",
    "Make up an unusual name for a number.",
)
PROBE_TOKENS = 16
PROBE_FIELDS = {"temperature": 0, "logprobs": True, "top_logprobs": 2}
MAX_MARGIN = 20  # servers report a log-probability such as -9999 for an impossible token
SKETCH_SIZE = 8
REPEAT_COUNT = 3  # the observations from which a server's noise is estimated
NOISE_FACTOR = 3  # the tolerance is this multiple of the noise,
TOLERANCE_BOUNDS = {"reply": (0.1, 0.5), "embedding": (0.03, 0.15)}  # clipped to these bounds
MAX_TOLERANCE = 1  # the distance between replies that have nothing in common

Observation = list[dict[str, Any]]  # one summary for each probe text
Observer = Callable[[int], Observation]  # from a repeat's index to its observation


def summarize_completion(completion: dict[str, Any]) -> dict[str, Any]:
    """Return the first tokens with their margins over the runner-up, or else the text.

    Unlike a log-probability, the margin also distinguishes two models that are both confident.
    """
    steps = ((completion["choices"][0].get("logprobs") or {}).get("content") or [])[:PROBE_TOKENS]
    logprobs = [sorted(top["logprob"] for top in step.get("top_logprobs") or []) for step in steps]
    if logprobs and all(len(top) >= 2 for top in logprobs):
        margins = [round(min(top[-1] - top[-2], MAX_MARGIN), 2) for top in logprobs]
        return {"tokens": [step["token"] for step in steps], "margins": margins}
    reply = parse_reply(completion)
    text = "" if reply.finish == "failed" else (reply.reasoning or "") + reply.text
    return {"text": text}


def summarize_vector(vector: np.ndarray) -> dict[str, Any]:
    """Return the vector's length, and the sums of `SKETCH_SIZE` consecutive slices."""
    sums = [float(f"{part.sum():.4g}") for part in np.array_split(vector, SKETCH_SIZE)]
    return {"features": len(vector), "sketch": sums}


def _compute_reply_distance(first: dict[str, Any], second: dict[str, Any]) -> float:
    """Return the mean change of margin until the tokens diverge; without margins, 1 or 0."""
    if "margins" not in first or "margins" not in second:
        return float(first != second)
    changes = []
    margin_pairs = zip(first["margins"], second["margins"], strict=False)
    for index, (first_margin, second_margin) in enumerate(margin_pairs):
        if first["tokens"][index] != second["tokens"][index]:
            changes.append(first_margin + second_margin)  # small if noise broke a tie
            break
        changes.append(abs(first_margin - second_margin))
    return fmean(changes)


def _compute_sketch_distance(first: dict[str, Any], second: dict[str, Any]) -> float:
    if first["features"] != second["features"]:
        return np.inf
    return math.dist(first["sketch"], second["sketch"]) / (math.hypot(*first["sketch"]) or 1)


def _compute_distance(kind: str, first: Observation, second: Observation) -> float:
    metric = _compute_reply_distance if kind == "reply" else _compute_sketch_distance
    return fmean(metric(*pair) for pair in zip(first, second, strict=True))


def _estimate_tolerance(kind: str, observe: Observer) -> float:
    pairs = combinations(map(observe, range(REPEAT_COUNT)), 2)
    return NOISE_FACTOR * max(_compute_distance(kind, *pair) for pair in pairs)


def _is_empty(observation: Observation) -> bool:
    return all(summary == {"text": ""} for summary in observation)


def can_fingerprint(kind: str, observe: Observer) -> bool:
    """Return whether the probes' outputs are visible, and repeatable enough to identify a model."""
    return not _is_empty(observe(0)) and _estimate_tolerance(kind, observe) < MAX_TOLERANCE


def build_fingerprint(kind: str, observe: Observer) -> dict[str, Any]:
    """Return an observation, with the distance within which the same model is expected."""
    tolerance = np.clip(_estimate_tolerance(kind, observe), *TOLERANCE_BOUNDS[kind])
    return {"observed": observe(0), "tolerance": round(float(tolerance), 2)}


def matches_fingerprint(kind: str, fingerprint: dict[str, Any], observe: Observer) -> bool | None:
    """Return whether the served model has `fingerprint`; None if its outputs are empty or vary."""
    expected = fingerprint["observed"]
    if _compute_distance(kind, expected, observe(0)) <= fingerprint["tolerance"]:
        return None if _is_empty(expected) else True
    # The server may be busier now, and so noisier.
    tolerance = max(fingerprint["tolerance"], _estimate_tolerance(kind, observe))
    observations = map(observe, range(REPEAT_COUNT))
    if min(_compute_distance(kind, expected, actual) for actual in observations) > tolerance:
        return False
    return True if tolerance < MAX_TOLERANCE else None
