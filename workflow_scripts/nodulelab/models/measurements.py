"""Computes what models take as input for some nodules, through the same functions as the rules.

The slow libraries are imported where they are needed, since most models need only some.
"""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nodulelab.features.measuring import feature_table
from nodulelab.features.settings import Channel, ImageFeatures
from nodulelab.imaging.crops import ORIGINAL, Crops
from nodulelab.imaging.cutting import cut_all, nodule_keys
from nodulelab.imaging.settings import Crop
from nodulelab.models.manifest import Needs
from nodulelab.networks.settings import Architecture
from nodulelab.storage.files import file_digest
from nodulelab.storage.memo import FORGETFUL, Memo, Rows

# No name of a network has a space.
RAW = "raw "


class Measurements:
    """Remembers each result, since models and folds share most of them. `gpus` is as for `prepare_device`."""

    def __init__(self, locations: pd.DataFrame, threads: int, gpus: int | None, memo: Memo = FORGETFUL) -> None:
        self.locations, self.threads, self.gpus, self.memo = locations, threads, gpus, memo
        self.samples = locations[["nodule_id"]].reset_index(drop=True).assign(copy=ORIGINAL)
        self._known: dict[str, Any] = {}

    def _once(self, needs: Needs, what: object, compute: Callable[[], Any]) -> Any:
        key = json.dumps([what, needs.masks, needs.volumes], sort_keys=True)
        if key not in self._known:
            self._known[key] = compute()
        return self._known[key]

    def _table(self, needs: Needs, what: object, compute: Callable[[Measurements], pd.DataFrame]) -> pd.DataFrame:
        """`compute` gets the nodules that the memo does not know."""

        def of_rows(rows: Rows) -> pd.DataFrame:
            if isinstance(rows, slice):
                return compute(self)
            some = Measurements(self.locations.iloc[rows], self.threads, self.gpus)
            return compute(self._once(needs, rows.tolist(), lambda: some))

        return self._once(needs, what, lambda: self.memo.table([what, needs.masks, needs.volumes], self._keys, of_rows))

    @cached_property
    def _keys(self) -> pd.Series:
        return nodule_keys(self.locations)

    def _seen_as(self, needs: Needs) -> pd.DataFrame:
        """A model sees what it was trained on, even where the new cohort has more."""
        return self.locations.assign(has_volume=needs.volumes)

    def crops(self, needs: Needs, crop: Crop) -> Crops:
        def compute() -> Crops:
            crops = cut_all(self._seen_as(needs), crop)
            return crops if needs.masks else replace(crops, mask=np.zeros_like(crops.mask))

        return self._once(needs, crop.name, compute)

    def features(self, needs: Needs, settings: ImageFeatures) -> pd.DataFrame:
        def compute(some: Measurements) -> pd.DataFrame:
            return feature_table(some.crops(needs, settings.crop), some._seen_as(needs), settings)

        return self._table(needs, settings.dump(), compute)

    def _maps(self, needs: Needs, channel: Channel) -> np.ndarray:
        from nodulelab.features.channels import channel_maps

        return self._once(needs, channel.dump(), lambda: channel_maps(self.crops(needs, channel.crop), channel))

    def _outputs(self, needs: Needs, name: str, settings: Architecture, weights: Path) -> pd.DataFrame:
        from nodulelab.networks.devices import prepare_device
        from nodulelab.networks.fitting import run_network
        from nodulelab.networks.pictures import Pictures

        maps = {key: [{ORIGINAL: self._maps(needs, channel)}] for key, channel in settings.channel_maps.items()}
        pictures = Pictures(settings, [self.crops(needs, settings.crop)], maps)
        embedding, raw = run_network(weights, pictures, self.samples, name, prepare_device(self.threads, self.gpus))
        return self.samples.join([embedding, pd.DataFrame(raw).add_prefix(RAW)])

    def network(
        self, needs: Needs, name: str, settings: Architecture, weights: Path
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """The embedding and the raw scores."""
        what = [name, settings.dump(), file_digest(weights)]
        table = self._table(needs, what, lambda some: some._outputs(needs, name, settings, weights))
        is_raw = table.columns.str.startswith(RAW)
        return table.loc[:, ~is_raw], table.loc[:, is_raw].to_numpy()
