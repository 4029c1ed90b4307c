"""Chooses the GPU or the CPU."""

import ctypes
import itertools
import os
import re
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch

from nodulelab.guards.errors import InputError
from nodulelab.runtime.job import log
from nodulelab.runtime.locations import CACHE
from nodulelab.runtime.locks import Lock

DEVICE_FILES = Path("/dev")
# The values of CUDA_VISIBLE_DEVICES by which users and schedulers hide every GPU.
HIDDEN = ("", "-1", "NoDevFiles")
ANOTHER_BUILD = "Run `nodulelab setup --cuda`, which installs a build that fits"
USE_THE_CPU = "To work on the CPU instead, give the run `--resources gpu=0`."
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


@dataclass(frozen=True)
class Device:
    """Where networks run. `why_cpu` says why a GPU that is there is not used, unless that was asked for."""

    place: torch.device
    why_cpu: str | None = None


@cache
def least_busy_gpu(count: int) -> int:
    """Takes the first free seat, going round the GPUs. The seat is held until this process ends."""
    for seat in itertools.count():
        lock = Lock(CACHE / "gpus" / f"{socket.gethostname()}-{seat}.lock", "a GPU")
        if count < 2 or lock.try_to_acquire():
            break
        lock.release()
    return seat % max(count, 1)


def _cannot_use(cause: str) -> InputError:
    return InputError(f"This job cannot use its GPU: {cause}.\n{USE_THE_CPU}")


def _misfit() -> str | None:
    """Why this build of PyTorch can use none of the machine's GPUs, in this job or any other."""
    if torch.version.cuda is None:
        return "this PyTorch was built without CUDA"
    if not torch.cuda.is_available():
        return f"CUDA {torch.version.cuda} finds no GPU with a driver that it can use"
    oldest = min(int(re.findall(r"\d+", name)[0]) for name in torch.cuda.get_arch_list())
    if all(torch.cuda.get_device_capability(n) < divmod(oldest, 10) for n in range(torch.cuda.device_count())):
        return f"the GPU is too old for CUDA {torch.version.cuda}"
    return None


def _gpu() -> Device:
    place = torch.device("cuda", least_busy_gpu(torch.cuda.device_count()))
    try:
        torch.cuda.set_device(place)
        torch.ones(1, device=place).add(1).item()
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise _cannot_use(
            f"{cause}. Check with `nvidia-smi` that GPU {place.index} works, has free memory and supports CUDA "
            f"{torch.version.cuda}; CUDA_VISIBLE_DEVICES chooses among several"
        ) from error
    torch.backends.cudnn.deterministic = True
    return Device(place)


def _cpu(why: str | None = None) -> Device:
    if why:
        log.warning("Working on the CPU: %s.", why)
    if sys.platform == "linux":
        # glibc hands large blocks back to the system at once, and every batch then faults them in anew.
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
        ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)
    return Device(torch.device("cpu"), why)


def prepare_device(threads: int, gpus: int | None = None) -> Device:
    """The CPU for `gpus` of 0, a GPU for more, and for None a GPU if there is one.

    A GPU that fails stops the job, since the folds of one study must not differ in their device.
    """
    torch.set_num_threads(threads)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if gpus == 0 or (gpus is None and visible in HIDDEN):
        return _cpu()
    required = bool(gpus or visible)
    if not (required or torch.cuda.device_count() or any(DEVICE_FILES.glob("nvidia[0-9]*"))):
        return _cpu()
    if not (misfit := _misfit()):
        return _gpu()
    if required:
        raise _cannot_use(f"{misfit}. {ANOTHER_BUILD}")
    return _cpu(f"there is a GPU, but {misfit}. {ANOTHER_BUILD}")


@contextmanager
def gpu_memory_explained() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        # CUDA's own libraries report it in their own words, past PyTorch's allocator.
        signs = ("CUDA error: out of memory", "STATUS_ALLOC_FAILED")
        if not isinstance(error, torch.OutOfMemoryError) and not any(sign in str(error) for sign in signs):
            raise
        raise InputError(
            "The GPU ran out of memory. Let fewer jobs share it with `--resources gpu=1`, or lower the network's "
            f"batch_size.\n{USE_THE_CPU}"
        ) from error
