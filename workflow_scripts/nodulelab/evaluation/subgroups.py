"""The same predictions within size bands and scanners, and under other label rules."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from nodulelab.evaluation.bootstrap import Resamples
from nodulelab.evaluation.intervals import interval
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


def _groups(nodules: pd.DataFrame) -> Iterator[tuple[str, str, pd.Series]]:
    """Each group's labels, by nodule."""
    sorts = {"scanner": nodules["manufacturer"]} | ({"site": nodules["site"]} if "site" in nodules else {})
    for name, (column, edges, names) in BANDS.items():
        if name != "size" or size_is_known(nodules):
            sorts[name] = pd.cut(nodules[column].astype(float), edges, labels=names, right=False)
    for name, values in sorts.items():
        if values.nunique() > 1:
            for group, labels in nodules["label"].groupby(values, observed=True):
                yield name, str(group), labels
    if nodules["ratings"].map(len).any():
        for name, (statistic, rating_3, readers) in LABEL_RULES.items():
            rule = Labels.model_validate({"statistic": statistic, "rating_3": rating_3, "min_readers": readers})
            yield "label rule", name, rated_labels(nodules["ratings"], rule)[0].dropna()


def subgroups(
    predictions: pd.DataFrame, nodules: pd.DataFrame, resamples: Resamples, inflations: Mapping[str, float]
) -> pd.DataFrame:
    """`predictions` have their ranks already. A group with fewer than five nodules of a class is left out."""
    rows = []
    if "score_1" not in predictions:
        tested = predictions.drop_duplicates("nodule_id").set_index("nodule_id")["label"]
        described = nodules.set_index("nodule_id").loc[tested.index].assign(label=tested)
        for breakdown, group, labels in _groups(described):
            positives = int(labels.sum())
            if min(positives, len(labels) - positives) < LEAST_PER_CLASS:
                continue
            relabelled = predictions.assign(label=predictions["nodule_id"].map(labels)).dropna(subset="label")
            for model, scored in relabelled.groupby("model", sort=False):
                for metric, draws in resamples.draws(scored, full=False).items():
                    found = interval(draws, inflations[str(model)])
                    rows.append([breakdown, group, len(labels), positives, model, metric, *found])
    return pd.DataFrame(rows, columns=COLUMNS)
