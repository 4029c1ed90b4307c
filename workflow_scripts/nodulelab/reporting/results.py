"""Everything that a study's report draws on."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from nodulelab.evaluation.leader import fitted_as
from nodulelab.evaluation.settings import BASELINES
from nodulelab.evaluation.stored import trainings
from nodulelab.evaluation.subgroups import BANDS, USUAL
from nodulelab.features.settings import FeatureSet, ImageFeatures, TableFeatures
from nodulelab.features.tables import all_columns
from nodulelab.imaging.crops import Crops
from nodulelab.networks.outcome import HISTORY, Outcome
from nodulelab.planning.study import Study
from nodulelab.reporting.cases import case_key
from nodulelab.reporting.vocabulary import Vocabulary
from nodulelab.sampling.folds import Fold
from nodulelab.sampling.scores import SAMPLE_COLUMNS
from nodulelab.sampling.settings import Facts
from nodulelab.storage.files import read_json
from nodulelab.storage.layout import EVALUATION, EXPLANATION, CohortFiles, StudyFiles
from nodulelab.storage.memo import FORGETFUL, Memo


def _stacked(paths: list[tuple[str, Path]], column: str) -> pd.DataFrame:
    """The files as one table, each row marked with its file's name."""
    parts = [pd.read_parquet(path).assign(**{column: name}) for name, path in paths]
    return pd.concat([part for part in parts if len(part)] or [pd.DataFrame()], ignore_index=True)


def _truncated(study: Study, cohort: CohortFiles) -> dict[str, set[str]]:
    """By crop, the nodules of which some method sees only a part."""
    whole = [each for each in study.image_methods if isinstance(each, ImageFeatures) and each.reach_mm is not None]
    names = {method.crop.name for method in study.image_methods if method not in whole}
    shards = {name: map(Crops.load, Path().glob(str(cohort.crops(name, "[0-9]*")))) for name in sorted(names)}
    return {
        name: {each for crops in some for each in crops.nodule_id[crops.truncated]} for name, some in shards.items()
    }


@dataclass(frozen=True)
class Results:
    """`tables` holds the study's parquet files by name, the external test's with the prefix `external_`.

    `summaries`, `nodules` and `excluded` are by cohort. `features` has every feature set, for the first fold's nodules.
    """

    study: Study
    files: StudyFiles
    summaries: Mapping[str, Mapping[str, Any]]
    nodules: Mapping[str, pd.DataFrame]
    excluded: Mapping[str, pd.DataFrame]
    facts: Facts
    choices: Mapping[str, Any]
    tables: Mapping[str, pd.DataFrame]
    splits: pd.DataFrame
    features: pd.DataFrame
    trainings: list[Outcome]
    truncated: Mapping[str, set[str]]
    memo: Memo

    @classmethod
    def read(cls, study: Study, memo: Memo = FORGETFUL) -> Self:
        files, cohort = StudyFiles.named(study.name), CohortFiles.named(study.cohort)
        tested = ("selection", "predictions", *EVALUATION)
        tables = {name: files.read(name) for name in (*tested, *EXPLANATION, "tsne")}
        tables["saliency"] = files.read("saliency") if study.networks else pd.DataFrame()
        tables |= {name: cohort.read(name) for name in ("nodules", "excluded", "locations")}
        tables |= {f"external_{name}": files.external.read(name) for name in tested if study.external}
        trained = dict.fromkeys(map(study.trained_as, study.variants))
        histories = [(name, files.network(name, fold) / HISTORY) for fold in files.folds for name in trained]
        tables["histories"] = _stacked(histories, "network")
        tables["searches"] = _stacked([(name, files.classifier(name).path("search")) for name in study.models], "model")
        tables["kept"] = _stacked([(name, files.classifier(name).path("kept")) for name in study.models], "model")
        features = pd.read_parquet(files.features(Fold(0, 0))).drop_duplicates("nodule_id")
        return cls(
            study=study,
            files=files,
            summaries={name: read_json(CohortFiles.named(name).summary) for name in study.cohorts},
            nodules={study.cohort: tables["nodules"]}
            | {name: CohortFiles.named(name).read("nodules") for name in study.external},
            excluded={name: CohortFiles.named(name).read("excluded") for name in study.cohorts},
            facts=Facts.model_validate(read_json(files.checks)),
            choices=files.choices,
            tables=tables,
            splits=files.splits,
            features=features.drop(columns=SAMPLE_COLUMNS),
            trainings=trainings(study),
            truncated=_truncated(study, cohort),
            memo=memo,
        )

    @property
    def cohort(self) -> Mapping[str, Any]:
        return self.summaries[self.study.cohort]

    @property
    def simulated(self) -> bool:
        return any(summary["simulated"] for summary in self.summaries.values())

    @cached_property
    def cases(self) -> dict[str, pd.DataFrame]:
        return {name: case_key(nodules) for name, nodules in self.nodules.items()}

    @cached_property
    def words(self) -> Vocabulary:
        nodules, labels = self.tables["nodules"], self.taken.set_index("nodule_id")["label"]
        return Vocabulary(self.study, self.cohort, nodules, nodules["nodule_id"].map(labels))

    @property
    def model(self) -> str:
        return self.choices["put_forward"]

    @property
    def exported_as(self) -> str:
        return fitted_as(self.study, self.choices)

    @property
    def own_models(self) -> list[str]:
        """Those that were scored, without baselines, existing scores and a sweep's variants."""
        return [name for name in self.study.named_models if name in self.choices["models"] and name not in BASELINES]

    @property
    def used_features(self) -> dict[str, FeatureSet]:
        """Of the classifiers that were scored. A stack may have done without some."""
        used = {name for model in self.own_models if model in self.study.models for name in self.study.inputs_of(model)}
        return {name: entry for name, entry in self.study.features.items() if name in used}

    @cached_property
    def left_out(self) -> dict[str, pd.Series]:
        """By cohort, how many nodules were left out for each reason, in reading it and by the study's rules."""
        reasons = {name: [self.excluded[name]["kind"], self.selection(name)["reason"]] for name in self.study.cohorts}
        return {
            name: pd.concat([each.astype(object) for each in both]).value_counts(sort=False)
            for name, both in reasons.items()
        }

    @property
    def tests(self) -> list[str | None]:
        """None is the study's own test, and the others are its external cohorts."""
        return [None, *self.study.external]

    def test_name(self, cohort: str | None = None) -> str:
        split = self.study.split
        names = {
            "kfold": f"{split.folds}-fold cross-validation",
            "by_column": f"Test on each {self.words.column(split.column or '')} in turn",
            "by_date": "Temporal test",
        }
        return (
            f"External test: {self.words.cohort_name(cohort)}" if cohort else names.get(split.scheme, "Held-out test")
        )

    @property
    def repeats(self) -> int:
        return self.splits["repeat"].nunique()

    @property
    def several_fits(self) -> bool:
        return bool(self.splits[["repeat", "fold"]].to_numpy().any())

    @property
    def is_radiomics(self) -> bool:
        """Whether a model measures images, or may have been given such measurements."""
        return bool(self.study.image_methods) or not self.cohort["images"]

    @cached_property
    def most_readers(self) -> int | None:
        """The most outlines of one nodule. A cohort of patches does not tell."""
        if not self.facts.volumes:
            return None
        masks = (np.frombuffer(bits, "<u2") for bits in self.tables["locations"]["mask_readers"].dropna())
        return max((int(np.bitwise_or.reduce(mask)).bit_count() for mask in masks), default=1)

    @property
    def taken(self) -> pd.DataFrame:
        selection = self.tables["selection"]
        return selection[selection["reason"].isna()]

    def selection(self, cohort: str) -> pd.DataFrame:
        return self.table("selection", None if cohort == self.study.cohort else cohort)

    def included(self, cohort: str) -> pd.DataFrame:
        """A cohort's nodules that take part, with all their columns and the study's labels."""
        labels = self.selection(cohort).query("reason.isna()")[["nodule_id", "label"]]
        return self.nodules[cohort].drop(columns="label").merge(labels)

    def columns_of(self, entry: TableFeatures) -> list[str]:
        return list(entry.for_cohort(all_columns(self.cohort, self.study.withheld_columns)).needed_columns)

    def breakdown(self, name: str) -> str:
        """What a breakdown into subgroups is called."""
        column = USUAL.get(name, name.removesuffix(" (column)"))
        return self.words.column(column) if column in self.tables["nodules"] and name not in BANDS else name

    def has_patient_figures(self, cohort: str | None = None) -> bool:
        """Whether they differ from those per nodule."""
        tested = self.table("predictions", cohort)
        return (
            len(self.table("patient_metrics", cohort)) > 0
            and tested["nodule_id"].nunique() > tested["patient_id"].nunique()
        )

    def table(self, name: str, cohort: str | None = None) -> pd.DataFrame:
        """Of the study's own test, or of an external cohort."""
        table = self.tables[f"external_{name}" if cohort else name]
        return table[table["cohort"] == cohort] if cohort else table

    def estimates(self, name: str, cohort: str | None = None) -> dict[Any, Any]:
        """A table of metrics by model and metric."""
        by_model = self.table(name, cohort).groupby("model", sort=False)
        return {model: rows.set_index("metric").to_dict("index") for model, rows in by_model}

    def areas(self, cohort: str | None = None) -> pd.DataFrame:
        return self.table("metrics", cohort).query("metric == 'auc'").set_index("model")

    def comparisons(self, cohort: str | None = None, name: str = "comparisons") -> pd.DataFrame:
        """Every model against the baselines, and the model put forward against every other."""
        table = self.table(name, cohort).copy()
        turn = (table["reference"] == self.model) & (table["family"] == "between models")
        table.loc[turn, ["model", "reference"]] = table.loc[turn, ["reference", "model"]].to_numpy()
        signed = ["difference", "low", "high", "low_corrected", "high_corrected"]
        mirrored = ["difference", "high", "low", "high_corrected", "low_corrected"]
        table.loc[turn, signed] = -table.loc[turn, mirrored].to_numpy()
        return table[(table["family"] != "between models") | (table["model"] == self.model)]
