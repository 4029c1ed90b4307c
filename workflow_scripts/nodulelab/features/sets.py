"""Joins a study's stored feature sets and embeddings into one fold's table."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from nodulelab.features.settings import Inputs, TableFeatures
from nodulelab.features.tables import KEY, all_columns, concatenate, has_features, named, stored_table, table_features
from nodulelab.imaging.crops import ORIGINAL
from nodulelab.sampling.folds import Fold
from nodulelab.sampling.labels import size_is_known
from nodulelab.storage.files import file_digest, read_json
from nodulelab.storage.layout import CohortFiles, StudyFiles
from nodulelab.storage.memo import digest


class StoredFeatures:
    def __init__(self, inputs: Inputs) -> None:
        self.inputs, self.study = inputs, StudyFiles.named(inputs.study)
        self.samples = self.study.read("samples").drop(columns="protocol", errors="ignore")

    @cached_property
    def _nodules(self) -> pd.DataFrame:
        return CohortFiles.named(self.inputs.cohort).read("nodules")

    @cached_property
    def _own_columns(self) -> list[str]:
        return all_columns(read_json(CohortFiles.named(self.inputs.cohort).summary), self.inputs.withheld)

    @cached_property
    def _repeats(self) -> pd.DataFrame:
        """By nodule and outline."""
        tables = []
        for name, paths in self.inputs.repeats.items():
            table = stored_table(paths).set_index(["nodule_id", "outline"]).drop(columns="copy")
            tables.append(named(table, name, self.inputs.features[name]))
        return pd.concat(tables, axis=1) if tables else pd.DataFrame()

    def cohort_columns(self, table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
        """Some of the cohort's columns, for the rows of a table."""
        return table[["nodule_id"]].merge(self._nodules[["nodule_id", *names]], how="left")[list(names)]

    def repeats(self, table: pd.DataFrame, columns: Sequence[str]) -> np.ndarray | None:
        """Rows x outlines x columns. A copy has none, or its nodule would count twice."""
        if self._repeats.empty:
            return None
        outlines = self._repeats.index.unique("outline").sort_values()
        ids = table["nodule_id"].where(table["copy"] == ORIGINAL, "")
        wanted = pd.MultiIndex.from_product([ids, outlines])
        return (
            self._repeats.reindex(index=wanted, columns=list(columns))
            .to_numpy(float)
            .reshape(len(ids), len(outlines), -1)
        )

    @cached_property
    def _sets(self) -> dict[str, pd.DataFrame]:
        """Those that are the same in every fold. One that the cohort cannot give has no columns."""
        nodules = self._nodules
        labels = self.study.selection.dropna(subset="label").query("reason.isna()")[["nodule_id", "label"]]
        sizes = size_is_known(labels.merge(nodules[["nodule_id", "diameter_mm"]]))
        sets = {}
        for name, entry in self.inputs.features.items():
            entry = entry.for_cohort(self._own_columns) if isinstance(entry, TableFeatures) else entry
            if not isinstance(entry, TableFeatures):
                table = stored_table(self.inputs.files[name])
            elif entry.needs_sizes and not sizes:
                table = nodules[["nodule_id"]]
            else:
                table = table_features(nodules, entry)
            sets[name] = named(table, name, entry)
        return sets

    def digest(self, cohort_columns: Sequence[str]) -> str:
        """Of all that a classifier can learn from, with these columns of the cohort, in whatever order."""
        rows = [self.samples, self.study.read("development")]
        distinct = pd.concat(rows)[KEY].drop_duplicates()
        networks = [name for name in self.inputs.names if name not in self._sets]
        return digest(
            *rows,
            concatenate(distinct, self._sets)[0],
            self.cohort_columns(distinct, cohort_columns),
            self._repeats.sort_index().reset_index(),
            [file_digest(self.study.embedding(name, fold)) for name in networks for fold in self.study.folds],
        )

    def join(self, samples: pd.DataFrame, fold: Fold | None = None) -> tuple[pd.DataFrame, Sequence[str]]:
        """The samples with their features, and the features' names; no names if any set is empty."""
        sets = {}
        for name in self.inputs.names:
            if name in self._sets:
                sets[name] = self._sets[name]
            else:
                assert fold is not None, "an embedding belongs to a fold"
                sets[name] = named(pd.read_parquet(self.study.embedding(name, fold)), name, None)
        table, columns = concatenate(samples, sets)
        return table, columns if all(map(has_features, sets.values())) else []

    def table(self, fold: Fold) -> tuple[pd.DataFrame, Sequence[str]]:
        return self.join(
            self.samples[(self.samples["repeat"] == fold.repeat) & (self.samples["fold"] == fold.number)], fold
        )
