"""What makes a nodule worth a second look. These only order the quality page; no nodule is left out for them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import maximum_filter

from nodulelab.cohorts.evidence import AIR_BELOW_HU
from nodulelab.imaging.crops import Crops
from nodulelab.imaging.masks import diameter_mm
from nodulelab.imaging.scans import Mask

SOLID_ABOVE_HU = -200
# The ring around an outline starts beyond the blur of its edge.
RING_MM = (1, 3)


def measure(crop: Crops, mask: Mask | None, pixel_mm: float) -> dict[str, float]:
    """What the checks need of one nodule's picture and mask. Only the axial plane is sure to hold lung around it."""
    if mask is None:
        return {}
    image, inside, spacing_mm = crop.image[0, 0], crop.regions("half")[0], crop.spacing_mm[0, 1]
    near, far = (maximum_filter(inside[0], 2 * max(1, round(mm / spacing_mm)) + 1) for mm in RING_MM)
    within, ring = image[inside[0]], image[far & ~near]
    found = {
        "outlined_mm": diameter_mm(mask, np.full(2, pixel_mm)),
        "height_mm": inside[1:].any((0, 2)).sum() * spacing_mm,
        "agreed": (mask.votes == mask.votes.max()).sum() / (mask.votes > 0).sum(),
    }
    if len(within) and len(ring):
        found["air"] = (within < AIR_BELOW_HU).mean()
        found["contrast_hu"] = np.median(within) - np.percentile(ring, 25)
        found["solid_around"] = (ring > SOLID_ABOVE_HU).mean()
    return found


MEASURES = ["outlined_mm", "height_mm", "agreed", "air", "contrast_hu", "solid_around"]


class Check(NamedTuple):
    """A nodule is flagged once its `value` has gone from `usual` to `limit`. `reason` is filled from its row."""

    name: str
    value: Callable[[pd.DataFrame], pd.Series]
    usual: float
    limit: float
    weight: float
    reason: str


def _stated_against_outlined(rows: pd.DataFrame) -> pd.Series:
    sizes = rows[["diameter_mm", "outlined_mm"]]
    return sizes.max(axis=1) / sizes.min(axis=1)


CHECKS = (
    Check(
        "in air",
        lambda rows: rows["centre_hu"].where(~rows["has_mask"]),
        *(-500, AIR_BELOW_HU, 4),
        "The point lies in air",
    ),
    Check("with air in the outline", lambda rows: rows["air"], 0, 0.33, 4, "{air:.0%} of the outline is air"),
    Check(
        "faint",
        lambda rows: rows["contrast_hu"],
        *(400, 100, 3),
        "It stands out by only {contrast_hu:.0f} HU",
    ),
    Check(
        "in solid tissue",
        lambda rows: rows["solid_around"],
        *(0.1, 0.6, 3),
        "{solid_around:.0%} of what surrounds it is solid",
    ),
    Check(
        "of another size than outlined",
        _stated_against_outlined,
        *(1.2, 2, 3),
        "The table says {diameter_mm:.1f} mm, the outline {outlined_mm:.1f} mm",
    ),
    Check(
        "elongated",
        lambda rows: (rows["height_mm"] - rows["slice_thickness_mm"].fillna(0)) / rows["outlined_mm"],
        *(1, 2, 2),
        "The outline is {height_mm:.0f} mm from head to foot, and may follow a vessel",
    ),
    Check(
        "without an outline",
        lambda rows: ~rows["has_mask"] & (rows["has_mask"].mean() > 0.5),
        *(0, 1, 2),
        "It has no outline, unlike most others",
    ),
    Check(
        "on which readers disagree",
        lambda rows: rows["agreed"],
        *(0.5, 0.1, 1.5),
        "The readers agree on {agreed:.0%} of what they outlined",
    ),
    Check(
        "grouped ambiguously",
        lambda rows: rows["ambiguous_grouping"].eq(True),
        *(0, 1, 1.5),
        "Readers' marks could be grouped in another way",
    ),
    Check("over 30 mm", lambda rows: rows["diameter_mm"], 25, 30.05, 1, "Over 30 mm: a mass"),
    Check("under 3 mm", lambda rows: rows["diameter_mm"], 4, 2.95, 1, "Under 3 mm"),
    Check(
        "thinner than a slice",
        lambda rows: rows["slice_thickness_mm"] / rows["diameter_mm"],
        *(0.5, 1, 1),
        "Its slices of {slice_thickness_mm:g} mm are thicker than it is wide",
    ),
)


def doubts(nodules: pd.DataFrame) -> pd.DataFrame:
    """For each row of a nodule table, with any `MEASURES`: its `doubt`, and the `checks` that flag it, with `reasons`.

    Coming near a limit counts a little, so that the unflagged nodules are in order too.
    """
    numbers = ["centre_hu", "diameter_mm", "slice_thickness_mm", *MEASURES]
    rows = nodules.reindex(columns=[*numbers, "has_mask", "ambiguous_grouping"])
    rows = rows.astype({"has_mask": bool} | dict.fromkeys(numbers, float))
    ways = np.column_stack(
        [(each.value(rows).astype(float) - each.usual) / (each.limit - each.usual) for each in CHECKS]
    )
    ways = np.clip(np.nan_to_num(ways), 0, 1.5)
    flagged = [[check for check, way in zip(CHECKS, row, strict=True) if way >= 1] for row in ways.tolist()]
    doubt = np.where(ways >= 1, ways, ways / 100) @ [check.weight for check in CHECKS]
    return pd.DataFrame(
        {
            "doubt": doubt,
            "checks": [[check.name for check in some] for some in flagged],
            "reasons": [
                [check.reason.format(**row) for check in some]
                for some, row in zip(flagged, rows.to_dict("records"), strict=True)
            ],
        },
        nodules.index,
    )
