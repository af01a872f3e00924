"""Display labels for the keys that scores and tables use."""

LABELS = {
    # Retrievers and baselines
    "solver": "this model",
    "model": "default embedding",
    "chosen_layer": "chosen layer",
    "tfidf": "TF-IDF",
    "bm25": "BM25",
    "word_presence": "word presence",
    "sentence_embedder": "sentence embedder",
    "best": "multi-layer probe",
    "word_probe": "word probe",
    "small_word_probe": "small word probe",  # 1,000 terms, in one published run
    "shuffled": "probe on shuffled labels",
    "generated_only": "multi-layer probe, generated problems alone",
    "worked_solution": "worked solution",
    "problem_text": "problem text",
    "constant_guess": "constant guess",
    "asked": "asking the model",
    "asked_once": "asking in one order, after reasoning",  # in two published runs
    "asked_easy": "asking, with easy negatives",
    "shared_numbers": "shared numbers",
    "transferred_words": "word probe, text only",
    # Settings of the probes
    "text_only": "text only",
    "annotated_kb": "annotated KB",
    "probe_text_only": "probe, text only",
    "probe_annotated_kb": "probe, annotated KB",
    "shuffled_text_only": "shuffled labels, text only",
    "shuffled_annotated_kb": "shuffled labels, annotated KB",
    # Pairs of problems
    "another_story": "another story",
    "other_numbers": "other numbers",
    "same_problem": "the same problem",
    "same_archetype": "the same archetype",
    "same_steps": "another archetype, as many steps",
    "other_archetype": "another archetype",
    # The components of an archetype, by the kind of label
    "part of programs": "predicate",
    "part of equations": "feature of the expression",
    "part of classes": "class",
}


def get_label(key: str) -> str:
    """Return the display label of `key`, or `key` itself if it has none."""
    return LABELS.get(key, key)


def get_arm_label(arm: str) -> str:
    """Return the label of a few-shot arm. `LABELS` lacks "none", which is also a predicate."""
    return {"none": "no examples", "oracle": "true archetype (a ceiling)"}.get(arm, get_label(arm))


def get_part_label(label_kind: str | None) -> str:
    """Return the noun for one component of an archetype, such as "predicate" or "class"."""
    return LABELS.get(f"part of {label_kind}", "label")
