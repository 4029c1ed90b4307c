"""A radiomics study from DICOM to the report, against a tuned script. The series are simulated around real nodules."""

import shutil
import struct
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import SimpleITK as sitk
from pydicom import Dataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid

from benchmarks.common import INTERFACES, ROOT, configure, execute, header, jobs, row, start_up, unpack

SLICES, SIDE, AIR_HU = 120, 512, -1024
PATIENTS, ADDED = 150, 10
STUDY: dict[str, Any] = {"name": "s", "preset": "radiomics_filtered"}
IMAGE_STAGES = ("cohort", "quality", "crop", "texture")
PIXEL_DATA = struct.pack("<HH2s2xI", 0x7FE0, 0x0010, b"OW", 2 * SIDE * SIDE)


def _series(patient: str, spacing_mm: list[float]) -> Any:
    """The header that its slices share."""
    dataset: Any = Dataset()
    dataset.update(
        {name: generate_uid() for name in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")}
        | {"SOPClassUID": CTImageStorage, "Modality": "CT", "PatientID": patient, "Rows": SIDE, "Columns": SIDE}
        | {"PixelSpacing": spacing_mm[1::-1], "SliceThickness": spacing_mm[2]}
        | {"ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "RescaleSlope": 1, "RescaleIntercept": AIR_HU}
        | {"SamplesPerPixel": 1, "PhotometricInterpretation": "MONOCHROME2", "PixelRepresentation": 1}
        | {"BitsAllocated": 16, "BitsStored": 16, "HighBit": 15}
    )
    dataset.ensure_file_meta()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    return dataset


def write_patient(stack: Path, outline: Path, folder: Path) -> None:
    """A whole series and its mask. The stack's end slices repeat, and the air around it is a hole in each file."""
    image, inside = sitk.ReadImage(stack), sitk.GetArrayFromImage(sitk.ReadImage(outline))
    spacing_mm, stored = [round(each, 4) for each in image.GetSpacing()], sitk.GetArrayFromImage(image) - AIR_HU
    margins = [
        ((side - length) // 2, (side - length + 1) // 2)
        for side, length in zip((SLICES, SIDE, SIDE), stored.shape, strict=True)
    ]
    rows = np.pad(np.pad(stored, (margins[0], (0, 0), (0, 0)), "edge"), ((0, 0), (0, 0), margins[2])).astype("<i2")
    dataset = _series(folder.name, spacing_mm)
    folder.mkdir(parents=True)
    for index, pixels in enumerate(rows):
        position = [0, 0, round(index * spacing_mm[2], 4)]
        dataset.update({"SOPInstanceUID": generate_uid(), "InstanceNumber": index, "ImagePositionPatient": position})
        with (folder / f"{index}.dcm").open("wb") as file:
            dataset.save_as(file, enforce_file_format=True)
            file.write(PIXEL_DATA)
            start = file.tell()
            file.truncate(start + 2 * SIDE * SIDE)
            file.seek(start + 2 * SIDE * margins[1][0])
            file.write(pixels.tobytes())
    mask = sitk.GetImageFromArray(np.pad((inside > 0).astype(np.uint8), margins))
    mask.SetSpacing(spacing_mm)
    sitk.WriteImage(mask, folder.with_suffix(".nii.gz"))


def _cohort(data: Path, scratch: Path) -> pd.DataFrame:
    """Each patient has one nodule and a made-up age. Half of the nodules were rated suspicious."""
    stacks = unpack(data / "lidc-stacks.tar.xz", scratch) / "lidc-stacks"
    nodules = pd.read_csv(stacks / "nodules.csv", dtype={"ratings": str}).query("diameter_mm >= 6")
    ratings = nodules["ratings"].map(lambda cell: np.mean(list(map(int, cell.split()))))
    nodules = nodules.assign(label=(ratings > 3).astype(int))[ratings != 3].sample(frac=1, random_state=0)
    nodules = nodules.drop_duplicates("patient_id")
    rank = nodules.groupby("label").cumcount()
    drawn = pd.concat(
        [nodules[rank < PATIENTS / 2], nodules[rank.between(PATIENTS / 2, (PATIENTS + ADDED) / 2, "left")]]
    )
    names = [f"p{number}" for number in range(len(drawn))]
    for name, image, mask in zip(names, drawn["image"], drawn["mask"], strict=True):
        write_patient(stacks / image, stacks / mask, scratch / "scans" / name)
    table = pd.DataFrame({"nodule_id": names, "patient_id": names, "label": drawn["label"].to_numpy()})
    table["image"] = f"{scratch}/scans/" + table["patient_id"]
    return table.assign(mask=table["image"] + ".nii.gz", age=np.random.default_rng(0).integers(45, 85, len(table)))


def _edits(table: pd.DataFrame, sheet: Path, folder: Path) -> None:
    """A week's changes, one after the other."""
    clinical = {
        "features": {"clinical": {"kind": "columns", "columns": ["age"]}},
        "models": {"clinical": {"classifier": "logistic", "features": ["clinical"]}},
    }
    corrected = table.assign(age=table["age"].mask(table.index == 0, 99))
    header("Edit", "To the new report", "Of which reading, cropping and measuring")
    for name, rows, more in (
        ("A cell corrected that no model uses", corrected[:PATIENTS], {}),
        ("A model of that column added", corrected[:PATIENTS], clinical),
        ("A cell corrected that this model uses", table[:PATIENTS], clinical),
        (f"{ADDED} scans added, so that every model is fitted again", table, clinical),
    ):
        if rows.to_csv(index=False) != sheet.read_text():
            rows.to_csv(sheet, index=False)
        shutil.rmtree(folder / "results/logs")
        spent = execute(configure(folder, {"format": "table", "path": sheet}, STUDY | more), *INTERFACES["nodulelab"])
        on_images = sum(job.processor_s for stage in IMAGE_STAGES for job in jobs(folder, stage))
        row(name, f"{spent.wall_s:.0f} s", f"{on_images:.1f} s of processor time")


def dicom_study(data: Path, scratch: Path) -> None:
    table, sheet = _cohort(data, scratch), scratch / "nodules.csv"
    table[:PATIENTS].to_csv(sheet, index=False)
    study = configure(scratch / "study", {"format": "table", "path": sheet}, STUDY)
    ours, results = execute(study, *INTERFACES["nodulelab"]), study / "results/studies/s"
    script = ("-m", "benchmarks.baseline.radiomics_study", sheet, results / "samples.parquet", scratch)
    theirs = execute(ROOT, sys.executable, *script)

    header(f"{PATIENTS} patients", "Tuned script", "nodulelab", "Ratio")
    for name, spent in (
        ("Time", (theirs.wall_s, ours.wall_s)),
        ("Processor time", (theirs.processor_s, ours.processor_s)),
    ):
        row(name, *(f"{each:.0f} s" for each in spent), f"{spent[0] / spent[1]:.1f}")
    print("\nThe script's AUCs:", (scratch / "results.csv").read_text(), (results / "headline.txt").read_text())
    stages = {
        path.name: sum(job.processor_s for job in jobs(study, path.name)) for path in study.glob("results/logs/*")
    }
    print("Start-up:", start_up(study, ours), *(f"{name} {seconds:.1f} s" for name, seconds in sorted(stages.items())))
    _edits(table, sheet, study)
