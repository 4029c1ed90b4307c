"""Prints the tables of docs/speed.md: `make benchmark DATA=<folder of real data> MODEL=<model folder>`."""

import os
import resource
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pydicom

from nodulelab.cohorts.cohort import read_cohort
from nodulelab.cohorts.lidc_xml import read_annotations
from nodulelab.evaluation.evaluate import evaluate
from nodulelab.imaging.crops import Crops
from nodulelab.imaging.cutting import cut_all

LAUNCHER = Path(__file__).resolve().parents[1] / ".venv" / "bin" / "nodulelab"
SCANS = 8
PICTURE = {"window_hu": (-1000, 400), "region": "whole"}


def seconds(work: Callable[[], Any], tries: int = 3) -> float:
    times = []
    for _ in range(tries):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def ratio(name: str, theirs: Callable[[], Any], ours: Callable[[], Any]) -> None:
    slow, fast = seconds(theirs), seconds(ours)
    print(f"| {name} | {slow:.2f} s | {fast:.3f} s | {slow / fast:.1f} |", flush=True)


def crop_table(table: Path) -> np.ndarray:
    """Both stages that touch the scan: reading the cohort, then cropping."""
    cohort = read_cohort(table, {"format": "table", "coordinates": "lps"}, labelled=False)
    return cut_all(cohort.locations, 50, None, "axial").image[:, 0]


def peak_mb(table: Path) -> float:
    crop_table(table)
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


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
    rows = nodules[["nodule_id", "patient_id", "label"]].assign(repeat=0)
    return pd.concat([rows.assign(model=f"m{n}", score=s, predicted=s > 0.5) for n, s in enumerate(scores)]), nodules


def main(data: Path, model: Path, scratch: Path) -> None:
    # Imported here, so that the process which measures memory loads only what cropping does.
    from benchmarks import baseline
    from nodulelab.features.catalogue import feature_table
    from nodulelab.features.channels import channel_maps

    for name in (
        "lidc-scans/LIDC-IDRI-0001.tar.xz",
        "lidc-scans/LIDC-IDRI-0012.tar.xz",
        "lidc-annotations/LIDC-XML-only.tar.gz",
    ):
        with tarfile.open(data / name) as archive:
            archive.extractall(scratch / name.split("/")[0], filter="data")
    nodules = read_cohort(scratch / "lidc-scans", {"format": "lidc"}).nodules
    scans = [(next(scratch.rglob(str(uid))), rows) for uid, rows in nodules.groupby("scan_id")]
    scans.append((lengthened(scans[-1][0], scratch / "long", 1000), scans[-1][1]))

    print("| Work | Baseline | nodulelab | Ratio |\n| --- | --- | --- | --- |")
    for number, (folder, rows) in enumerate(scans):
        points, table = rows[["x", "y", "z"]].to_numpy().tolist(), scratch / f"{number}.csv"
        rows = rows[["patient_id", "x", "y", "z"]]
        rows.assign(image=str(folder)).to_csv(table)
        copies = [shutil.copytree(folder, scratch / f"{number}-{n}", copy_function=os.link) for n in range(SCANS)]
        pd.concat([rows.assign(image=str(copy)) for copy in copies]).to_csv(scratch / "many.csv")
        ratio(
            f"Cropping {SCANS} DICOM series of {len(list(folder.glob('*.dcm'))):,} slices and {len(rows)} nodule(s)",
            partial(baseline.crop_series, copies, points, 50),
            partial(crop_table, scratch / "many.csv"),
        )

    locations = read_cohort(data / "lidc-patches", {"format": "patches"}).locations[:500]
    small: Crops = cut_all(locations, 50, None, "axial")
    large: Crops = cut_all(locations, 56, None, "axial")
    sets: list[dict[str, Any]] = [{"kind": "glcm", "distances": [1, 2, 3, 4]}, {"kind": "glrlm"}]
    ratio(
        "GLCM + GLRLM of 500 patches",
        lambda: baseline.texture(small.image[:, 0]),
        lambda: [feature_table(small, PICTURE | {"levels": 32} | each) for each in sets],
    )
    channels = [{"kind": "hog", "cell_px": 8, "orientations": 16}, {"kind": "lbp", "points": 16}]
    ratio(
        "HOG + LBP maps of 500 patches",
        lambda: baseline.maps(large.image[:, 0]),
        lambda: [channel_maps(large, PICTURE | each) for each in channels],
    )

    print("\n| Work | Measured |\n| --- | --- |")
    with get_context("spawn").Pool(1) as pool:
        print(f"| Memory to crop the 1,000-slice series | {pool.apply(peak_mb, [table]):.0f} MB |")
    files = list((scratch / "lidc-annotations").rglob("*.xml"))
    print(f"| Parsing {len(files):,} XML files | {seconds(lambda: read_annotations(files), 1):.1f} s |")
    scored = predictions(30, 10_000)
    print(
        f"| Evaluating 30 models on 10,000 simulated nodules | {seconds(lambda: evaluate(*scored, 0.5, 0), 1):.1f} s |"
    )
    command: list[str | Path] = [LAUNCHER, "predict", model, scratch / "1.csv", "-o", scratch / "scores.csv"]
    taken = seconds(lambda: subprocess.run(command, check=True, capture_output=True), 1)
    assert pd.read_csv(scratch / "scores.csv")["score"].notna().all(), "the model must need only coordinates"
    print(f"| `nodulelab predict` with `{model.name}` on one DICOM series, start-up included | {taken:.1f} s |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(sys.argv[2]), Path(temporary))
