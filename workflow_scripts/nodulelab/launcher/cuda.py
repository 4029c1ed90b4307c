"""Gives the main environment a PyTorch for CUDA."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from nodulelab.guards.errors import InputError
from nodulelab.launcher.environments import building, conda
from nodulelab.runtime.locations import CACHE, WORKFLOW


def _has_cuda(interpreter: Path) -> bool:
    check = [str(interpreter), "-I", "-c", "import torch, torchvision; assert torch.version.cuda"]
    return subprocess.run(check, capture_output=True, check=False).returncode == 0


def add_cuda(interpreter: Path, build: str) -> None:
    """Swap conda's PyTorch for the same release from PyPI, which has CUDA whatever machine installs it."""
    if sys.platform != "linux":
        raise InputError("--cuda is for Linux.")
    pins = dict(re.findall(r"- (?:py)?(torch\w*)=([\d.]+)", (WORKFLOW / "envs" / "main.yaml").read_text()))
    wanted = [f"{name}=={version}.*" for name, version in pins.items()]
    pip, prefix = [str(interpreter), "-I", "-m", "pip"], interpreter.parents[1]
    with building(), tempfile.TemporaryDirectory(dir=CACHE) as wheels:
        if _has_cuda(interpreter):
            return
        print("Installing PyTorch for CUDA (once; about 3 GB to fetch).", file=sys.stderr)
        # Fetched first, so that a failing network leaves the environment as it was.
        steps = [[*pip, "download", "--dest", wheels, *wanted]]
        if any(prefix.glob("conda-meta/pytorch-*.json")):
            remove = ["remove", "--force", "--yes", "--prefix", str(prefix), "pytorch", "libtorch", "torchvision"]
            steps.append([str(conda()), *remove])
        steps.append([*pip, "install", "--no-index", "--find-links", wheels, *wanted])
        for step in steps:
            done = subprocess.run(step, capture_output=True, text=True, check=False)
            if done.returncode:
                raise InputError(f"PyTorch for CUDA could not be installed:\n{done.stderr}")
        # Left alone, PyPI's build loads the system's C++ library, which may be too old for conda's packages.
        preload = "import ctypes, sys; ctypes.CDLL(sys.base_prefix + '/lib/libstdc++.so.6')\n"
        (next(prefix.glob("lib/python3.*/site-packages")) / "nodulelab-libstdcxx.pth").write_text(preload)
        if not _has_cuda(interpreter):
            raise InputError(f"PyTorch for CUDA does not load. To return to the CPU build, delete {prefix}.")
