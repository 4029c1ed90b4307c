"""Turns readers' outlines into masks and sizes, and groups their marks into nodules."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.spatial import KDTree
from skimage.measure import grid_points_in_poly

from nodulelab.cohorts.lidc_xml import Mark, Outline

STRICTLY_INSIDE = 1
TOUCHING_MM = 1.5


def fill(outlines: Sequence[Outline], start: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """One slice's pixels, from `start` on. No outline is itself part of the nodule."""
    inside, holes = np.zeros(shape, bool), np.zeros(shape, bool)
    for outline in outlines:
        places = grid_points_in_poly(tuple(shape), outline.points - start, binarize=False)
        if outline.inclusion:
            inside |= places == STRICTLY_INSIDE
        else:
            holes |= places > 0
    return inside & ~holes


def group_marks(marks: Sequence[Mark], pixel_mm: np.ndarray) -> list[tuple[list[Mark], bool]]:
    """Nodules, each with whether its grouping is ambiguous.

    Marks of different readers join if their outlines touch, or if one's middle lies within the
    other. Those whose middles are nearest join first, and no nodule takes two marks of one
    reader; a join that this rule forbids makes both nodules ambiguous.
    """
    clouds = [
        np.vstack([np.insert(outline.points * pixel_mm, 0, outline.z_mm, axis=1) for outline in mark.outlines])
        for mark in marks
    ]
    trees = [KDTree(cloud) for cloud in clouds]
    middles = [cloud.mean(0) for cloud in clouds]
    links = []
    for a, b in combinations(range(len(marks)), 2):
        if marks[a].reader == marks[b].reader:
            continue
        apart = float(np.linalg.norm(middles[a] - middles[b]))
        nested = apart < 0.5 * max(np.ptp(clouds[index][:, 1:], axis=0).min() / 2 for index in (a, b))
        if nested or trees[a].query(clouds[b], distance_upper_bound=TOUCHING_MM)[0].min() < TOUCHING_MM:
            links.append((apart, a, b))

    groups = [frozenset([index]) for index in range(len(marks))]
    ambiguous = set()
    for _, a, b in sorted(links):
        joined = groups[a] | groups[b]
        if len({marks[index].reader for index in joined}) < len(joined):
            ambiguous |= {a, b}
        else:
            for index in joined:
                groups[index] = joined
    nodules = sorted(
        set(groups), key=lambda group: np.mean([middles[index] for index in sorted(group)], axis=0).tolist()
    )
    return [([marks[index] for index in sorted(group)], bool(group & ambiguous)) for group in nodules]
