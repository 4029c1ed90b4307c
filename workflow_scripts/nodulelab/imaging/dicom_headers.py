"""The CT frames of DICOM files, and where each lies."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import pydicom

from nodulelab.guards.errors import UnusableError
from nodulelab.imaging.dicom_files import FIELDS, read_header


class Plain(NamedTuple):
    """How to read a file's uncompressed 16-bit pixels without parsing its header again."""

    offset: int
    signed: bool
    bits: int
    slope: float
    intercept: float


class Frame(NamedTuple):
    path: str
    number: int | None  # within a multi-frame file
    plain: Plain | None
    sop_uid: str
    series_uid: str
    patient_id: str
    manufacturer: str
    thickness_mm: float | None
    instance: float
    position_mm: tuple[float, ...]
    orientation: tuple[float, ...]
    pixel_mm: tuple[float, ...]
    size: tuple[int, int]
    complete: bool
    acquisition: str
    frame_of_reference: str


def functional_group(dataset: pydicom.Dataset, number: int | None, name: str) -> Any:
    """Where a frame's attributes are: in its own group, the shared group, or the file itself."""
    if number is not None:
        groups = [*dataset.get("PerFrameFunctionalGroupsSequence", [])[number : number + 1]]
        for group in [*groups, *dataset.get("SharedFunctionalGroupsSequence", [])]:
            if group.get(name):
                return group[name][0]
    return dataset


def _frames(path: str) -> list[Frame]:
    fields, complete, byte_order, offset, length = read_header(path)

    def integer(name: str) -> int:
        return int.from_bytes(fields.get(FIELDS[name], b""), byte_order)

    def text(name: str) -> str:
        return fields.get(FIELDS[name], b"").decode("latin-1").strip("\0 ")

    def numbers(name: str) -> tuple[float, ...]:
        values = fields.get(FIELDS[name], b"").strip(b"\0 ")
        return tuple(map(float, values.split(b"\\"))) if values else ()

    def optional(name: str) -> float | None:
        try:
            return float(text(name))
        except ValueError:
            return None

    if text("Modality") not in ("CT", "") or "LOCALIZER" in text("ImageType"):
        return []
    rows, columns, plain = integer("Rows"), integer("Columns"), None
    if length and length == 2 * rows * columns and not text("NumberOfFrames"):
        rescale = float(text("RescaleSlope") or 1), float(text("RescaleIntercept") or 0)
        plain = Plain(offset, bool(integer("PixelRepresentation")), integer("BitsStored") or 16, *rescale)
    frame = Frame(
        path=path,
        number=None,
        plain=plain,
        sop_uid=text("SOPInstanceUID"),
        series_uid=text("SeriesInstanceUID"),
        patient_id=text("PatientID"),
        manufacturer=text("Manufacturer"),
        thickness_mm=optional("SliceThickness"),
        instance=optional("InstanceNumber") or 0,
        position_mm=numbers("ImagePositionPatient"),
        orientation=numbers("ImageOrientationPatient"),
        pixel_mm=numbers("PixelSpacing"),
        size=(rows, columns),
        complete=complete,
        acquisition=text("AcquisitionNumber"),
        frame_of_reference=text("FrameOfReferenceUID"),
    )
    frames = _enhanced(frame) if complete and text("NumberOfFrames") and not frame.position_mm else [frame]
    # Dose reports and other screen captures say CT too, but have no place in space.
    return [f for f in frames if (len(f.position_mm), len(f.orientation), len(f.pixel_mm)) == (3, 6, 2) or not complete]


def _enhanced(shared: Frame) -> list[Frame]:
    dataset = pydicom.dcmread(shared.path, stop_before_pixels=True, force=True)

    def numbers(number: int, group: str, name: str) -> tuple[float, ...]:
        return tuple(map(float, functional_group(dataset, number, group).get(name) or ()))

    return [
        shared._replace(
            number=number,
            position_mm=numbers(number, "PlanePositionSequence", "ImagePositionPatient"),
            orientation=numbers(number, "PlaneOrientationSequence", "ImageOrientationPatient"),
            pixel_mm=numbers(number, "PixelMeasuresSequence", "PixelSpacing"),
            thickness_mm=float(functional_group(dataset, number, "PixelMeasuresSequence").get("SliceThickness") or 0)
            or None,
            acquisition=str(
                functional_group(dataset, number, "FrameContentSequence").get("FrameAcquisitionNumber")
                or shared.acquisition
            ),
        )
        for number in range(len(dataset.get("PerFrameFunctionalGroupsSequence", [])))
    ]


def read_frames(paths: Iterable[str]) -> list[Frame]:
    """The CT frames in these files. Other files are passed over; a damaged DICOM file is an error."""
    frames = []
    for path in paths:
        try:
            frames += _frames(path)
        except UnusableError:
            raise
        except Exception as error:  # pydicom has no one exception for a damaged file
            raise UnusableError("unreadable scan", f"{path} is damaged: {error}") from error
    return frames
