"""Notices when a cohort's source files change, without reading them.

A table may name files anywhere, and only the cohort job can read it. So that job leaves a
manifest of what it used, and the rule's `revision` parameter is derived from the manifest.
"""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from nodulelab.storage.files import files_under, read_json, write_json


def fingerprint(paths: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        for file in files_under(path):
            try:
                status = os.stat(file)  # noqa: PTH116 - LIDC-IDRI has 250,000 files
                state = f"{status.st_size} {status.st_mtime_ns}"
            except OSError:
                state = "absent"
            digest.update(os.fsencode(f"{file} {state}\n"))
    return digest.hexdigest()


def revision(manifest: str | Path) -> str:
    """A value that stays the same from run to run until a recorded file changes."""
    try:
        recorded = read_json(manifest)
    except (OSError, ValueError):
        return "first"
    now = fingerprint(recorded["paths"])
    return recorded["revision"] if now == recorded["fingerprint"] else now


def record(manifest: str | Path, current_revision: str, paths: Iterable[str]) -> str:
    """Write the manifest, and return the files' fingerprint."""
    paths = sorted(set(paths))
    now = fingerprint(paths)
    write_json(manifest, {"revision": current_revision, "fingerprint": now, "paths": paths})
    return now
