"""Startup code of the processes that the tests spawn, such as kernels, servers and Sphinx."""

import mathsim_utils.core.startup_tuning  # noqa: F401
from tests.support.auto_dtype import install_dtype_override

install_dtype_override()
