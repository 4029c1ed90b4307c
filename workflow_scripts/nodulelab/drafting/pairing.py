"""Reads from paths alone which mask belongs to which scan, and which scans are one patient's."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations, pairwise
from pathlib import Path

from nodulelab.imaging.volume_files import VOLUME_SUFFIXES

Words = tuple[str, ...]
SUFFIX = re.compile("|".join(f"{re.escape(suffix)}$" for suffix in (".seg.nrrd", *VOLUME_SUFFIXES)), re.IGNORECASE)
MOST_SCANS_OF_A_PATIENT = 5


def _bare(path: Path) -> str:
    return SUFFIX.sub("", path.as_posix())


def _words(path: Path) -> Words:
    """Runs of letters or of digits. A folder whose name the file repeats counts once."""
    parts = _bare(path).casefold().split("/")
    kept = [part for part, following in pairwise([*parts, ""]) if part not in following]
    return tuple(re.findall(r"[^\W\d_]+|\d+", "/".join(kept)))


def _shared_start(names: Sequence[Words]) -> int:
    """Each name keeps at least one word."""
    columns = zip(*(name[:-1] for name in names), strict=False)
    return next(
        (place for place, words in enumerate(columns) if len(set(words)) > 1), min(map(len, names), default=1) - 1
    )


def _distinctive(names: Sequence[Words]) -> list[Words]:
    """Without the words with which they all begin or end."""
    start = _shared_start(names)
    ends = [name[start:][::-1] for name in names]
    end = _shared_start(ends)
    return [name[end:][::-1] for name in ends]


def scans_of(masks: Sequence[Path], scans: Sequence[Path]) -> list[int | None]:
    """For each mask, the place of its scan: the only one in the mask's folder, or else the one whose name it holds."""
    below = defaultdict(list)
    for place, scan in enumerate(scans):
        for folder in (scan, *scan.parents):
            below[folder].append(place)
    by_key = defaultdict(list)
    for place, key in enumerate(_distinctive([_words(scan) for scan in scans])):
        by_key[key].append(place)
    names = [_words(mask) for mask in masks]
    start = _shared_start(names) if len(masks) > 2 else 0

    def by_name(words: Words) -> list[int]:
        # The scan's name starts no later than the mask's first own number, or mask 9_1 would be given to scan 1.
        own = next((place for place in range(start, len(words)) if words[place].isdigit()), None)
        spans = combinations(range(len(words) + 1), 2)
        runs = (words[low:high] for low, high in spans if own is None or (low <= own and high > start))
        return by_key.get(max((run for run in runs if run in by_key), key=len, default=()), [])

    found = []
    for mask, words in zip(masks, names, strict=True):
        near = next((below[folder] for folder in mask.parents if folder in below), [])
        fitting = near if len(near) == 1 else [place for place in by_name(words) if place in near]
        found.append(fitting[0] if len(fitting) == 1 else None)
    return found


def patients_of(scans: Sequence[Path], root: Path) -> list[str]:
    """The shortest start of each path that tells most scans apart, so that `P7_before` and `P7_after` are both `P7`.

    Taking two patients for one costs little, while one patient under two ids could be tested on after training.
    """
    texts = [_bare(Path(os.path.relpath(scan, root))) if scan != root else root.resolve().name for scan in scans]
    cuts = [[match.end() for match in re.finditer(r"\d+(?![^\W_]*\d)[^\W_]*|[^/\d](?=/|$)", text)] for text in texts]
    ids: list[str] = []
    for step in range(max(map(len, cuts), default=0)):
        ids = [
            text[: ends[min(step, len(ends) - 1)]].rpartition("/")[2] for text, ends in zip(texts, cuts, strict=True)
        ]
        if len(set(ids)) >= max(min(3, len(scans)), len(scans) / MOST_SCANS_OF_A_PATIENT):
            break
    return ids
