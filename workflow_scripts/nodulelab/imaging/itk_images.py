"""Opens NRRD and MetaImage files."""

import os
import sys
import weakref
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from nodulelab.guards.errors import UnusableError
from nodulelab.imaging.scans import Box, Pixels, Scan, check_size
from nodulelab.imaging.volume_files import text_header

RAW_TYPES = {"MET_SHORT": "<i2", "MET_USHORT": "<u2", "MET_INT": "<i4", "MET_FLOAT": "<f4", "MET_UCHAR": "u1"}


class RawPixels:
    """Reads only the rows that a box touches. A memory map would also read far around them."""

    def __init__(self, path: Path, dtype: np.dtype, shape: tuple[int, ...]) -> None:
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


def _check_length(path: Path, found: int, expected: int) -> None:
    if found < expected:
        raise UnusableError("unreadable scan", f"{path} is cut short: {found:,} of {expected:,} bytes")


def _raw(path: Path, shape: tuple[int, ...]) -> Pixels | None:
    """The voxels of one plain .raw file; None for any other kind, which ITK then reads."""
    fields, names = text_header(path)
    special = ("CompressedData", "BinaryDataByteOrderMSB", "ElementByteOrderMSB")
    if (
        not names
        or fields.get("ElementType") not in RAW_TYPES
        or "HeaderSize" in fields
        or any(fields.get(key, "false").lower() != "false" for key in special)
    ):
        return None
    dtype = np.dtype(RAW_TYPES[fields["ElementType"]])
    files = [path.parent / name for name in names]
    for file in files:
        _check_length(file, file.stat().st_size, int(np.prod(shape)) * dtype.itemsize // len(files))
    return RawPixels(files[0], dtype, shape) if len(files) == 1 else None


def open_layers(path: Path) -> tuple[list[Scan], dict[str, str]]:
    """Each of the file's 3D images, and its own fields. Slicer saves overlapping segments as several."""
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    # SimpleITK ignores OMP_NUM_THREADS, and scans are already read side by side.
    reader.SetNumberOfThreads(1)
    try:
        reader.ReadImageInformation()
        size, components = reader.GetSize(), reader.GetNumberOfComponents()
        if len(size) < 3 or set(size[3:]) - {1}:
            raise UnusableError("unreadable scan", f"{path} is not a 3D grey-level image: its size is {size}")
        check_size(size if components == 1 else (*size, components), str(path))
        shape = size[2::-1]
        layers: list[Pixels]
        if components == 1 and (raw := _raw(path, shape)) is not None:
            layers = [raw]
        else:
            layers = list(np.moveaxis(sitk.GetArrayFromImage(reader.Execute()).reshape(*shape, components), -1, 0))
    except (RuntimeError, OSError, MemoryError, TypeError) as error:
        cause = str(error).strip().rpartition("\n")[2]
        raise UnusableError("unreadable scan", f"{path} cannot be read as an image: {cause}") from error
    steps = (np.reshape(reader.GetDirection(), (len(size), -1)) * reader.GetSpacing())[:3, :3]
    scans = [Scan(str(path), pixels, np.array(reader.GetOrigin()[:3]), steps.T[::-1]) for pixels in layers]
    # A name that is not UTF-8 must still fit into a message.
    return scans, {key: reader.GetMetaData(key).encode(errors="replace").decode() for key in reader.GetMetaDataKeys()}
