"""All the tables of one test: per nodule, and per patient."""

from collections.abc import Collection

import pandas as pd

from nodulelab.evaluation.evaluate import evaluate
from nodulelab.evaluation.overlap import Covariance
from nodulelab.evaluation.settings import Evaluation


def by_patient(predictions: pd.DataFrame) -> pd.DataFrame:
    """A patient is positive if any nodule is, and gets the highest score and decision among their nodules."""
    key = ["model", "repeat", "fold", "patient_id"]
    patients = predictions.groupby(key, sort=False)[["label", "score", "predicted"]].max().reset_index()
    return patients.assign(nodule_id=patients["patient_id"])


def _without_brier(metrics: pd.DataFrame, models: Collection[str]) -> pd.DataFrame:
    metrics = metrics.copy()
    metrics.loc[metrics["model"].isin(models) & (metrics["metric"] == "brier"), ["value", "low", "high"]] = float("nan")
    return metrics


def evaluate_test(
    predictions: pd.DataFrame, nodules: pd.DataFrame, settings: Evaluation, overlap: Covariance
) -> dict[str, pd.DataFrame]:
    """There are no figures per patient for five classes, nor where the protocol lets a patient straddle folds."""
    # An existing score has one scale in all folds, so they are pooled as they are.
    predictions = predictions.assign(fold=predictions["fold"].mask(predictions["model"].isin(settings.fixed), 0))
    tables = evaluate(predictions, nodules, settings.positive_share, settings.seed, overlap)
    tables["metrics"] = _without_brier(tables["metrics"], settings.unscaled)
    own = {name: tables[name][:0] for name in ("metrics", "comparisons")}
    if not settings.leaks and "score_1" not in predictions:
        patients = by_patient(predictions)
        if len(patients) == len(predictions):
            own = {name: tables[name] for name in own}
        elif patients["label"].nunique() == 2:
            own = evaluate(patients, None, settings.positive_share, settings.seed, overlap)
            own["metrics"] = _without_brier(own["metrics"], settings.unscaled)
    return tables | {f"patient_{name}": table for name, table in own.items()}
