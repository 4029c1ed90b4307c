"""Gathers what a study's jobs have fitted into a model's manifest and files. Nothing in it names a patient."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from nodulelab.classifiers.settings import ALL_PATIENTS
from nodulelab.evaluation.leader import fitted_as
from nodulelab.evaluation.predictions import calibrate
from nodulelab.evaluation.settings import CHOSEN
from nodulelab.evaluation.stacking import stack_fold
from nodulelab.features.settings import FeatureSet, TableFeatures
from nodulelab.features.tables import all_columns, categories
from nodulelab.imaging.settings import ImageMethod
from nodulelab.methods import code, sources
from nodulelab.methods.method import Method
from nodulelab.models.manifest import Fit, Manifest, Member, Needs, StoredNetwork
from nodulelab.networks.outcome import WEIGHTS, Outcome, best_variant
from nodulelab.planning.study import Study
from nodulelab.runtime.versions import versions
from nodulelab.sampling.folds import Fold
from nodulelab.sampling.settings import Facts
from nodulelab.storage.files import read_json
from nodulelab.storage.layout import CohortFiles, StudyFiles

# With the margin by which a new value may pass the training range before it is flagged.
WATCHED = {"spacing_mm": 0.05, "slice_thickness_mm": 0.25, "diameter_mm": 1.0, "centre_hu": 50.0}
# The same for the table's own columns, as a share of their range.
COLUMN_MARGIN = 0.5
CODE = "code"
SomeMethod = TypeVar("SomeMethod", bound=Method)


def training_ranges(nodules: pd.DataFrame) -> dict[str, tuple[float, float]]:
    """Each holds 99% of the nodules."""
    ranges = {}
    for column, margin in WATCHED.items():
        if nodules[column].notna().mean() > 0.5:
            low, high = nodules[column].astype(float).quantile([0.005, 0.995])
            ranges[column] = round(low - margin, 2), round(high + margin, 2)
    return ranges


@dataclass(frozen=True)
class FinishedStudy:
    """What all the models of a study share."""

    study: Study

    @cached_property
    def files(self) -> StudyFiles:
        return StudyFiles.named(self.study.name)

    @cached_property
    def choices(self) -> dict[str, Any]:
        return self.files.choices

    @cached_property
    def cohort(self) -> dict[str, Any]:
        return read_json(CohortFiles.named(self.study.cohort).summary)

    @cached_property
    def nodules(self) -> pd.DataFrame:
        """Those that some fold learned from, with the study's labels."""
        seen = self.files.splits.query("role != 'test'").drop_duplicates("nodule_id")[["nodule_id", "label"]]
        return CohortFiles.named(self.study.cohort).read("nodules").drop(columns="label").merge(seen)

    def fitted_as(self, name: str) -> str:
        """To score new patients, `chosen` makes its choice once more, on the validation scores of all folds."""
        return fitted_as(self.study, self.choices) if name == CHOSEN else name

    def column_ranges(self, columns: list[str]) -> dict[str, tuple[float, float]]:
        numbers = self.nodules[columns].select_dtypes("number").dropna(axis=1, how="all")
        low, high = numbers.min(), numbers.max()
        margin = COLUMN_MARGIN * (high - low)
        bounds = zip(numbers, low - margin, high + margin, strict=True)
        return {name: (float(f"{a:.4g}"), float(f"{b:.4g}")) if a < b else (a, b) for name, a, b in bounds}


@dataclass
class Assembly:
    """`files` says where each file of the model lies now."""

    finished: FinishedStudy
    files: dict[str, Path] = field(default_factory=dict)

    def _portable(self, method: SomeMethod) -> SomeMethod:
        """Takes a user's files along, and points the method at them."""
        if not method.runs_users_code:
            return method
        place, name = code.parts(method.reference)
        root = sources.root_of(method.reference)
        home = Path.cwd() if root.is_relative_to(Path.cwd()) and ".." not in Path(place).parts else root
        self.files |= {f"{CODE}/{file.relative_to(home)}": file for file in sources.files_of(method.reference)}
        if not place.endswith(".py"):
            return method
        return method.model_copy(update={method.named_by: f"{Path(place).absolute().relative_to(home)}:{name}"})

    def _network(self, name: str, fold: Fold) -> StoredNetwork:
        study, files = self.finished.study, self.finished.files
        folders = {variant: files.network(study.trained_as(variant), fold) for variant in study.networks[name]}
        variant = best_variant({variant: Outcome.read(folder) for variant, folder in folders.items()})
        assert variant is not None, "a model with a diverged network is not scored"
        weights = f"{name}-{fold.name}.safetensors"
        self.files[weights] = folders[variant] / WEIGHTS
        return StoredNetwork(settings=self._portable(study.networks[name][variant]), weights=weights)

    def _fits(self, name: str, members: list[str]) -> dict[str, Fit]:
        study, files = self.finished.study, self.finished.files
        if study.is_nested(name):
            scores = {member: files.classifier(member).read("final_scores") for member in members}
            joined = stack_fold(scores) if name in study.stacks else None
            calibration = calibrate(joined.rows if joined else scores[name], study.positive_share)["calibration"]
            weights = joined.facts["weights"] if joined else {name: 1.0}
            return {ALL_PATIENTS: Fit(networks={}, weights=weights, calibration=calibration)}
        networks = dict.fromkeys(network for member in members for network in study.networks_of(member))
        fitted = self.finished.choices["models"][name]["folds"]
        return {
            fold.name: Fit(
                networks={network: self._network(network, fold) for network in networks},
                weights=fitted[fold.name].get("weights", {name: 1.0}),
                calibration=fitted[fold.name]["calibration"],
            )
            for fold in files.folds
        }

    def _member(self, name: str, final: bool) -> Member:
        study = self.finished.study
        if name not in study.models:
            return Member(inputs=[name])
        stored = self.finished.files.classifier(name)
        self.files[f"{name}.skops"] = stored.final_fit if final else stored.fits
        return Member(
            inputs=study.inputs_of(name), classifier=f"{name}.skops", settings=self._portable(study.models[name])
        )

    def _needs(self, features: Mapping[str, FeatureSet], fits: Mapping[str, Fit], batches: list[str]) -> Needs:
        facts = Facts.model_validate(read_json(self.finished.files.checks))
        methods = [*features.values(), *(stored.settings for fit in fits.values() for stored in fit.networks.values())]
        images = [method for method in methods if isinstance(method, ImageMethod)]
        tables = [entry for entry in features.values() if isinstance(entry, TableFeatures)]
        masks = facts.masks and any(method.uses_masks for method in images)
        size = any(entry.needs_sizes or "diameter_mm" in entry.needed_columns for entry in tables)
        return Needs(
            masks=masks,
            outlines=facts.outlines and (masks or size),
            volumes=facts.volumes and any(method.crop.view != "axial" for method in images),
            size=any(entry.needs_sizes for entry in tables),
            columns=list(dict.fromkeys([*(column for entry in tables for column in entry.needed_columns), *batches])),
        )

    def manifest(self, name: str) -> Manifest:
        """Every model is stored as a weighted sum of members; all but a stack have one."""
        finished, study, fitted = self.finished, self.finished.study, self.finished.fitted_as(name)
        members = list(next(iter(finished.choices["models"][fitted]["folds"].values())).get("weights", [fitted]))
        fits = self._fits(fitted, members)
        own_columns = all_columns(finished.cohort, study.withheld_columns)
        features = {
            key: entry.for_cohort(own_columns) if isinstance(entry, TableFeatures) else self._portable(entry)
            for member in members
            for key, entry in study.features_of(member).items()
        }
        batches = [
            column for member in members if member in study.models for column in study.models[member].needed_columns
        ]
        needs = self._needs(features, fits, batches)
        texts = finished.nodules[needs.columns].select_dtypes(exclude="number")
        thresholds = [fit.calibration["threshold"] for fit in fits.values() if fit.calibration]
        return Manifest(
            model=name,
            versions=versions(),
            labels=study.labels.dump(),
            protocol=study.split.protocol,
            simulated=finished.cohort["simulated"],
            training_ranges=training_ranges(finished.nodules),
            column_ranges=finished.column_ranges(needs.columns),
            conventions=finished.cohort["conventions"],
            needs=needs,
            threshold=float(np.mean(thresholds)) if thresholds else None,
            categories={column: sorted(categories(texts[column]).dropna().unique()) for column in texts},
            members={member: self._member(member, ALL_PATIENTS in fits) for member in members},
            features=features,
            folds=fits,
        )
