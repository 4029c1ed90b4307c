"""Which files a run makes, and which settings each of them depends on."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nodulelab.guards.errors import stop_on
from nodulelab.planning.settings import Settings, resolve


def crop_name(crop: Mapping[str, Any]) -> str:
    spacing = f"{crop['spacing_mm']}mm" if crop["spacing_mm"] else "native"
    return f"{crop['view']}-{crop['size_px']}px-{spacing}"


def channel_settings(network: Mapping[str, Any]) -> dict[str, Settings]:
    """The maps that a network takes beside the grey image."""
    shared = {key: network[key] for key in ("crop", "window_hu", "region")}
    return {
        kind: shared
        | {"kind": kind}
        | {key.removeprefix(f"{kind}_"): value for key, value in network.items() if key.startswith(f"{kind}_")}
        for kind in network["channels"].split("+")
        if kind in ("hog", "lbp")
    }


def uses_masks(entry: Mapping[str, Any]) -> bool:
    return entry.get("region", "whole") != "whole" or "mask" in entry.get("channels", "")


@dataclass(frozen=True)
class Study:
    settings: Settings

    def __getitem__(self, key: str) -> Any:
        return self.settings[key]

    @property
    def leaks(self) -> bool:
        return self["split"]["protocol"] == "leaking"

    @property
    def folds(self) -> dict[str, tuple[int, int]]:
        split = self["split"]
        folds = range(split["folds"] if split["scheme"] == "kfold" else 1)
        return {f"r{repeat}f{fold}": (repeat, fold) for repeat in range(split["repeats"]) for fold in folds}

    @property
    def variants(self) -> dict[str, Settings]:
        return {name: variant for variants in self["networks"].values() for name, variant in variants.items()}

    def trained_as(self, variant: str) -> str:
        """Sweeps that pass through the same settings train them once, under the first name."""
        variants = self.variants
        return next(name for name, other in variants.items() if other == variants[variant])

    @property
    def network_models(self) -> dict[str, list[str]]:
        """Each network's variants to choose among; every variant of a sweep is also a model of its own."""
        models: dict[str, list[str]] = {}
        for name, variants in self["networks"].items():
            scoring = [variant for variant, settings in variants.items() if settings["architecture"] != "autoencoder"]
            if scoring:
                models |= {name: scoring} | {variant: [variant] for variant in scoring}
        return models

    @property
    def named_models(self) -> list[str]:
        """The models that are exported: all but a sweep's single variants."""
        return [*self["stacks"], *(name for name in self["networks"] if name in self.network_models), *self["models"]]

    def parts(self, model: str) -> Settings:
        """What scoring with one member of a stack, or with any other single model, takes."""
        sets = self["models"][model]["features"] if model in self["models"] else [model]
        networks = {name: self["networks"][name] for name in sets if name in self["networks"]}
        features = {name: self["features"][name] for name in sets if name not in networks}
        entries = [*features.values(), *(variant for variants in networks.values() for variant in variants.values())]
        return {
            "inputs": sets,
            "features": features,
            "networks": {
                name: {key: {"settings": each, "maps": channel_settings(each)} for key, each in variants.items()}
                for name, variants in networks.items()
            },
            "needs": {
                "masks": any(map(uses_masks, entries)),
                "volumes": any(entry["crop"]["view"] != "axial" for entry in entries if "crop" in entry),
                "size": any(entry["kind"] == "size" for entry in features.values()),
            },
        }

    @property
    def used_sets(self) -> list[str]:
        return list(dict.fromkeys(name for model in self["models"].values() for name in model["features"]))

    @property
    def used_features(self) -> dict[str, Settings]:
        return {name: self["features"][name] for name in self.used_sets if name in self["features"]}

    @property
    def pictures(self) -> list[Settings]:
        """Every network and feature set that looks at a crop."""
        return [entry for entry in (*self.variants.values(), *self.used_features.values()) if "crop" in entry]

    @property
    def needs(self) -> Settings:
        """What the cohort must have. A stack does without the members for which it has no masks or sizes."""
        optional = {"size", *(member for members in self["stacks"].values() for member in members)}
        required = [model["features"] for name, model in self["models"].items() if name not in optional]
        kinds = {self["features"][name]["kind"] for sets in required for name in sets if name in self["features"]}
        return {
            "columns": [column for entry in self.used_features.values() for column in entry.get("columns", [])],
            "masks": "required"
            if "radiomics" in kinds
            else "optional"
            if any(map(uses_masks, self.pictures))
            else None,
            "size": "size" in kinds,
            "pairwise": any(model["classifier"] in ("svm_rbf", "knn") for model in self["models"].values()),
        }


class Plan:
    def __init__(self, config: Mapping[str, Any]) -> None:
        cohorts, studies = resolve(config)
        self.studies = {name: Study(settings) for name, settings in studies.items()}
        self.cohorts = {
            name: cohort
            for name, cohort in cohorts.items()
            if any(name in (study["cohort"], study["external"]) for study in studies.values())
        }
        for cohort in self.cohorts.values():
            if "path" in cohort:
                cohort["path"] = str(Path(cohort["path"].replace("\\", "/")).expanduser())
        stop_on(
            [
                f"config.cohorts.{name}.path: {Path(cohort['path']).absolute()} does not exist."
                for name, cohort in self.cohorts.items()
                if "path" in cohort and not Path(cohort["path"]).exists()
            ]
        )
        self.crops: dict[str, Settings] = {}
        self.cached: dict[str, tuple[Settings, list[str]]] = {}
        for study in self.studies.values():
            for entry in study.pictures:
                self.crops[crop_name(entry["crop"])] = entry["crop"]
                for computed in [entry] if "kind" in entry else channel_settings(entry).values():
                    self.cached[self.key(study, computed)] = computed, study["balance"]["copies"]

    @staticmethod
    def key(study: Study, settings: Mapping[str, Any]) -> str:
        """Names a cached feature set or channel after its settings, so that studies which agree share it."""
        text = json.dumps([settings, study["balance"]["copies"]], sort_keys=True)
        return f"{settings['kind']}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"

    def shards(self, cohort: str) -> range:
        return range(self.cohorts[cohort]["shards"])
