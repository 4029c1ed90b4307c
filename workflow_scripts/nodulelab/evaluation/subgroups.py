"""The same predictions within size bands, scanners and any column's groups, and under other label rules."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from nodulelab.evaluation.bootstrap import Resamples
from nodulelab.evaluation.columns import halves, is_measurement, levels
from nodulelab.evaluation.intervals import interval
from nodulelab.evaluation.ranks import is_positive
from nodulelab.sampling.keeping import written
from nodulelab.sampling.label_settings import Labels
from nodulelab.sampling.labels import rated_labels, size_is_known

COLUMNS = ["breakdown", "group", "nodules", "positives", "model", "metric", "value", "low", "high"]
LEAST_PER_CLASS = 5
BANDS = {
    "size": ("diameter_mm", [0, 6, 10, 20, np.inf], ["under 6 mm", "6 to 10 mm", "10 to 20 mm", "20 mm or more"]),
    "slice thickness": (
        "slice_thickness_mm",
        [0, 1.51, 2.51, np.inf],
        ["up to 1.5 mm", "1.5 to 2.5 mm", "over 2.5 mm"],
    ),
}
LABEL_RULES = {
    "mean, 3 is benign": ("mean", "benign", 1),
    "mean, 3 is malignant": ("mean", "malignant", 1),
    "mean, 3 is dropped": ("mean", "drop", 1),
    "median, 3 is benign": ("median", "benign", 1),
    "median, 3 is malignant": ("median", "malignant", 1),
    "median, 3 is dropped": ("median", "drop", 1),
    "median, 3 is dropped, 3 or more readers": ("median", "drop", 3),
}
# Broken down by wherever a cohort has them, by the name of the breakdown.
USUAL = {"scanner": "manufacturer", "site": "site", "sex": "sex", "gender": "gender"}
LABEL_RULE = "label rule"


def groups(
    predictions: pd.DataFrame, nodules: pd.DataFrame, columns: Sequence[str]
) -> Iterator[tuple[str, str, pd.Series]]:
    """Each breakdown and group of the tested nodules, with its labels by nodule."""
    tested = predictions.drop_duplicates("nodule_id")[["nodule_id", "patient_id", "label"]]
    described = nodules.drop(columns=["patient_id", "label"], errors="ignore").merge(tested, how="right")
    described = described.set_index("nodule_id", drop=False)
    sorts = {name: levels(described, column) for name, column in USUAL.items() if column in described}
    for name, (column, edges, names) in BANDS.items():
        if name != "size" or size_is_known(described):
            sorts[name] = pd.cut(described[column].astype(float), edges, labels=names, right=False)
    for name in (name for name in columns if name in described and name not in USUAL.values()):
        own = described.assign(**{name: written(described, name)})
        sorts[f"{name} (column)" if name in sorts else name] = (
            halves(own[name]) if is_measurement(own[name]) else levels(own, name)
        )
    for name, values in sorts.items():
        if values.nunique() > 1:
            for group, labels in described["label"].groupby(values, observed=True):
                yield name, str(group), labels
    if "score_1" not in predictions and described["ratings"].map(len).any():
        for name, (statistic, rating_3, readers) in LABEL_RULES.items():
            rule = Labels.model_validate({"statistic": statistic, "rating_3": rating_3, "min_readers": readers})
            yield LABEL_RULE, name, rated_labels(described["ratings"], rule)[0].dropna()


def subgroups(
    predictions: pd.DataFrame,
    nodules: pd.DataFrame,
    columns: Sequence[str],
    resamples: Resamples,
    inflations: Mapping[str, float],
) -> pd.DataFrame:
    """`predictions` have their ranks already. A group with fewer than five nodules of a class is left out."""
    rows = []
    for breakdown, group, labels in groups(predictions, nodules, columns):
        relabelled = predictions.assign(label=predictions["nodule_id"].map(labels)).dropna(subset="label")
        positives = int(is_positive(relabelled.drop_duplicates("nodule_id")).sum())
        if min(positives, len(labels) - positives) < LEAST_PER_CLASS:
            continue
        for model, scored in relabelled.groupby("model", sort=False):
            for metric, draws in resamples.draws(scored, full=False).items():
                found = interval(draws, inflations[str(model)])
                rows.append([breakdown, group, len(labels), positives, model, metric, *found])
    return pd.DataFrame(rows, columns=COLUMNS)
