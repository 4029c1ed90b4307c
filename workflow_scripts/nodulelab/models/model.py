"""A fitted model. The export rule, external tests and `predict` all go through it."""

import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from nodulelab.evaluation.calibration import decisions, probabilities
from nodulelab.evaluation.stacking import stacked
from nodulelab.features.settings import ImageFeatures, TableFeatures
from nodulelab.features.tables import concatenate, named, table_features
from nodulelab.guards.errors import InputError
from nodulelab.methods import code
from nodulelab.models import eligibility
from nodulelab.models.assembly import CODE, Assembly, FinishedStudy
from nodulelab.models.manifest import Fit, Manifest, read_manifest, write_manifest
from nodulelab.models.measurements import Measurements
from nodulelab.storage.memo import FORGETFUL, Memo

if TYPE_CHECKING:
    from nodulelab.classifiers.learner import Learner

# A batch's crops stay in memory while it is scored.
BATCH_NODULES = 1000
# Where a model has no stored range for a column, a value this many deviations from the mean is flagged.
DEVIATIONS = 5


@dataclass(frozen=True)
class Model:
    """`files` says where each of its files lies, and `home` where the user's code that it names does."""

    manifest: Manifest
    files: Mapping[str, Path]
    home: Path = Path()

    @classmethod
    def fit(cls, name: str, study: FinishedStudy) -> Self:
        """The jobs have fitted its networks and classifiers; this joins them, and calibrates a fit on all patients."""
        assembly = Assembly(study)
        return cls(assembly.manifest(name), assembly.files)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        for name, source in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, folder / name)
        write_manifest(folder, self.manifest, list(self.files))

    @classmethod
    def load(cls, folder: Path, trust: bool = False) -> Self:
        """Runs no code from the folder, and imports none that it names, unless it is trusted."""
        manifest, names = read_manifest(folder)
        foreign = sorted({method.name for method in manifest.methods if method.runs_users_code})
        if foreign and not trust:
            raise InputError(
                f"{folder} holds methods that are not nodulelab's: {', '.join(foreign)}. Scoring would run their "
                f"code. If you trust whoever made it, add --trust-code (in Python, trust_code=True)."
            )
        return cls(manifest, {name: folder / name for name in names}, folder / CODE)

    @cached_property
    def _learners(self) -> dict[str, dict[str, Learner]]:
        """By member and fit. scikit-learn is imported only for a model that has any."""
        fits = {}
        for name, member in self.manifest.members.items():
            if member.classifier:
                from nodulelab.classifiers.storage import load_learners

                path = self.files[member.classifier]
                try:
                    with code.loading_from(self.home):
                        fits[name] = load_learners(path, member.settings)
                except InputError:
                    raise
                except Exception as error:  # skops passes on whatever the stored classes raise
                    made_with = self.manifest.versions["scikit-learn"]
                    raise InputError(f"{path}, from scikit-learn {made_with}, cannot be loaded: {error}") from error
        return fits

    def _column_ranges(self) -> Mapping[str, tuple[float, float]]:
        if self.manifest.column_ranges is not None:
            return self.manifest.column_ranges
        ranges = {}
        for fit in (next(iter(fits.values())) for fits in self._learners.values()):
            scaler = fit.pipeline["standardscaler"]
            spread = dict(zip(fit.columns, zip(scaler.mean_, DEVIATIONS * scaler.scale_, strict=True), strict=True))
            for key, entry in self.manifest.features.items():
                for column in entry.needed_columns if isinstance(entry, TableFeatures) else ():
                    if f"{key}_{column}" in spread:
                        mean, reach = spread[f"{key}_{column}"]
                        ranges[column] = float(f"{mean - reach:.4g}"), float(f"{mean + reach:.4g}")
        return ranges

    def unscorable(self, nodules: pd.DataFrame) -> pd.Series:
        """Why each nodule cannot be scored, or an empty text."""
        return eligibility.unscorable(self.manifest, nodules)

    def flags(self, nodules: pd.DataFrame) -> pd.Series:
        """How each nodule is unlike the training data."""
        nodules = eligibility.as_in_training(self.manifest, nodules)
        found = [eligibility.flags(self.manifest, nodules, self._column_ranges())]
        chains = (next(iter(fits.values())).chain for fits in self._learners.values() if len(nodules))
        found += [chain.unseen(nodules) for chain in chains if chain]
        return pd.Series(
            ["; ".join(filter(None, row)) for row in zip(*found, strict=True)], nodules.index, dtype=object
        )

    def _network(self, name: str, fit: Fit, measured: Measurements) -> tuple[pd.DataFrame, np.ndarray]:
        stored = fit.networks[name]
        return measured.network(self.manifest.needs, name, stored.settings, self.files[stored.weights])

    def _input(self, name: str, fit: Fit, nodules: pd.DataFrame, measured: Measurements) -> pd.DataFrame:
        entry = self.manifest.features.get(name)
        if isinstance(entry, TableFeatures):
            return named(table_features(nodules, entry), name, entry)
        if isinstance(entry, ImageFeatures):
            return named(measured.features(self.manifest.needs, entry), name, entry)
        return named(self._network(name, fit, measured)[0], name, None)

    def _raw(self, member: str, fold: str, nodules: pd.DataFrame, measured: Measurements) -> np.ndarray:
        fit = self.manifest.folds[fold]
        if member not in self._learners:
            return self._network(member, fit, measured)[1]
        sets = {name: self._input(name, fit, nodules, measured) for name in self.manifest.members[member].inputs}
        learner, table = self._learners[member][fold], concatenate(measured.samples, sets)[0]
        # A category that none of these nodules has is zero for all of them; any other absent feature is missing.
        zeros = [column for column in learner.columns if column not in table and "=" in column]
        features = table.reindex(columns=learner.columns)
        features[zeros] = 0.0
        return learner.raw_scores(features.to_numpy(float), nodules)

    def features(self, nodules: pd.DataFrame, measured: Measurements) -> pd.DataFrame:
        """Its feature sets side by side. Embeddings differ from fit to fit, and are not among them."""
        nodules, fit = eligibility.as_in_training(self.manifest, nodules), next(iter(self.manifest.folds.values()))
        with code.loading_from(self.home):
            sets = {name: self._input(name, fit, nodules, measured) for name in self.manifest.features}
        table, columns = concatenate(measured.samples, sets)
        return table[columns]

    def score(self, nodules: pd.DataFrame, measured: Measurements) -> pd.DataFrame:
        """The mean `score` of its fits, the decision, and each fit's own score."""
        nodules, fits = eligibility.as_in_training(self.manifest, nodules), {}
        with code.loading_from(self.home):
            for fold, fit in self.manifest.folds.items():
                raws = {member: self._raw(member, fold, nodules, measured) for member in fit.weights}
                fits[fold] = probabilities(stacked(raws, fit.weights), fit.calibration)
        mean = {key: np.mean([each[key] for each in fits.values()], axis=0) for key in next(iter(fits.values()))}
        own = {f"score_{fold}": each["score"] for fold, each in fits.items()}
        return nodules[["nodule_id"]].assign(**mean, predicted=decisions(mean, self.manifest.threshold), **own)


def batches(
    nodules: pd.DataFrame, locations: pd.DataFrame, threads: int = 1, gpus: int | None = None, memo: Memo = FORGETFUL
) -> Iterator[tuple[pd.DataFrame, Measurements]]:
    """The arguments of `Model.score`, some nodules at a time. Models that are given the same share their work."""
    located = locations.set_index("nodule_id", drop=False).rename_axis(None)
    for start in range(0, len(nodules), BATCH_NODULES):
        some = nodules.iloc[start : start + BATCH_NODULES].reset_index(drop=True)
        yield some, Measurements(located.loc[some["nodule_id"]], threads, gpus, memo)
