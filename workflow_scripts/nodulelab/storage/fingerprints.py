"""Notices when a cohort's source files change, without reading them.

A table may name files anywhere, and only the cohort job can read it. So that job leaves a
manifest of what it used, and the rule's `revision` parameter is derived from the manifest.
"""

import hashlib
import os
import time
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from nodulelab.storage.files import files_under, read_json, write_json
from nodulelab.storage.layout import CohortFiles

# File systems round their times, the coarsest to two seconds.
CLOCK_SLACK_NS = 2 * 10**9
DISTURBED = "changed while it was read"


def _states(paths: Iterable[str]) -> Iterator[tuple[str, int]]:
    """For each file, a line that describes it wherever the study's folder lies, and when its entry last changed."""
    here, real_folder = f"{Path.cwd()}{os.sep}", cache(os.path.realpath)
    # Plain strings, because LIDC-IDRI has 250,000 files.
    for file in (file for path in paths for file in files_under(path)):
        try:
            status = os.stat(file)  # noqa: PTH116
        except OSError:
            yield f"{file} absent", 0
            continue
        folder = os.path.dirname(file)  # noqa: PTH120
        real = os.path.realpath(file) if os.path.islink(file) else real_folder(folder)  # noqa: PTH114
        linked = "" if real == os.path.abspath(folder) else f"{real}{os.sep}".removeprefix(here)  # noqa: PTH100
        yield f"{file} {linked} {status.st_size} {status.st_mtime_ns}", status.st_ctime_ns


def _digest(states: Iterable[tuple[str, int]]) -> str:
    return hashlib.sha256(os.fsencode("\n".join(line for line, _ in states))).hexdigest()


def fingerprint(paths: Iterable[str]) -> str:
    return _digest(_states(paths))


def stamp(paths: Iterable[str], read_since_ns: int) -> str:
    """The fingerprint of files that have just been read. If one changed meanwhile, a value that never comes again."""
    states, ended_ns = list(_states(paths)), time.time_ns() + CLOCK_SLACK_NS
    disturbed = any(read_since_ns <= at <= ended_ns for _, at in states)
    return f"{DISTURBED} {read_since_ns}" if disturbed else _digest(states)


def revision(files: CohortFiles) -> str:
    """A value that stays the same from run to run until a recorded file changes."""
    try:
        recorded = read_json(files.sources)
    except OSError, ValueError:
        return f"unwatched since {files.summary.stat().st_mtime_ns}" if files.summary.exists() else "first"
    now = fingerprint(recorded["paths"])
    if now == recorded["fingerprint"]:
        return recorded["revision"]
    return hashlib.sha256(f"{recorded['revision']} {now}".encode()).hexdigest()


class Reading:
    """Begin one before a cohort is read, so that a file saved meanwhile does not count as read."""

    def __init__(self, source: str) -> None:
        self.source, self.began_ns, self.before = source, time.time_ns(), fingerprint([source])

    def record(self, files: CohortFiles, current_revision: str, watched: Iterable[str]) -> None:
        """Write the manifest."""
        paths = sorted(set(watched))
        seen = stamp(paths, self.began_ns) if self.before == fingerprint([self.source]) else DISTURBED
        write_json(files.sources, {"revision": current_revision, "fingerprint": seen, "paths": paths})
