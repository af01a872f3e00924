import json
from types import SimpleNamespace

import pytest
import torch

from mathsim_utils import MathsimError
from mathsim_utils.backends.local import hardware
from mathsim_utils.backends.local.backend import LocalBackend
from mathsim_utils.backends.local.loading import load_model
from mathsim_utils.backends.local.model_spec import ModelSpec, identify_model


def test_choose_dtype_rejects_a_dtype_that_the_device_lacks(make_tiny_model, monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.mps, "is_macos_or_newer", lambda *version: False)
    assert hardware.choose_dtype("mps") == "float32"
    with pytest.raises(MathsimError, match="has no bfloat16"):
        LocalBackend.from_model(str(make_tiny_model("llama")), "mps", "bfloat16")


def test_check_memory_rejects_a_large_model_before_loading(make_tiny_model, tmp_path):
    config = json.loads((make_tiny_model("llama") / "config.json").read_text())
    huge = {"hidden_size": 16384, "intermediate_size": 65536, "num_hidden_layers": 200}
    (tmp_path / "config.json").write_text(json.dumps(config | huge))
    with pytest.raises(MathsimError, match=r"needs about \d+ GB in float32.*bfloat16.*--endpoint"):
        load_model(identify_model(str(tmp_path)), "cpu", "float32")
    hardware.check_memory(ModelSpec("small", "r", "causal", 10**6), "cpu", "float32")


@pytest.mark.parametrize(
    ("flags", "dtype"),
    [
        (["avx2", "sse4a"], "float32"),
        (["avx512_bf16", "sse4a"], "bfloat16"),
        (["avx512_bf16"], "float32"),
        (["avx512_bf16", "amx_bf16"], "bfloat16"),
        (["neon"], "float32"),
    ],
    ids=["Zen 3", "Zen 4", "Intel without AMX", "Intel with AMX", "ARM"],
)
def test_choose_dtype_selects_bfloat16_only_where_it_is_faster(monkeypatch, flags, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(flags, True))
    assert hardware.choose_dtype("cpu") == dtype


def test_choose_device_rejects_a_gpu_that_torch_cannot_use(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'Tesla V100, 535.104'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    for device in ("auto", "cuda"):
        with pytest.raises(
            MathsimError, match=r"Tesla V100, driver 535.*TORCH_INDEX.*--device cpu"
        ):
            hardware.choose_device(device)
    assert hardware.choose_device("cpu") == "cpu"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert hardware.choose_device() in ("cpu", "mps")


def test_choose_devices_expands_and_validates_a_list(monkeypatch):
    assert hardware.choose_devices("cpu, cpu") == ["cpu", "cpu"]
    with pytest.raises(MathsimError, match="there is no device 'gpu1'"):
        hardware.choose_devices("cpu,gpu1")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(hardware.torch.cuda, "device_count", lambda: 2)
    assert hardware.choose_devices("cuda:all") == ["cuda:0", "cuda:1"]


def test_check_memory_suggests_a_vllm_command(monkeypatch):
    monkeypatch.setattr(hardware, "get_free_memory", lambda device: 79 * 10**9)
    command = "vllm serve lab/big --generation-config vllm --revision abc --tensor-parallel-size 4$"
    with pytest.raises(MathsimError, match=f"needs about 166 GB.*{command}"):
        hardware.check_memory(
            ModelSpec("lab/big", "abc", "causal", 72 * 10**9), "cuda:0", "bfloat16"
        )


@pytest.fixture
def locked_gpu(tmp_path, monkeypatch):
    """Simulate a GPU with 1,000 MiB free, on which anything that needs a CUDA context fails."""

    def create_context(*arguments, **options):
        raise RuntimeError("CUDA-capable device(s) is/are busy or unavailable")

    (tmp_path / "nvidia-smi").write_text('#!/bin/sh\n[ "$1" = --id=GPU-abc ] && echo 1000\n')
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    properties = SimpleNamespace(major=9, uuid="abc")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: 0)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: properties)
    for name in ("device", "set_device", "mem_get_info"):
        monkeypatch.setattr(torch.cuda, name, create_context)
    monkeypatch.setattr(torch, "ones", create_context)


def test_choosing_a_gpu_and_checking_its_memory_create_no_cuda_context(locked_gpu):
    spec = ModelSpec("small", "r", "causal", 10**6)
    assert hardware.choose_devices("cuda:all") == ["cuda:0"]
    assert (hardware.choose_device(), hardware.choose_dtype("cuda")) == ("cuda", "bfloat16")
    assert hardware.get_free_memory("cuda") == 1000 * 2**20
    hardware.check_memory(spec, "cuda", "bfloat16")
    with pytest.raises(MathsimError, match="fails on cuda: .*busy.*--device cpu"):
        load_model(spec, "cuda", "bfloat16")
