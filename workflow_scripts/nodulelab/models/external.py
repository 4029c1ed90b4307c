"""Scores a study's external cohorts with its exported models, and with its existing scores."""

from collections.abc import Sequence

import pandas as pd

from nodulelab.evaluation.existing import external_scores
from nodulelab.guards.errors import InputError
from nodulelab.models.model import Model, batches
from nodulelab.planning.study import Study
from nodulelab.runtime.job import log
from nodulelab.sampling.labels import taken
from nodulelab.storage.files import read_json
from nodulelab.storage.layout import CohortFiles, StudyFiles
from nodulelab.storage.memo import Memo


def _able(models: Sequence[Model], nodules: pd.DataFrame, cohort: str) -> list[Model]:
    """Every model is tested on the same nodules, or not at all."""
    able = []
    for model in models:
        if reasons := set(model.unscorable(nodules)) - {""}:
            log.warning("%s is not tested on %s: %s", model.manifest.model, cohort, min(reasons))
        else:
            able.append(model)
    if not able:
        raise InputError(f"No model of the study can score the external cohort {cohort}.")
    return able


def external_tables(study: Study, threads: int, gpus: int | None, memo: Memo) -> dict[str, pd.DataFrame]:
    """The `predictions`, and the `features` from which they were made, each with a column `cohort`."""
    files = StudyFiles.named(study.name)
    models = [Model.load(files.model(name), trust=True) for name in read_json(files.exported)]
    predictions, features = [], []
    for name in study.external:
        cohort = CohortFiles.named(name)
        nodules = taken(cohort.read("nodules"), study.labels, study.keep, external=True)
        able = _able(models, nodules, name)
        for some, measured in batches(nodules, cohort.read("locations"), threads, gpus, memo):
            known = some[["nodule_id", "patient_id", "label"]]
            scores = {model.manifest.model: model.score(some, measured) for model in able}
            scores |= external_scores(study, files.choices, some)
            predictions += [
                known.assign(model=model, repeat=0, fold=0).join(table[["score", "predicted"]]).assign(cohort=name)
                for model, table in scores.items()
            ]
            table = pd.concat([known.assign(cohort=name), *(model.features(some, measured) for model in able)], axis=1)
            features.append(table.loc[:, ~table.columns.duplicated()])
    return {
        "predictions": pd.concat(predictions, ignore_index=True),
        "features": pd.concat(features, ignore_index=True),
    }
