"""Which new nodules a model can score, and which of those are unlike its training data."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from nodulelab.cohorts.cells import as_numbers
from nodulelab.cohorts.columns import KNOWN_AS, OUTLINE_REASON
from nodulelab.cohorts.evidence import in_air
from nodulelab.features.tables import categories
from nodulelab.guards.errors import stop_on
from nodulelab.models.manifest import Manifest

MOST_FLAGS = 6
NEEDS_A_MASK = "this model needs a mask"


def _stray_text(manifest: Manifest, nodules: pd.DataFrame) -> list[str]:
    """The columns that were numbers in training, and hold some word here."""
    texts = set(nodules.select_dtypes(exclude="number")) - set(manifest.categories)
    return [name for name in manifest.needs.columns if name in texts]


def unscorable(manifest: Manifest, nodules: pd.DataFrame) -> pd.Series:
    """Why a nodule cannot be scored by this model, or an empty text."""
    needs, reasons = manifest.needs, pd.Series("", nodules.index, dtype=object)
    absent = [name for name in needs.columns if name not in nodules and len(nodules)]
    stop_on([f"The model needs a column '{name}', which the cohort lacks." for name in absent])
    for name in _stray_text(manifest, nodules):
        reasons[as_numbers(nodules[name].astype(str).fillna(""))[1]] = f"its {name} is not a number"
    # A model that learned from the outlining model also met nodules for which that drew nothing.
    tried = nodules[OUTLINE_REASON].notna() & needs.outlines
    if needs.size:
        reasons[nodules["diameter_mm"].isna() & ~tried] = "this model needs a size: give a mask or diameter_mm"
    if needs.masks:
        reasons[~nodules["has_mask"].astype(bool) & ~tried] = NEEDS_A_MASK
    if needs.volumes:
        reasons[~nodules["has_volume"].astype(bool)] = "this model needs a 3D scan, not a patch"
    if manifest.takes_images:
        reasons[nodules["spacing_mm"].isna()] = "this model needs a scan"
    return reasons


def as_in_training(manifest: Manifest, nodules: pd.DataFrame) -> pd.DataFrame:
    """A few rows may make a column of categories look like numbers, or one stray word the reverse."""
    texts = {name: categories(nodules[name]) for name in manifest.categories if name in nodules}
    numbers = {name: as_numbers(categories(nodules[name]).fillna(""))[0] for name in _stray_text(manifest, nodules)}
    return nodules.assign(**texts, **numbers)


def flags(manifest: Manifest, nodules: pd.DataFrame, column_ranges: Mapping[str, tuple[float, float]]) -> pd.Series:
    """The ways in which each nodule is unlike the training data. Give it the nodules `as_in_training`."""
    found: list[list[str]] = [["the centre is in air"] * astray for astray in in_air(nodules).tolist()]
    for row in np.flatnonzero(nodules[OUTLINE_REASON].notna() & ~nodules["has_mask"].astype(bool)):
        found[row].append(f"no outline: {nodules[OUTLINE_REASON].iloc[row]}")
    for row in np.flatnonzero(nodules[KNOWN_AS] != "") if manifest.knows_lidc and KNOWN_AS in nodules else ():
        found[row].append("the model was trained on this patient")
    for column, (low, high) in {**column_ranges, **manifest.training_ranges}.items():
        values = nodules[column].to_numpy(float, na_value=np.nan) if column in nodules else np.empty(0)
        for row in np.flatnonzero((values < low) | (values > high)):
            found[row].append(f"{column} {values[row]:.3g} is outside {low:g} to {high:g}")
    for column in (name for name in manifest.needs.columns if name in nodules):
        known = nodules[column].notna()
        for row in np.flatnonzero(~known):
            found[row].append(f"{column} is missing")
        if column in manifest.categories:
            for row in np.flatnonzero(known & ~nodules[column].isin(manifest.categories[column])):
                found[row].append(f"{column} has a value that training lacked")
    shown = (
        sorted(row)[:MOST_FLAGS] + [f"and {len(row) - MOST_FLAGS} more"] * (len(row) > MOST_FLAGS) for row in found
    )
    return pd.Series(list(map("; ".join, shown)), nodules.index, dtype=object)
