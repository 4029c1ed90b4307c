"""A table of predictions into metrics, comparisons and subgroups."""

import pandas as pd

from nodulelab.evaluation.bootstrap import Resamples, interval
from nodulelab.evaluation.comparisons import compare
from nodulelab.evaluation.subgroups import subgroups

RESAMPLES = 2000
SUBGROUP_RESAMPLES = 500


def evaluate(
    predictions: pd.DataFrame, nodules: pd.DataFrame, positive_share: float, seed: int
) -> dict[str, pd.DataFrame]:
    resamples = Resamples(predictions["patient_id"], RESAMPLES, seed)
    draws = {model: resamples.draws(rows, positive_share) for model, rows in predictions.groupby("model", sort=False)}
    metrics = [
        {"model": model, "metric": metric, **interval(values)}
        for model, by_metric in draws.items()
        for metric, values in by_metric.items()
    ]
    return {
        "metrics": pd.DataFrame(metrics),
        "comparisons": compare({model: by_metric["auc"] for model, by_metric in draws.items()}),
        "subgroups": subgroups(predictions, nodules, Resamples(predictions["patient_id"], SUBGROUP_RESAMPLES, seed)),
    }
