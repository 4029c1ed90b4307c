"""The public cohorts that the shipped models learn from."""

from pathlib import Path

from benchmarks.common import unpack
from nodulelab.cohorts.cohort import Cohort, read_cohort


def read_stacks(data: Path, scratch: Path) -> Cohort:
    return read_cohort(unpack(data / "lidc-stacks.tar.xz", scratch) / "lidc-stacks/nodules.csv", {"format": "table"})


def read_patches(data: Path, task: str) -> Cohort:
    return read_cohort(data / {"ratings": "lidc-patches", "candidates": "luna16-patches"}[task], {"format": "patches"})
