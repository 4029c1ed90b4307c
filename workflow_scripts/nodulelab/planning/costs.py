"""What a job may need of a cluster, from the size of its input. The rates allow for slow processors."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from nodulelab.storage.files import read_json

Settings = Mapping[str, Any]
# Pixels of one channel per second on one core, a third or less of what the benchmark measures without bfloat16.
TRAINING_RATES = {"three_block": 1e6, "autoencoder": 1e6, "multi_crop": 5e5, "compact": 2e5, "pretrained": 3e5}
SLOWEST_RATE = 1e5
GPU_GAIN = 5


class Cost(NamedTuple):
    megabytes: float
    minutes: float


class Size(NamedTuple):
    nodules: float
    scans: float
    flat: bool = False

    @classmethod
    def of(cls, summary: str, shards: int = 1) -> "Size":
        """A cohort's size, or that of a large shard of it; nothing, as long as the cohort is not read."""
        try:
            known = read_json(summary)
        except (OSError, ValueError):
            known = {}
        share = min(1, 1.5 / shards)
        return cls(known.get("nodules", 0) * share, known.get("scans", 0) * share, known.get("format") == "patches")

    def megapixels(self, crop: Settings) -> float:
        planes = 1 if self.flat else {"axial": 1, "orthogonal": 3, "volume": crop["size_px"]}[crop["view"]]
        return self.nodules * planes * crop["size_px"] ** 2 / 1e6


def _megabytes(files: Iterable[str | Path]) -> float:
    return sum(path.stat().st_size for path in map(Path, files) if path.is_file()) / 1e6


def of_files(files: Iterable[str], base_mb: int = 2000) -> Cost:
    size = _megabytes(files)
    return Cost(base_mb + 10 * size, 15 + size)


def of_reading(source: str, threads: int) -> Cost:
    """Before it is read, only a cohort's tables and arrays tell its size."""
    path = Path(source)
    tables, arrays = _megabytes([path, *path.glob("*.csv")]), _megabytes(path.glob("*.npz"))
    return Cost(3000 + 1000 * threads + 40 * tables + 5 * arrays, 120 + 10 * tables)


def of_cropping(size: Size, crop: Settings) -> Cost:
    pixels = size.megapixels(crop)
    return Cost(3000 + 4 * pixels, 15 + size.scans / 6 + pixels / 60)


def of_features(size: Size, settings: Settings, copies: int) -> Cost:
    pixels, seconds = size.megapixels(settings["crop"]), 1 if settings["kind"] == "radiomics" else 0.01
    maps = (16 + 4 * copies) * pixels if settings["kind"] in ("hog", "lbp") else 0
    return Cost(1500 + 4 * pixels + size.nodules * copies / 100 + maps, 15 + size.nodules * copies * seconds / 60)


def seconds_per_image(network: Settings) -> float:
    branches = len(network["channels"].split("+")) if network["architecture"] == "multi_branch" else 1
    pixels = network.get("input_px", network["crop"]["size_px"]) ** 2
    return pixels * branches * network.get("depth", 20) / 20 / TRAINING_RATES.get(network["architecture"], SLOWEST_RATE)


def of_network(size: Size, network: Settings, copies: int, gpus: int, training: bool) -> Cost:
    """Training holds its images twice; inference holds a shard of crops and every embedding."""
    pixels, images = size.megapixels(network["crop"]) * len(network["channels"].split("+")), size.nodules * copies
    held = 8 * pixels * copies if training else images * network.get("hidden", 512) * 16 / 1e6
    passes = network["epochs"] * max(images, network["epoch_images"]) if training else 3 * images
    minutes = passes * seconds_per_image(network) / 60 / (GPU_GAIN if gpus else 1)
    return Cost(4000 + 2000 * gpus + 4 * pixels + held, 15 + minutes)


def on_attempt(amount: float, attempt: int) -> int:
    """Twice as much with each retry."""
    return math.ceil(amount * 2 ** (attempt - 1))
