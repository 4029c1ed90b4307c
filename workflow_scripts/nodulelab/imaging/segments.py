"""One way to a mask: every format is a list of segments, each of which can be laid on a scan's voxels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from nodulelab.guards.errors import UnusableError
from nodulelab.imaging.masks import trimmed
from nodulelab.imaging.scans import Mask, Reference, Scan, nearest

MOST_OUTSIDE = 0.1


@dataclass(frozen=True)
class Segment:
    """A label, segment or structure. It answers to any of its `numbers`, and is listed by the first."""

    numbers: tuple[int, ...]
    name: str
    on_grid: Callable[[Scan], Mask]
    drawn_on: Reference = field(default_factory=Reference)

    def __str__(self) -> str:
        return f"{self.numbers[0]} ({self.name})" if self.name else str(self.numbers[0])


def _called(segments: Sequence[Segment], label: str) -> list[Segment]:
    """A name counts in any letter case, unless some segment has that very spelling."""
    way, _, rest = label.partition(":")
    way, text = (way, rest.strip()) if way in ("name", "number") else ("", label)
    named = [segment for segment in segments if segment.name == text] or [
        segment for segment in segments if segment.name.casefold().split() == text.casefold().split()
    ]
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = np.nan
    return [s for s in segments if (way != "number" and s in named) or (way != "name" and number in s.numbers)]


def choose(segments: Sequence[Segment], label: str, scan: Reference, path: str, column: str = "mask_label") -> Segment:
    """The segment that `label` names or numbers, or the only one. Messages name the label's `column`."""
    if not segments:
        raise UnusableError("empty mask", f"{path} is empty")
    own = [segment for segment in segments if not segment.drawn_on.excludes(scan)]
    if not own:
        series = ", ".join(sorted(segments[0].drawn_on.series_uids))
        raise UnusableError(
            "mask of another scan",
            f"{path} was drawn on another series{series and f' ({series})'}, in another frame of reference. "
            "Name that series as the image",
        )
    found = _called(own, label) if label else own
    if len(found) == 1:
        return found[0]
    listed = ", ".join(map(str, (found or own)[:30]))
    if not found:
        raise UnusableError("empty mask", f"{path} has no label {label}, only {listed}. Correct {column}")
    if not label:
        raise UnusableError("ambiguous mask", f"{path} holds the labels {listed}. Name one in a column {column}")
    raise UnusableError(
        "ambiguous mask",
        f"{column} = '{label}' fits the labels {listed} of {path}. "
        "Write name:<its name> or number:<its number>, whichever only one of them has",
    )


def lay_on(scan: Scan, covers: Callable[[np.ndarray], np.ndarray], corners_mm: np.ndarray, name: str) -> Mask:
    """The scan's voxels whose centres a shape `covers`. The shape lies within the hull of `corners_mm`."""
    reach = scan.indices(corners_mm)
    start = np.clip(np.floor(reach.min(0)).astype(int) - 1, 0, scan.shape)
    stop = np.clip(np.ceil(reach.max(0)).astype(int) + 2, 0, scan.shape)
    votes = np.zeros(stop - start, bool)
    plane = np.moveaxis(np.indices((1, *votes.shape[1:])), 0, -1)[0] + start
    for index in range(len(votes)):
        votes[index] = covers(scan.points(plane + np.array([index, 0, 0])))
    if not votes.any():
        raise UnusableError("mask outside the scan", f"{name} covers no voxel of {scan.name}. Was it drawn on it?")
    return trimmed(votes, start)


def check_within(scan: Scan, points_mm: np.ndarray, name: str) -> None:
    """What is left of a mask that the scan's edge cuts through is not the nodule that was drawn."""
    outside = 1 - scan.contains(nearest(scan.indices(points_mm))).mean()
    if outside > MOST_OUTSIDE:
        raise UnusableError(
            "mask outside the scan", f"{outside:.0%} of {name} lies outside {scan.name}. Was it drawn on that scan?"
        )
