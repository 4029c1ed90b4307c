"""A radiomics study from DICOM to the report, against a tuned script. The series are simulated around real nodules."""

import struct
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import SimpleITK as sitk
from pydicom import Dataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid

from benchmarks.common import INTERFACES, ROOT, configure, execute, header, row, unpack

SLICES, SIDE, AIR_HU = 120, 512, -1024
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


def dicom_study(data: Path, scratch: Path, patients: int = 150) -> None:
    """Each patient has one nodule, and half of the nodules were rated suspicious."""
    stacks = unpack(data / "lidc-stacks.tar.xz", scratch) / "lidc-stacks"
    nodules = pd.read_csv(stacks / "nodules.csv", dtype={"ratings": str}).query("diameter_mm >= 6")
    ratings = nodules["ratings"].map(lambda cell: np.mean(list(map(int, cell.split()))))
    nodules = nodules.assign(label=(ratings > 3).astype(int))[ratings != 3].sample(frac=1, random_state=0)
    drawn = nodules.drop_duplicates("patient_id").groupby("label").head(patients // 2)
    names = [f"p{number}" for number in range(len(drawn))]
    for name, image, mask in zip(names, drawn["image"], drawn["mask"], strict=True):
        write_patient(stacks / image, stacks / mask, scratch / "scans" / name)
    table = pd.DataFrame({"nodule_id": names, "patient_id": names, "label": drawn["label"].to_numpy()})
    table["image"] = f"{scratch}/scans/" + table["patient_id"]
    table.assign(mask=table["image"] + ".nii.gz").to_csv(sheet := scratch / "nodules.csv", index=False)

    study = configure(
        scratch / "study", {"format": "table", "path": sheet}, {"name": "s", "preset": "radiomics_filtered"}
    )
    ours, results = execute(study, *INTERFACES["nodulelab"]), study / "results/studies/s"
    script = ("-m", "benchmarks.baseline.radiomics_study", sheet, results / "samples.parquet", scratch)
    theirs = execute(ROOT, sys.executable, *script)

    header(f"{len(table)} patients", "Tuned script", "nodulelab", "Ratio")
    for name, spent in (
        ("Time", (theirs.wall_s, ours.wall_s)),
        ("Processor time", (theirs.processor_s, ours.processor_s)),
    ):
        row(name, *(f"{each:.0f} s" for each in spent), f"{spent[0] / spent[1]:.1f}")
    print(
        "\nThe script's AUCs:", (scratch / "results.csv").read_text(), (results / "headline.txt").read_text(), sep="\n"
    )
