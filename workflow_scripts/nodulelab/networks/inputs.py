"""Assembles a network's input channels for a list of samples."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nodulelab.imaging.crops import Crops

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


def stored_inputs(files: Mapping[str, Sequence[str]], samples: pd.DataFrame, settings: Mapping[str, Any]) -> np.ndarray:
    """The same from files: the shards of `crops`, and of each further channel."""

    def maps(channel: str, copy: str) -> np.ndarray:
        return np.concatenate([part for path in files[channel] if len(part := np.load(path)[copy])])

    return network_inputs(Crops.load(files["crops"]), maps, samples, settings)
