"""Table 1 of Sam Abraham, Totis, Alirezaie and De Raedt (2025), as quoted."""

from typing import NamedTuple


class QuotedScores(NamedTuple):
    """One model's scores in percent, on 375 test problems of NLP4PLP."""

    accuracy: float
    inconsistency: float
    recall_at_10: float


PAPER_SCORES = {
    "Qwen2.5-Math": QuotedScores(85.86, 24.92, 12.26),
    "DeepSeekMath": QuotedScores(61.86, 43.08, 4.53),
    "Mathstral": QuotedScores(53.6, 52.20, 12.53),
}
PAPER_KB_SIZE = 282
