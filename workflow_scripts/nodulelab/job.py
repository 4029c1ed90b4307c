"""What every script and command does around its work: logging, plain errors, small files."""

import importlib
import json
import logging
import resource
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nodulelab.errors import InputError

ERROR_PREFIX = "Stopped: "

log = logging.getLogger("nodulelab")


def read_json(path: str | Path) -> Any:
    return json.loads(Path(path).read_text(encoding="utf-8"))


def write_json(path: str | Path, value: Any) -> None:
    Path(path).write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def _log_to(handler: logging.Handler, pattern: str) -> None:
    handler.setFormatter(logging.Formatter(pattern))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False


@contextmanager
def job(snakemake: Any) -> Iterator[None]:
    """Log to the job's file and the terminal, and end on bad input without a traceback."""
    name = " ".join([snakemake.rule, *snakemake.wildcards])
    _log_to(logging.FileHandler(snakemake.log[0], "w", encoding="utf-8"), "%(message)s")
    _log_to(logging.StreamHandler(), f"[{name}] %(message)s")
    start = time.monotonic()
    try:
        yield
    except InputError as error:
        log.error("%s%s", ERROR_PREFIX, error)
        sys.exit(1)
    except Exception:
        log.exception("%sthe job failed unexpectedly.", ERROR_PREFIX)
        sys.exit(1)
    if snakemake.params.get("leaks"):
        _mark_leaking([path for path in snakemake.output if path.endswith(".parquet")])
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (20 if sys.platform == "darwin" else 10)
    log.info("Done in %.1f s, with at most %.0f MB", time.monotonic() - start, peak_mb)


def _mark_leaking(tables: list[str]) -> None:
    import pandas as pd

    for path in tables:
        pd.read_parquet(path).assign(protocol="leaking").to_parquet(path)


def command(module: str) -> None:
    """Run a module's `main` on the command line's arguments."""
    _log_to(logging.StreamHandler(), "%(message)s")
    try:
        importlib.import_module(module).main(*sys.argv[1:])
    except InputError as error:
        sys.exit(f"nodulelab: {error}")
