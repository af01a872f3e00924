"""The `--auto-dtype` option: override what `--dtype auto` resolves to on a CPU.

The package reads the processor's features from `torch.cpu.get_capabilities`, so the override
patches that function. torch emulates bfloat16 on a processor that lacks it.
"""

import os
import sys
from importlib.machinery import PathFinder

ENVIRONMENT_VARIABLE = "MATHSIM_TEST_AUTO_DTYPE"
CAPABILITIES_BY_DTYPE = {
    "float32": {"avx512_bf16": False},
    "bfloat16": {"avx512_bf16": True, "sse4a": True},
}


def _patch_capabilities(module, dtype):
    get_capabilities = module.get_capabilities
    module.get_capabilities = lambda: {**get_capabilities(), **CAPABILITIES_BY_DTYPE[dtype]}


class _PatchingFinder:
    """Patches `torch.cpu` on import, so that a process that needs no torch does not import it."""

    def __init__(self, dtype):
        self.dtype = dtype

    def find_spec(self, name, path, target=None):
        if name != "torch.cpu":
            return None
        spec = PathFinder.find_spec(name, path, target)
        execute_module = spec.loader.exec_module

        def execute_and_patch(module):
            execute_module(module)
            _patch_capabilities(module, self.dtype)

        spec.loader.exec_module = execute_and_patch
        return spec


def install_dtype_override():
    """Apply the dtype in `ENVIRONMENT_VARIABLE` to this process, if the variable is set."""
    dtype = os.environ.get(ENVIRONMENT_VARIABLE)
    if not dtype:
        return
    if "torch.cpu" in sys.modules:
        _patch_capabilities(sys.modules["torch.cpu"], dtype)
    else:
        sys.meta_path.insert(0, _PatchingFinder(dtype))
