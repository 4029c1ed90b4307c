"""What a job may need of a cluster, from the size of its input. The rates allow for slow processors."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from nodulelab.features.settings import Channel, ImageFeatures
from nodulelab.imaging.settings import Crop
from nodulelab.networks.settings import Architecture
from nodulelab.storage.files import read_json

GPU_GAIN = 5
WIDEST_EMBEDDING = 1000


class Cost(NamedTuple):
    megabytes: float
    minutes: float


class Size(NamedTuple):
    nodules: float
    scans: float
    flat: bool = False

    @classmethod
    def of(cls, summary: Path, shards: int = 1) -> Size:
        """A cohort's size, or that of a large shard of it; nothing, as long as the cohort is not read."""
        try:
            known = read_json(summary)
        except OSError, ValueError:
            known = {}
        share = min(1, 1.5 / shards)
        return cls(known.get("nodules", 0) * share, known.get("scans", 0) * share, not known.get("volumes", True))

    def megapixels(self, crop: Crop) -> float:
        return self.nodules * (1 if self.flat else crop.planes) * crop.size_px**2 / 1e6


def _megabytes(files: Iterable[str | Path]) -> float:
    return sum(path.stat().st_size for path in map(Path, files) if path.is_file()) / 1e6


def of_files(files: Iterable[str], base_mb: int = 2000) -> Cost:
    size = _megabytes(files)
    return Cost(base_mb + 10 * size, 15 + size)


def of_reading(source: str, threads: int) -> Cost:
    """Before it is read, only a cohort's tables and arrays tell its size."""
    path = Path(source)
    tables, arrays = _megabytes([path, *path.glob("*.csv")]), _megabytes(path.glob("*.npz"))
    return Cost(3000 + 1000 * threads + 40 * tables + 5 * arrays, 120 + 30 * tables)


def of_cropping(size: Size, crop: Crop) -> Cost:
    pixels = size.megapixels(crop)
    return Cost(3000 + 4 * pixels, 15 + size.scans / 6 + pixels / 60)


def of_features(size: Size, method: ImageFeatures | Channel, copies: int) -> Cost:
    pixels = size.megapixels(method.crop)
    maps = (16 + 4 * copies) * pixels if isinstance(method, Channel) else 0
    minutes = size.nodules * copies * method.seconds_per_nodule / 60
    # A slow method works on whole scans, which take memory too.
    return Cost(1500 + 200 * method.seconds_per_nodule + 4 * pixels + size.nodules * copies / 100 + maps, 15 + minutes)


def of_network(size: Size, network: Architecture, copies: int, gpus: int, training: bool) -> Cost:
    """Images are read from disk as they are needed; inference holds every embedding."""
    images = size.nodules * copies
    embeddings = 0 if training else images * WIDEST_EMBEDDING * 16 / 1e6
    passes = network.epochs * max(images, network.epoch_images) if training else 3 * images
    minutes = passes * network.seconds_per_image / 60 / (GPU_GAIN if gpus else 1)
    return Cost(6000 + 2000 * gpus + images / 1000 + embeddings, 15 + minutes)


def on_attempt(amount: float, attempt: int) -> int:
    """Twice as much with each retry."""
    return math.ceil(amount * 2 ** (attempt - 1))
