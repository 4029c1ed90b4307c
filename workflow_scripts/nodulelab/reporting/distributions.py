"""How size, pixel spacing, slice thickness and scanner are spread over a cohort's classes and sites."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

QUANTITIES = {"diameter_mm": "Diameter", "spacing_mm": "Pixel spacing", "slice_thickness_mm": "Slice thickness"}
BINS = 20
MOST_GROUPS = 12


def _groups(values: pd.Series) -> pd.Series:
    """As text, with the rarest together."""
    words = values.map(lambda value: f"{value:g}" if isinstance(value, float) else str(value), na_action="ignore")
    words = words.astype(object).fillna("not given")
    return words.where(words.isin(words.value_counts().index[:MOST_GROUPS]), "others")


def _counts(groups: pd.Series) -> list[tuple[str, int]]:
    return list(groups.value_counts().items())


def _histogram(values: pd.Series, edges: np.ndarray) -> dict[str, Any]:
    """Bars from 0 to 1. The last also holds whatever lies beyond it."""
    known = values.dropna()
    counts = np.histogram(known.clip(edges[0], edges[-1]), edges)[0]
    return {
        "bars": (counts / counts.max(initial=1)).tolist(),
        "summary": f"{known.median():.3g} ({known.min():.3g} to {known.max():.3g})" if len(known) else "",
        "missing": len(values) - len(known),
    }


def _parts(classes: pd.Series, sites: pd.Series | None) -> Iterator[tuple[str, pd.Series]]:
    yield "All", pd.Series(True, classes.index)
    for name in sorted(set(classes)):
        yield name[:1].upper() + name[1:], classes == name
    for name in sorted(set(() if sites is None else sites)):
        yield f"Site {name}", sites == name


def distributions(nodules: pd.DataFrame, classes: pd.Series) -> dict[str, Any]:
    """A row for the cohort, each class and each site. The histograms of a column share their `axes`."""
    measured = nodules[list(QUANTITIES)].astype(float).dropna(axis=1, how="all")
    edges = {name: np.linspace(0, 1.05 * values.quantile(0.995) or 1, BINS + 1) for name, values in measured.items()}
    sites, scanners = (
        _groups(nodules[name]) if name in nodules and nodules[name].notna().any() else None
        for name in ("site", "manufacturer")
    )
    if scanners is None and "scanner" in nodules:
        scanners = _groups(nodules["scanner"])
    rows = [
        {
            "name": name,
            "nodules": int(chosen.sum()),
            "patients": nodules["patient_id"][chosen].nunique(),
            "classes": _counts(classes[chosen]) if name.startswith("Site ") else [],
            "histograms": [_histogram(measured[column][chosen], edges[column]) for column in measured],
            "scanners": [] if scanners is None else _counts(scanners[chosen]),
        }
        for name, chosen in _parts(classes, sites)
    ]
    axes = [{"title": QUANTITIES[name], "end": f"{edges[name][-1]:.2g}"} for name in measured]
    return {"axes": axes, "rows": rows, "has_sites": sites is not None, "has_scanners": scanners is not None}
