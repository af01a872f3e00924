"""The process that parses and compares LaTeX, under limits of CPU time and memory.

Unlike the ProbLog worker it does not fork for each request, which would discard the states that the
grammar has cached and make each parse several times slower.
"""

import gc
import signal
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

import sympy.parsing.sympy_parser
import sympy.physics.units  # `simplify` imports this lazily, and it passes its own names to `sympify`

from mathsim_utils.symbolic import latex_comparison
from mathsim_utils.symbolic.worker_process import limit_memory, serve_requests

MEMORY_BYTES = 2**30

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "is_parsable": latex_comparison.is_parsable,
    "evaluate_constant": latex_comparison.evaluate_constant,
    "compare_formulas": latex_comparison.compare_formulas,
    "compare_real_sets": latex_comparison.compare_real_sets,
}


def _refuse_evaluation(*arguments: Any) -> NoReturn:
    raise ValueError("the LaTeX worker does not evaluate strings")


def _handle_request(operation: str, arguments: list[Any], seconds: float) -> dict[str, Any]:
    # SIGPROF has no handler, so the kernel ends the process. Math-Verify's own timeout is a Python
    # handler, which cannot interrupt a long integer power.
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        return {"result": _OPERATIONS[operation](*arguments)}
    except Exception:  # the grammar raises bare Exceptions, and SymPy many types
        return {"result": None}
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def main() -> None:
    """Apply the limits, report that the worker is ready, and serve requests."""
    # No known path passes text to `sympify` or `parse_expr`; both would end in this function.
    sympy.parsing.sympy_parser.eval_expr = _refuse_evaluation
    warnings.simplefilter("ignore")
    limit_memory(MEMORY_BYTES)
    gc.freeze()
    gc.set_threshold(200_000)
    print("{}", flush=True)
    serve_requests(_handle_request)


if __name__ == "__main__":
    main()
