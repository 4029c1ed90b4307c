"""Reopens a scan from the description that the cohort stage stored, whatever its format."""

import json
import zipfile
import zlib
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from nodulelab.guards import limits
from nodulelab.guards.errors import InputError
from nodulelab.imaging.scans import Scan
from nodulelab.imaging.volume_files import bearing_on
from nodulelab.storage.fingerprints import stamp
from nodulelab.storage.memo import digest


def describe(kind: str, **details: Any) -> str:
    return json.dumps({"kind": kind, **details})


@lru_cache(maxsize=3)
def patch_array(path: str, key: str) -> np.ndarray | None:
    try:
        with np.load(path, allow_pickle=False) as archive:
            if sum(entry.file_size for entry in archive.zip.infolist()) > limits.PATCHES_BYTES:
                raise InputError(f"{path} is larger than the limit, {limits.PATCHES_BYTES // 2**30} GB unpacked.")
            return archive.get(key)
    except (ValueError, TypeError, OSError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path}: cannot read '{key}' ({error}). If it is not cut short, save plain arrays with numpy.savez, "
            "and ids as str."
        ) from error


def stamps(descriptions: Iterable[str], read_since_ns: int) -> dict[str, str]:
    """For each scan, a digest that changes with its description, and with the size or time of any of its files."""
    of_files, found = cache(lambda files: stamp(files, read_since_ns)), {"": ""}
    for description in set(descriptions) - {""}:
        details = json.loads(description)
        is_series = details["kind"] == "dicom"
        files = (file[0] for file in details["files"]) if is_series else bearing_on(Path(details["path"]))
        found[description] = digest(description, of_files(tuple(dict.fromkeys(files))))
    return found


def open_source(description: str) -> Scan:
    # The image libraries take a second to import, and a cohort seldom needs both.
    details = json.loads(description)
    kind = details.pop("kind")
    if kind == "dicom":
        from nodulelab.imaging.dicom import Series

        return Series(**details).open()
    if kind == "volume":
        from nodulelab.imaging.volumes import open_volume

        return open_volume(Path(details["path"]))
    images = patch_array(details["path"], "image")
    assert images is not None
    steps = np.eye(3)[::-1] * details["spacing_mm"]
    return Scan(details["path"], images[details["index"]][None], np.zeros(3), steps)
