"""Scores nodules with exported models, through the same functions that made the training data.

The slow libraries are imported where they are needed, since most models need only some.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nodulelab.evaluation.calibration import decisions, probabilities
from nodulelab.evaluation.stacking import stacked
from nodulelab.features.tables import concatenate, tabular_features
from nodulelab.guards.errors import InputError
from nodulelab.imaging.crops import ORIGINAL, Crops
from nodulelab.imaging.cutting import cut_all
from nodulelab.models.folder import Model

BATCH_NODULES = 1000


class _Batch:
    """Some nodules, with whatever has been computed from them; models and folds share much of it."""

    def __init__(self, nodules: pd.DataFrame, locations: pd.DataFrame, threads: int) -> None:
        self.nodules, self.locations, self.threads = nodules, locations, threads
        self.samples = nodules[["nodule_id"]].assign(copy=ORIGINAL)
        self._known: dict[str, Any] = {}

    def _once(self, model: Model, what: object, compute: Callable[[], Any]) -> Any:
        key = json.dumps([what, model["needs"]["masks"], model["needs"]["volumes"]], sort_keys=True)
        if key not in self._known:
            self._known[key] = compute()
        return self._known[key]

    def crops(self, model: Model, settings: Mapping[str, Any]) -> Crops:
        def compute() -> Crops:
            # A model sees what it was trained on, even where the new cohort has more.
            crops = cut_all(self.locations.assign(has_volume=model["needs"]["volumes"]), **settings["crop"])
            return crops if model["needs"]["masks"] else replace(crops, mask=np.zeros_like(crops.mask))

        return self._once(model, settings["crop"], compute)

    def features(self, model: Model, settings: Mapping[str, Any]) -> pd.DataFrame:
        if "crop" not in settings:
            return tabular_features(self.nodules, settings)
        from nodulelab.features.catalogue import feature_table

        return self._once(model, settings, lambda: feature_table(self.crops(model, settings), settings))

    def network(self, model: Model, name: str, stored: Mapping[str, Any]) -> tuple[pd.DataFrame, np.ndarray]:
        """The embedding and the raw scores."""
        from nodulelab.networks.devices import prepare_device
        from nodulelab.networks.inference import run_stored
        from nodulelab.networks.inputs import network_inputs

        settings = stored["settings"]
        crops = self.crops(model, settings)

        def maps(channel: str, copy: str) -> np.ndarray:
            from nodulelab.features.channels import channel_maps

            return self._once(
                model, stored["maps"][channel], lambda: channel_maps(crops, stored["maps"][channel], copy)
            )

        def compute() -> tuple[pd.DataFrame, np.ndarray]:
            images = network_inputs(crops, maps, self.samples, settings)
            weights, device = model.folder / stored["weights"], prepare_device(self.threads)
            embedding, raw = run_stored(weights, settings, [(np.arange(len(images)), images)], name, device)
            return self.samples.join(embedding), raw

        return self._once(model, [name, model["files"][stored["weights"]]], compute)

    def member(self, model: Model, name: str, fold: str, fits: Mapping[str, Any]) -> np.ndarray:
        stored, inputs = model["folds"][fold]["networks"], model["members"][name]["inputs"]
        if name not in fits:
            return self.network(model, name, stored[name])[1]
        from nodulelab.classifiers.catalogue import raw_scores

        tables = {
            key: self.network(model, key, stored[key])[0]
            if key in stored
            else self.features(model, model["features"][key])
            for key in inputs
        }
        table, fit = concatenate(self.samples, tables, model["features"]), fits[name][fold]
        # A category that none of these nodules has is zero for all of them.
        absent = {column: 0.0 for column in fit["columns"] if column not in table and "=" in column}
        return raw_scores(fit["pipeline"], table.assign(**absent)[fit["columns"]].to_numpy(float))

    def raw(self, model: Model, fold: str, fits: Mapping[str, Any]) -> np.ndarray:
        weights = model["folds"][fold]["weights"]
        return stacked({name: self.member(model, name, fold, fits) for name in weights}, weights)


def _fits(model: Model) -> dict[str, Any]:
    """The fitted classifiers, by member and fold."""
    fits = {}
    for name, member in model["members"].items():
        if member["classifier"]:
            from nodulelab.classifiers.storage import load_fits

            path = model.folder / member["classifier"]
            try:
                fits[name] = load_fits(path)
            except Exception as error:  # skops passes on whatever the stored classes raise
                made_with = model["versions"]["scikit-learn"]
                raise InputError(f"{path}, from scikit-learn {made_with}, cannot be loaded: {error}") from error
    return fits


def score(
    models: Sequence[Model], nodules: pd.DataFrame, locations: pd.DataFrame, threads: int = 1
) -> list[pd.DataFrame]:
    """Per model: the folds' mean `score`, the decision, and each fold's own score."""
    fits = [_fits(model) for model in models]
    parts: list[list[pd.DataFrame]] = [[] for _ in models]
    located = locations.set_index("nodule_id", drop=False)
    for start in range(0, len(nodules), BATCH_NODULES):
        some = nodules.iloc[start : start + BATCH_NODULES].reset_index(drop=True)
        batch = _Batch(some, located.loc[some["nodule_id"]], threads)
        for model, fit, part in zip(models, fits, parts, strict=True):
            folds = {
                name: probabilities(batch.raw(model, name, fit), fold["calibration"])
                for name, fold in model["folds"].items()
            }
            mean = {key: np.mean([fold[key] for fold in folds.values()], axis=0) for key in next(iter(folds.values()))}
            own = {f"score_{name}": fold["score"] for name, fold in folds.items()}
            part.append(some[["nodule_id"]].assign(**mean, predicted=decisions(mean, model["threshold"]), **own))
    return [
        pd.concat(part or [pd.DataFrame(columns=["nodule_id", "score", "predicted"])], ignore_index=True)
        for part in parts
    ]
