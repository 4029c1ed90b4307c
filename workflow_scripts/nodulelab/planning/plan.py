"""Which files a run makes, and which settings each of them depends on."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nodulelab.cohorts.settings import Additions
from nodulelab.features.settings import Channel, ImageFeatures, Inputs, TableFeatures
from nodulelab.guards.errors import stop_on
from nodulelab.imaging.settings import Crop
from nodulelab.methods import code
from nodulelab.networks.settings import Architecture
from nodulelab.planning.config import resolve
from nodulelab.planning.study import Study
from nodulelab.storage.layout import CohortFiles


@dataclass(frozen=True)
class Cached:
    """A feature set or channel, computed once for all the studies that agree on it and on its copies."""

    method: ImageFeatures | Channel
    copies: list[str]

    @classmethod
    def of(cls, study: Study, method: ImageFeatures | Channel) -> Cached:
        return cls(method, list(study.balance.copies))

    @property
    def key(self) -> str:
        text = json.dumps([self.method.dump(), self.copies], sort_keys=True)
        return f"{self.method.prefix}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"


class Plan:
    def __init__(self, config: Mapping[str, Any]) -> None:
        cohorts, self.studies = resolve(config)
        used = {name for study in self.studies.values() for name in study.cohorts}
        self.cohorts = {name: cohort for name, cohort in cohorts.items() if name in used}
        self.methods = [method for study in self.studies.values() for method in study.methods]
        stop_on(self._missing_files())
        self.shards = {name: range(cohort.shard_count()) for name, cohort in self.cohorts.items()}
        self.crops: dict[str, Crop] = {}
        self.cached: dict[str, Cached] = {}
        for study in self.studies.values():
            self.crops |= {method.crop.name: method.crop for method in study.image_methods}
            sets = [entry for entry in study.used_features.values() if isinstance(entry, ImageFeatures)]
            channels = [channel for variant in study.variants.values() for channel in variant.channel_maps.values()]
            cached = [*(Cached.of(study, entry) for entry in sets), *(Cached.of(study, each) for each in channels)]
            self.cached |= {each.key: each for each in cached}

    def _missing_files(self) -> list[str]:
        paths = {f"config.cohorts.{name}.path": cohort.path for name, cohort in self.cohorts.items() if cohort.path}
        paths |= {each.name: file for each in self.methods if (file := code.parts(each.reference)[0]).endswith(".py")}
        return [
            f"{key}: {Path(path).absolute()} does not exist." for key, path in paths.items() if not Path(path).exists()
        ]

    def additions(self, cohort: str) -> Additions:
        studies = [study for study in self.studies.values() if cohort in study.cohorts]
        scores = {name for study in studies for score in study.scores.values() for name in score.builtins}
        return Additions(
            outline=self.cohorts[cohort].outlining(any(study.needs.masks or study.needs.size for study in studies)),
            recognise=any(study.builtins for study in studies),
            scores=sorted(scores),
        )

    def needs_masks(self, cohort: str, crop: str) -> bool:
        """Whether only methods use this crop that their studies do without where there are no masks."""
        studies = [study for study in self.studies.values() if study.cohort == cohort]
        users = [(study, each) for study in studies for each in study.image_methods if each.crop.name == crop]
        return all(method.needs_masks and study.needs.masks != "required" for study, method in users)

    def crop_files(self, study: Study, crop: Crop) -> list[str]:
        return [str(CohortFiles.named(study.cohort).crops(crop.name, shard)) for shard in self.shards[study.cohort]]

    def feature_files(self, study: Study) -> dict[str, list[str]]:
        """The shards of each set that is computed from crops, and those of its copies."""
        files = CohortFiles.named(study.cohort)
        return {
            name: [
                str(path(entry.crop.name, Cached.of(study, entry).key, shard))
                for path in (files.features, files.features_of_copies)
                for shard in self.shards[study.cohort]
            ]
            for name, entry in study.used_features.items()
            if isinstance(entry, ImageFeatures)
        }

    def inputs(self, study: Study, names: list[str], repeated: bool = False) -> Inputs:
        """With `repeated`, also the measurements on further outlines, of the sets that look at a mask."""
        features = {name: study.features[name] for name in names if name not in study.networks}
        masked = {name: each for name, each in features.items() if isinstance(each, ImageFeatures) and each.uses_masks}
        path, shards = CohortFiles.named(study.cohort).repeats, self.shards[study.cohort]
        return Inputs(
            study=study.name,
            cohort=study.cohort,
            names=names,
            features=features,
            files={name: paths for name, paths in self.feature_files(study).items() if name in names},
            repeats={
                name: [str(path(entry.crop.name, Cached.of(study, entry).key, shard)) for shard in shards]
                for name, entry in masked.items()
                if repeated
            },
            withheld=study.withheld_columns
            if any(isinstance(each, TableFeatures) and each.takes_all_columns for each in features.values())
            else [],
        )

    def picture_files(self, study: Study, network: Architecture) -> dict[str, list[str]]:
        """What a network looks at: its crops, and each further channel's maps."""
        files, shards = CohortFiles.named(study.cohort), self.shards[study.cohort]
        return {"crops": self.crop_files(study, network.crop)} | {
            name: [str(files.channels(network.crop.name, Cached.of(study, channel).key, shard)) for shard in shards]
            for name, channel in network.channel_maps.items()
        }
