"""What the shipped models add to a cohort that has been read: outlines and scores."""

from dataclasses import replace

import pandas as pd

from nodulelab.builtin.patients import Known
from nodulelab.builtin.settings import CROP, score_column
from nodulelab.cohorts.cohort import Cohort
from nodulelab.cohorts.columns import BY_MODEL, KNOWN_AS, OUTLINE_REASON, OUTLINED_BY
from nodulelab.cohorts.settings import OUTLINING, SCORING, Additions
from nodulelab.imaging.cutting import cut_all
from nodulelab.methods import code

AT_ONCE = 1000


def outline_summary(nodules: pd.DataFrame) -> dict[str, int] | None:
    """For the report, if the model drew any: here, or beforehand through `segment`."""
    masked = nodules["has_mask"].astype(bool)
    drawn, failed = masked & (nodules[OUTLINED_BY] == BY_MODEL), ~masked & nodules[OUTLINE_REASON].notna()
    counts = {"drawn": int(drawn.sum()), "failed": int(failed.sum())}
    return counts if any(counts.values()) else None


def recognised(cohort: Cohort) -> Cohort:
    if KNOWN_AS in cohort.nodules:
        return cohort
    known_as = Known.load().recognise(cohort.nodules, cohort.locations)
    return replace(cohort, nodules=cohort.nodules.assign(**{KNOWN_AS: known_as}))


def outlined(cohort: Cohort, rows: pd.Series, threads: int) -> Cohort:
    """The cohort with the model's outlines in those rows. PyTorch is imported only if there are any."""
    if not rows.any():
        return cohort
    return code.load(OUTLINING)(recognised(cohort), rows, threads)


def with_additions(cohort: Cohort, wanted: Additions, threads: int = 1) -> Cohort:
    """A cohort gets the model's outlines for all its nodules or for none, so that no class is outlined differently."""
    if wanted.outline or (wanted.outline is None and not cohort.nodules["has_mask"].any()):
        cohort = outlined(cohort, pd.Series(True, cohort.nodules.index), threads)
    if wanted.recognise:
        cohort = recognised(cohort)
    for name in wanted.scores:
        score, places = code.load(SCORING), cohort.locations
        parts = (score(cut_all(places[at : at + AT_ONCE], CROP), name) for at in range(0, len(places), AT_ONCE))
        column = {score_column(name): [value for part in parts for value in part]}
        cohort = replace(cohort, nodules=cohort.nodules.assign(**column))
    return cohort
