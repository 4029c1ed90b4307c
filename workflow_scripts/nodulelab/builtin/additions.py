"""What the shipped models add to a cohort that has been read: outlines and scores."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from nodulelab.builtin.patients import Known
from nodulelab.builtin.settings import CROP, score_column
from nodulelab.cohorts.cohort import Cohort
from nodulelab.cohorts.columns import BY_MODEL, KNOWN_AS, OUTLINE_REASON, OUTLINED_BY
from nodulelab.cohorts.settings import OUTLINING, SCORING, Additions
from nodulelab.guards.errors import bullets
from nodulelab.imaging.crops import Crops
from nodulelab.imaging.cutting import cut_all, per_nodule
from nodulelab.imaging.scans import SOLID_HU
from nodulelab.methods import code
from nodulelab.runtime.job import log

AT_ONCE = 1000
# The middle 32 mm of a crop, and how much of it a mass fills at least.
SEEN, MASS_SHARE = slice(16, 80), 0.6
# The model finds nothing at 1 in 200 of LIDC-IDRI's nodules, and at 1 in 10 of LUNA16's candidates.
MOST_WITHOUT, TRIED = 0.04, 300


def outline_summary(nodules: pd.DataFrame) -> dict[str, int] | None:
    """For the report, if the model drew any: here, or beforehand through `segment`."""
    masked = nodules["has_mask"].astype(bool)
    drawn, failed = masked & (nodules[OUTLINED_BY] == BY_MODEL), ~masked & nodules[OUTLINE_REASON].notna()
    counts = {"drawn": int(drawn.sum()), "failed": int(failed.sum())}
    return counts if any(counts.values()) else None


def recognised(cohort: Cohort) -> Cohort:
    if KNOWN_AS in cohort.nodules:
        return cohort
    known_as = Known.load().recognise(cohort)
    return replace(cohort, nodules=cohort.nodules.assign(**{KNOWN_AS: known_as}))


def outlined(cohort: Cohort, rows: pd.Series, threads: int) -> Cohort:
    """The cohort with the model's outlines in those rows. PyTorch is imported only if there are any."""
    if not rows.any():
        return cohort
    return code.load(OUTLINING)(recognised(cohort), rows, threads)


def all_outlined(cohort: Cohort, threads: int) -> Cohort:
    return outlined(cohort, pd.Series(True, cohort.nodules.index), threads)


def announced(cohort: Cohort) -> Cohort:
    """Names the nodules that got no outline, in the log and for the quality page."""
    reasons = cohort.nodules.set_index("nodule_id")[OUTLINE_REASON].dropna()
    lines = [f"{nodule_id} has no outline: {reason}." for nodule_id, reason in reasons.items()]
    if lines:
        log.warning("%d of %d nodules got no outline:\n%s", len(lines), len(cohort.nodules), bullets(lines, 10))
    return replace(cohort, details=cohort.details + lines)


def _outlined_if_nodules(cohort: Cohort, threads: int) -> Cohort:
    """Outlines of a detector's candidates would mislead a network. Of a large cohort, evenly spaced rows tell."""
    tried = pd.Series(cohort.nodules.index % math.ceil(len(cohort.nodules) / TRIED) == 0, cohort.nodules.index)
    found = outlined(cohort, tried, threads)
    # A mass gets no outline either, and says nothing against the other points.
    shares = per_nodule(cohort.memo, "solid", cohort.locations[found.nodules[OUTLINE_REASON].notna()], solid_shares)
    without = sum(share < MASS_SHARE for share in shares)
    if without <= max(5, MOST_WITHOUT * tried.sum()):
        return announced(found if tried.all() else all_outlined(cohort, threads))
    note = f"The outlining model found no nodule at {without} of {tried.sum()} points in the lung, so all stay points."
    log.warning("%s To outline them all the same, give the cohort 'outline: true'.", note)
    return replace(cohort, notes=[*cohort.notes, note])


def _of_crops(places: pd.DataFrame, measure: Callable[[Crops], np.ndarray]) -> list[float]:
    parts = (measure(cut_all(places[at : at + AT_ONCE], CROP)) for at in range(0, len(places), AT_ONCE))
    return [value for part in parts for value in part]


def solid_shares(locations: pd.DataFrame) -> pd.Series:
    """How much of the 32 mm that a ready-made classifier sees is solid tissue."""
    shares = _of_crops(locations, lambda crops: (crops.image[:, 0, SEEN, SEEN] > SOLID_HU).mean((1, 2)))
    return pd.Series(shares, locations.index, float)


def _scores(name: str, locations: pd.DataFrame) -> list[float]:
    return _of_crops(locations, partial(code.load(SCORING), name=name))


def with_additions(cohort: Cohort, wanted: Additions, threads: int = 1, scoring_code: str = "") -> Cohort:
    """A cohort gets the model's outlines for all its nodules or for none, so that no class is outlined differently."""
    if wanted.outline:
        cohort = announced(all_outlined(cohort, threads))
    elif wanted.outline is None and not cohort.nodules["has_mask"].any():
        cohort = _outlined_if_nodules(cohort, threads)
    if wanted.recognise:
        cohort = recognised(cohort)
    for name in wanted.scores:
        column = {
            score_column(name): per_nodule(cohort.memo, [name, scoring_code], cohort.locations, partial(_scores, name))
        }
        cohort = replace(cohort, nodules=cohort.nodules.assign(**column))
    return cohort
