"""Joins a study's stored feature sets and embeddings into one fold's table."""

from collections.abc import Sequence
from functools import cached_property

import pandas as pd

from nodulelab.features.settings import Inputs, TableFeatures
from nodulelab.features.tables import concatenate, has_features, named, stored_table, table_features
from nodulelab.sampling.folds import Fold
from nodulelab.sampling.labels import size_is_known
from nodulelab.storage.files import read_json
from nodulelab.storage.layout import CohortFiles, StudyFiles


class StoredFeatures:
    def __init__(self, inputs: Inputs) -> None:
        self.inputs, self.study = inputs, StudyFiles.named(inputs.study)
        self.samples = self.study.read("samples").drop(columns="protocol", errors="ignore")

    @cached_property
    def _sets(self) -> dict[str, pd.DataFrame]:
        """Those that are the same in every fold. One that the cohort cannot give has no columns."""
        cohort = CohortFiles.named(self.inputs.cohort)
        nodules, own_columns = cohort.read("nodules"), read_json(cohort.summary)["own_columns"]
        labels = self.study.selection.dropna(subset="label").query("reason.isna()")[["nodule_id", "label"]]
        sizes = size_is_known(labels.merge(nodules[["nodule_id", "diameter_mm"]]))
        sets = {}
        for name, entry in self.inputs.features.items():
            if not isinstance(entry, TableFeatures):
                table = stored_table(self.inputs.files[name])
            elif entry.needs_sizes and not sizes:
                table = nodules[["nodule_id"]]
            else:
                table = table_features(nodules, entry.for_cohort(own_columns))
            sets[name] = named(table, name, entry)
        return sets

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
