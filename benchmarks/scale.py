"""LUNA16's full size and a tenth of it, on simulated sparse files; and planning for all of LIDC-IDRI."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import HOST, INTERFACES, configure, execute, header, jobs, row
from nodulelab.storage import fingerprints
from nodulelab.storage.layout import CohortFiles

SIZES = ((89, 55_107), (888, 551_065))
SLICES, SIDE = 256, 512
HEADER = (
    "NDims = 3\nDimSize = {0} {0} {1}\nElementSpacing = 1 1 1\nElementType = MET_SHORT\nElementDataFile = {2}.raw\n"
)
STUDY = {
    "name": "s",
    "split": {"scheme": "holdout"},
    "features": {"glcm": {"kind": "glcm"}, "glrlm": {"kind": "glrlm"}},
    "networks": {"cnn": {"architecture": "three_block", "epochs": 1}},
    "models": {"joined": {"classifier": "logistic", "features": ["cnn", "glrlm"]}},
}


def sparse_luna16(folder: Path, scans: int, candidates: int) -> pd.DataFrame:
    """Only each scan's middle slice is written: it holds noise, and a quarter of the candidates."""
    rng = np.random.default_rng(0)
    folder.mkdir()
    for scan in range(scans):
        (folder / f"{scan}.mhd").write_text(HEADER.format(SIDE, SLICES, scan))
        with (folder / f"{scan}.raw").open("wb") as raw:
            raw.truncate(2 * SLICES * SIDE**2)
            raw.seek(SLICES * SIDE**2)
            raw.write(rng.integers(-1000, 400, SIDE**2, np.int16).tobytes())
    points = rng.uniform(0, [SIDE - 1, SIDE - 1, SLICES - 1], (candidates, 3)).round(2)
    points[::4, 2] = SLICES // 2
    table = pd.DataFrame(points, columns=["coordX", "coordY", "coordZ"])
    table["seriesuid"], table["class"] = np.arange(candidates) * scans // candidates, np.arange(candidates) % 408 == 0
    table.astype({"class": int}).to_csv(folder / "candidates.csv", index=False)
    named = table.rename(columns={"coordX": "x", "coordY": "y", "coordZ": "z", "seriesuid": "patient_id"})
    return named.assign(image=named["patient_id"].map(f"{folder}/{{}}.mhd".format)).drop(columns="class")


def scale(data: Path, scratch: Path) -> None:
    cells: dict[str, list[str]] = {}
    for scans, candidates in SIZES:
        source = scratch / f"luna-{scans}"
        sparse_luna16(source, scans, candidates).to_csv(scratch / "all.csv", index=False)
        if not cells:
            trained = configure(scratch / "trained", {"format": "luna16", "path": source}, STUDY)
            execute(trained, *INTERFACES["nodulelab"], "export")
        cohort = {"format": "luna16", "path": source, "negatives_per_positive": None}
        study = STUDY | {"models": {"texture": {"classifier": "logistic", "features": ["glcm", "glrlm"]}}}
        folder = configure(scratch / f"run-{scans}", cohort, study)
        for stage in ("cohort", "crop", "texture"):
            wall_s = execute(folder, *INTERFACES["nodulelab"], stage).wall_s
            largest = max(job.megabytes for job in jobs(folder, stage))
            cells.setdefault(f"`{stage}`", []).append(f"{wall_s:.0f} s, {largest / 1024:.1f} GB")
        model = trained / "results/studies/s/models/joined"
        spent = execute(folder, HOST / "nodulelab", "predict", model, scratch / "all.csv")
        assert pd.read_csv(folder / "scores.csv")["score"].count() == candidates
        cells.setdefault("`nodulelab predict`", []).append(f"{spent.wall_s:.0f} s, {spent.megabytes / 1024:.1f} GB")
    header("Simulated LUNA16", *(f"{scans} scans, {candidates:,} candidates" for scans, candidates in SIZES))
    for name, values in cells.items():
        row(name, *values)


def planning(data: Path, scratch: Path) -> None:
    """A dry run looks at each source file's size and time, so empty files cost what real ones do."""
    for scan in range(1018):
        (series := scratch / f"lidc/{scan}/study/series").mkdir(parents=True)
        for number in range(240):
            (series / f"{number}.dcm").touch()
    studies = [{"name": name, "preset": name} for name in ("radiomics", "texture_svm", "multichannel_cnn", "best")]
    folder = configure(scratch / "planning", {"format": "lidc", "path": scratch / "lidc"}, *studies)
    (folder / "results/cohorts/c").mkdir(parents=True)
    source = str(scratch / "lidc")
    fingerprints.Reading(source).record(CohortFiles(folder / "results/cohorts/c"), "first", [source])
    header("Dry run of four presets", "Time")
    for name, command in INTERFACES.items():
        row(
            f"1,018 series in 244,320 files, through `{name}`", f"{execute(folder, *command, '--dry-run').wall_s:.1f} s"
        )
