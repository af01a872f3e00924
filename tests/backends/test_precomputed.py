from mathsim_utils.backends.precomputed import PrecomputedBackend
from mathsim_utils.core.problems import Reply


def test_sample_counts_is_computed_once(tmp_path):
    reply = Reply("4", "stop")
    backend = PrecomputedBackend(tmp_path / "replies.jsonl", {"a": [reply] * 2, "b": [reply]})
    assert backend.sample_counts == {"a": 2, "b": 1}
    assert backend.sample_counts is backend.sample_counts
