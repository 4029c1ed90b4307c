"""A network's input channels, made from crops a batch at a time."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from nodulelab.guards.errors import InputError
from nodulelab.imaging.crops import COPIES, Crops, StoredArray
from nodulelab.networks.settings import Architecture

# Images that take no more than this are prepared once, and held where the network is.
HELD_BYTES = 2**30
PORTION_BYTES = 2**24

Rows = np.ndarray | StoredArray
# Too quick to be worth a cached stage.
PLAIN_CHANNELS: dict[str, Callable[[Crops, Architecture], np.ndarray]] = {
    "grey": lambda crops, settings: crops.picture(settings.window_hu, settings.region),
    "mask": lambda crops, _: crops.regions("half") & (crops.mask > 0),
}


@dataclass(frozen=True)
class StoredCrops:
    """Crops whose pixels stay in their file, however many have been read."""

    nodule_id: np.ndarray
    image: StoredArray
    mask: StoredArray
    spacing_mm: np.ndarray
    truncated: np.ndarray

    @classmethod
    def open(cls, path: str | Path) -> Self:
        crops, image, mask = Crops.load(path), StoredArray(path, "image"), StoredArray(path, "mask")
        return cls(crops.nodule_id, image, mask, crops.spacing_mm, crops.truncated)

    def __getitem__(self, rows: np.ndarray) -> Crops:
        return Crops(**{key: values[rows] for key, values in vars(self).items()})


def _stored_maps(path: str | Path) -> dict[str, StoredArray]:
    with np.load(path) as arrays:
        return {copy: StoredArray(path, copy) for copy in COPIES if copy in arrays.files}


def image_shape(settings: Architecture, planes: int) -> tuple[int, ...]:
    """A cube's planes are its depth. Otherwise each named channel brings all the crop's planes as channels."""
    channels, side = len(settings.channel_names), settings.crop.size_px
    if settings.crop.view != "volume":
        return channels * planes, side, side
    if planes != side:
        raise InputError(
            f"{settings.name} looks at the view 'volume', but a cohort of patches has a single plane of each nodule. "
            "Use a cohort of scans, or a network with the view 'axial'."
        )
    return channels, side, side, side


class Pictures:
    """The shards of a cohort's crops, and for each computed channel the same shards' maps by copy."""

    def __init__(
        self,
        settings: Architecture,
        crops: Sequence[Crops | StoredCrops],
        maps: Mapping[str, Sequence[Mapping[str, Rows]]] | None = None,
    ) -> None:
        self.settings, self.crops, self.maps = settings, crops, maps or {}
        self.nodule_id = pd.Index(np.concatenate([shard.nodule_id for shard in crops]))
        self.starts = np.cumsum([0, *(len(shard.nodule_id) for shard in crops)])
        # An empty shard cannot tell whether its cohort has volumes.
        self.planes = next((shard.image.shape[1] for shard in crops if len(shard.nodule_id)), settings.crop.planes)
        self.shape = image_shape(settings, self.planes)

    def digest(self, samples: pd.DataFrame) -> str:
        """Of the very pixels that these samples show."""
        images, found = Images(self, samples, torch.device("cpu")), hashlib.sha256()
        for portion in images.portions(torch.arange(len(images))):
            found.update(portion.numpy().data)
        return found.hexdigest()

    @classmethod
    def from_files(cls, settings: Architecture, files: Mapping[str, Sequence[str | Path]]) -> Self:
        """`files` lists the shards of `crops`, and of each computed channel under its name."""
        maps = {name: [_stored_maps(path) for path in files[name]] for name in settings.channel_maps}
        return cls(settings, [StoredCrops.open(path) for path in files["crops"]], maps)

    def read(self, nodules: np.ndarray, copies: np.ndarray) -> np.ndarray:
        """The images of the nodules at these positions in `nodule_id`, each as the named copy."""
        names = self.settings.channel_names
        images = np.empty((len(nodules), len(names), self.planes, *self.shape[-2:]), np.float32)
        shards = np.searchsorted(self.starts, nodules, "right") - 1
        for shard, copy in set(zip(shards, copies, strict=True)):
            chosen = (shards == shard) & (copies == copy)
            rows = nodules[chosen] - self.starts[shard]
            crops = self.crops[shard][rows].copy(copy)
            for index, name in enumerate(names):
                if name in PLAIN_CHANNELS:
                    images[chosen, index] = PLAIN_CHANNELS[name](crops, self.settings)
                else:
                    images[chosen, index] = self.maps[name][shard][copy][rows]
        return images.reshape(len(nodules), *self.shape)


class Images:
    """The pictures of a table of samples, by row."""

    def __init__(self, pictures: Pictures, samples: pd.DataFrame, place: torch.device) -> None:
        self.pictures, self.place, self.shape = pictures, place, pictures.shape
        self.nodules = pictures.nodule_id.get_indexer(samples["nodule_id"])
        assert (self.nodules >= 0).all(), "every sample has a crop"
        self.copies = samples["copy"].to_numpy(object)
        self.bytes_each = 4 * int(np.prod(self.shape))
        self.held: Tensor | None = None

    def __len__(self) -> int:
        return len(self.nodules)

    def __getitem__(self, rows: Tensor) -> Tensor:
        if self.held is not None:
            return self.held.index_select(0, rows.to(self.place))
        return torch.from_numpy(self.pictures.read(self.nodules[rows.numpy()], self.copies[rows.numpy()])).to(
            self.place
        )

    @property
    def most_held(self) -> int:
        return max(1, HELD_BYTES // self.bytes_each)

    def portions(self, rows: Tensor) -> Iterator[Tensor]:
        return (self[some] for some in rows.split(max(1, PORTION_BYTES // self.bytes_each)))

    def hold_if_few(self) -> None:
        """Spares preparing them again in every epoch."""
        if self.held is None and len(self) <= self.most_held:
            held, filled = torch.empty(len(self), *self.shape, device=self.place), 0
            for portion in self.portions(torch.arange(len(self))):
                held[filled : filled + len(portion)] = portion
                filled += len(portion)
            self.held = held
