"""Devices, dtypes and memory.

Choosing a device or a dtype, and checking its memory, create no CUDA context. The command does
these in its own process, and a context there would lock its kernel out of a GPU in exclusive mode.
"""

import gc
import math
import os
import shlex
import subprocess
import warnings

import psutil
import torch

from mathsim_utils.backends.local.architecture import estimate_quantised_size
from mathsim_utils.backends.local.int8 import get_weight_limit
from mathsim_utils.backends.local.model_spec import ModelSpec, get_int8_unsupported_reason
from mathsim_utils.core.errors import MathsimError, get_first_line, wrap_errors

# Allows for one row's key-value cache and activations beside the weights.
MEMORY_OVERHEAD_FACTOR = 1.15
# In int8, the embeddings and a few MLPs stay in floating point.
BYTES_PER_PARAMETER = {"float32": 4, "bfloat16": 2, "float16": 2, "int8": 1.4}


def _query_nvidia_smi(*arguments: str) -> str:
    """Return the first row of an `nvidia-smi` query, or "" if the query fails."""
    command = ["nvidia-smi", *arguments, "--format=csv,noheader,nounits"]
    try:
        process = subprocess.run(command, capture_output=True, text=True, check=True, timeout=30)
    except (OSError, subprocess.SubprocessError):
        return ""
    return process.stdout.partition("\n")[0].strip()


def _build_cuda_error(cause: str) -> MathsimError:
    return MathsimError(
        f"torch {torch.__version__} {cause}. Install a build that suits the GPU and its driver "
        "(make run TORCH_INDEX= takes PyPI's, and TORCH_INDEX=URL another), or run on the CPU "
        "with --device cpu or CUDA_VISIBLE_DEVICES=-1"
    )


def _check_no_unusable_gpu() -> None:
    """Raise if the driver lists a GPU that torch cannot use, since the CPU would take hours."""
    if torch.cuda.is_available() or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return
    if gpu := _query_nvidia_smi("--query-gpu=name,driver_version").replace(", ", ", driver "):
        build = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU only"
        raise _build_cuda_error(f"cannot use this machine's GPU ({gpu}): it is built for {build}")


def check_cuda_kernels(device: str) -> None:
    """Raise if torch cannot run a kernel on a CUDA `device`. This creates a CUDA context."""
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:  # the build may have no kernels for an older GPU
        if is_out_of_memory(error):
            raise MathsimError(f"{device} has no free memory; use --device cpu") from error
        raise _build_cuda_error(f"fails on {device}: {get_first_line(error)}") from error


def choose_device(device: str = "auto") -> str:
    """Validate `device`, and resolve "auto" to the first available of cuda, mps and cpu."""
    availability = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    devices = [name for name, is_available in availability.items() if is_available]
    devices += [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if device == "auto" or device.startswith("cuda"):
        _check_no_unusable_gpu()
    if device != "auto" and device not in devices:
        raise MathsimError(f"there is no device {device!r} here; choose from {', '.join(devices)}")
    return devices[0] if device == "auto" else device


def choose_devices(names: str) -> list[str]:
    """Return the validated devices of a list such as "cuda:0,cuda:1", or of "cuda:all"."""
    if names == "cuda:all":
        names = ",".join(f"cuda:{index}" for index in range(torch.cuda.device_count())) or "cuda"
    return [choose_device(name.strip()) for name in names.split(",")]


def choose_dtype(device: str, dtype: str = "auto") -> str:
    """Validate `dtype`, and resolve "auto" to bfloat16 where that is faster, or else to float32.

    float16 is never chosen, because Qwen2 overflows in it.
    """
    if device.startswith("cuda"):
        # `is_bf16_supported` reads the current device, and selecting one would create a context.
        is_faster = bool(torch.version.hip) or torch.cuda.get_device_properties(device).major >= 8
    elif device == "mps":
        is_faster = torch.backends.mps.is_macos_or_newer(14, 0)
    else:
        # Without AMX, Intel's cores multiply bfloat16 at half their float32 speed. AMD's cores
        # are faster in it, and only they have SSE4a.
        has_capability = torch.cpu.get_capabilities().get
        is_faster = has_capability("avx512_bf16", False) and (
            has_capability("amx_bf16", False) or has_capability("sse4a", False)
        )
    if dtype == "bfloat16" and device != "cpu" and not is_faster:
        raise MathsimError(f"this {device} device has no bfloat16; use --dtype float32 or float16")
    if dtype != "auto":
        return dtype
    return "bfloat16" if is_faster else "float32"


def _get_free_cuda_memory(device: str) -> int:
    reserved_bytes = torch.cuda.memory_reserved(device)
    if not reserved_bytes:  # `mem_get_info` would create a context
        uuid = torch.cuda.get_device_properties(device).uuid
        mebibytes = _query_nvidia_smi(f"--id=GPU-{uuid}", "--query-gpu=memory.free")
        if mebibytes.isdigit():
            return int(mebibytes) * 2**20
    unused_bytes = reserved_bytes - torch.cuda.memory_allocated(device)
    return int(torch.cuda.mem_get_info(device)[0] + unused_bytes)


def get_free_memory(device: str) -> int:
    """Return the bytes that this process can still allocate on `device`."""
    if device.startswith("cuda"):
        return _get_free_cuda_memory(device)
    if device == "mps":
        return int(torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory())
    return int(psutil.virtual_memory().available)


def can_use_int8(spec: ModelSpec, device: str) -> bool:
    """Return whether the model and this processor support `--dtype int8` on `device`."""
    return not get_int8_unsupported_reason(spec, device) and get_weight_limit() > 0


def _format_vllm_command(spec: ModelSpec, gpu_count: float) -> str:
    """Return the `vllm serve` command. Attention heads divide evenly over a power of two of GPUs."""
    command = ["vllm", "serve", spec.name, "--generation-config", "vllm"]
    if not spec.directory:
        command += ["--revision", spec.revision]
    return shlex.join(
        [*command, "--tensor-parallel-size", str(2 ** math.ceil(math.log2(gpu_count)))]
    )


def check_memory(spec: ModelSpec, device: str, dtype: str, copies: int = 1) -> None:
    """Raise, with alternatives, if the weights do not fit in the free memory of `device`.

    `copies` is above 1 for training, which also holds gradients and optimiser state.
    """
    quantised_bytes, parameter_count = 0.0, spec.parameters
    if spec.quantisation:
        method = spec.quantisation.get("quant_method", "by an unnamed method")
        message = f"{spec.name} is quantised ({method}) and cannot be loaded here"
        with wrap_errors(message, ImportError, RuntimeError, ValueError, TypeError):
            directory = (spec.base or spec).snapshot_directory
            quantised_bytes, parameter_count = estimate_quantised_size(
                directory, bool(spec.roles), device
            )
    if quantised_bytes and copies > 1:
        raise MathsimError(f"{spec.name} is quantised, so it cannot be trained")

    def estimate_bytes(dtype: str) -> float:
        weight_bytes = quantised_bytes + parameter_count * BYTES_PER_PARAMETER[dtype]
        return copies * weight_bytes * MEMORY_OVERHEAD_FACTOR

    free_bytes = get_free_memory(device)
    if estimate_bytes(dtype) <= free_bytes:
        return
    smaller_dtypes = []
    if copies == 1 and dtype != "int8" and can_use_int8(spec, device):
        smaller_dtypes.append("int8")
    if copies == 1 and dtype == "float32":
        smaller_dtypes.append("bfloat16")
    suggestions = "".join(
        f"--dtype {name} ({estimate_bytes(name) / 1e9:.0f} GB), " for name in smaller_dtypes
    )
    serving_advice = ""
    if copies == 1 and device.startswith("cuda") and not spec.base:
        command = _format_vllm_command(spec, estimate_bytes(dtype) / max(free_bytes, 1))
        serving_advice = f"; on several GPUs with as much free memory, serve it with: {command}"
    raise MathsimError(
        f"{spec.name} needs about {estimate_bytes(dtype) / 1e9:.0f} GB in {dtype} and {device} has "
        f"{free_bytes / 1e9:.0f} GB free; try {suggestions}a smaller model, a server (--endpoint URL), "
        f"or outputs made elsewhere (--replies, --embeddings){serving_advice}"
    )


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` is a failed allocation. Only CUDA has an exception class for that."""
    phrases = (
        "out of memory",
        "can't allocate memory",
        "could not create a primitive",
        "bad_alloc",
    )
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and any(phrase in str(error) for phrase in phrases)
    )


def release_memory() -> None:
    """Collect garbage, and return torch's unused CUDA memory to the driver."""
    gc.collect()
    if torch.cuda.is_available():
        torch.cuda.empty_cache()
