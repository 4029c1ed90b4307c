"""What every script and command does around its work: logging, plain errors, small files."""

import errno
import gc
import importlib
import logging
import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.context import BaseContext
from pathlib import Path
from typing import Any

from nodulelab.guards.errors import InputError
from nodulelab.runtime import locks, logs
from nodulelab.runtime.logs import ERROR_PREFIX
from nodulelab.storage.earlier import MEMOS
from nodulelab.storage.layout import RESULTS
from nodulelab.storage.memo import Memo, Unchanged

log = logging.getLogger("nodulelab")


def forking() -> BaseContext:
    """For joblib's `backend`. Any other way of starting a worker would run the job's whole script again in it."""
    return multiprocessing.get_context("fork")


def usable_cores() -> int:
    """Inside a cluster's allocation, fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _log_to(handler: logging.Handler, formatter: logging.Formatter) -> None:
    handler.setFormatter(formatter)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    # A log that a full disk cannot take must not bury the message on the terminal.
    logging.raiseExceptions = False


def _plain(error: Exception) -> str | None:
    """What to say of an error that the user can mend. Each library wraps a full disk in its own kind."""
    if isinstance(error, InputError):
        return str(error)
    if any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT)):
        return "The disk or your quota is full. Free some space and run again; finished work is kept."
    return None


def _new_memo(snakemake: Any) -> Memo:
    """It is named after the job's log. An environment's folder is named after its recipe."""
    path = MEMOS / Path(snakemake.log[0]).relative_to(RESULTS / "logs").with_suffix(".memo")
    path.unlink(missing_ok=True)
    settings = dict(snakemake.params.items())
    return Memo(path, [Path(sys.prefix).name, settings.get("code")], settings, snakemake.output)


@contextmanager
def job(snakemake: Any) -> Iterator[Memo]:
    """Log to the job's file and the run's, keep its memo, and end on bad input without a traceback."""
    name = " ".join([snakemake.rule, *snakemake.wildcards])
    _log_to(logging.FileHandler(snakemake.log[0], "w", encoding="utf-8"), logs.Marked())
    _log_to(logging.StreamHandler(), logging.Formatter(f"[{name}] %(message)s"))
    # Spares the collector from walking the libraries' objects, during the job and at exit.
    gc.freeze()
    start, used_s = time.monotonic(), sum(os.times()[:4])
    locks.announce_job()
    try:
        yield (memo := _new_memo(snakemake))
        memo.save()
    except Unchanged:
        log.info("Nothing that it depends on has changed, so its results are kept.")
    except Exception as error:
        if message := _plain(error):
            log.error("%s%s", ERROR_PREFIX, message)
        else:
            log.exception("%sthe job failed unexpectedly.", ERROR_PREFIX)
        sys.exit(1)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (20 if sys.platform == "darwin" else 10)
    log.info(logs.DONE, time.monotonic() - start, peak_mb, sum(os.times()[:4]) - used_s)


def granted_gpus(snakemake: Any) -> int | None:
    """None where the run says nothing of GPUs."""
    return snakemake.resources.gpu or (0 if snakemake.resources.cpu_only else None)


def command(module: str) -> None:
    """Run a module's `main` on the command line's arguments."""
    _log_to(logging.StreamHandler(), logging.Formatter())
    try:
        importlib.import_module(module).main(*sys.argv[1:])
    except Exception as error:
        if message := _plain(error):
            sys.exit(f"nodulelab: {message}")
        raise
