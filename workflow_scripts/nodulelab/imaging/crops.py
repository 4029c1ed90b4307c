"""Crops in HU with their masks, and the pictures that features and networks make of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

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
        # Volumes are mostly air and empty mask; planes are too small for packing to repay its time.
        write = np.savez_compressed if self.image.shape[1] > 3 else np.savez
        write(path, **vars(self))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        with np.load(path) as arrays:
            return cls(**arrays)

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
