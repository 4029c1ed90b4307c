"""Chooses the GPU or the CPU, and its precision."""

import ctypes
import os
import sys

import torch

from nodulelab.guards.errors import InputError

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def _gpu_trouble() -> str | None:
    if torch.version.cuda is None:
        return "this PyTorch was built without CUDA. Run `nodulelab setup --cuda`, which needs no GPU"
    try:
        torch.ones(1, device="cuda").add(1).item()
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[0]
        return f"{cause} Check that `nvidia-smi` works on this node and supports CUDA {torch.version.cuda}"
    return None


def prepare_device(threads: int, gpus: int = 0) -> torch.device:
    """The GPU if one works. If the job asked for `gpus`, or its scheduler named one, nothing else will do."""
    torch.set_num_threads(threads)
    trouble = _gpu_trouble()
    if trouble is None:
        torch.backends.cudnn.deterministic = True
        return torch.device("cuda")
    if gpus or os.environ.get("CUDA_VISIBLE_DEVICES", "") not in ("", "-1", "NoDevFiles"):
        raise InputError(
            f"This job was given a GPU and cannot use it: {trouble}.\n"
            "To work on the CPU instead, unset CUDA_VISIBLE_DEVICES and give the run `--resources gpu=0`."
        )
    if sys.platform == "linux":
        # glibc hands large blocks back to the system at once, and every batch then faults them in anew.
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
        ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)
    return torch.device("cpu")


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def half_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the processor has it; emulated, it is slower than float32."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))
