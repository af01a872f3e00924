"""Linear layers in int8 on a CPU, multiplied by the kernels that come with torch.

Weights are quantised once, with a scale for each output channel, and activations at every call,
with a scale for each token. Both are first rotated by a block Hadamard matrix. That leaves their
product unchanged, and spreads a language model's few huge features over many, which would
otherwise set the scale and round all the other features to zero.
"""

import copy
import gc
import math
import statistics
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import scipy.linalg
import torch
from transformers.pytorch_utils import Conv1D

ROTATION_WIDTH = 64
# Rows of a matrix that are in float32 at once while it is quantised.
CHUNK_ROWS = 1024
# Of the largest output of any MLP, the fraction above which an output counts as massive.
MASSIVE_FRACTION = 0.1
# Added to the activations, to make them unsigned. With AVX2, signed ones are several times slower.
OFFSET = 128


@cache
def _get_hadamard_matrix(width: int, dtype: torch.dtype) -> torch.Tensor:
    with torch.inference_mode(False):
        return torch.tensor(scipy.linalg.hadamard(width) / math.sqrt(width), dtype=dtype)


def _quantise(rows: torch.Tensor, limit: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the rotated rows as integers up to `limit`, and their scales, shaped (rows, 1)."""
    width = math.gcd(rows.shape[1], ROTATION_WIDTH)
    rotated = (rows.reshape(-1, width) @ _get_hadamard_matrix(width, rows.dtype)).view(rows.shape)
    largest = torch.maximum(rotated.amax(1, keepdim=True), -rotated.amin(1, keepdim=True))
    # In bfloat16 a quotient can come out half a step too high, and 128 would wrap around.
    scales = largest.div_(limit - 0.5).clamp_(min=1e-30)
    return rotated.div_(scales).round_().to(torch.int8), scales


class _OnednnMatrix:
    """Integer weights (outputs, inputs) with their scales, in the layout that oneDNN multiplies."""

    def __init__(self, integers: torch.Tensor, scales: torch.Tensor) -> None:
        self.packed = torch.ops.onednn.qlinear_prepack(integers, [128, integers.shape[1]])
        self.scales = scales
        self.zero_points = torch.zeros(len(scales), dtype=torch.long)
        sums = torch.cat([chunk.sum(1) for chunk in integers.split(CHUNK_ROWS)])
        self.offset_correction = -OFFSET * sums * scales

    @staticmethod
    def to_operand(integers: torch.Tensor) -> torch.Tensor:
        """Return signed bytes plus `OFFSET`, as unsigned. The sum wraps around for negative ones."""
        return integers.view(torch.uint8) + OFFSET

    def multiply(self, operand: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        weights = self.packed, self.scales, self.zero_points
        return torch.ops.onednn.qlinear_pointwise.default(
            operand, 1.0, 0, *weights, self.offset_correction, 1.0, 0, dtype, "none", [], ""
        )


class _FbgemmMatrix:
    """The same product by FBGEMM. Without VNNI, it is several times faster on a few rows."""

    def __init__(self, integers: torch.Tensor, scales: torch.Tensor) -> None:
        zero_points = torch.zeros(len(scales), dtype=torch.long)
        # Quantised tensors are deprecated. In a torch without them, `_select_kernel` skips this class.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            weights = torch._make_per_channel_quantized_tensor(integers, scales, zero_points, 0)
        self.packed = torch.ops.quantized.linear_prepack(weights, None)

    @staticmethod
    def to_operand(integers: torch.Tensor) -> torch.Tensor:
        return integers.float()

    def multiply(self, operand: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        product = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32
        return product(operand, 1.0, OFFSET, self.packed).to(dtype)


class _Kernel(NamedTuple):
    matrix: type[_OnednnMatrix] | type[_FbgemmMatrix]
    weight_limit: int


# The best comes first. x86 processors without VNNI add each two products in 16 bits, which saturate
# unless the weights keep to 7 bits.
_KERNELS = (_Kernel(_OnednnMatrix, 127), _Kernel(_FbgemmMatrix, 63), _Kernel(_OnednnMatrix, 63))


def _is_exact(kernel: _Kernel) -> bool:
    """Return whether `kernel` exists, and multiplies extreme values without saturating."""
    generator = torch.Generator().manual_seed(0)
    signs = torch.randint(2, (2, 64, 256), generator=generator) * 2 - 1
    states, weights = signs[0] * 127, signs[1] * kernel.weight_limit
    try:
        matrix = kernel.matrix(weights.to(torch.int8), torch.ones(len(weights)))
        operand = matrix.to_operand(states.to(torch.int8))
        products = [matrix.multiply(operand[:n], torch.float32) for n in (1, 64)]
    except (AttributeError, RuntimeError):
        return False
    return all(product.equal((states[: len(product)] @ weights.T).float()) for product in products)


@cache
def _select_kernel() -> _Kernel:
    return next(filter(_is_exact, _KERNELS), _Kernel(_OnednnMatrix, 0))


def get_weight_limit() -> int:
    """Return the largest weight that this processor multiplies exactly, or 0 if it has no int8."""
    return _select_kernel().weight_limit


class _SharedInput:
    """Quantises a tensor once for the layers that read it in turn, such as query, key and value."""

    def __init__(self) -> None:
        self.cached: tuple[torch.Tensor, torch.Tensor, torch.Tensor] | None = None

    def quantise(self, states: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        cached = self.cached
        if cached is None or cached[0] is not states:
            integers, scales = _quantise(states.reshape(-1, states.shape[-1]), 127)
            cached = self.cached = states, _select_kernel().matrix.to_operand(integers), scales
        return cached[1], cached[2]


class Int8Linear(torch.nn.Module):
    """A linear layer with int8 weights and dynamically quantised activations."""

    def __init__(self, layer: Any, shared_input: _SharedInput, limit: int, is_head: bool) -> None:
        super().__init__()
        weight = layer.weight.T if isinstance(layer, Conv1D) else layer.weight
        chunks = [_quantise(chunk.float(), limit) for chunk in weight.split(CHUNK_ROWS)]
        integers, scales = (torch.cat(parts) for parts in zip(*chunks, strict=True))
        self.matrix = _select_kernel().matrix(integers, scales.flatten())
        self.bias = layer.bias
        self.shared_input = shared_input
        self.is_head = is_head

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        """Apply the layer to `states`, shaped (..., features)."""
        operand, scales = self.shared_input.quantise(states)
        # In bfloat16 the likeliest tokens would often tie.
        dtype = torch.float32 if self.is_head else states.dtype
        output = self.matrix.multiply(operand, dtype).mul_(scales)
        if self.bias is not None:
            output += self.bias
        return output.view(*states.shape[:-1], -1)


class _ExactHead(torch.nn.Module):
    """An output layer that stays in float32."""

    def __init__(self, head: torch.nn.Linear) -> None:
        super().__init__()
        self.matrix = head.weight.to(torch.float32, copy=True)

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        return states.float() @ self.matrix.T


class _GuardedMlp(torch.nn.Module):
    """An MLP in int8 that computes a token again, unquantised, if its output is massive."""

    def __init__(
        self, quantised: torch.nn.Module, exact: torch.nn.Module, threshold: float
    ) -> None:
        super().__init__()
        self.quantised, self.exact, self.threshold = quantised, exact, threshold

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        output = self.quantised(states)
        is_massive = output.abs().amax(-1) > self.threshold
        if is_massive.any():
            output[is_massive] = self.exact(states[is_massive])
        return output


@torch.inference_mode()
def _find_massive_mlps(model: Any) -> dict[str, float]:
    """Return the MLPs that write or cancel massive activations, each with its output threshold.

    A text's first token gets a few features in the thousands from an early MLP, and the last MLPs
    subtract them again (Sun et al., 2024, arXiv:2402.17762). In int8 the two would not cancel.
    """
    names = {module: name for name, module in model.named_modules() if name.endswith(".mlp")}
    peaks: dict[str, float] = {}

    def record_peak(module: torch.nn.Module, inputs: Any, output: torch.Tensor) -> None:
        peaks[names[module]] = output.abs().max().item()

    for module in names:
        module.register_forward_hook(record_peak)
    ordinary_token = model.config.vocab_size // 50
    model.base_model(torch.tensor([[ordinary_token]]), use_cache=False)
    threshold = MASSIVE_FRACTION * max(peaks.values())
    if threshold < statistics.median(peaks.values()):
        return {}
    return {name: threshold / 2 for name, peak in peaks.items() if peak > threshold}


@torch.no_grad()
def load_quantised(load: Callable[[], Any], dtype: torch.dtype) -> Any:
    """Return the bfloat16 model from `load`, with int8 linear layers and the rest in `dtype`.

    The weight files are memory-mapped, and their pages stay resident while any tensor refers to
    them. So the model that was profiled is dropped, and a newly loaded one is converted.
    """
    thresholds = _find_massive_mlps(load())
    gc.collect()
    model = load().requires_grad_(False)
    exact = {name: copy.deepcopy(model.get_submodule(name)).to(dtype) for name in thresholds}
    modules = model.named_modules()
    linear = [name for name, module in modules if isinstance(module, torch.nn.Linear | Conv1D)]
    if model.config.model_type == "gpt2":
        # Its last hidden state has features in the hundreds at every token, so its head stays exact.
        linear.remove("lm_head")
        model.lm_head = _ExactHead(model.lm_head)
    for name, parameter in model.named_parameters():
        if name.removesuffix(".weight") not in linear:
            parameter.data = parameter.data.to(dtype, copy=True)
    # The head is the largest layer, so it goes first, while most of the weights are still unread.
    shared_input, limit = _SharedInput(), get_weight_limit()
    for name in sorted(linear, key=lambda name: name != "lm_head"):
        layer = Int8Linear(
            model.get_submodule(name), shared_input, limit, is_head=name == "lm_head"
        )
        model.set_submodule(name, layer)
    for name, threshold in thresholds.items():
        model.set_submodule(name, _GuardedMlp(model.get_submodule(name), exact[name], threshold))
    return model.eval()
