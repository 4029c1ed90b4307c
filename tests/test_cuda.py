"""The choice of a build and the commands that install it, against stand-ins for nvidia-smi, Python and conda."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch

from builders import ROOT
from nodulelab.guards.errors import InputError
from nodulelab.launcher import cuda

V100, A100 = "Tesla V100-SXM2-32GB, 580.65.06, 7.0", "NVIDIA A100 80GB PCIe, 580.65.06, 8.0"
PYTHON = """
case "$*" in
  *"import torch"*) cat "$HOME/installed"; exit;;
  *download*) [ -e "$HOME/offline" ] && { echo "no route" >&2; exit 1; }
    case "$*" in *cu126*) echo 12.6;; *cu130*) echo 13.0;; *) echo 13.2;; esac >"$HOME/fetched";;
  *" install "*) cp "$HOME/fetched" "$HOME/installed";;
esac
shift 3; echo "pip $*" >>"$HOME/commands"
"""


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def program(name, body):
        path = tmp_path / "bin" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\nPATH=/usr/bin:/bin\n{body}\n")
        path.chmod(0o755)
        return path

    def setup(gpus, asked="auto", installed=""):
        if gpus:
            program("nvidia-smi", gpus if gpus.startswith("case") else f"echo '{gpus}'")
        (tmp_path / "installed").write_text(installed)
        cuda.add_cuda(program("python", PYTHON), asked)
        return (tmp_path / "installed").read_text().strip()

    packages = tmp_path / "lib/python3.14/site-packages"
    packages.mkdir(parents=True)
    (tmp_path / "commands").touch()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(cuda, "CACHE", tmp_path)
    monkeypatch.setattr(cuda, "building", nullcontext)
    return SimpleNamespace(
        setup=setup, packages=packages, commands=lambda: (tmp_path / "commands").read_text().splitlines()
    )


@pytest.mark.parametrize(
    ("gpus", "asked", "installed", "expected"),
    [
        (A100, "auto", "", "13.2"),
        (A100.replace("580", "535"), "auto", "", "12.6"),
        (V100, "auto", "", "12.6"),
        ("Tesla P100-PCIE-16GB, 550.54.15, 6.0", "auto", "13.0", "12.6"),
        (f"{A100}\n{V100}", "auto", "13.0", "12.6"),
        ("NVIDIA GeForce RTX 5090, 590.44, 12.0", "auto", "12.6", "13.2"),
        ("NVIDIA GeForce RTX 4090, 550.1, 8.9", "auto", "", "12.6"),
        (None, "auto", "", "13.2"),
        ("case 1 in *) echo 'NVIDIA-SMI has failed'; exit 9;; esac", "auto", "", "13.2"),
        (None, "13", "12.6", "13.2"),
        (V100, "cu130", "", "13.0"),
    ],
)
def test_the_build_fits_or_is_the_one_named(machine, gpus, asked, installed, expected):
    assert machine.setup(gpus, asked, installed) == expected


@pytest.mark.parametrize(("gpus", "installed"), [(A100, "12.6"), (A100, "13.0"), (None, "13.0")])
def test_a_build_that_fits_stays(machine, gpus, installed):
    assert machine.setup(gpus, installed=installed) == installed
    assert machine.commands() == []


@pytest.mark.parametrize(
    ("gpus", "asked", "message"),
    [
        ("Tesla K80, 535.1, 3.7", "auto", r"CUDA 12.6 has no code for the Tesla K80 \(compute capability 3.7\)"),
        ("NVIDIA B200, 570.86.15, 10.0", "auto", "CUDA 13.0 needs driver 580 or later, not 570"),
        ('case "$1" in *cap) exit 2;; *) echo "Tesla T4, 470.82.01";; esac', "auto", "needs driver 525 or later"),
        (A100, "11.8", "Name one of 12.6, 13.0, 13.2"),
    ],
)
def test_nothing_changes_if_no_build_fits(machine, gpus, asked, message):
    with pytest.raises(InputError, match=message):
        machine.setup(gpus, asked)
    assert machine.commands() == []


def test_a_swap_fetches_first_and_removes_the_earlier_builds_libraries(machine):
    for name in ("torch", "nvidia-cudnn-cu13", "triton", "pydicom"):
        folder = machine.packages / f"{name.replace('-', '_')}-1.dist-info"
        folder.mkdir()
        (folder / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
    machine.setup(V100, installed="13.2")
    download, uninstall, install = machine.commands()
    assert download.endswith("--index-url https://download.pytorch.org/whl/cu126 torch==2.14.* torchvision==0.29.*")
    assert uninstall == "pip uninstall --yes nvidia-cudnn-cu13 torch triton"
    assert install.startswith("pip install --no-index")


def test_a_failing_network_leaves_the_environment_alone(machine, tmp_path):
    (tmp_path / "offline").touch()
    with pytest.raises(InputError, match="no route\nNothing was changed"):
        machine.setup(V100, installed="13.0")
    assert machine.commands() == []


def test_the_manual_states_each_builds_minimums():
    rows = (ROOT / "docs/gpus.md").read_text().splitlines()
    for version, build in cuda.BUILDS.items():
        (row,) = (row for row in rows if row.startswith(f"| `{version}`"))
        assert f"| {build.driver} | {build.oldest_gpu}" in row


def test_the_first_build_is_that_of_the_environment():
    (version, build), *_ = cuda.BUILDS.items()
    recipe = (ROOT / "envs/main.yaml").read_text()
    assert f"torch=={build.torch}.*" in recipe and f"torchvision=={cuda.TORCHVISION}.*" in recipe
    assert torch.version.cuda in (version, None)
