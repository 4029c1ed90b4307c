"""Locks that end with their process, so that a killed run leaves none behind."""

import fcntl
import os
import shutil
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Self

STATE = ".snakemake"


class Lock:
    """An advisory lock on a file. Where the file system has none, or is read-only, it holds nothing."""

    def __init__(self, path: Path, waiting_for: str, shared: bool = False) -> None:
        self.path, self.waiting_for = path, waiting_for
        self.mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        self.descriptor: int | None = None

    def try_to_acquire(self) -> bool:
        """False if another process holds it."""
        try:
            if self.descriptor is None:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self.descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o666)
            fcntl.flock(self.descriptor, self.mode | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except OSError:
            self.release()
        return True

    def acquire(self) -> Self:
        if not self.try_to_acquire() and self.descriptor is not None:
            print(f"nodulelab: waiting for {self.waiting_for}. Ctrl-C gives up.", file=sys.stderr, flush=True)
            fcntl.flock(self.descriptor, self.mode)
        return self

    def release(self) -> None:
        if self.descriptor is not None:
            with suppress(OSError):
                os.close(self.descriptor)
            self.descriptor = None

    def __enter__(self) -> Self:
        return self.acquire()

    def __exit__(self, *_: object) -> None:
        self.release()


@cache
def claim(folder: Path) -> None:
    """Wait until nothing else works in this folder. Without locks, Snakemake's own stays in force."""
    run = Lock(folder / STATE / "run.lock", "another run in this folder").acquire()
    Lock(folder / STATE / "jobs.lock", "the jobs that an earlier run left behind").acquire().release()
    if run.descriptor is not None:
        # Snakemake's lock is a file, which outlives a killed run.
        shutil.rmtree(folder / STATE / "locks", ignore_errors=True)


def announce_job() -> None:
    """A job may outlive a killed run, and the next must not write the same files meanwhile."""
    Lock(Path(STATE, "jobs.lock"), "a new run to start", shared=True).acquire()
