"""What a reader finds: each nodule placed in its scan, or left out with a reason."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pandas as pd

from nodulelab.errors import UnusableError
from nodulelab.imaging import masks
from nodulelab.imaging.scans import Mask, Scan, nearest

Row = dict[str, Any]
AXES = "xyz"


@dataclass
class Ledger:
    """A row's `where` says where the user wrote it, and `listed` gives the ids in the user's order.

    `problems` stop the run. A change to a `watched` path makes the next run read the cohort again.
    """

    nodules: list[Row] = field(default_factory=list)
    excluded: list[Row] = field(default_factory=list)
    readings: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    watched: list[str] = field(default_factory=list)
    listed: list[str] = field(default_factory=list)

    def merge(self, other: "Ledger") -> None:
        for part in fields(self):
            getattr(self, part.name).extend(getattr(other, part.name))

    def exclude(self, rows: Iterable[Mapping[Any, Any]], kind: str, reason: str, fault: bool = False) -> None:
        """`fault` tells a defect in the data from a rule that leaves sound data out."""
        kept = ("nodule_id", "patient_id", "scan_id", "label", "ratings")
        for row in rows:
            full = f"{row['where']}: {reason}" if fault else reason
            self.excluded.append({key: row.get(key) for key in kept} | {"kind": kind, "reason": full, "fault": fault})

    def fault(self, rows: Iterable[Mapping[Any, Any]], error: UnusableError) -> None:
        self.exclude(rows, error.kind, error.reason, fault=True)

    def sample_negatives(self, table: pd.DataFrame, per_positive: float | None, seed: int) -> pd.DataFrame:
        if per_positive is None:
            return table
        negatives = table.index[table["label"].eq(0).fillna(False)]
        dropped = np.random.default_rng(seed).permutation(negatives)[round(per_positive * table["label"].eq(1).sum()) :]
        reason = f"negatives are sampled down to {per_positive:g} per positive"
        self.exclude(table.loc[np.sort(dropped)].to_dict("records"), "negative not sampled", reason)
        return table.drop(dropped)


def side_by_side(function: Callable[..., Any], work: Sequence[tuple[Any, ...]], threads: int) -> list[Any]:
    """Starting workers costs two seconds, so a little work stays in this process."""
    if threads == 1 or len(work) < 100:
        return [function(*arguments) for arguments in work]
    from joblib import Parallel, delayed

    return Parallel(threads)(delayed(function)(*arguments) for arguments in work)


def not_hu(values: np.ndarray, name: str) -> list[str]:
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    if low >= 0 or (low > -100 and high - low < 30):
        return [f"{name} is not in Hounsfield units: its values run from {low:g} to {high:g}, and air is -1000."]
    return []


def content_digest(plane: np.ndarray) -> str:
    """Recognises a copy of an image under another name. A plane without noise proves nothing."""
    if len(np.unique(plane.ravel()[:: 1 + plane.size // 4000])) < 64:
        return ""
    return hashlib.sha256(plane.astype(np.int16).tobytes()).hexdigest()[:24]


def inspect(scan: Scan, ledger: Ledger) -> Row:
    """Check a scan's units on its middle slice, and on all of them if that looks wrong."""
    middle = scan.shape[0] // 2
    plane = scan.read_hu(np.array([middle, 0, 0]), np.array([middle + 1, *scan.shape[1:]]))[0]
    if not_hu(plane, scan.name):
        ledger.problems += not_hu(scan.read(np.zeros(3, int), scan.shape), scan.name)
    return {"digest": content_digest(plane), "slice_thickness_mm": scan.slice_mm, "has_volume": True}


def index_of(scan: Scan, point_mm: np.ndarray) -> np.ndarray:
    index = scan.indices(point_mm)
    voxel = nearest(index)
    if not scan.contains(voxel):
        low, high = scan.extent_mm()
        axis = int(np.maximum(low - point_mm, point_mm - high).argmax())
        raise UnusableError(
            "outside the scan",
            f"{AXES[axis]} = {point_mm[axis]:.1f} mm lies outside {scan.name} ({low[axis]:.1f} to {high[axis]:.1f} mm)",
        )
    if abs(scan.in_frame(point_mm)[0] - scan.depths_mm[voxel[0]]) > 1.01 * scan.slice_mm:
        raise UnusableError("outside the scan", f"z = {point_mm[2]:.1f} mm lies where {scan.name} lacks slices")
    return index


def placed(scan: Scan, target: np.ndarray | Mask, given: Mapping[Any, Any], index: np.ndarray | None = None) -> Row:
    """A nodule's row, from its mask or its point. What the user gave wins over what is measured."""
    row: Row = {"has_mask": isinstance(target, Mask), "spacing_mm": float(scan.pixel_mm.mean())}
    if isinstance(target, Mask):
        index = masks.centre(target) if index is None else index
        point = scan.points(index)
        row |= {
            "diameter_mm": masks.diameter_mm(target, scan.pixel_mm),
            "mask_start": target.start.tolist(),
            "mask_shape": list(target.votes.shape),
            "mask_votes": target.votes.tobytes(),
        }
    else:
        index, point = index_of(scan, target), target
    voxel, reach = nearest(index), np.array([0, 1, 1])
    around = scan.read_hu(np.maximum(voxel - reach, 0), np.minimum(voxel + reach + 1, scan.shape))
    row["centre_hu"] = float(np.sort(around, axis=None)[around.size // 2])
    row |= dict(zip(AXES, point.tolist(), strict=True))
    known = {key: value for key, value in given.items() if isinstance(value, list) or not pd.isna(value)}
    return row | known | dict(zip(("slice", "row", "column"), index.tolist(), strict=True))
