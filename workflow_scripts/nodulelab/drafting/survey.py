"""Finds the scans and masks below a folder."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

from nodulelab.cohorts.ledger import side_by_side
from nodulelab.guards.errors import InputError, UnusableError
from nodulelab.imaging.dicom_files import is_dicom, read_dataset
from nodulelab.imaging.dicom_headers import Frame, read_frames
from nodulelab.imaging.scans import Reference
from nodulelab.imaging.volume_files import files_of, is_volume
from nodulelab.imaging.volumes import open_layers
from nodulelab.runtime.job import log, usable_cores
from nodulelab.storage.files import files_under

MOST_FILES = 1_000_000
FEWEST_SLICES = 3
MASK_WORDS = re.compile(r"(?i)mask|seg|label|(?<![a-z])roi|contour|gtv|annotation|outline|struct")
# A mask has few values, or else fractions of one.
CT_SPAN_HU, CT_VALUES = 300, 32


@dataclass(frozen=True)
class Found:
    """A scan. That of a DICOM series is its folder, which it `shares` if other series lie in or below it."""

    path: Path
    patient_id: str = ""
    reference: Reference = field(default_factory=Reference)
    slices: frozenset[tuple[str, int | None]] = frozenset()
    shares: bool = False

    @property
    def series_uid(self) -> str:
        return min(self.reference.series_uids) if self.shares else ""


@dataclass
class Survey:
    scans: list[Found] = field(default_factory=list)
    masks: list[Path] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)


def _is_mask(path: Path, root: Path) -> bool:
    """By its middle slice. By its name if it cannot be read, so that the run can say what is wrong with it."""
    try:
        image = open_layers(path)[0][0]
        middle = image.shape[0] // 2
        values = np.unique(image.read(np.array([middle, 0, 0]), np.array([middle + 1, *image.shape[1:]])))
    except UnusableError, OSError:
        return bool(MASK_WORDS.search(str(path.relative_to(root))))
    return not (len(values) > CT_VALUES and np.nanmax(values) - float(np.nanmin(values)) > CT_SPAN_HU)


def _dicom_folder(folder: Path, files: list[str]) -> Survey:
    found = Survey()
    series: dict[str, list[Frame]] = defaultdict(list)
    for file in files:
        try:
            if not is_dicom(file):
                continue
            if frames := read_frames([file]):
                series[frames[0].series_uid] += frames
            elif read_dataset(file, only=["Modality"]).get("Modality") in ("SEG", "RTSTRUCT"):
                found.masks.append(Path(file))
        except Exception:  # pydicom has no one exception for a damaged file
            found.unreadable.append(file)
    for uid, frames in series.items():
        reference = Reference(frozenset({uid}), frames[0].frame_of_reference)
        found.scans.append(
            Found(folder, frames[0].patient_id, reference, frozenset((each.sop_uid, each.number) for each in frames))
        )
    return found


def _whole_series(parts: list[Found]) -> list[Found]:
    """A series may be spread over folders or copied into several, and a folder may hold several."""
    by_series = defaultdict(list)
    for part in parts:
        by_series[part.reference].append(part)
    crowd: dict[Path, int] = defaultdict(int)
    for pieces in by_series.values():
        for folder in {each for piece in pieces for each in (piece.path, *piece.path.parents)}:
            crowd[folder] += 1
    whole = []
    for reference, pieces in by_series.items():
        slices = frozenset().union(*(each.slices for each in pieces))
        folders = [each.path for each in pieces if each.slices == slices][:1] or [each.path for each in pieces]
        folder = Path(os.path.commonpath(folders))
        if len(slices) >= FEWEST_SLICES:
            whole.append(Found(folder, pieces[0].patient_id, reference, slices, crowd[folder] > 1))
    return whole


def survey(root: Path) -> Survey:
    log.info("Looking through %s for scans and masks.", root.resolve())
    files = list(islice(files_under(root), MOST_FILES + 1))
    if len(files) > MOST_FILES:
        raise InputError(f"{root} holds over {MOST_FILES:,} files. Name the folder that has only the scans.")
    volumes = list(dict.fromkeys(files_of(Path(file))[0] for file in files if is_volume(Path(file))))
    others = defaultdict(list)
    for file in files:
        if not is_volume(Path(file)):
            others[Path(file).parent].append(file)
    parts = side_by_side(_dicom_folder, list(others.items()), usable_cores())
    found = Survey(
        _whole_series([scan for part in parts for scan in part.scans]),
        [mask for part in parts for mask in part.masks],
        [file for part in parts for file in part.unreadable],
    )
    # Whole scans are slow to open, so one file speaks for all whose paths differ from its own only in numbers.
    verdicts: dict[str, bool] = {}
    for path in volumes:
        if (form := re.sub(r"\d+", "0", str(path))) not in verdicts:
            verdicts[form] = _is_mask(path, root)
        if verdicts[form]:
            found.masks.append(path)
        else:
            found.scans.append(Found(path))
    return found
