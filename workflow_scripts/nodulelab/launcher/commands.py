"""The processes behind the command line and the Python interface."""

import json
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

import yaml

from nodulelab.guards.errors import InputError
from nodulelab.launcher import environments
from nodulelab.methods.method import Method
from nodulelab.runtime.locations import LIBRARY, WORKFLOW

DEFAULT_PROFILE, SLURM_PROFILE = "profiles/default", "profiles/slurm"


def run_command(arguments: Sequence[str], folder: Path = Path()) -> list[str]:
    """Snakemake on the workflow, with our defaults where the arguments say nothing."""
    # Ours go last: an option that takes several values would swallow a target that follows it.
    defaults = ["--snakefile", str(WORKFLOW / "Snakefile"), "--use-conda"]
    if not any(word.startswith(("--cores", "--jobs", "--profile", "-c", "-j")) for word in arguments):
        defaults += ["--cores", "all"]
    if not (folder / SLURM_PROFILE).exists():
        packaged = str(WORKFLOW / SLURM_PROFILE)
        spellings = {SLURM_PROFILE: packaged, f"--profile={SLURM_PROFILE}": f"--profile={packaged}"}
        arguments = [spellings.get(word, word) for word in arguments]
    if not (folder / DEFAULT_PROFILE).exists() and not any(word.startswith("--workflow-profile") for word in arguments):
        # As options, because Snakemake announces a profile with its whole path.
        profile = yaml.safe_load((WORKFLOW / DEFAULT_PROFILE / "config.yaml").read_text())
        options = [f"--{key}" if value is True else f"--{key}={value}" for key, value in profile.items()]
        arguments = [*options, "--workflow-profile=none", *arguments]
    cut = arguments.index("--") if "--" in arguments else len(arguments)
    return [*environments.SNAKEMAKE, *arguments[:cut], *defaults, *arguments[cut:]]


def module_command(environment: str, module: str, *arguments: object) -> list[str]:
    """Calls `nodulelab.<module>.main` in one of the workflow's environments."""
    # Appended, so that the environment's own packages come before those installed beside ours.
    start = (
        f"import sys; sys.path.append({str(LIBRARY.parent)!r}); "
        f"from nodulelab.runtime.job import command; command('nodulelab.{module}')"
    )
    return [str(environments.python(environment)), "-I", "-c", start, *map(str, arguments)]


def call_module(module: str, *arguments: object) -> None:
    """The same in the main environment, with its message raised here if it stops."""
    done = subprocess.run(module_command("main", module, *arguments), stderr=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        raise failure(done.stderr)


def failure(output: str) -> Exception:
    """Bad input ends a command with a line that starts with its name; anything else is a fault."""
    _, stopped, message = f"\n{output}".rpartition("\nnodulelab: ")
    return InputError(message.strip()) if stopped else RuntimeError(output[-5000:])


def try_methods(methods: Iterable[Method]) -> None:
    """Also installs their packages, here, since a cluster's compute nodes may have no network."""
    if untried := [method.dump() for method in methods if method.needs_trial]:
        call_module("models.trials", json.dumps(untried))
