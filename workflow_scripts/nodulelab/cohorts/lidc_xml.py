"""Parses LIDC-IDRI's XML files into each series' outlined marks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from lxml import etree

from nodulelab.guards import limits
from nodulelab.guards.errors import UnusableError

RATINGS = {
    "subtlety": "subtlety",
    "internalStructure": "internal_structure",
    "calcification": "calcification",
    "sphericity": "sphericity",
    "margin": "margin",
    "lobulation": "lobulation",
    "spiculation": "spiculation",
    "texture": "texture",
    "malignancy": "malignancy",
}
LARGEST_INDEX = 4096


@dataclass(frozen=True)
class Outline:
    """`points` are (row, column) pixels. An inclusion's outline lies just outside the nodule."""

    z_mm: float
    sop_uid: str
    inclusion: bool
    points: np.ndarray


@dataclass(frozen=True)
class Mark:
    """One reader's outlines of one nodule. A rating that is absent or zero is None."""

    reader: int
    name: str
    ratings: dict[str, int | None]
    outlines: list[Outline]

    def content(self) -> tuple[object, ...]:
        return tuple(self.ratings.values()), *((o.z_mm, o.inclusion, o.points.tobytes()) for o in self.outlines)


@dataclass
class Annotations:
    marks: dict[str, list[Mark]] = field(default_factory=dict)
    radiographs: int = 0
    unreadable: list[str] = field(default_factory=list)
    conflicts: dict[str, str] = field(default_factory=dict)


def _text(element: etree._Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _outline(roi: etree._Element) -> Outline:
    rows, columns = ([float(e.text) for e in roi.iter(f"{{*}}{tag}")] for tag in ("yCoord", "xCoord"))
    points = np.array([rows, columns]).T
    if not (np.abs(points) <= LARGEST_INDEX).all():
        raise ValueError(f"an outline reaches past pixel {LARGEST_INDEX}")
    inclusion = _text(roi, "{*}inclusion").upper() != "FALSE"
    return Outline(
        float(_text(roi, "{*}imageZposition")), _text(roi, "{*}imageSOP_UID"), inclusion, points.round().astype(int)
    )


def _marks(session: etree._Element, reader: int) -> list[Mark]:
    marks = []
    for nodule in session.iterfind("{*}unblindedReadNodule"):
        outlines = [outline for outline in map(_outline, nodule.iterfind("{*}roi")) if len(outline.points)]
        # A single point marks a nodule under 3 mm, which has neither outline nor ratings.
        if any(len(outline.points) > 1 and outline.inclusion for outline in outlines):
            ratings = {
                name: int(_text(nodule, f"{{*}}characteristics/{{*}}{tag}") or 0) or None
                for tag, name in RATINGS.items()
            }
            if ratings["malignancy"] not in (None, 1, 2, 3, 4, 5):
                raise ValueError(f"a malignancy rating of {ratings['malignancy']}")
            marks.append(Mark(reader, _text(nodule, "{*}noduleID"), ratings, outlines))
    return marks


def parse(path: Path) -> tuple[str, str, list[Mark]]:
    """The kind of message, and for a CT read its series and marks."""
    if path.stat().st_size > limits.XML_BYTES:
        raise UnusableError("unreadable XML", f"{path} is larger than the limit of {limits.XML_BYTES // 2**20} MB")
    try:
        root = etree.fromstring(path.read_bytes(), etree.XMLParser(resolve_entities=False, no_network=True))
        kind = etree.QName(root).localname
        if kind != "LidcReadMessage":
            return kind, "", []
        series_uid = _text(root, "{*}ResponseHeader/{*}SeriesInstanceUid")
        if not series_uid:
            raise ValueError("it names no series")
        marks: list[Mark] = []
        seen = set()
        for reader, session in enumerate(root.iterfind("{*}readingSession"), start=1):
            found = _marks(session, reader)
            # A reading that is listed twice still has one vote.
            identity = (_text(session, "{*}servicingRadiologistID"), *((m.name, m.content()) for m in found))
            if identity not in seen:
                marks += found
            seen.add(identity)
    except (etree.XMLSyntaxError, ValueError, TypeError) as error:
        raise UnusableError("unreadable XML", f"{path} cannot be read: {error}") from error
    return kind, series_uid, marks


def read_annotations(paths: Sequence[Path]) -> Annotations:
    """One set of marks per series. Among files that disagree, a correction wins, else the last by name."""
    annotations = Annotations()
    versions = defaultdict(list)
    for path in paths:
        try:
            kind, series_uid, marks = parse(path)
        except UnusableError as error:
            annotations.unreadable.append(error.reason)
            continue
        annotations.radiographs += kind == "IdriReadMessage"
        if series_uid:
            corrects = any(word in path.name.lower() for word in ("correction", "resubmit"))
            versions[series_uid].append((corrects, path.name, str(path), marks))
    for series_uid, found in versions.items():
        corrects, _, chosen, marks = max(found, key=lambda version: version[:3])
        annotations.marks[series_uid] = marks
        content = {mark.content() for mark in marks}
        if others := [
            path for fix, _, path, other in found if fix == corrects and {m.content() for m in other} != content
        ]:
            annotations.conflicts[series_uid] = f"{chosen} was used; it disagrees with {', '.join(others)}."
    return annotations
