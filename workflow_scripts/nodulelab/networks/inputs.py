"""Assembles a network's input channels for a list of samples."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from nodulelab.imaging.crops import Crops

PORTION = 2048

# Some samples' positions in their table, and their images.
Portion = tuple[np.ndarray, np.ndarray]
# Given a channel's name and a copy's, the maps of all the crops.
Maps = Callable[[str, str], np.ndarray]
# Too quick to be worth a cached stage.
PLAIN_CHANNELS: dict[str, Callable[[Crops, Mapping[str, Any]], np.ndarray]] = {
    "grey": lambda crops, settings: crops.picture(settings["window_hu"], settings["region"]),
    "mask": lambda crops, _: crops.regions("half") & (crops.mask > 0),
}


def network_inputs(crops: Crops, maps: Maps, samples: pd.DataFrame, settings: Mapping[str, Any]) -> np.ndarray:
    """Samples x channels x rows x columns. Each named channel brings all the crop's planes."""
    names = settings["channels"].split("+")
    rows = pd.Index(crops.nodule_id).get_indexer(samples["nodule_id"])
    assert (rows >= 0).all(), "every sample has a crop"
    images = np.empty((len(samples), len(names), *crops.image.shape[1:]), np.float32)
    for copy, positions in samples.groupby("copy").indices.items():
        for index, name in enumerate(names):
            if name in PLAIN_CHANNELS:
                images[positions, index] = PLAIN_CHANNELS[name](crops[rows[positions]].copy(copy), settings)
            else:
                images[positions, index] = maps(name, copy)[rows[positions]]
    return images.reshape(len(samples), -1, *images.shape[-2:])


def stored_portions(
    files: Mapping[str, Sequence[str]], samples: pd.DataFrame, settings: Mapping[str, Any]
) -> Iterator[Portion]:
    """The same from files, with one shard of `crops` and of each further channel in memory at a time."""
    for shard, path in enumerate(files["crops"]):
        crops = Crops.load(path)
        maps = cache(lambda channel, copy, shard=shard: np.load(files[channel][shard])[copy])
        found = np.flatnonzero(pd.Index(crops.nodule_id).get_indexer(samples["nodule_id"]) >= 0)
        for start in range(0, len(found), PORTION):
            positions = found[start : start + PORTION]
            yield positions, network_inputs(crops, maps, samples.iloc[positions], settings)


def stored_inputs(files: Mapping[str, Sequence[str]], samples: pd.DataFrame, settings: Mapping[str, Any]) -> np.ndarray:
    images, filled = np.empty(0), 0
    for positions, portion in stored_portions(files, samples, settings):
        if not filled:
            images = np.empty((len(samples), *portion.shape[1:]), np.float32)
        images[positions] = portion
        filled += len(portion)
    assert filled == len(samples), "every sample has a crop"
    return images
