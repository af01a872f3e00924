import os
import subprocess
import sys

from mathsim_utils.backends.local.hardware import choose_dtype
from tests.support.auto_dtype import ENVIRONMENT_VARIABLE


def test_install_dtype_override_changes_the_automatic_dtype_of_a_subprocess(pytestconfig):
    current_dtype = choose_dtype("cpu")
    assert pytestconfig.getoption("auto_dtype") in (None, current_dtype)
    expected = "float32" if current_dtype == "bfloat16" else "bfloat16"
    program = f"import {choose_dtype.__module__} as m; print(m.{choose_dtype.__name__}('cpu'))"
    environment = os.environ | {ENVIRONMENT_VARIABLE: expected}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert output.strip() == expected
