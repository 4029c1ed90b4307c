"""All the tables of one test: per nodule, and per patient."""

from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd

from nodulelab.evaluation.decisions import confusion, operating_points, thresholds
from nodulelab.evaluation.delong import with_delong
from nodulelab.evaluation.evaluate import Scores, evaluate
from nodulelab.evaluation.matching import size_matched
from nodulelab.evaluation.overlap import Covariance
from nodulelab.evaluation.probabilities import calibration_table, decision_curves
from nodulelab.evaluation.ranks import pooled
from nodulelab.evaluation.settings import Evaluation
from nodulelab.guards.errors import stop_on
from nodulelab.sampling.keeping import no_column


def by_patient(predictions: pd.DataFrame) -> pd.DataFrame:
    """A patient is positive if any nodule is, and gets the highest score and decision among their nodules."""
    key = ["model", "repeat", "fold", "patient_id"]
    patients = predictions.groupby(key, sort=False)[["label", "score", "predicted"]].max().reset_index()
    return patients.assign(nodule_id=patients["patient_id"])


def _without_brier(metrics: pd.DataFrame, models: Collection[str]) -> pd.DataFrame:
    metrics = metrics.copy()
    metrics.loc[metrics["model"].isin(models) & (metrics["metric"] == "brier"), ["value", "low", "high"]] = float("nan")
    return metrics


def _per_patient(
    predictions: pd.DataFrame, tables: Mapping[str, pd.DataFrame], settings: Evaluation, overlap: Covariance
) -> dict[str, pd.DataFrame]:
    """There are none for five classes, nor where the protocol lets a patient straddle folds."""
    own = {name: tables[name] for name in ("metrics", "comparisons")}
    patients = by_patient(predictions)
    if settings.leaks or "score_1" in predictions or patients["label"].nunique() < 2:
        return {name: table[:0] for name, table in own.items()}
    if len(patients) == len(predictions):
        return own
    own = evaluate(pooled(patients, settings.fixed), None, settings.positive_share, settings.seed, overlap)
    return {
        "metrics": _without_brier(own["metrics"], settings.unscaled),
        "comparisons": with_delong(own["comparisons"], patients),
    }


def evaluate_test(
    predictions: pd.DataFrame,
    nodules: pd.DataFrame,
    settings: Evaluation,
    choices: Mapping[str, Any],
    external: bool = False,
) -> dict[str, pd.DataFrame]:
    """Fixed models score an `external` cohort, so it has no folds that share training patients."""
    if not external:
        stop_on([no_column(nodules, name, "report.subgroups") for name in settings.subgroups if name not in nodules])
    overlap = {} if external else choices["overlap_covariance"]
    scores = Scores(pooled(predictions, settings.fixed), settings.positive_share, settings.seed, overlap)
    tables, inflations = scores.tables(nodules, settings.subgroups), scores.inflations
    scaled, cuts = predictions[~predictions["model"].isin(settings.unscaled)], thresholds(choices, settings)
    tables |= {
        "metrics": _without_brier(tables["metrics"], settings.unscaled),
        "comparisons": with_delong(tables["comparisons"], predictions),
        "confusion": confusion(predictions),
        "calibration": calibration_table(scaled, inflations),
        "decision_curves": decision_curves(scaled),
        "operating_points": operating_points(predictions, cuts, scores.resamples, inflations, external),
        "size_matched": size_matched(scores.ranked, nodules, scores.fewer_resamples, inflations),
    }
    per_patient = _per_patient(predictions, tables, settings, overlap)
    return tables | {f"patient_{name}": table for name, table in per_patient.items()}
