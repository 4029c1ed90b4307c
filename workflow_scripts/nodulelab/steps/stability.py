"""Keeps the features that agree across several outlines of the same nodule."""

from collections.abc import Iterator

import numpy as np

from nodulelab.guards.errors import InputError
from nodulelab.steps.settings import Stability
from nodulelab.steps.training import Entries, Rows, Training

NO_REPEATS = (
    "The step stability needs features that were measured on several outlines of at least two nodules, and this model "
    "has none. Give it features that use a mask, or remove the step."
)


def icc(repeats: np.ndarray) -> np.ndarray:
    """Each feature's ICC(2,1) from nodules x outlines x features: NaN if it cannot be judged, and 0 if it is constant.

    The variances of nodules, outlines and error come from Henderson's first method, which allows gaps and is Shrout
    and Fleiss's formula where there are none. A nodule with a single outline says nothing about agreement.
    """
    present = np.isfinite(repeats)
    present &= present.sum(1, keepdims=True) > 1
    per_nodule, per_outline = present.sum(1), present.sum(0)
    count, nodules, outlines = per_nodule.sum(0), (per_nodule > 0).sum(0), (per_outline > 0).sum(0)
    values = np.where(present, repeats, 0).astype(float, copy=False)
    mean = values.sum((0, 1)) / count.clip(1)
    values -= mean
    values *= present
    squares = np.einsum("nof,nof->f", values, values)

    with np.errstate(divide="ignore", invalid="ignore"):
        within_nodules = (squares - (values.sum(1) ** 2 / per_nodule.clip(1)).sum(0)) / (count - nodules)
        within_outlines = (squares - (values.sum(0) ** 2 / per_outline.clip(1)).sum(0)) / (count - outlines)
        # Of all the values, how many belong on average to another nodule, and to another outline.
        other_nodule, other_outline = (count - (sizes**2).sum(0) / count for sizes in (per_nodule, per_outline))
        excess = other_nodule * within_outlines + other_outline * within_nodules - squares
        between_nodules = within_outlines - excess / (other_nodule + other_outline - count + 1)
        total = between_nodules + within_nodules
        agreement = np.where(total > 0, between_nodules / total, 0)
    constant = squares <= count * (1e-12 * mean) ** 2
    return np.where((nodules > 1) & (count > outlines), np.where(constant, 0, agreement), np.nan)


def stable(training: Training, step: Stability, entries: Entries) -> Iterator[np.ndarray]:
    if training.rows.repeats is None:
        raise InputError(NO_REPEATS)
    agreement = icc(training.rows.repeats.take(training.kept, axis=2))
    for entry in entries:
        passed = np.flatnonzero(np.isnan(agreement) | (agreement >= entry["min_icc"]))
        if not len(passed):
            raise InputError(
                f"The step {step.name} leaves no feature at min_icc = {entry['min_icc']}: the highest ICC is "
                f"{np.floor(agreement.max() * 1000) / 1000:.3f}. Lower min_icc, or check that each nodule's outlines "
                f"show the same nodule."
            )
        yield passed


def problems(rows: Rows, step: Stability) -> list[str]:
    return [NO_REPEATS] if rows.repeats is None or np.isnan(icc(rows.repeats)).all() else []
