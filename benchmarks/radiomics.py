"""Radiomics of one nodule at a time, against pyradiomics and, where they are installed, pictologics and fastrad."""

import pickle
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.common import ROOT, execute, header, row, unpack
from benchmarks.hospital import worked_table
from nodulelab.cohorts.cohort import read_cohort
from nodulelab.features.filters import column_prefix
from nodulelab.features.radiomic import box_around, snake_case
from nodulelab.imaging.cutting import cut_all
from nodulelab.imaging.settings import Crop

NODULES = 60
# With this rim, a box leaves five voxels around the mask, as pyradiomics' own `preCrop` does.
RIM_MM = 4
ONE_THREAD = ("env", "OMP_NUM_THREADS=1", "MKL_NUM_THREADS=1", "NUMBA_NUM_THREADS=1")

Nodules = list[tuple[np.ndarray, np.ndarray]]


def _crops(table: pd.DataFrame, scratch: Path, size_px: int) -> Nodules:
    table.to_csv(scratch / "nodules.csv", index=False)
    locations = read_cohort(scratch / "nodules.csv", {"format": "table"}).locations
    crops = cut_all(locations, Crop(view="volume", size_px=size_px, spacing_mm=1))
    return list(zip(crops.image, crops.regions("half").astype(np.uint8), strict=True))


def _tight(nodules: Nodules) -> Nodules:
    boxes = [box_around(mask, np.ones(3), RIM_MM) for _, mask in nodules]
    return [(image[box].copy(), mask[box].copy()) for (image, mask), box in zip(nodules, boxes, strict=True)]


def _timed(library: str, nodules: Nodules, filtered: bool, scratch: Path) -> tuple[float, np.ndarray, list[Any]]:
    (file := scratch / "nodules.pickle").write_bytes(pickle.dumps(nodules))
    execute(ROOT, *ONE_THREAD, sys.executable, "-m", "benchmarks.extractors", library, file, "filtered" * filtered)
    return pickle.loads(file.with_suffix(".out").read_bytes())


def _agreement(ours: list[pd.DataFrame], theirs: list[dict[str, Any]]) -> str:
    """Among the values that are defined. LoG images are stored with seven digits."""

    def column(key: str) -> str:
        image_type, name, feature = key.split("_")
        return f"{column_prefix(image_type)}{name}_{snake_case(feature)}"

    found = pd.concat(ours)
    expected = pd.DataFrame(theirs).map(lambda value: float(np.real(value))).rename(columns=column)[found.columns]
    log = found.columns.str.startswith("log")
    close = np.isclose(found, expected, rtol=np.where(log, 1e-5, 1e-9), atol=np.where(log, 1e-3, 1e-7))
    return f"{close.sum():,} of {found.notna().sum(axis=None):,}"


def radiomics(data: Path, scratch: Path) -> None:
    folder = unpack(data / "public-masks.tar.xz", scratch) / "public-masks/ibsi-ct/nifti"
    phantom = {"patient_id": "p", "image": folder / "image/phantom.nii.gz", "mask": folder / "mask/mask.nii.gz"}
    mass = _tight(_crops(pd.DataFrame([phantom | {"label": 1}]), scratch, 160))
    drawn = worked_table(unpack(data / "lidc-stacks.tar.xz", scratch) / "lidc-stacks", 699)
    small = _crops(drawn.sample(NODULES, random_state=1), scratch, 64)
    cases = {"Nodules in crops of 64³": small, "Nodules in tight boxes": _tight(small), "A mass": mass}
    rivals = [name for name in ("pictologics", "fastrad") if find_spec(name)]

    least, median, most = np.percentile([mask.sum() for _, mask in small], [0, 50, 100])
    print(f"\nNodules of {least:.0f} to {most:.0f} voxels, with a median of {median:.0f}; a mass of {mass[0][1].sum()}")
    header("Features", "Input", "nodulelab", "pyradiomics", *rivals, "Values that agree")
    for filtered in (False, True):
        for case, nodules in cases.items():
            libraries = ["nodulelab", "pyradiomics", *([] if filtered else rivals)]
            first_s, best_s, values = zip(
                *(_timed(each, nodules, filtered, scratch) for each in libraries), strict=True
            )
            times = [f"{1000 * np.mean(each):,.1f} ms ({np.mean(each) / np.mean(best_s[0]):.1f})" for each in best_s]
            absent = [""] * len(rivals) * filtered
            row(values[0][0].shape[1], case, *times, *absent, _agreement(*values[:2]))
            if nodules is small and not filtered:
                row(107, "First start", *(f"{each:.2f} s ({each / first_s[0]:.1f})" for each in first_s), "")
