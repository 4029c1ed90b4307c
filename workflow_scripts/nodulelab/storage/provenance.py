"""Keeps Snakemake's record of the settings behind each result with the results themselves.

Snakemake keeps it in `.snakemake/`, which users delete and copies leave behind. Without the record
it takes any existing result for current, whatever the config now says.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from nodulelab.storage.layout import RESULTS

STATE, RECORDS = Path(".snakemake"), RESULTS / "provenance"
# An input of the first rules: results that are older than the record have none, and are made again.
RECORDED_SINCE = STATE / "metadata" / "since"


def _link(name: str) -> None:
    link, target = STATE / name, RECORDS / name
    target.mkdir(parents=True, exist_ok=True)
    if link.resolve() == target.resolve():
        return
    new = link.with_suffix(".new")
    new.unlink(missing_ok=True)
    # A file system without links keeps the record in .snakemake/; if that goes, all is made again.
    with suppress(OSError):
        new.symlink_to(os.path.relpath(target.resolve(), STATE.resolve()))
        if link.is_dir() and not link.is_symlink():
            shutil.rmtree(link)
        new.replace(link)


def attach(dry_run: bool) -> None:
    STATE.mkdir(exist_ok=True)
    for name in ("metadata", "incomplete"):
        if RECORDS.exists() or not dry_run:
            _link(name)
        elif (STATE / name).is_symlink():
            (STATE / name).unlink()
        (STATE / name).mkdir(exist_ok=True)
    if not RECORDED_SINCE.exists():
        RECORDED_SINCE.write_text("{}")
