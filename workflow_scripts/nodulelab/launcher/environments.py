"""Obtains conda and the workflow's environments, once per user."""

import asyncio
import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from nodulelab.guards.errors import InputError
from nodulelab.runtime.locations import CACHE, ENVIRONMENTS, WORKFLOW
from nodulelab.runtime.locks import Lock

# Always our own: the user's may be older than Snakemake accepts, or micromamba under another name.
CONDA_VERSION = "25.11.1"
# Snakemake activates a job's environment twice. conda's script starts Python for that: a quarter of a small study.
ACTIVATE = """\
export CONDA_PREFIX="$1" PATH="$1/bin:$PATH"
for script in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do
  if [ -f "$script" ]; then . "$script"; fi
done
"""
SNAKEMAKE = [sys.executable, "-m", "snakemake"]


def building() -> Lock:
    """Hold this while an environment may change. Snakemake deletes one that another run has not finished building."""
    return Lock(CACHE / "envs.lock", "a run elsewhere that prepares the environments")


def conda() -> Path:
    if re.search(r"[\s'\"$&;()]", str(CACHE)):
        raise InputError(
            f"conda cannot live in {CACHE}, whose path has a space or a sign that shells interpret. "
            "Set XDG_CACHE_HOME to a folder with a plain name."
        )
    prefix = CACHE / f"conda-{CONDA_VERSION}"
    complete = prefix / ".complete"
    with Lock(CACHE / "conda.lock", "another run to install conda"):
        if not complete.exists():
            print(f"Installing conda into {prefix} (once).", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            asyncio.run(_install_conda(prefix))
            complete.touch()
        if (activate := prefix / "bin" / "activate").read_text() != ACTIVATE:
            # A new file, since the old one may be a link into the cache of packages.
            activate.with_suffix(".new").write_text(ACTIVATE)
            activate.with_suffix(".new").replace(activate)
    return prefix / "condabin" / "conda"


async def _install_conda(prefix: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"], [f"conda={CONDA_VERSION}"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=False)
    # Every run starts conda, and without bytecode each start takes three times as long.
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
    with building():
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
