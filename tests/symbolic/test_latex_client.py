import psutil
import pytest

from mathsim_utils import grade
from mathsim_utils.symbolic import latex_client
from mathsim_utils.symbolic.latex_client import call_worker
from mathsim_utils.symbolic.latex_worker import MEMORY_BYTES

pytestmark = pytest.mark.slow


def get_worker_process():
    return psutil.Process(latex_client._get_worker().pid)


def test_call_worker_times_out_on_integer_power_and_recovers(monkeypatch):
    worker = get_worker_process()
    with monkeypatch.context() as patch:
        patch.setattr(latex_client, "TIMEOUT_SECONDS", 0.3)
        assert grade(r"\boxed{x + 9^{9^{9}}}", "x + 1").outcome == "wrong"
    assert not worker.is_running()
    assert call_worker("compare_formulas", "q + 1", "1 + q", False)


def test_call_worker_replaces_killed_worker():
    get_worker_process().kill()
    assert call_worker("compare_formulas", "q + 2", "2 + q", False)


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux enforces the limit")
def test_worker_has_memory_limit():
    assert get_worker_process().rlimit(psutil.RLIMIT_AS) == (MEMORY_BYTES, MEMORY_BYTES)


@pytest.mark.parametrize("gold", ["x + 1", "(x, 1)", "x > 1", "y = 2x + 1", "1"])
def test_grade_does_not_execute_reply(gold, tmp_path):
    marker = tmp_path / "marker"
    code = f"__import__('pathlib').Path('{marker}').touch()"
    for template in ("%s", r"\text{%s}", r"\operatorname{%s}(x)", "x_{%s}", "(%s, 1)", "x > %s"):
        assert not grade(rf"\boxed{{{template % code}}}", gold).is_correct
    assert not marker.exists()


def test_compare_formulas_passes_no_text_to_sympify(monkeypatch):
    """Without the worker's guard, so that this shows that no path reaches it."""
    import sympy.parsing.sympy_parser

    from mathsim_utils.symbolic.latex_comparison import compare_formulas

    evaluated_sources = []
    monkeypatch.setattr(
        sympy.parsing.sympy_parser, "eval_expr", lambda code, *_: evaluated_sources.append(code)
    )
    assert compare_formulas(r"0.75x + 1.5E2 + 50%", r"\frac{3x}{4} + 150.5", False)
    assert compare_formulas(r"f(x) + \max(2, 3) + \sec t", r"3 + f(x) + \frac{1}{\cos t}", False)
    assert compare_formulas("2x + 4y = 6", "x + 2y = 3", False)
    assert evaluated_sources == []
