"""Computes what models take as input for some nodules, through the same functions as the rules.

The slow libraries are imported where they are needed, since most models need only some.
"""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nodulelab.features.measuring import feature_table
from nodulelab.features.settings import Channel, ImageFeatures
from nodulelab.imaging.crops import ORIGINAL, Crops
from nodulelab.imaging.cutting import cut_all
from nodulelab.imaging.settings import Crop
from nodulelab.models.manifest import Needs
from nodulelab.networks.settings import Architecture
from nodulelab.storage.files import file_digest


class Measurements:
    """Remembers each result, since models and folds share most of them. `gpus` is as for `prepare_device`."""

    def __init__(self, locations: pd.DataFrame, threads: int, gpus: int | None) -> None:
        self.locations, self.threads, self.gpus = locations, threads, gpus
        self.samples = locations[["nodule_id"]].reset_index(drop=True).assign(copy=ORIGINAL)
        self._known: dict[str, Any] = {}

    def _once(self, needs: Needs, what: object, compute: Callable[[], Any]) -> Any:
        key = json.dumps([what, needs.masks, needs.volumes], sort_keys=True)
        if key not in self._known:
            self._known[key] = compute()
        return self._known[key]

    def _seen_as(self, needs: Needs) -> pd.DataFrame:
        """A model sees what it was trained on, even where the new cohort has more."""
        return self.locations.assign(has_volume=needs.volumes)

    def crops(self, needs: Needs, crop: Crop) -> Crops:
        def compute() -> Crops:
            crops = cut_all(self._seen_as(needs), crop)
            return crops if needs.masks else replace(crops, mask=np.zeros_like(crops.mask))

        return self._once(needs, crop.name, compute)

    def features(self, needs: Needs, settings: ImageFeatures) -> pd.DataFrame:
        crops = self.crops(needs, settings.crop)
        return self._once(needs, settings.dump(), lambda: feature_table(crops, self._seen_as(needs), settings))

    def _maps(self, needs: Needs, channel: Channel) -> np.ndarray:
        from nodulelab.features.channels import channel_maps

        return self._once(needs, channel.dump(), lambda: channel_maps(self.crops(needs, channel.crop), channel))

    def network(
        self, needs: Needs, name: str, settings: Architecture, weights: Path
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """The embedding and the raw scores."""
        from nodulelab.networks.devices import prepare_device
        from nodulelab.networks.fitting import run_network
        from nodulelab.networks.pictures import Pictures

        def compute() -> tuple[pd.DataFrame, np.ndarray]:
            maps = {key: [{ORIGINAL: self._maps(needs, channel)}] for key, channel in settings.channel_maps.items()}
            pictures = Pictures(settings, [self.crops(needs, settings.crop)], maps)
            embedding, raw = run_network(weights, pictures, self.samples, name, prepare_device(self.threads, self.gpus))
            return self.samples.join(embedding), raw

        return self._once(needs, [name, file_digest(weights)], compute)
