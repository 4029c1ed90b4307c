"""Obtains conda and the workflow's environments, once per user."""

import asyncio
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from nodulelab.errors import InputError
from nodulelab.locations import CACHE, ENVIRONMENTS, WORKFLOW

# Always our own: the user's may be older than Snakemake accepts, or micromamba under another name.
CONDA_VERSION = "25.11.1"
SNAKEMAKE = [sys.executable, "-m", "snakemake"]
# Snakemake deletes an environment that is unfinished, even while a run in another folder builds it.
BUILDING = FileLock(CACHE / "envs.lock")


def reserve() -> None:
    """Take `BUILDING` for a run, which releases it once its environments stand. A read-only cache needs no lock."""
    with suppress(OSError, NotImplementedError):
        try:
            BUILDING.acquire(blocking=False)
        except Timeout:
            print("nodulelab: waiting while a run elsewhere prepares the environments.", file=sys.stderr, flush=True)
            BUILDING.acquire()


def conda() -> Path:
    if re.search(r"[\s'\"$&;()]", str(CACHE)):
        raise InputError(
            f"conda cannot live in {CACHE}, whose path has a space or a sign that shells interpret. "
            "Set XDG_CACHE_HOME to a folder with a plain name."
        )
    prefix = CACHE / f"conda-{CONDA_VERSION}"
    complete = prefix / ".complete"
    with FileLock(CACHE / "conda.lock"):
        if not complete.exists():
            print(f"Installing conda into {prefix} (once).", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            asyncio.run(_install_conda(prefix))
            complete.touch()
    return prefix / "condabin" / "conda"


async def _install_conda(prefix: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"], [f"conda={CONDA_VERSION}"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=False)
    # Every job starts conda twice, and without bytecode each start takes three times as long.
    subprocess.run(
        [prefix / "bin" / "python", "-m", "compileall", "-qq", "-j0", prefix / "lib"], capture_output=True, check=False
    )
    (prefix / ".condarc").write_text("channels: [conda-forge]\nchannel_priority: strict\n")


def variables() -> dict[str, str]:
    """The process environment in which Snakemake finds our conda, and no other."""
    inherited = {
        key: value
        for key, value in os.environ.items()
        if not key.startswith(("CONDA_PREFIX", "CONDA_SHLVL", "CONDA_EXE", "BASH_FUNC_conda"))
    }
    return inherited | {"PATH": f"{conda().parent}{os.pathsep}{os.environ.get('PATH', '')}"}


def python(name: str) -> Path:
    """The interpreter of envs/<name>.yaml, built if need be."""
    recipe = b"".join(path.read_bytes() for path in sorted((WORKFLOW / "envs").glob(f"{name}.*")))
    pointer = CACHE / f"{name}-{hashlib.sha256(recipe).hexdigest()[:12]}.prefix"
    with BUILDING:
        if not (pointer.exists() and Path(pointer.read_text()).exists()):
            print(f"Building the '{name}' environment (once; a few minutes).", file=sys.stderr)
            build = subprocess.run(
                [
                    *SNAKEMAKE,
                    pointer.name,
                    *("--snakefile", WORKFLOW / "envs" / "locate.smk", "--directory", CACHE),
                    *("--cores", "1", "--force", "--nolock", "--use-conda", "--conda-prefix", ENVIRONMENTS),
                ],
                env=variables(),
                cwd=CACHE,
                capture_output=True,
                text=True,
                check=False,
            )
            if build.returncode:
                raise InputError(f"The '{name}' environment could not be built:\n{build.stderr}")
    return Path(pointer.read_text()) / "bin" / "python"


def _has_cuda(interpreter: Path) -> bool:
    check = [str(interpreter), "-I", "-c", "import torch, torchvision; assert torch.version.cuda"]
    return subprocess.run(check, capture_output=True, check=False).returncode == 0


def add_cuda(interpreter: Path) -> None:
    """Swap conda's PyTorch for the same release from PyPI, which has CUDA whatever machine installs it."""
    if sys.platform != "linux":
        raise InputError("--cuda is for Linux.")
    pins = dict(re.findall(r"- (?:py)?(torch\w*)=([\d.]+)", (WORKFLOW / "envs" / "main.yaml").read_text()))
    wanted = [f"{name}=={version}.*" for name, version in pins.items()]
    pip, prefix = [str(interpreter), "-I", "-m", "pip"], interpreter.parents[1]
    with BUILDING, tempfile.TemporaryDirectory(dir=CACHE) as wheels:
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
