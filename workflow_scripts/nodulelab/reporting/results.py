"""Everything that a study's report draws on."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd

from nodulelab.evaluation.stored import trainings
from nodulelab.features.settings import ImageFeatures
from nodulelab.imaging.crops import Crops
from nodulelab.networks.outcome import HISTORY, Outcome
from nodulelab.planning.study import Study
from nodulelab.reporting.cases import case_key
from nodulelab.sampling.settings import Facts
from nodulelab.storage.files import read_json
from nodulelab.storage.layout import EVALUATION, CohortFiles, StudyFiles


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
    """`tables` holds the study's parquet files by name, the external test's with the prefix `external_`."""

    study: Study
    files: StudyFiles
    cohort: Mapping[str, Any]
    facts: Facts
    choices: Mapping[str, Any]
    tables: Mapping[str, pd.DataFrame]
    cases: Mapping[str, pd.DataFrame]
    trainings: list[Outcome]
    truncated: Mapping[str, set[str]]

    @classmethod
    def read(cls, study: Study) -> Self:
        files, cohort = StudyFiles.named(study.name), CohortFiles.named(study.cohort)
        tables = {name: files.read(name) for name in ("selection", "predictions", *EVALUATION, "importance", "tsne")}
        tables |= {name: cohort.read(name) for name in ("nodules", "excluded", "locations")}
        tables |= {
            f"external_{name}": files.external.read(name) for name in ("predictions", *EVALUATION) if study.external
        }
        trained = dict.fromkeys(map(study.trained_as, study.variants))
        histories = [(name, files.network(name, fold) / HISTORY) for fold in files.folds for name in trained]
        tables["histories"] = _stacked(histories, "network")
        tables["searches"] = _stacked([(name, files.classifier(name).path("search")) for name in study.models], "model")
        tables["kept"] = _stacked([(name, files.classifier(name).path("kept")) for name in study.models], "model")
        return cls(
            study=study,
            files=files,
            cohort=read_json(cohort.summary),
            facts=Facts.model_validate(read_json(files.checks)),
            choices=files.choices,
            tables=tables,
            cases={name: case_key(CohortFiles.named(name).read("nodules")) for name in study.cohorts},
            trainings=trainings(study),
            truncated=_truncated(study, cohort),
        )

    @property
    def model(self) -> str:
        return self.choices["put_forward"]

    @property
    def taken(self) -> pd.DataFrame:
        selection = self.tables["selection"]
        return selection[selection["reason"].isna()]

    def table(self, name: str, cohort: str | None = None) -> pd.DataFrame:
        """Of the study's own test, or of an external cohort."""
        return self.tables[f"external_{name}"].query("cohort == @cohort") if cohort else self.tables[name]

    def areas(self, cohort: str | None = None) -> pd.DataFrame:
        return self.table("metrics", cohort).query("metric == 'auc'").set_index("model")

    def comparisons(self, cohort: str | None = None) -> pd.DataFrame:
        """Every model against the baselines, and the model put forward against every other."""
        table = self.table("comparisons", cohort).copy()
        turn = (table["reference"] == self.model) & (table["family"] == "between models")
        table.loc[turn, ["model", "reference"]] = table.loc[turn, ["reference", "model"]].to_numpy()
        signed = ["difference", "low", "high", "low_corrected", "high_corrected"]
        mirrored = ["difference", "high", "low", "high_corrected", "low_corrected"]
        table.loc[turn, signed] = -table.loc[turn, mirrored].to_numpy()
        return table[(table["family"] != "between models") | (table["model"] == self.model)]
