import subprocess
import sys

import numpy as np
import pytest

from mathsim_utils.core import cache


@pytest.mark.slow
def test_put_json_is_safe_across_processes(empty_cache):
    program = (
        "import sys; from mathsim_utils.core import cache\n"
        "for n in range(60): cache.put_json({f'{sys.argv[1]}{n}': n}); assert "
        "cache.get_or_compute(str(n), lambda: n) == n"
    )
    writers = [subprocess.Popen([sys.executable, "-c", program, name]) for name in "ab"]
    assert [writer.wait() for writer in writers] == [0, 0]
    assert len(cache.find_stored_keys(f"{name}{n}" for name in "ab" for n in range(60))) == 120


@pytest.mark.parametrize(
    "array",
    [
        np.random.default_rng(0).normal(size=(3, 5)).astype(np.float32),
        np.array([[1.5, -0.0, np.inf, 2.0**100], [0, 3, -7, 2.0**-100]], np.float32).T,
        np.arange(6, dtype=np.uint16),
        np.zeros((0, 4), np.float32),
        np.array(2, np.float32),
        np.ones(3),
    ],
)
def test_put_arrays_round_trips_exactly(array, empty_cache):
    cache.put_arrays({"key": array})
    [actual] = cache.get_arrays(["key"])
    assert (actual.dtype, actual.shape) == (array.dtype, array.shape)
    assert actual.tobytes() == array.tobytes()


def test_put_arrays_stores_bfloat16_values_in_two_bytes(empty_cache):
    values = np.random.default_rng(0).integers(-128, 128, 10**6).astype(np.float32)
    cache.put_arrays({"key": values})
    assert (empty_cache / "cache.sqlite").stat().st_size < 2.1 * values.size
