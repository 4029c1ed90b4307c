"""Opens NIfTI, NRRD and MetaImage files."""

import gzip
import os
import sys
import weakref
import zlib
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from nodulelab.guards.errors import UnusableError
from nodulelab.imaging.scans import Box, Pixels, Scan, check_size

RAW_TYPES = {"MET_SHORT": "<i2", "MET_USHORT": "<u2", "MET_INT": "<i4", "MET_FLOAT": "<f4", "MET_UCHAR": "u1"}

# SimpleITK ignores OMP_NUM_THREADS, and scans are already read side by side.
sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
sitk.ProcessObject.SetGlobalWarningDisplay(False)


class RawPixels:
    """Reads only the rows that a box touches. A memory map would also read far around them."""

    def __init__(self, path: Path, dtype: np.dtype, shape: tuple[int, ...]) -> None:
        _check_length(path, path.stat().st_size, int(np.prod(shape)) * dtype.itemsize)
        self.dtype, self.shape, self.file = dtype, shape, os.open(path, os.O_RDONLY)
        self.row_bytes = shape[2] * dtype.itemsize
        weakref.finalize(self, os.close, self.file)

    def _offsets(self, box: Box) -> range:
        """Where the box's rows begin in each of its planes."""
        plane_bytes, first = self.shape[1] * self.row_bytes, box[1].start * self.row_bytes
        return range(box[0].start * plane_bytes + first, box[0].stop * plane_bytes, plane_bytes)

    def prefetch(self, boxes: list[Box]) -> None:
        """Lets the disk work on many small reads at once."""
        if sys.platform == "linux":
            for box in boxes:
                length = (box[1].stop - box[1].start) * self.row_bytes
                for offset in self._offsets(box):
                    os.posix_fadvise(self.file, offset, length, os.POSIX_FADV_WILLNEED)

    def __getitem__(self, box: Box, /) -> np.ndarray:
        planes, rows, columns = box
        block = np.empty((planes.stop - planes.start, rows.stop - rows.start, self.shape[2]), self.dtype)
        for index, offset in enumerate(self._offsets(box)):
            if os.preadv(self.file, [block[index].data], offset) < block.strides[0]:
                raise UnusableError("unreadable scan", "its .raw file was cut short while it was being read")
        return block[..., columns]


def _header_fields(path: Path) -> dict[str, str]:
    """The fields of a header that keeps its voxels in a second file."""
    separator = {".mhd": "=", ".nhdr": ":"}.get(path.suffix.lower())
    if separator is None or not path.is_file():
        return {}
    with path.open("rb") as file:
        lines = os.fsdecode(file.read(2**16)).splitlines()
    return {key.strip(): value.strip() for key, _, value in (line.partition(separator) for line in lines)}


def files_of(path: Path) -> list[Path]:
    """The file, then the one that holds its voxels if that is another."""
    fields = _header_fields(path)
    data = fields.get("ElementDataFile") or fields.get("data file")
    return [path] if data in (None, "LOCAL") else [path, path.parent / str(data)]


def _raw(path: Path, shape: tuple[int, ...]) -> Pixels | None:
    """The voxels of a plain .raw file; None for any other kind."""
    fields = _header_fields(path)
    special = ("CompressedData", "BinaryDataByteOrderMSB", "ElementByteOrderMSB")
    files = files_of(path)
    if (
        len(files) == 1
        or fields.get("ElementType") not in RAW_TYPES
        or "HeaderSize" in fields
        or any(fields.get(key, "false").lower() != "false" for key in special)
    ):
        return None
    return RawPixels(files[1], np.dtype(RAW_TYPES[fields["ElementType"]]), shape)


def _check_length(path: Path, found: int, expected: int) -> None:
    if found < expected:
        raise UnusableError("unreadable scan", f"{path} is cut short: {found:,} of {expected:,} bytes")


def _check_nifti(path: Path, header: sitk.ImageFileReader) -> None:
    """ITK fills what a truncated NIfTI file lacks with zeros, and says nothing."""
    voxel_bytes = int(np.prod(header.GetSize())) * int(header.GetMetaData("bitpix")) // 8
    expected = int(float(header.GetMetaData("vox_offset"))) + voxel_bytes
    if path.suffix.lower() != ".gz":
        _check_length(path, path.stat().st_size, expected)
    elif int.from_bytes(_tail(path, 4), "little") != expected % 2**32:
        # gzip ends with the length of its content; only where that differs is it worth unpacking.
        with gzip.open(path) as file:
            _check_length(path, file.seek(0, os.SEEK_END), expected)


def _tail(path: Path, count: int) -> bytes:
    with path.open("rb") as file:
        file.seek(-count, os.SEEK_END)
        return file.read()


def read_header(path: Path) -> sitk.ImageFileReader:
    header = sitk.ImageFileReader()
    header.SetFileName(str(path))
    header.ReadImageInformation()
    if header.GetDimension() != 3 or header.GetNumberOfComponents() != 1:
        raise UnusableError("unreadable scan", f"{path} is not a 3D grey-level image: its size is {header.GetSize()}")
    check_size(header.GetSize(), str(path))
    return header


def open_volume(path: Path) -> Scan:
    for file in files_of(path):
        if not file.is_file():
            raise UnusableError("missing file", f"{file} does not exist")
    try:
        header = read_header(path)
        if path.name.lower().endswith((".nii", ".nii.gz")):
            _check_nifti(path, header)
        pixels = _raw(path, header.GetSize()[::-1])
        if pixels is None:
            pixels = sitk.GetArrayFromImage(header.Execute())
    except (RuntimeError, OSError, EOFError, MemoryError, zlib.error) as error:
        cause = str(error).strip().rpartition("\n")[2]
        raise UnusableError("unreadable scan", f"{path} cannot be read as an image: {cause}") from error
    steps = np.reshape(header.GetDirection(), (3, 3)) * header.GetSpacing()
    return Scan(str(path), pixels, np.array(header.GetOrigin()), steps.T[::-1])
