"""Gives a cohort's nodules the model's outlines, and the sizes that follow from them. Their points stay as given."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd
import torch

from nodulelab.builtin.patients import Known
from nodulelab.builtin.settings import OUTLINES
from nodulelab.cohorts.cohort import Cohort
from nodulelab.cohorts.columns import BY_MODEL, KNOWN_AS, OUTLINE_REASON, OUTLINED_BY
from nodulelab.cohorts.ledger import Row, of_mask, side_by_side
from nodulelab.guards.errors import UnusableError
from nodulelab.imaging.cutting import Site, per_nodule, visit
from nodulelab.outlining.outliner import LARGEST_MM, TOO_LARGE, load_network, outline
from nodulelab.outlining.unet import UNet
from nodulelab.sampling.labels import SIZE_KNOWN_FOR

NO_MASK = {"has_mask": False} | dict.fromkeys(("mask_start", "mask_shape", "mask_votes", "mask_readers"))


@cache
def networks_for(known_as: str) -> list[UNet]:
    """All the copies, or for a patient whom some were trained on, the one that was not."""
    known = Known.load()
    copy = dict(zip(known.ids.tolist(), known.spared_by.tolist(), strict=True)).get(known_as, -1)
    return _copies() if copy < 0 else [_copies()[copy]]


@cache
def _copies() -> list[UNet]:
    return [load_network(path) for path in sorted(OUTLINES.glob("*.safetensors"))]


def _row(site: Site, known_as: str) -> Row:
    try:
        mask = outline(networks_for(known_as), site)
    except UnusableError as error:
        # A missing size would be imputed as the cohort's median, and a mass would pass for a small nodule.
        size_mm = LARGEST_MM if error.kind == TOO_LARGE else np.nan
        return NO_MASK | {"diameter_mm": size_mm, OUTLINED_BY: None, OUTLINE_REASON: error.reason}
    return of_mask(site.scan, mask) | {OUTLINED_BY: BY_MODEL, OUTLINE_REASON: None}


def _rows(locations: pd.DataFrame) -> dict[int, Row]:
    """On one thread, so that the outlines do not depend on the number of cores."""
    torch.set_num_threads(1)
    known_as = locations[KNOWN_AS].tolist()
    found = visit(locations, lambda row, site: _row(site, known_as[row]))
    return dict(zip(locations.index, found.values(), strict=True))


def _all_rows(locations: pd.DataFrame, threads: int) -> list[Row]:
    scans = [(some,) for _, some in locations.groupby("source", sort=False)]
    found = {index: row for part in side_by_side(_rows, scans, threads) for index, row in part.items()}
    return [found[index] for index in locations.index]


def _updated(table: pd.DataFrame, rows: dict[int, Row]) -> pd.DataFrame:
    columns = {}
    for name in {key for row in rows.values() for key in row} & {*table}:
        cells = [rows.get(index, {}).get(name, old) for index, old in table[name].items()]
        columns[name] = pd.Series(cells, table.index, dtype=object if name.startswith("mask_") else table[name].dtype)
    return table.assign(**columns)


def with_outlines(cohort: Cohort, rows: pd.Series, threads: int) -> Cohort:
    """A nodule that gets no outline stays, with the reason. The table's own sizes stand if it gives nearly all."""
    points = cohort.locations.assign(**{KNOWN_AS: cohort.nodules[KNOWN_AS]})[rows]
    points = points.drop(columns=["diameter_mm", *NO_MASK], errors="ignore")
    found = dict(
        zip(points.index, per_nodule(cohort.memo, "outline", points, partial(_all_rows, threads=threads)), strict=True)
    )
    own_sizes = cohort.nodules["diameter_mm"].mask(cohort.nodules["has_mask"].astype(bool))[rows]
    if own_sizes.notna().mean() >= SIZE_KNOWN_FOR:
        found = {index: row | {"diameter_mm": own_sizes[index]} for index, row in found.items()}
    return replace(cohort, nodules=_updated(cohort.nodules, found), locations=_updated(cohort.locations, found))
