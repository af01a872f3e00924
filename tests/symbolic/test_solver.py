import os

import psutil
import pytest

from mathsim_utils import MathsimError, solve
from mathsim_utils.symbolic import solver
from mathsim_utils.symbolic.shorthand import from_shorthand

pytestmark = pytest.mark.slow

URN = """group(urn). given(exactly(3, urn, red)). given(exactly(4, urn, blue)).
property(colour, [red, blue]). take(urn, hand, 2). probability(all(hand, red))."""
SLOW = from_shorthand("A: 1..40\ntake_wr(A, B, 30)\nprobability(aggcmp(B, K, sum, >, 600))")


def test_solve_caches_solution(empty_cache, monkeypatch):
    assert solve(URN) == pytest.approx(1 / 7)
    monkeypatch.setattr(solver, "start_worker", None)
    assert solve(f"% a comment\n{URN}") == pytest.approx(1 / 7)


def test_solve_programs_enforces_limits_and_leaves_no_process(empty_cache):
    before = set(psutil.Process().children(recursive=True))
    slow, quick = solver.solve_programs([SLOW, URN], seconds=2)
    assert (slow.status, quick.status) == ("timed out", "solved")
    assert solver.solve_programs([SLOW], seconds=2, memory=2**20)[0].status == "out of memory"
    assert set(psutil.Process().children(recursive=True)) <= before


def test_solve_reports_compiler_crash_without_caching(empty_cache, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "import problog.util\nproblog.util.subprocess_call = lambda *a, **k: -11\n"
    )
    with monkeypatch.context() as patch, pytest.raises(MathsimError, match="dsharp crashed"):
        patch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
        solve(URN)
    assert solve(URN) == pytest.approx(1 / 7)
