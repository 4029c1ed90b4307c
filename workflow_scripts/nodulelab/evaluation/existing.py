"""Puts a study's existing scores beside its models. Their values stay as they are; only a threshold may be fitted."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from nodulelab.evaluation.outcomes import Outcomes, by_fold
from nodulelab.features.clinical import score_values
from nodulelab.imaging.crops import ORIGINAL
from nodulelab.planning.study import Study
from nodulelab.sampling.scores import raw_table
from nodulelab.sampling.splits import TEST, VALIDATION
from nodulelab.storage.layout import CohortFiles, StudyFiles


def _values(study: Study, nodule_ids: pd.Series) -> dict[str, pd.Series]:
    """Each score, by nodule."""
    nodules = CohortFiles.named(study.cohort).read("nodules") if study.scores else pd.DataFrame({"nodule_id": []})
    nodules = nodules[nodules["nodule_id"].isin(nodule_ids)]
    return {name: score_values(nodules, score).set_axis(nodules["nodule_id"]) for name, score in study.scores.items()}


def existing_outcomes(study: Study, files: StudyFiles) -> dict[str, Outcomes]:
    """A score was fitted to none of the patients, so all who are not tested can set its threshold."""
    rows = files.splits
    rows = rows.assign(role=rows["role"].where(rows["role"] == TEST, VALIDATION), copy=rows.get("copy", ORIGINAL))
    return {
        name: by_fold(raw_table(rows, rows["nodule_id"].map(values).to_numpy()[:, None]), files.folds, "it is empty")
        for name, values in _values(study, rows["nodule_id"]).items()
    }


def unchanged(predictions: pd.DataFrame, study: Study) -> pd.DataFrame:
    """The predictions with each existing score's own values in place of calibrated ones, and its own threshold."""
    predictions = predictions.copy()
    for name, values in _values(study, predictions["nodule_id"]).items():
        rows = predictions["model"] == name
        predictions.loc[rows, "score"] = predictions.loc[rows, "nodule_id"].map(values)
        if (cut_off := study.scores[name].cut_off) is not None:
            predictions.loc[rows, "predicted"] = (predictions.loc[rows, "score"] >= cut_off).astype(int)
    return predictions


def external_scores(study: Study, choices: Mapping[str, Any], nodules: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """`score` and `predicted` of each existing score, at its own threshold or the mean of the study's."""
    tables = {}
    for name, score in study.scores.items():
        fits = [fold["calibration"] for fold in choices["models"][name]["folds"].values()]
        fitted = np.mean([(logit(fit["threshold"]) - fit["intercept"]) / fit["slope"] for fit in fits])
        values = score_values(nodules, score)
        tables[name] = pd.DataFrame(
            {"score": values, "predicted": (values >= (fitted if score.cut_off is None else score.cut_off)).astype(int)}
        )
    return tables
