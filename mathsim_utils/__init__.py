"""Do models that solve maths problems also recognise which of them are alike?

The names in `__all__` are the public interface, which docs/python.md describes.
"""

from importlib import import_module
from typing import Any

_EXPORT_MODULES = {
    "MathsimError": "core.errors",
    "load_dataset": "data.datasets",
    "draw_splits": "data.split",
    "solve": "symbolic.solver",
    # Retrieval
    "hidden_states": "study.backend_factory",
    "Cosine": "retrieval.retrievers",
    "Probe": "retrieval.probe",
    "baselines": "retrieval.baselines",
    "shortcuts": "retrieval.baselines",
    "rank_partners": "evaluate.retrieval.ranking",
    "score_ranks": "evaluate.retrieval.recall",
    "plot_recall": "report.plots.recall",
    "sweep_layers": "evaluate.retrieval.layer_sweep",
    "draw_triplets": "evaluate.retrieval.triplet_scoring",
    "judge_triplets": "evaluate.retrieval.triplet_scoring",
    "evaluate_retriever": "evaluate.retrieval.custom_retriever",
    "similar": "retrieval.similar",
    "load_retriever": "backends.local.sentence_encoder",
    # Solving
    "load_solver": "study.backend_factory",
    "grade": "grading.grader",
    "grade_replies": "evaluate.solving.attempts",
    "score_solving": "evaluate.solving.accuracy",
    "score_variants": "evaluate.solving.variants",
    "score_consistency": "evaluate.consistency.pairs",
    "select_examples": "evaluate.few_shot.selection",
    # Steering
    "measure_steering": "evaluate.steering.effects",
    "plot_steering": "report.chapters.steering",
    # Runs
    "start_study": "study.study",
    "load_run": "runs.problem_table",
}
__all__ = list(_EXPORT_MODULES)


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that the command starts quickly."""
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORT_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
