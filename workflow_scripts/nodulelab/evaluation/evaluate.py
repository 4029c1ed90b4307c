"""A table of predictions into metrics, comparisons and subgroups."""

import pandas as pd

from nodulelab.evaluation.bootstrap import Resamples
from nodulelab.evaluation.comparisons import compare
from nodulelab.evaluation.intervals import interval
from nodulelab.evaluation.overlap import Covariance, inflation
from nodulelab.evaluation.ranks import with_ranks
from nodulelab.evaluation.subgroups import subgroups
from nodulelab.sampling.splits import LEAST_PATIENTS, patients_by_class

RESAMPLES = 2000
SUBGROUP_RESAMPLES = 500


def evaluate(
    predictions: pd.DataFrame, nodules: pd.DataFrame | None, positive_share: float, seed: int, overlap: Covariance
) -> dict[str, pd.DataFrame]:
    """`overlap` is the `overlap_covariance` of `gather`'s choices, or empty where fixed models score new patients.

    Without `nodules` there are no subgroups.
    """
    ranked, resamples = with_ranks(predictions), Resamples(predictions, RESAMPLES, seed)
    draws = {str(model): resamples.draws(rows, positive_share) for model, rows in ranked.groupby("model", sort=False)}
    areas = {model: by_metric["auc"] for model, by_metric in draws.items()}
    inflations = {model: inflation(area.variance, overlap, model) for model, area in areas.items()}
    metrics = [
        {"model": model, "metric": metric, **interval(values, inflations[model])._asdict()}
        for model, by_metric in draws.items()
        for metric, values in by_metric.items()
    ]
    tables = {"metrics": pd.DataFrame(metrics), "comparisons": compare(areas, overlap)}
    if nodules is not None:
        fewer = Resamples(predictions, SUBGROUP_RESAMPLES, seed)
        tables["subgroups"] = subgroups(ranked, nodules, fewer, inflations)
    return tables


def too_small(predictions: pd.DataFrame) -> str | None:
    """Why the tested patients are too few for any conclusion, or None if they are not."""
    counts = patients_by_class(predictions)
    if counts.min() >= LEAST_PATIENTS:
        return None
    tested = "1 patient was" if counts.min() == 1 else f"{counts.min()} patients were"
    return f"only {tested} tested in class {counts.idxmin()}, and a conclusion takes at least {LEAST_PATIENTS} in each"
