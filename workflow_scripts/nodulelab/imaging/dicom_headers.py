"""Reads the few header fields that place a DICOM file's frames. No name or date is among them."""

import os
from collections.abc import Iterable
from typing import Any, BinaryIO, Literal, NamedTuple

import pydicom
from pydicom.errors import InvalidDicomError
from pydicom.filereader import data_element_generator

from nodulelab.guards.errors import UnusableError

FIELDS = {
    "ImageType": 0x00080008,
    "SOPInstanceUID": 0x00080018,
    "Modality": 0x00080060,
    "Manufacturer": 0x00080070,
    "PatientID": 0x00100020,
    "SliceThickness": 0x00180050,
    "SeriesInstanceUID": 0x0020000E,
    "InstanceNumber": 0x00200013,
    "ImagePositionPatient": 0x00200032,
    "ImageOrientationPatient": 0x00200037,
    "NumberOfFrames": 0x00280008,
    "Rows": 0x00280010,
    "Columns": 0x00280011,
    "PixelSpacing": 0x00280030,
    "BitsStored": 0x00280101,
    "PixelRepresentation": 0x00280103,
    "RescaleIntercept": 0x00281052,
    "RescaleSlope": 0x00281053,
}
PIXEL_DATA = 0x7FE00010
CT_IMAGE = b"1.2.840.10008.5.1.4.1.1.2"
UNDEFINED_LENGTH = 0xFFFFFFFF
END_OF_FRAGMENTS = b"\xfe\xff\xdd\xe0\x00\x00\x00\x00"
IMPLICIT, BIG_ENDIAN, DEFLATED = b"1.2.840.10008.1.2", b"1.2.840.10008.1.2.2", b"1.2.840.10008.1.2.1.99"


class Plain(NamedTuple):
    """How to read a file's uncompressed 16-bit pixels without parsing its header again."""

    offset: int
    signed: bool
    bits: int
    slope: float
    intercept: float


class _Header(NamedTuple):
    fields: dict[int, bytes]
    complete: bool = True
    byte_order: Literal["little", "big"] = "little"
    pixel_offset: int = 0
    pixel_bytes: int = 0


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


def functional_group(dataset: pydicom.Dataset, number: int | None, name: str) -> Any:
    """Where a frame's attributes are: in its own group, the shared group, or the file itself."""
    if number is not None:
        groups = [*dataset.get("PerFrameFunctionalGroupsSequence", [])[number : number + 1]]
        for group in [*groups, *dataset.get("SharedFunctionalGroupsSequence", [])]:
            if group.get(name):
                return group[name][0]
    return dataset


def _header(file: BinaryIO) -> _Header:
    """The wanted elements as bytes: building a Dataset and converting its values takes several times as long."""
    pixels: list[tuple[str | None, int]] = []

    def at_pixels(tag: int, vr: str | None, length: int) -> bool:
        if found := int(tag) == PIXEL_DATA:
            pixels.append((vr, length))
        return found

    kind = b""
    if file.read(132)[128:] == b"DICM":
        elements = data_element_generator(file, False, True, stop_when=lambda tag, _vr, _n: tag >> 16 != 2)
        meta = {int(element.tag): (element.value or b"").strip(b"\0 ") for element in elements}
        syntax, kind = meta.get(0x00020010, b""), meta.get(0x00020002, b"")
    else:
        file.seek(0)
        start = file.read(6)
        if start[:2] != b"\x08\x00":
            raise InvalidDicomError
        file.seek(0)
        syntax = b"" if start[4:].isalpha() else IMPLICIT
    if syntax == DEFLATED:
        file.seek(0)
        dataset = pydicom.dcmread(file)
        present = [tag for tag in FIELDS.values() if tag in dataset]
        return _Header({tag: dataset.get_item(tag).value or b"" for tag in present})

    wanted: Any = list(FIELDS.values())
    elements = data_element_generator(file, syntax == IMPLICIT, syntax != BIG_ENDIAN, at_pixels, specific_tags=wanted)
    fields = {int(element.tag): element.value or b"" for element in elements}
    if not pixels:
        # A report or a DICOMDIR has no pixels; a CT image without them has lost its end.
        if kind[: len(CT_IMAGE)] == CT_IMAGE[: len(kind)]:
            raise EOFError("it is cut short")
        return _Header({})
    vr, length = pixels[0]
    offset, end = file.tell() + (12 if vr else 8), file.seek(0, os.SEEK_END)
    if length == UNDEFINED_LENGTH:
        file.seek(max(offset, end - 4096))
        return _Header(fields, END_OF_FRAGMENTS in file.read())
    return _Header(fields, end - offset >= length, "big" if syntax == BIG_ENDIAN else "little", offset, length)


def _frames(path: str) -> list[Frame]:
    with open(path, "rb", buffering=2**13) as file:  # noqa: PTH123 - runs once per slice
        fields, complete, byte_order, offset, length = _header(file)

    def integer(name: str) -> int:
        return int.from_bytes(fields.get(FIELDS[name], b""), byte_order)

    def text(name: str) -> str:
        return fields.get(FIELDS[name], b"").decode("latin-1").strip("\0 ")

    def numbers(name: str) -> tuple[float, ...]:
        values = fields.get(FIELDS[name], b"").strip(b"\0 ")
        return tuple(map(float, values.split(b"\\"))) if values else ()

    if text("Modality") not in ("CT", "") or "LOCALIZER" in text("ImageType"):
        return []
    rows, columns, plain = integer("Rows"), integer("Columns"), None
    if byte_order == "little" and length == 2 * rows * columns and not text("NumberOfFrames"):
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
        thickness_mm=next(iter(numbers("SliceThickness")), None),
        instance=next(iter(numbers("InstanceNumber")), 0),
        position_mm=numbers("ImagePositionPatient"),
        orientation=numbers("ImageOrientationPatient"),
        pixel_mm=numbers("PixelSpacing"),
        size=(rows, columns),
        complete=complete,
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
        )
        for number in range(len(dataset.get("PerFrameFunctionalGroupsSequence", [])))
    ]


def read_frames(paths: Iterable[str]) -> list[Frame]:
    """The CT frames in these files. Other files are passed over; a damaged DICOM file is an error."""
    frames = []
    for path in paths:
        try:
            frames += _frames(path)
        except InvalidDicomError:
            if path.lower().endswith(".dcm"):
                raise UnusableError("unreadable scan", f"{path} is not a DICOM file, or is cut short") from None
        except Exception as error:  # pydicom has no one exception for a damaged file
            raise UnusableError("unreadable scan", f"{path} is damaged: {error}") from error
    return frames
