"""Stacks DICOM frames into a scan whose slices are decoded only when needed."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from pathlib import Path

import numpy as np
from pydicom import FileDataset
from pydicom.pixels import pixel_array

from nodulelab.guards.errors import UnusableError
from nodulelab.imaging.dicom_files import read_dataset
from nodulelab.imaging.dicom_headers import Frame, Plain, functional_group
from nodulelab.imaging.scans import Box, Scan, check_size

SAME_POSITION_MM = 0.01
CACHED_SLICES = 192
ALTERNATIONS = 8


@dataclass(frozen=True)
class Series:
    """Frames in order along the slice normal."""

    name: str
    files: Sequence[tuple[str, int | None, Plain | None]]
    positions_mm: Sequence[Sequence[float]]
    steps_mm: Sequence[Sequence[float]]
    size: Sequence[int]

    def open(self) -> Scan:
        return Scan(self.name, _Slices(self), np.array(self.positions_mm), np.array(self.steps_mm))


class _Slices:
    def __init__(self, series: Series) -> None:
        self.shape = (len(series.files), *series.size)
        self._files = series.files
        self._decoded = lru_cache(CACHED_SLICES)(decode)

    def _part(self, index: int, rows: slice, columns: slice) -> np.ndarray:
        path, number, plain = self._files[index]
        if plain is None:
            return self._decoded(path, number)[rows, columns]
        offset, signed, bits, slope, intercept = plain
        width = self.shape[2]
        count, skipped = (rows.stop - rows.start) * width, 2 * rows.start * width
        try:
            stored = np.fromfile(path, "<i2" if signed else "<u2", count, offset=offset + skipped).reshape(
                count // width, width
            )
        except (OSError, ValueError) as error:
            raise UnusableError("unreadable scan", f"{path} is gone or cut short") from error
        # The bits above BitsStored may hold an overlay.
        stored = stored[:, columns] << (16 - bits) >> (16 - bits)
        return stored * np.float32(slope) + np.float32(intercept)

    def __getitem__(self, box: Box) -> np.ndarray:
        return np.stack([self._part(index, *box[1:]) for index in range(box[0].start, box[0].stop)])


@lru_cache(maxsize=1)
def _multiframe(path: str, modified_ns: int) -> FileDataset:
    """Parsed once for all its frames, and again if the file changes."""
    return read_dataset(path)


def decode(path: str, number: int | None) -> np.ndarray:
    """One frame in HU, by its own rescale tags."""
    try:
        if number is None:
            dataset = read_dataset(path)
            stored = pixel_array(dataset)
        else:
            dataset = _multiframe(path, Path(path).stat().st_mtime_ns)
            stored = pixel_array(dataset, index=number)
        rescale = functional_group(dataset, number, "PixelValueTransformationSequence")
        slope, intercept = float(rescale.get("RescaleSlope") or 1), float(rescale.get("RescaleIntercept") or 0)
    except Exception as error:  # each codec fails in its own way
        raise UnusableError("unreadable scan", f"{path} cannot be decoded: {error}") from error
    return stored.astype(np.float32) * np.float32(slope) + np.float32(intercept)


def by_series(frames: Sequence[Frame]) -> dict[str, list[Frame]]:
    groups = defaultdict(list)
    for frame in frames:
        groups[frame.series_uid].append(frame)
    return groups


def _axial(frame: Frame) -> bool:
    o = frame.orientation
    return not frame.complete or abs(o[0] * o[4] - o[1] * o[3]) > 0.7


def one_series(frames: Sequence[Frame], name: str, series_uid: str = "") -> list[Frame]:
    """The frames of the only axial series, or of the one asked for."""
    groups = by_series([frame for frame in frames if _axial(frame)])
    if series_uid in groups or (len(groups) == 1 and not series_uid):
        return groups[series_uid or next(iter(groups))]
    if not groups:
        raise UnusableError("unreadable scan", f"{name} holds no axial CT series")
    listed = ", ".join(f"{uid} ({len(group)} slices)" for uid, group in groups.items())
    raise UnusableError("ambiguous scan", f"{name} holds the series {listed}. Name one in a column series_uid")


def one_acquisition(frames: Sequence[Frame], name: str, number: float) -> list[Frame]:
    if chosen := [frame for frame in frames if frame.acquisition.isdecimal() and int(frame.acquisition) == number]:
        return chosen
    listed = ", ".join(sorted({frame.acquisition or "one without a number" for frame in frames})[:10])
    raise UnusableError("unreadable scan", f"{name} has no acquisition {number:g}, only {listed}")


def _several_acquisitions(name: str, numbers: Sequence[str]) -> UnusableError:
    listed = " and ".join(sorted(number or "one without a number" for number in numbers))
    return UnusableError(
        "ambiguous scan",
        f"{name} holds the acquisitions {listed} of one region. Name one in a column acquisition_number",
    )


def _one_of(copies: list[Frame], annotated: Collection[str] | None, name: str) -> Frame:
    """Among frames at one position: any if they are identical, else the annotated one."""
    first = min(copies, key=lambda frame: (frame.sop_uid not in (annotated or ()), frame.instance, frame.path))
    if annotated is None:
        for other in copies:
            if other is not first and not np.array_equal(decode(*first[:2]), decode(*other[:2])):
                if first.acquisition != other.acquisition:
                    raise _several_acquisitions(name, [first.acquisition, other.acquisition])
                raise UnusableError("ambiguous scan", f"{first.path} and {other.path} differ but lie at one position")
    return first


def _check_one_pass(frames: Sequence[Frame], gaps_mm: np.ndarray, name: str) -> None:
    """Two passes over the chest take turns from slice to slice. Slabs that follow each other are one scan."""
    runs = Counter(acquisition for acquisition, _ in groupby(frame.acquisition for frame in frames))
    if len(taking_turns := [acquisition for acquisition, count in runs.items() if count > 2]) > 1:
        raise _several_acquisitions(name, taking_turns)
    # Without acquisition numbers, the gaps or the instance numbers still alternate.
    instances = np.array([frame.instance for frame in frames])
    by_gap = (np.abs(gaps_mm[2:] - gaps_mm[:-2]) < 0.05) & (np.abs(np.diff(gaps_mm))[1:] > 0.15)
    by_instance = (np.abs(instances[2:] - instances[:-2]) == 1) & (np.abs(np.diff(instances))[1:] > 2)
    for alternating in (by_gap, by_instance):
        if any(flag and len(list(run)) >= ALTERNATIONS for flag, run in groupby(alternating)):
            first, second = frames[int(alternating.argmax()) :][:2]
            raise UnusableError(
                "ambiguous scan",
                f"{name} holds two acquisitions whose slices alternate, one with {first.path} and one with "
                f"{second.path}. Keep one of them in the folder",
            )


def stack(frames: Sequence[Frame], name: str, annotated: Collection[str] | None = None) -> tuple[Series, list[Frame]]:
    """Order one series' frames by position, whatever their file names and instance numbers say."""
    for frame in frames:
        if not frame.complete:
            raise UnusableError("unreadable scan", f"{frame.path} is cut short")
    frames = one_series(frames, name)
    layouts = Counter((frame.orientation, frame.pixel_mm, frame.size) for frame in frames)
    orientation, pixel_mm, size = layouts.most_common(1)[0][0]
    for other in layouts:
        if not np.allclose(np.concatenate(other), [*orientation, *pixel_mm, *size], atol=1e-3):
            raise UnusableError("ambiguous scan", f"the slices of {name} differ in size, spacing or orientation")
    check_size((len(frames), *size), name)

    across, down = np.reshape(orientation, (2, 3))
    normal = np.cross(across, down)
    depths = np.array([frame.position_mm for frame in frames]) @ normal
    order = np.argsort(depths, kind="stable")
    places = np.split(order, np.flatnonzero(np.diff(depths[order]) > SAME_POSITION_MM) + 1)
    kept = [_one_of([frames[index] for index in place], annotated, name) for place in places]
    gaps = np.diff([depths[place[0]] for place in places])
    _check_one_pass(kept, gaps, name)
    step = normal * (np.median(gaps) if len(gaps) else kept[0].thickness_mm or 1.0)
    steps = np.array([step, down * pixel_mm[0], across * pixel_mm[1]]).tolist()
    return Series(name, [frame[:3] for frame in kept], [frame.position_mm for frame in kept], steps, size), kept
