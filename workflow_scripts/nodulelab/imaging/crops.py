"""Crops in HU with their masks, and the pictures that features and networks make of them."""

import struct
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np

from nodulelab.imaging.masks import region
from nodulelab.imaging.scans import AIR_HU

ORIGINAL = "original"
COPIES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    ORIGINAL: lambda pixels: pixels,
    "turn90": lambda pixels: np.rot90(pixels, 1, (-2, -1)),
    "turn180": lambda pixels: np.rot90(pixels, 2, (-2, -1)),
    "mirror": lambda pixels: pixels[..., ::-1],
}
# The fixed part of what precedes each member of a zip file. It ends with the lengths of the two parts that vary.
ZIP_HEADER = struct.Struct("<26xHH")


class StoredArray:
    """One array of an .npz file, read only where it is indexed.

    Each indexing maps the file anew, so that neither the pages once read nor an open file stay with the process.
    """

    def __init__(self, path: str | Path, key: str) -> None:
        self.path, self.key = path, key
        with zipfile.ZipFile(path) as archive, Path(path).open("rb") as file:
            member = archive.getinfo(f"{key}.npy")
            with archive.open(member) as array:
                np.lib.format.read_magic(array)
                self.shape, self.fortran_order, self.dtype = np.lib.format.read_array_header_1_0(array)
                header_bytes = array.tell()
            file.seek(member.header_offset)
            name_and_extra = ZIP_HEADER.unpack(file.read(ZIP_HEADER.size))
            self.offset = file.tell() + sum(name_and_extra) + header_bytes
        self.can_be_mapped = member.compress_type == zipfile.ZIP_STORED and all(self.shape)

    def mapped(self) -> np.ndarray:
        """The whole array. Writing to it does not change the file."""
        if not self.can_be_mapped:
            with np.load(self.path) as arrays:
                return arrays[self.key]
        order: Literal["C", "F"] = "F" if self.fortran_order else "C"
        return np.asarray(np.memmap(self.path, self.dtype, "c", self.offset, self.shape, order))

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self.mapped()[rows]


@dataclass(frozen=True)
class Crops:
    """`image` and `mask` are nodules x planes x rows x columns; a mask counts readers, or is all zero."""

    nodule_id: np.ndarray
    image: np.ndarray
    mask: np.ndarray
    spacing_mm: np.ndarray
    truncated: np.ndarray

    def __len__(self) -> int:
        return len(self.nodule_id)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def save(self, path: str | Path) -> None:
        """Uncompressed, so that single crops can be read."""
        np.savez(path, **vars(self))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """The pixels are mapped into memory, and read only when they are used."""
        with np.load(path) as arrays:
            small = {key: arrays[key] for key in ("nodule_id", "spacing_mm", "truncated")}
        return cls(image=StoredArray(path, "image").mapped(), mask=StoredArray(path, "mask").mapped(), **small)

    def copy(self, name: str) -> Self:
        return replace(self, image=COPIES[name](self.image), mask=COPIES[name](self.mask))

    def regions(self, readers: str) -> np.ndarray:
        """Each nodule's pixels; the whole crop where `readers` is `whole` or there is no mask."""
        inside = np.ones(self.mask.shape, bool)
        if readers != "whole":
            for row, votes in enumerate(self.mask):
                if votes.any():
                    inside[row] = region(votes, readers)
        return inside

    def picture(self, window_hu: Sequence[float], readers: str = "whole") -> np.ndarray:
        """Values from 0 to 1 over a fixed window, blank outside the region."""
        low, high = window_hu
        image = self.image if readers == "whole" else np.where(self.regions(readers), self.image, min(low, AIR_HU))
        return np.clip((image.astype(np.float32) - np.float32(low)) / np.float32(high - low), 0, 1)
