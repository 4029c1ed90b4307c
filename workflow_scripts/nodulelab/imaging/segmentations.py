"""The segments of DICOM SEG files: binary, fractional or a label map."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from pydicom import Dataset
from pydicom.pixels import pixel_array

from nodulelab.guards.errors import UnusableError
from nodulelab.imaging.dicom_headers import functional_group
from nodulelab.imaging.planes import Plane, lay_planes
from nodulelab.imaging.scans import Mask, Reference, Scan, check_size
from nodulelab.imaging.segments import Segment
from nodulelab.imaging.soft_values import at_least_half

# A file, and the number there of a segment that may go on in other files.
Part = tuple[Dataset, int]


def _frames_of(dataset: Dataset, number: int) -> list[int]:
    frames = range(int(dataset.get("NumberOfFrames") or 1))
    if dataset.get("SegmentationType") == "LABELMAP" or len(dataset.SegmentSequence) == 1:
        return list(frames)
    group = partial(functional_group, dataset, name="SegmentIdentificationSequence")
    return [frame for frame in frames if group(frame).ReferencedSegmentNumber == number]


def _position(dataset: Dataset, frame: int) -> tuple[float, ...]:
    return tuple(map(float, functional_group(dataset, frame, "PlanePositionSequence").ImagePositionPatient))


def _values(dataset: Dataset, frames: Sequence[int]) -> Iterator[np.ndarray]:
    size = dataset.Rows * dataset.Columns
    for frame in frames:
        if dataset.BitsAllocated == 1 and not dataset.file_meta.TransferSyntaxUID.is_compressed:
            # pydicom cannot pick out a frame of bits that begins within a byte.
            first, skipped = divmod(frame * size, 8)
            packed = np.frombuffer(dataset.PixelData, np.uint8, (skipped + size + 7) // 8, first)
            yield np.unpackbits(packed, bitorder="little")[skipped : skipped + size].reshape(dataset.Rows, -1)
        else:
            yield pixel_array(dataset, index=frame)


def _planes(dataset: Dataset, number: int) -> list[Plane]:
    frames = _frames_of(dataset, number)
    check_size((len(frames), dataset.Rows, dataset.Columns), str(dataset.filename))
    planes = []
    for frame, values in zip(frames, _values(dataset, frames), strict=True):
        if dataset.get("SegmentationType") == "FRACTIONAL":
            inside = at_least_half(values, int(dataset.get("MaximumFractionalValue") or 255))
        else:
            inside = values == number if dataset.get("SegmentationType") == "LABELMAP" else values > 0
        if inside.any():
            orientation = functional_group(dataset, frame, "PlaneOrientationSequence").ImageOrientationPatient
            pixel_mm = functional_group(dataset, frame, "PixelMeasuresSequence").PixelSpacing
            steps = np.array(orientation, float).reshape(2, 3)[::-1] * np.array(pixel_mm, float)[:, None]
            if not np.linalg.norm(np.cross(*steps)) > 0:
                raise ValueError("a frame has no valid spacing or orientation")
            planes.append(Plane(np.array(_position(dataset, frame)), steps, inside).trimmed())
    return planes


def _on_grid(parts: Sequence[Part], scan: Scan) -> Mask:
    first = parts[0][0]
    try:
        planes = [plane for part in parts for plane in _planes(*part)]
        measures = functional_group(first, 0, "PixelMeasuresSequence")
        spacing, thickness = (abs(float(measures.get(key) or 0)) for key in ("SpacingBetweenSlices", "SliceThickness"))
    except Exception as error:  # pydicom has no one exception for a damaged file
        raise UnusableError("unreadable mask", f"{first.filename} cannot be read as DICOM SEG: {error}") from error
    return lay_planes(planes, scan, f"segment {parts[0][1]} of {first.filename}", spacing, thickness)


def _continues(parts: Sequence[Part], dataset: Dataset, number: int) -> bool:
    """Files of one series share a segment if they cover different slices; otherwise they are versions of it."""
    positions = [
        {_position(file, frame) for frame in _frames_of(file, number)} for file, _ in [(dataset, number), *parts]
    ]
    return not any(positions[0] & other for other in positions[1:])


def seg_segments(datasets: Sequence[Dataset]) -> list[Segment]:
    segments: list[Segment] = []
    begun: dict[tuple[str, int, str], list[Part]] = {}
    for dataset in datasets:
        series = frozenset(str(item.SeriesInstanceUID) for item in dataset.get("ReferencedSeriesSequence", []))
        drawn_on = Reference(series, str(dataset.get("FrameOfReferenceUID") or ""))
        for item in dataset.SegmentSequence:
            number, name = int(item.SegmentNumber), str(item.get("SegmentLabel") or "").strip()
            if dataset.get("SegmentationType") == "LABELMAP" and number == dataset.get("PixelPaddingValue", 0):
                continue
            key = (str(dataset.get("SeriesInstanceUID")), number, name)
            if key in begun and _continues(begun[key], dataset, number):
                begun[key].append((dataset, number))
            else:
                begun[key] = [(dataset, number)]
                segments.append(Segment((number,), name, partial(_on_grid, begun[key]), drawn_on))
    return segments
