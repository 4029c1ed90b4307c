"""Reads the few header fields that place a DICOM file's frames. No name or date is among them."""

import os
import warnings
from typing import Any, BinaryIO, Literal, NamedTuple

import pydicom
from pydicom.dataelem import RawDataElement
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
    "AcquisitionNumber": 0x00200012,
    "InstanceNumber": 0x00200013,
    "ImagePositionPatient": 0x00200032,
    "ImageOrientationPatient": 0x00200037,
    "FrameOfReferenceUID": 0x00200052,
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
CT_IMAGE = "1.2.840.10008.5.1.4.1.1.2"
UNDEFINED_LENGTH = 0xFFFFFFFF
END_OF_FRAGMENTS = b"\xfe\xff\xdd\xe0\x00\x00\x00\x00"
# A file without a preamble begins with its meta group, or with group 8 in either byte order.
FIRST_GROUPS = (b"\x02\x00", b"\x08\x00", b"\x00\x08")
IMPLICIT, BIG_ENDIAN, DEFLATED = b"1.2.840.10008.1.2", b"1.2.840.10008.1.2.2", b"1.2.840.10008.1.2.1.99"


class Header(NamedTuple):
    fields: dict[int, bytes]
    complete: bool = True
    byte_order: Literal["little", "big"] = "little"
    pixel_offset: int = 0
    pixel_bytes: int = 0


def is_dicom(path: str) -> bool:
    with open(path, "rb") as file:  # noqa: PTH123 - paths stay text here, as there is one per slice
        start = file.read(132)
    return start[128:] == b"DICM" or (start[:2] in FIRST_GROUPS and 0 in start[2:4])


def read_dataset(path: str, only: list[Any] | None = None) -> pydicom.FileDataset:
    """A file as pydicom reads it, with a transfer syntax even if it states none."""
    with warnings.catch_warnings():
        # pydicom warns of each departure from the standard that it copes with.
        warnings.simplefilter("ignore")
        dataset = pydicom.dcmread(path, force=True, specific_tags=only, stop_before_pixels=bool(only))
    if not dataset.file_meta.get("TransferSyntaxUID"):
        little = dataset.original_encoding[1] is not False
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.UID((IMPLICIT if little else BIG_ENDIAN).decode())
    return dataset


def is_whole(dataset: pydicom.Dataset) -> bool:
    """pydicom keeps what there is of an element that the file's end cuts through, and says nothing."""
    elements = [dataset.get_item(tag) for tag in list(dataset.keys()) if tag <= PIXEL_DATA]
    return all(_has_its_length(element) for element in elements if isinstance(element, RawDataElement))


def _has_its_length(element: Any) -> bool:
    return element.length in (UNDEFINED_LENGTH, len(element.value or b""))


def _quick_header(file: BinaryIO) -> Header | None:
    """The wanted elements of a whole and regular file, as bytes; None for any other file.

    Building a Dataset and converting its values takes several times as long.
    """
    pixels: list[tuple[str | None, int]] = []

    def at_pixels(tag: int, vr: str | None, length: int) -> bool:
        if found := int(tag) == PIXEL_DATA:
            pixels.append((vr, length))
        return found

    if file.read(132)[128:] != b"DICM":
        return None
    elements = data_element_generator(file, False, True, stop_when=lambda tag, _vr, _n: tag >> 16 != 2)
    syntax = {int(element.tag): element.value or b"" for element in elements}.get(0x00020010, b"").strip(b"\0 ")
    start = file.tell()
    looks_explicit = file.read(6)[4:].isalpha()
    if syntax in (b"", BIG_ENDIAN, DEFLATED) or looks_explicit == (syntax == IMPLICIT):
        return None
    file.seek(start)

    wanted: Any = list(FIELDS.values())
    fields = {}
    for element in data_element_generator(file, syntax == IMPLICIT, True, at_pixels, specific_tags=wanted):
        fields[tag := int(element.tag)] = value = element.value or b""
        if tag == FIELDS["Modality"] and _has_its_length(element) and value.strip(b"\0 ") not in (b"CT", b""):
            return Header({})
    if not pixels:
        return None
    vr, length = pixels[0]
    offset, end = file.tell() + (12 if vr else 8), file.seek(0, os.SEEK_END)
    if length == UNDEFINED_LENGTH:
        file.seek(end - len(END_OF_FRAGMENTS))
        return Header(fields) if file.read() == END_OF_FRAGMENTS else None
    return Header(fields, end - offset >= length, "little", offset, length)


def _full_header(path: str) -> Header:
    if not is_dicom(path):
        if path.lower().endswith(".dcm"):
            raise UnusableError("unreadable scan", f"{path} is not a DICOM file, or is cut short")
        return Header({})
    dataset = read_dataset(path)
    fields = {tag: dataset.get_item(tag).value or b"" for tag in FIELDS.values() if tag in dataset}
    if PIXEL_DATA in dataset:
        return Header(fields, is_whole(dataset), "big" if dataset.original_encoding[1] is False else "little")
    # A report or a DICOMDIR has no pixels; a CT image without them has lost its end, perhaps within its class's id.
    kind = str(dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID") or "")
    may_be_ct = f"{CT_IMAGE}.".startswith(kind) or kind.startswith(f"{CT_IMAGE}.")
    if may_be_ct and dataset.get("Modality", "CT") == "CT" and (kind or fields or dataset.preamble):
        raise EOFError("it is cut short")
    return Header({})


def read_header(path: str) -> Header:
    """Without fields for a file that is no CT image."""
    try:
        with open(path, "rb", buffering=2**13) as file:  # noqa: PTH123 - runs once per slice
            header = _quick_header(file)
    except Exception:  # whatever the quick reader trips over, pydicom may still read
        header = None
    return header or _full_header(path)
