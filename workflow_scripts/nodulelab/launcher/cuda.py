"""Gives the main environment a PyTorch for CUDA that fits the user's GPUs and driver."""

import importlib.metadata
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from nodulelab.guards.errors import InputError, bullets
from nodulelab.launcher.environments import building
from nodulelab.runtime.locations import CACHE


@dataclass(frozen=True)
class Gpu:
    """`capability` is its compute capability, which an old driver does not tell."""

    name: str
    driver: int
    capability: float | None = None


@dataclass(frozen=True)
class Build:
    """`index` is empty for the build on PyPI, which the environment starts with."""

    torch: str
    driver: int
    oldest_gpu: float
    newest_gpu: float
    index: str = ""

    def misfit(self, gpu: Gpu) -> str:
        if gpu.capability is not None and not self.oldest_gpu <= gpu.capability <= self.newest_gpu:
            return f"has no code for the {gpu.name} (compute capability {gpu.capability})"
        return f"needs driver {self.driver} or later, not {gpu.driver}" if gpu.driver < self.driver else ""


# In order of preference; from PyTorch's RELEASE.md. Its 2.14 is the last release for CUDA 12, and so for older GPUs.
BUILDS = {
    "13.2": Build("2.16", 580, 7.5, float("inf")),
    "12.6": Build("2.14", 525, 5.0, 9.0, "https://download.pytorch.org/whl/cu126"),
    "13.0": Build("2.14", 580, 7.5, float("inf"), "https://download.pytorch.org/whl/cu130"),
}
TORCHVISION = "0.29"


def _output(*command: str) -> str:
    """What a command prints, or nothing if it is absent or fails."""
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout.strip()
    except OSError, subprocess.SubprocessError:
        return ""


def find_gpus() -> list[Gpu]:
    for fields in ("name,driver_version,compute_cap", "name,driver_version"):
        listing = _output("nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader")
        if rows := re.findall(r"^(.+?), (\d+)\.[\d.]+(?:, (\d+\.\d+))?", listing, re.MULTILINE):
            return [Gpu(name, int(driver), float(level) if level else None) for name, driver, level in rows]
    return []


def _misfit(version: str, gpus: Sequence[Gpu]) -> str:
    return next((f"CUDA {version} {reason}" for gpu in gpus if (reason := BUILDS[version].misfit(gpu))), "")


def choose_build(asked: str, gpus: Sequence[Gpu], installed: str) -> str:
    """A named build is taken as it is, since it may be meant for other machines. An installed one that fits stays."""
    if asked != "auto":
        if named := [name for name in BUILDS if asked in (name, name.split(".")[0], f"cu{name.replace('.', '')}")]:
            return named[0]
        raise InputError(f"PyTorch has no build for CUDA '{asked}' here. Name one of {', '.join(sorted(BUILDS))}.")
    if not gpus:
        return installed or next(iter(BUILDS))
    if fitting := [version for version in BUILDS if not _misfit(version, gpus)]:
        return installed if installed in fitting else fitting[0]
    raise InputError(
        f"No build of PyTorch fits this machine:\n{bullets([_misfit(version, gpus) for version in sorted(BUILDS)])}\n"
        "Nothing was changed. Update the driver if that is what lacks; or name the build for the GPUs that you will "
        "use, as in `nodulelab setup --cuda 12.6`; or leave out --cuda to use the CPU."
    )


def _installed(interpreter: Path) -> str:
    return _output(str(interpreter), "-I", "-c", "import torch, torchvision; print(torch.version.cuda or '')")


def _earlier_build(packages: Path) -> list[str]:
    """An earlier build with its CUDA libraries, whose files have the same names as those of another."""
    return sorted(
        package.name
        for package in importlib.metadata.distributions(path=[str(packages)])
        if re.fullmatch(r"torch|torchvision|triton|(nvidia|cuda)[-_].*", package.name)
    )


def _step(command: Sequence[str], remedy: str) -> None:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise InputError(f"PyTorch for CUDA could not be installed:\n{done.stderr.strip()}\n{remedy}")


def _install(interpreter: Path, version: str) -> None:
    wanted = [f"torch=={BUILDS[version].torch}.*", f"torchvision=={TORCHVISION}.*"]
    pip, prefix = [str(interpreter), "-I", "-m", "pip"], interpreter.parents[1]
    packages = next(prefix.glob("lib/python3.*/site-packages"))
    index = BUILDS[version].index
    again = f"Run the command again; or, to return to the first build, delete {prefix}."
    with tempfile.TemporaryDirectory(dir=CACHE) as wheels:
        # Fetched first, so that a failing network leaves the environment as it was.
        _step(
            [*pip, "download", "--dest", wheels, *(["--index-url", index] if index else []), *wanted],
            "Nothing was changed."
            + (f" This build comes from {index}; where only PyPI can be reached, name --cuda 13.2." if index else ""),
        )
        if earlier := _earlier_build(packages):
            _step([*pip, "uninstall", "--yes", *earlier], again)
        _step([*pip, "install", "--no-index", "--find-links", wheels, *wanted], again)
    if _installed(interpreter) != version:
        raise InputError(f"PyTorch for CUDA {version} does not load. {again}")


def add_cuda(interpreter: Path, build: str) -> None:
    """Swap the environment's PyTorch for one that fits. `build` is "auto" or a CUDA version."""
    if sys.platform != "linux":
        raise InputError("--cuda is for Linux.")
    gpus = find_gpus()
    with building():
        installed = _installed(interpreter)
        version = choose_build(build, gpus, installed)
        if not gpus and build == "auto":
            print(
                f"nvidia-smi shows no GPU here, so the build is that for CUDA {version}. To name another: "
                "--cuda 12.6 for a V100, a P100 or a driver before 580; --cuda 13.2 for a B200 or an RTX 50.",
                file=sys.stderr,
            )
        elif misfit := _misfit(version, gpus):
            print(f"This build will not use this machine's GPUs: {misfit}.", file=sys.stderr)
        if version != installed:
            print(f"Installing PyTorch for CUDA {version} (once; about 3 GB to fetch).", file=sys.stderr)
            _install(interpreter, version)
