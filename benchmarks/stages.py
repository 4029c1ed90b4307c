"""Single stages on one core, with the files in the page cache unless a row says otherwise."""

import os
import shutil
from collections.abc import Callable, Sequence
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import pydicom
import SimpleITK as sitk
from threadpoolctl import threadpool_limits

from benchmarks.baseline import stages as baseline
from benchmarks.common import header, ratio, row, seconds, unpack
from nodulelab.cohorts.cohort import read_cohort
from nodulelab.cohorts.lidc_xml import read_annotations
from nodulelab.evaluation.evaluate import evaluate
from nodulelab.features.channels import channel_maps
from nodulelab.features.measuring import feature_table
from nodulelab.features.settings import Glcm, Glrlm, Hog, Lbp
from nodulelab.imaging.cutting import cut_all
from nodulelab.imaging.settings import Crop

SCANS = 8
# LUNA16's mean scan, and its candidates per scan: by default, and with every negative.
LUNA_SLICES, LUNA_CANDIDATES = 256, (9, 620)


def evict(headers: Sequence[Path]) -> None:
    """A cohort as large as LUNA16 is never in the page cache."""
    for path in headers:
        with path.with_suffix(".raw").open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def crop_table(table: Path, between: Callable[[], None]) -> np.ndarray:
    """Both stages that touch the scan: reading the cohort, then cropping."""
    cohort = read_cohort(table, {"format": "table", "coordinates": "lps"}, labelled=False)
    between()
    return cut_all(cohort.locations, Crop(size_px=50)).image[:, 0]


def lengthened(series: Path, folder: Path, slices: int) -> Path:
    """A real series' slices, repeated above one another."""
    folder.mkdir()
    datasets = sorted(map(pydicom.dcmread, series.glob("*.dcm")), key=lambda each: float(each.ImagePositionPatient[2]))
    bottom, second = (float(each.ImagePositionPatient[2]) for each in datasets[:2])
    for index in range(slices):
        dataset = datasets[index % len(datasets)]
        dataset.ImagePositionPatient[2] = round(bottom + index * (second - bottom), 3)
        dataset.SOPInstanceUID = pydicom.uid.generate_uid()
        dataset.save_as(folder / f"{index}.dcm")
    return folder


def predictions(models: int, count: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Simulated scores, on nodules that have every kind of subgroup."""
    rng = np.random.default_rng(0)
    ratings = np.clip(np.rint(rng.normal(3, 1, (count, 1)) + rng.normal(0, 0.7, (count, 4))), 1, 5)
    nodules = pd.DataFrame({"nodule_id": np.arange(count).astype(str), "ratings": ratings.tolist()}).assign(
        patient_id=rng.integers(count // 3, size=count),
        label=(ratings.mean(1) >= 3.5).astype(int),
        diameter_mm=rng.uniform(3, 30, count),
        slice_thickness_mm=rng.choice([1, 2, 3], count),
        manufacturer=rng.choice(list("abcd"), count),
    )
    scores = 1 / (1 + np.exp(3.5 - ratings.mean(1) - rng.normal(size=(models, count))))
    rows = nodules[["nodule_id", "patient_id", "label"]].assign(repeat=0, fold=0)
    return pd.concat([rows.assign(model=f"m{n}", score=s, predicted=s > 0.5) for n, s in enumerate(scores)]), nodules


def compare_cropping(name: str, scans: list[Path], rows: pd.DataFrame, table: Path, cached: bool = True) -> None:
    pd.concat([rows[["x", "y", "z"]].assign(patient_id="P", image=str(scan)) for scan in scans]).to_csv(table)
    forget = partial(evict, [] if cached else scans)
    works = (partial(baseline.crop_table, table, 50), partial(crop_table, table, forget))
    # A new process each: in this one, freed memory would at times spare a side all its page faults.
    times = []
    for work in works:
        with get_context("spawn").Pool(1, threadpool_limits, [1]) as pool:
            times.append(pool.apply(seconds, (work, 3, forget)))
    ratio(f"Cropping {len(scans)} {name}, {len(rows)} per scan{'' if cached else ', from disk'}", *times)


def cropping(data: Path, scratch: Path) -> None:
    for archive in (data / "lidc-scans").glob("LIDC-IDRI-????.tar.xz"):
        unpack(archive, scratch / "scans")
    nodules = read_cohort(scratch / "scans", {"format": "lidc"}).nodules
    scans = [(next(scratch.rglob(str(uid))), rows) for uid, rows in nodules.groupby("scan_id")]
    scans.append((lengthened(scans[-1][0], scratch / "long", 1000), scans[-1][1]))
    for number, (folder, rows) in enumerate(scans):
        copies = [shutil.copytree(folder, scratch / f"{number}-{n}", copy_function=os.link) for n in range(SCANS)]
        name = f"DICOM series of {len(list(folder.glob('*.dcm'))):,} slices"
        compare_cropping(name, copies, rows, scratch / "many.csv")

    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(scratch / "long"))[:LUNA_SLICES])
    headers = [scratch / f"{number}.mhd" for number in range(2 * SCANS)]
    for path in headers:
        sitk.WriteImage(sitk.Cast(image, sitk.sitkInt16), path)
    os.sync()
    body = np.argwhere(sitk.GetArrayViewFromImage(image)[:, 32:-32:8, 32:-32:8] > -500) * [1, 8, 8] + [0, 32, 32]
    for count in LUNA_CANDIDATES:
        voxels = np.random.default_rng(0).choice(body, count)[:, ::-1].tolist()
        rows = pd.DataFrame(map(image.TransformIndexToPhysicalPoint, voxels), columns=["x", "y", "z"])
        for cached in (True, False):
            compare_cropping(f"`.raw` scans of {LUNA_SLICES} slices", headers, rows, scratch / "many.csv", cached)


def features(data: Path) -> None:
    locations = read_cohort(data / "lidc-patches", {"format": "patches"}).locations
    small, large = (cut_all(locations[:1000], Crop(size_px=size_px)) for size_px in (50, 56))
    ratio(
        "GLCM + GLRLM of 1,000 patches",
        seconds(lambda: baseline.texture(small.image[:, 0]), 2),
        seconds(lambda: [feature_table(small, locations, each) for each in (Glcm(), Glrlm())], 2),
    )
    ratio(
        "HOG + LBP maps of 1,000 patches",
        seconds(lambda: baseline.maps(large.image[:, 0]), 2),
        seconds(lambda: [channel_maps(large, each) for each in (Hog(cell_px=8, orientations=16), Lbp(points=16))], 2),
    )


def stages(data: Path, scratch: Path) -> None:
    header("Work", "Baseline", "nodulelab", "Ratio")
    cropping(data, scratch)
    features(data)
    header("Work", "Time")
    files = list(unpack(data / "lidc-annotations/LIDC-XML-only.tar.gz", scratch / "xml").rglob("*.xml"))
    row(f"Parsing {len(files):,} XML files", f"{seconds(lambda: read_annotations(files), 1):.1f} s")
    scored = predictions(30, 10_000)
    row(
        "Evaluating 30 models on 10,000 simulated nodules", f"{seconds(lambda: evaluate(*scored, 0.5, 0, {}), 1):.1f} s"
    )
