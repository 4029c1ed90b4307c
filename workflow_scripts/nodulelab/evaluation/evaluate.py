"""A table of predictions into metrics, comparisons and subgroups."""

from collections.abc import Mapping, Sequence
from functools import cached_property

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


class Scores:
    """A table of predictions, with its ranks and the resamples that all its figures share.

    `overlap` is the `overlap_covariance` of `gather`'s choices, or empty where fixed models score new patients.
    """

    def __init__(self, predictions: pd.DataFrame, positive_share: float, seed: int, overlap: Covariance) -> None:
        self.ranked, self.resamples = with_ranks(predictions), Resamples(predictions, RESAMPLES, seed)
        self.seed, self.overlap, by_model = seed, overlap, self.ranked.groupby("model", sort=False)
        self.draws = {str(model): self.resamples.draws(rows, positive_share) for model, rows in by_model}
        self.areas = {model: by_metric["auc"] for model, by_metric in self.draws.items()}
        self.inflations = {model: inflation(area.variance, overlap, model) for model, area in self.areas.items()}

    @cached_property
    def fewer_resamples(self) -> Resamples:
        return Resamples(self.ranked, SUBGROUP_RESAMPLES, self.seed)

    def tables(self, nodules: pd.DataFrame | None = None, columns: Sequence[str] = ()) -> dict[str, pd.DataFrame]:
        """Without `nodules` there are no subgroups. `columns` of theirs give further ones."""
        metrics = [
            {"model": model, "metric": metric, **interval(values, self.inflations[model])._asdict()}
            for model, by_metric in self.draws.items()
            for metric, values in by_metric.items()
        ]
        tables = {"metrics": pd.DataFrame(metrics), "comparisons": compare(self.areas, self.overlap)}
        if nodules is not None:
            tables["subgroups"] = subgroups(self.ranked, nodules, columns, self.fewer_resamples, self.inflations)
        return tables


def evaluate(
    predictions: pd.DataFrame, nodules: pd.DataFrame | None, positive_share: float, seed: int, overlap: Covariance
) -> dict[str, pd.DataFrame]:
    return Scores(predictions, positive_share, seed, overlap).tables(nodules)


def too_small(predictions: pd.DataFrame, classes: Mapping[int, str] | None = None) -> str | None:
    """Why the tested patients are too few for any conclusion, or None if they are not. `classes` names the labels."""
    counts = patients_by_class(predictions)
    if classes:
        counts = counts.reindex(list(classes), fill_value=0).rename(lambda label: f"“{classes[label]}”")
    if counts.min() >= LEAST_PATIENTS:
        return None
    tested = "1 patient was" if counts.min() == 1 else f"{counts.min()} patients were"
    return f"only {tested} tested in class {counts.idxmin()}, and a conclusion takes at least {LEAST_PATIENTS} in each"
