"""Parses the command line and hands over to Snakemake or to an environment."""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

from nodulelab import __version__
from nodulelab.guards.errors import InputError
from nodulelab.launcher import environments
from nodulelab.launcher.commands import module_command, run_command
from nodulelab.launcher.cuda import add_cuda
from nodulelab.launcher.stages import STAGES
from nodulelab.methods.yaml_files import check_config_file
from nodulelab.runtime.locations import LIBRARY

RUN_HELP = """\
usage: nodulelab run [STAGE ...] [options]

Runs the studies of config.yaml, or only up to the stages named. Work that is
up to date is kept, so after an edit or an interruption, run it again.

stages:
{stages}

options:
  -n, --dry-run            list the jobs that would run, and why
  -c, --cores N            use N cores (default: all)
  --configfile FILE        read this file instead of config.yaml
  -R, --forcerun STAGE     redo a stage, and all that follows from it
  -k, --keep-going         after a failure, finish what does not depend on it
  --verbose                print the full log, which is also in .snakemake/log/
  --profile profiles/slurm
                           submit the jobs to a SLURM cluster
  --set-resources STAGE:NAME=VALUE
                           such as train:mem_mb=32000 or train:runtime=240
  --set-threads STAGE=N    such as classify=4
  --resources gpu=N        let N jobs use a GPU at once; 0 keeps to the CPU
  --help-snakemake         list Snakemake's other options, which all work here

Name stages before the options: nodulelab run evaluate --forcerun classify"""


def run_help() -> str:
    return RUN_HELP.format(stages="\n".join(f"  {name:<13}{stage.purpose}" for name, stage in STAGES.items()))


def run(arguments: list[str]) -> NoReturn:
    if "--help-snakemake" in arguments:
        os.execv(sys.executable, [*environments.SNAKEMAKE, "--help"])
    if {"-h", "--help"} & set(arguments):
        print(run_help())
        sys.exit()
    # Snakemake opens these before the workflow can check them.
    named = argparse.ArgumentParser(prog="nodulelab run", add_help=False, allow_abbrev=False)
    named.add_argument("--configfile", "--configfiles", nargs="+", type=Path, default=[])
    for path in named.parse_known_args(arguments)[0].configfile:
        check_config_file(path)
    command = run_command(arguments)
    os.execve(command[0], command, environments.variables())


def run_module(environment: str, module: str, *arguments: object) -> NoReturn:
    command = module_command(environment, module, *arguments)
    os.execv(command[0], command)


def setup(cuda: str | None) -> None:
    python = environments.python("main")
    if cuda:
        add_cuda(python, cuda)
    if subprocess.run(module_command("download", "networks.hub"), check=False).returncode:
        print("Only the presets best and best_3d need these weights.", file=sys.stderr)
    print(python)


def init() -> None:
    templates = sorted((LIBRARY / "launcher" / "template").iterdir())
    if taken := [path.name for path in templates if os.path.lexists(path.name)]:
        raise InputError(f"This folder already has {' and '.join(taken)}. Nothing was written.")
    for path in templates:
        shutil.copyfile(path, path.name)
    print("Wrote config.yaml and nodules.csv. List your nodules in nodules.csv, then: nodulelab run")


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="nodulelab", description="Lung-nodule classification studies.")
    top.add_argument("--version", action="version", version=f"nodulelab {__version__}")
    commands = top.add_subparsers(dest="command", required=True)
    start = commands.add_parser("init", help="draft config.yaml and the cohort's table from your sheet or scans")
    start.add_argument(
        "sources",
        nargs="*",
        metavar="SHEET_OR_FOLDER",
        help="a CSV or Excel sheet, a folder of scans and masks, or one of each; without any, examples are written",
    )
    commands.add_parser("run", help="run the studies of config.yaml, or some of their stages")
    prepare = commands.add_parser("setup", help="fetch the environments and weights now; print the main Python's path")
    prepare.add_argument(
        "--cuda",
        nargs="?",
        const="auto",
        metavar="VERSION",
        help="install PyTorch for GPUs: for this CUDA version, or one that fits",
    )

    predict = commands.add_parser("predict", help="score new nodules with an exported model")
    predict.add_argument("model", metavar="MODEL", help="a folder results/studies/<study>/models/<model>")
    predict.add_argument("cohort", metavar="COHORT", help="a cohort table, a sheet of features or a patches folder")
    predict.add_argument("-o", "--output", default="scores.csv", help="default: %(default)s")
    predict.add_argument("--coordinates", choices=["lps", "ras", "voxel"], default="lps")
    predict.add_argument(
        "--trust-code", action="store_true", help="run the code of a user's method that the model holds"
    )

    download = commands.add_parser("download", help="fetch a public cohort")
    sources = download.add_subparsers(dest="source", required=True)
    lidc = sources.add_parser("lidc", help="LIDC-IDRI's CT series and XML")
    lidc.add_argument("--patients", type=int, default=0, metavar="N", help="the first N (default: all)")
    luna = sources.add_parser("luna16", help="LUNA16's scans and tables")
    luna.add_argument("--subsets", type=int, nargs="+", choices=range(10), default=list(range(10)))
    for source in (lidc, luna):
        source.add_argument("folder", metavar="FOLDER")
        source.add_argument("--yes", action="store_true", help="do not ask after stating the size")
    return top


def main() -> None:
    try:
        if sys.argv[1:2] == ["run"]:
            run(sys.argv[2:])
        given = parser().parse_args()
        if given.command == "init" and given.sources:
            run_module("main", "drafting.init", *given.sources)
        elif given.command == "init":
            init()
        elif given.command == "setup":
            setup(given.cuda)
        elif given.command == "predict":
            trust = "trusted" * given.trust_code
            run_module("main", "models.predict", given.model, given.cohort, given.output, given.coordinates, trust)
        else:
            part = [given.patients] if given.source == "lidc" else given.subsets
            run_module("download", "cohorts.download", given.source, given.folder, int(given.yes), *part)
    except InputError as error:
        sys.exit(f"nodulelab: {error}")
