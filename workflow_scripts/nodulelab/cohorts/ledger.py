"""What a reader finds: each nodule placed in its scan, or left out with a reason."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pandas as pd

from nodulelab.cohorts.decimals import MISSING
from nodulelab.cohorts.settings import Sampled
from nodulelab.guards.errors import InputError, UnusableError
from nodulelab.imaging import masks
from nodulelab.imaging.scans import Mask, Scan, as_hu, nearest
from nodulelab.imaging.units import not_hu
from nodulelab.runtime.job import forking

Row = dict[str, Any]
AXES = "xyz"
# The kind of fault that is also counted over a whole cohort.
OUTSIDE = "outside the scan"


@dataclass
class Ledger:
    """A row's `where` says where the user wrote it, and `listed` gives the ids in the user's order.

    `notes` reach the report, so they hold no id or path; `details` may, and stay in the log and the quality sheet.
    `problems` stop the run. A change to a `watched` path makes the next run read the cohort again.
    `faint` are the nodules whose masks barely stand out, and `tallies` what `note_tallies` has yet to count.
    """

    nodules: list[Row] = field(default_factory=list)
    excluded: list[Row] = field(default_factory=list)
    readings: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    details: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    watched: list[str] = field(default_factory=list)
    listed: list[str] = field(default_factory=list)
    faint: list[str] = field(default_factory=list)
    tallies: list[str] = field(default_factory=list)

    def merge(self, other: Ledger) -> None:
        for part in fields(self):
            getattr(self, part.name).extend(getattr(other, part.name))

    def tally(self, what: str, detail: str, count: int = 1) -> None:
        """`what` follows the cohort's count in a note; `detail` names the case."""
        self.tallies += [what] * count
        self.details.append(detail)

    def note_tallies(self) -> None:
        self.notes += [f"{count:,} {what}" for what, count in Counter(self.tallies).items()]
        self.tallies.clear()

    def exclude(self, rows: Iterable[Mapping[Any, Any]], kind: str, reason: str, fault: bool = False) -> None:
        """`fault` tells a defect in the data from a rule that leaves sound data out."""
        kept = ("nodule_id", "patient_id", "scan_id", "label", "label_text", "ratings")
        for row in rows:
            full = f"{row['where']}: {reason}" if fault else reason
            self.excluded.append({key: row.get(key) for key in kept} | {"kind": kind, "reason": full, "fault": fault})

    def fault(self, rows: Iterable[Mapping[Any, Any]], error: UnusableError) -> None:
        self.exclude(rows, error.kind, error.reason, fault=True)

    def check_units(self, problem: str, labelled: bool) -> None:
        """Wrong units stop a study, as its other scans may have come the same way. Prediction loses only the scan."""
        if problem:
            if labelled:
                self.problems.append(f"{problem}.")
            raise UnusableError("not in HU", problem)

    def sample_negatives(self, table: pd.DataFrame, settings: Sampled) -> pd.DataFrame:
        per_positive, seed = settings.negatives_per_positive, settings.seed
        if per_positive is None:
            return table
        if table["label"].isna().all() and "label_text" in table:
            words = sorted(word for word in set(table["label_text"].dropna()) if word.lower() not in MISSING)
            if words:
                raise InputError(
                    "negatives_per_positive samples before a study says what its labels mean, so it needs 0 and 1, "
                    f"or benign and malignant, and not {', '.join(words[:10])}. Remove it, and see the study's "
                    "balance.downsample."
                )
        negatives = table.index[table["label"].eq(0).fillna(False)]
        dropped = np.random.default_rng(seed).permutation(negatives)[round(per_positive * table["label"].eq(1).sum()) :]
        reason = f"negatives are sampled down to {per_positive:g} per positive"
        self.exclude(records(table.loc[np.sort(dropped)]), "negative not sampled", reason)
        return table.drop(dropped)


def side_by_side(function: Callable[..., Any], work: Sequence[tuple[Any, ...]], threads: int) -> list[Any]:
    if threads == 1 or len(work) < 4:
        return [function(*arguments) for arguments in work]
    from joblib import Parallel, delayed

    return Parallel(threads, backend=forking(), max_nbytes=None)(delayed(function)(*arguments) for arguments in work)


def content_digest(plane: np.ndarray) -> str:
    """Recognises a copy of an image under another name. A plane without noise proves nothing."""
    if len(np.unique(plane.ravel()[:: 1 + plane.size // 4000])) < 64:
        return ""
    return hashlib.sha256(plane.astype(np.int16).tobytes()).hexdigest()[:24]


def inspect(scan: Scan, ledger: Ledger, labelled: bool) -> Row:
    """Check a scan's units on its middle slice, and on all of them if that looks wrong."""
    middle = scan.shape[0] // 2
    stored = scan.read(np.array([middle, 0, 0]), np.array([middle + 1, *scan.shape[1:]]))[0]
    if not_hu(stored, scan.name):
        ledger.check_units(not_hu(scan.read(np.zeros(3, int), scan.shape), scan.name), labelled)
    plane = as_hu(stored)
    return {"digest": content_digest(plane), "slice_thickness_mm": scan.slice_mm, "has_volume": True}


def _outside(scan: Scan, point_mm: np.ndarray, in_a_gap: bool) -> UnusableError:
    if in_a_gap:
        return UnusableError(OUTSIDE, f"z = {point_mm[2]:.1f} mm lies where {scan.name} lacks slices")
    low, high = scan.extent_mm()
    axis = int(np.maximum(low - point_mm, point_mm - high).argmax())
    return UnusableError(
        OUTSIDE,
        f"{AXES[axis]} = {point_mm[axis]:.1f} mm lies outside {scan.name} ({low[axis]:.1f} to {high[axis]:.1f} mm)",
    )


def positions(scan: Scan, points_mm: np.ndarray, indices: np.ndarray) -> list[Row]:
    """`centre_hu` is the median of the nine pixels around the centre, or of those that the scan has."""
    around = np.sort(scan.squares(nearest(indices), 3, np.inf).reshape(-1, 9))
    centre_hu = around[np.arange(len(around)), np.isfinite(around).sum(1) // 2]
    spacing_mm = np.full(len(around), scan.pixel_mm.mean())
    names = (*AXES, "slice", "row", "column", "centre_hu", "spacing_mm")
    values = np.column_stack([points_mm, indices, centre_hu, spacing_mm]).tolist()
    return [dict(zip(names, row, strict=True), has_mask=False) for row in values]


def at_points(scan: Scan, points_mm: np.ndarray) -> list[Row | UnusableError]:
    """For each point, what is measured there, or why it is not in the scan."""
    indices = scan.indices(points_mm)
    voxels = nearest(indices)
    within = scan.contains(voxels)
    depths_mm = scan.depths_mm[np.where(within, voxels[:, 0], 0)]
    usable = within & (np.abs(scan.in_frame(points_mm)[:, 0] - depths_mm) <= 1.01 * scan.slice_mm)
    rows = iter(positions(scan, points_mm[usable], indices[usable]))
    return [next(rows) if ok else _outside(scan, points_mm[n], within[n]) for n, ok in enumerate(usable.tolist())]


def of_mask(scan: Scan, mask: Mask) -> Row:
    return {
        "has_mask": True,
        "diameter_mm": masks.diameter_mm(mask, scan.pixel_mm),
        "mask_start": mask.start.tolist(),
        "mask_shape": list(mask.votes.shape),
        "mask_votes": mask.votes.tobytes(),
        "mask_readers": None if mask.readers is None else mask.readers.astype("<u2").tobytes(),
    }


def at_mask(scan: Scan, mask: Mask, index: np.ndarray | None = None) -> Row:
    """What is measured of a mask, whose centre is `index` if that is known."""
    index = masks.centre(mask) if index is None else index
    return positions(scan, scan.points(index)[None], index[None])[0] | of_mask(scan, mask)


def records(table: pd.DataFrame) -> list[Row]:
    """The rows without their empty cells, so that `measured | row` lets what the user gave win."""
    names, cells = table.columns.tolist(), table.astype(object).where(table.notna(), None).to_numpy().tolist()
    return [{name: cell for name, cell in zip(names, row, strict=True) if cell is not None} for row in cells]
