"""The `patches` format: axial crops that were cut elsewhere."""

from pathlib import Path

import numpy as np
import pandas as pd

from nodulelab.cohorts.columns import common_columns
from nodulelab.cohorts.ledger import AXES, Ledger, at_mask, content_digest, positions, records
from nodulelab.cohorts.mapping import ColumnMap
from nodulelab.cohorts.settings import Patches
from nodulelab.cohorts.sheets import read_sheet
from nodulelab.guards.errors import InputError, UnusableError
from nodulelab.imaging import masks
from nodulelab.imaging.soft_values import whole_labels
from nodulelab.imaging.sources import describe, open_source, patch_array
from nodulelab.imaging.units import not_hu
from nodulelab.storage.memo import Memo


def _arrays(path: Path) -> tuple[pd.Index, np.ndarray, np.ndarray | None]:
    if not path.is_file():
        raise InputError(f"{path} does not exist. A patches folder holds patches.npz and nodules.csv.")
    patch_array.cache_clear()
    ids, images, votes = (patch_array(str(path), key) for key in ("nodule_id", "image", "mask"))
    if ids is None or images is None:
        raise InputError(f"{path} has no array '{'nodule_id' if ids is None else 'image'}'.")
    if images.ndim != 3 or images.dtype.kind not in "iuf" or ids.shape != images.shape[:1] or not images.size:
        raise InputError(
            f"{path}: 'image' must be {ids.size} x height x width numbers, not {images.shape} of {images.dtype}."
        )
    if votes is not None and votes.shape != images.shape:
        raise InputError(f"{path}: 'mask' has the shape {votes.shape}, but 'image' has {images.shape}.")
    index = pd.Index(ids.astype(str)).str.strip()
    if index.has_duplicates:
        raise InputError(f"{path} holds the nodule_id '{index[index.duplicated()][0]}' more than once.")
    return index, images, votes


def read(path: Path, settings: Patches, labelled: bool, threads: int, memo: Memo) -> Ledger:
    archive = path / "patches.npz"
    ids, images, votes = _arrays(archive)
    mapping = ColumnMap.for_reading(settings.columns, labelled)
    sheet = read_sheet(path / "nodules.csv", ["nodule_id", "patient_id", "spacing_mm"], mapping)
    table = common_columns(sheet, labelled, own=AXES)
    table["spacing_mm"] = sheet.numbers("spacing_mm", required=True, positive=True)
    table["scan_id"] = sheet.text("series_uid").mask(sheet.text("series_uid") == "", table["nodule_id"])
    table = table.assign(**{axis: sheet.numbers(axis) for axis in AXES})
    if problem := not_hu(images, str(archive)):
        sheet.problems.append(f"{problem}.")
    sheet.stop()

    ledger = Ledger(watched=[str(archive), str(sheet.path)])
    table = ledger.sample_negatives(table, settings)
    ledger.listed = table["nodule_id"].tolist()
    centre = np.array([0, *np.array(images.shape[1:]) // 2])
    for row in records(table):
        try:
            if row["nodule_id"] not in ids:
                raise UnusableError("missing file", f"{archive} has no patch '{row['nodule_id']}'")
            index = int(ids.get_loc(row["nodule_id"]))
            ledger.check_units(not_hu(images[index], f"the patch '{row['nodule_id']}' of {archive}"), labelled)
            source = describe("patch", path=str(archive), index=index, spacing_mm=row["spacing_mm"])
            scan = open_source(source)
            if votes is None:
                found = positions(scan, np.zeros((1, 3)), centre[None])[0]
            else:
                counts, shaded = whole_labels(votes[index][None], f"the mask in {archive}")
                found = at_mask(scan, masks.trimmed(counts > 0 if shaded else counts, np.zeros(3, int)), centre)
            about = {"source": source, "digest": content_digest(images[index]), "has_volume": False}
            # A patch does not know where it lay in its scan; only the table can say.
            ledger.nodules.append(found | dict.fromkeys(AXES, np.nan) | row | about)
        except UnusableError as error:
            ledger.fault([row], error)
    return ledger
