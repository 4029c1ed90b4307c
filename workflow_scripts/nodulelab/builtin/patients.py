"""Recognises the LIDC-IDRI patients whom the shipped models were trained on, by id, series or pixels."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from nodulelab.builtin.settings import PATIENTS
from nodulelab.cohorts.cohort import Cohort
from nodulelab.cohorts.identity import header_digest
from nodulelab.imaging.cutting import Site, per_nodule, visit
from nodulelab.imaging.scans import AIR_HU, nearest

PRINT_PX = 20
SEARCHED_PX, SEARCHED_SLICES = 8, 3
# The agreement of two prints runs from -1 to 1. Different patients reach 0.5, and one scan in another form 0.8.
SAME_PIXELS = 0.65
OWN_ID = r"(?i)lidc(?:[\W_]*idri)?[\W_]*(\d{1,4})(?!\d)"
ID_IN_A_NAME = r"(?i)lidc[\W_]*idri[\W_]*(\d{4})(?!\d)"
SERIES = r"14519\.5\.2\.1\.6279\.6001\.(\d+)"


def grain(site: Site, margin_px: int = 0, slices: int = 0) -> np.ndarray:
    """The signs of the noise around a centre, in its own slice and those beside it. They do not show the anatomy."""
    centre = nearest(site.centre)
    planes = range(max(0, centre[0] - slices), min(site.scan.shape[0], centre[0] + slices + 1))
    hu = site.scan.squares(np.array([[plane, *centre[1:]] for plane in planes]), PRINT_PX + 2 + 2 * margin_px, AIR_HU)
    return np.sign(hu[:, 2:, 2:] - hu[:, 2:, :-2] - hu[:, :-2, 2:] + hu[:, :-2, :-2])


@dataclass(frozen=True)
class Known:
    """`ids` are the patients, and `spared_by` the copy of the outlining network that never saw each, or -1 for all.

    Each series and each print of the grain around a finding has the position of its patient in `ids`.
    """

    ids: np.ndarray
    spared_by: np.ndarray
    series: np.ndarray
    series_patient: np.ndarray
    prints: np.ndarray
    print_patient: np.ndarray
    print_spacing_mm: np.ndarray

    @classmethod
    @cache
    def load(cls, path: Path = PATIENTS) -> Self:
        with np.load(path) as arrays:
            return cls(**arrays)

    def agreement(self, site: Site) -> tuple[float, str]:
        """How well the closest print agrees with some place near the site, and whose it is."""
        alike = np.flatnonzero(np.abs(self.print_spacing_mm - site.scan.pixel_mm.mean()) < 0.003)
        if not len(alike):
            return -1, ""
        places = sliding_window_view(grain(site, SEARCHED_PX, SEARCHED_SLICES), (PRINT_PX, PRINT_PX), (1, 2))
        signs = 2 * np.unpackbits(self.prints[alike], axis=1).astype(np.float32) - 1
        best = (places.reshape(-1, PRINT_PX**2) @ signs.T).max(0) / PRINT_PX**2
        return float(best.max()), str(self.ids[self.print_patient[alike[best.argmax()]]])

    def _by_name(self, nodules: pd.DataFrame) -> pd.Series:
        patients, scans = nodules["patient_id"].astype(str), nodules["scan_id"].astype(str)
        numbers = [patients.str.extract(OWN_ID)[0], scans.str.extract(ID_IN_A_NAME)[0]]
        found = [
            nodules["header_digest"].map({header_digest(name): name for name in self.ids.tolist()}),
            scans.str.extract(SERIES)[0].map(dict(zip(self.series, self.ids[self.series_patient], strict=True))),
            *("LIDC-IDRI-" + number.str.zfill(4) for number in numbers),
        ]
        table = pd.concat([each.astype(object) for each in found], axis=1)
        return table.where(table.isin(self.ids.tolist())).bfill(axis=1).iloc[:, 0]

    def _by_pixels(self, locations: pd.DataFrame) -> list[str | None]:
        closest = visit(locations, lambda _, site: self.agreement(site))
        return [name if agreement >= SAME_PIXELS else None for agreement, name in closest.values()]

    def recognise(self, cohort: Cohort) -> pd.Series:
        """For each nodule, the id under which its patient is known, or an empty text."""

        def whole_patients(ids: pd.Series) -> pd.Series:
            return ids.fillna(ids.groupby(cohort.nodules["patient_id"]).transform("first"))

        ids = whole_patients(self._by_name(cohort.nodules))
        strangers = ids.index[ids.isna()]
        ids[strangers] = per_nodule(cohort.memo, "known", cohort.locations.loc[strangers], self._by_pixels)
        return whole_patients(ids).fillna("").astype(str)
