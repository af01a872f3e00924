"""Loop detection."""

from mathsim_utils.backends.local.decoding.stopping import Stopping, is_looping


def test_is_looping_needs_three_copies_and_many_tokens():
    assert is_looping([7, 8, 9] + list(range(40)) * 3)
    assert not is_looping([7, 8, 9] + list(range(60)) * 2)
    assert not is_looping(list(range(100)) + [1, 2, 3, 4, 5] * 12)  # twelve factors of 1/2


def test_get_finish_reason_reports_loop_only_with_stop_loops():
    assert Stopping(frozenset(), 500, stop_loops=True).get_finish_reason([], [5] * 96) == "loop"
    assert Stopping(frozenset(), 500).get_finish_reason([], [5] * 96) is None
