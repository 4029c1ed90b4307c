"""One run at a time in a folder, by locks that end with their process.

Snakemake's own lock is a file, which outlives a killed run and must be removed by hand.
"""

import fcntl
import os
import shutil
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

STATE = ".snakemake"


def _hold(path: Path, mode: int, waiting: str) -> int:
    path.parent.mkdir(exist_ok=True)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        print(f"nodulelab: waiting for {waiting}. Ctrl-C gives up.", file=sys.stderr, flush=True)
        fcntl.flock(descriptor, mode)
    return descriptor


@cache
def claim(folder: Path) -> None:
    """Wait until nothing else works here. On a file system without locks, Snakemake's own stays in force."""
    with suppress(OSError):
        _hold(folder / STATE / "run.lock", fcntl.LOCK_EX, "another run in this folder")
        os.close(_hold(folder / STATE / "jobs.lock", fcntl.LOCK_EX, "the jobs that an earlier run left behind"))
        shutil.rmtree(folder / STATE / "locks", ignore_errors=True)


def announce_job() -> None:
    """A job may outlive a killed run, and the next must not write the same files meanwhile."""
    with suppress(OSError):
        _hold(Path(STATE, "jobs.lock"), fcntl.LOCK_SH, "a new run to start")
