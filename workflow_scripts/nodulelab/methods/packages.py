"""Installs the packages that a user's method names, in a layer above the jobs' environment."""

import hashlib
import os
import site
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from importlib.metadata import distributions
from pathlib import Path

from nodulelab.guards.errors import InputError
from nodulelab.runtime import locks
from nodulelab.runtime.locations import CACHE

# Results depend on these, so no further package may bring another version.
KEPT = ("torch", "torchvision", "numpy", "scipy", "pandas", "scikit-learn", "pydantic")


def _install(packages: Sequence[str], layer: Path) -> None:
    print(f"Installing {', '.join(packages)} (once).", file=sys.stderr)
    subprocess.run(
        [sys.executable, "-m", "venv", "--clear", "--without-pip", "--system-site-packages", layer], check=True
    )
    present = distributions(path=[sysconfig.get_path("purelib")])
    pins = layer / "constraints.txt"
    pins.write_text("".join(f"{each.name}=={each.version}\n" for each in present if each.name in KEPT))
    command = [str(layer / "bin/python"), "-I", "-m", "pip", "install", "--constraint", str(pins), "--", *packages]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise InputError(f"The packages {', '.join(packages)} could not be installed:\n{done.stderr.strip()}")


def activate(packages: Sequence[str]) -> None:
    """Make the packages importable in this process, installing them first if no earlier run has."""
    if not packages:
        return
    key = hashlib.sha256(os.fsencode("\n".join([sys.base_prefix, *sorted(packages)]))).hexdigest()[:16]
    layer = CACHE / "packages" / key
    complete = layer / ".complete"
    if not complete.exists():
        with locks.Lock(layer.with_suffix(".lock"), "another run to install the same packages"):
            if not complete.exists():
                _install(packages, layer)
                complete.touch()
    folder = sysconfig.get_path("purelib", "venv", {"base": str(layer)})
    if folder not in sys.path:
        sys.path.insert(0, folder)
        site.addsitedir(folder)
