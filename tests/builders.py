"""Small inputs, written without the library under test."""

import os
import re
import shlex
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pydicom
import SimpleITK as sitk
import yaml
from pydicom.dataset import Dataset, FileMetaDataset

from nodulelab.cohorts.cohort import read_cohort
from nodulelab.imaging.crops import Crops
from nodulelab.imaging.cutting import cut_all
from nodulelab.imaging.settings import Crop
from nodulelab.models.model import Model
from nodulelab.sampling.settings import Needs

ROOT = Path(__file__).resolve().parents[1]
HOST = ROOT / ".venv" / "bin"
SPACING = (0.7, 0.9, 2.0)
NOT_OUTLINED = {"outlined_by": None, "outline_reason": None}
ORIGIN = (-10.0, 20.0, -100.0)


def volume(seed=0, shape=(12, 40, 44)):
    """Noise well above air, so that every voxel is recognisable and no centre counts as in air."""
    return np.random.default_rng(seed).integers(-700, 200, shape).astype(np.int16)


def point(index, spacing=SPACING, origin=ORIGIN):
    """The x, y and z columns for a (slice, row, column) index."""
    return dict(zip("xyz", np.add(origin, np.multiply(index[::-1], spacing)), strict=True))


def itk(array, spacing=SPACING, origin=ORIGIN):
    image = sitk.GetImageFromArray(array)
    image.SetSpacing(spacing)
    image.SetOrigin(origin)
    return image


def save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(image if isinstance(image, sitk.Image) else itk(image), path)
    return path


def dicom_slice(plane, position, sop="1.2.3.4", series="1.2.3", intercept=-1024, **tags):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    dataset.SOPClassUID, dataset.Modality, dataset.PatientID = pydicom.uid.CTImageStorage, "CT", "P1"
    dataset.PatientName, dataset.PatientBirthDate = "Secretname^Test", "19420317"
    dataset.SeriesInstanceUID, dataset.SliceThickness = series, 5
    dataset.ImagePositionPatient = [round(float(value), 4) for value in position]
    dataset.ImageOrientationPatient, dataset.PixelSpacing = [1, 0, 0, 0, 1, 0], [SPACING[1], SPACING[0]]
    dataset.RescaleSlope, dataset.RescaleIntercept = 1, intercept
    dataset.set_pixel_data((plane - intercept).astype(np.int16), "MONOCHROME2", 16)
    dataset.SOPInstanceUID = sop
    dataset.update(tags)
    return dataset


def save_dicom(folder, array, series="1.2.3", depths=None, change=lambda index, dataset: None, **tags):
    """File names and instance numbers are in no useful order, and the files have no extension."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for index, plane in enumerate(array):
        z = ORIGIN[2] + SPACING[2] * (index if depths is None else depths[index])
        dataset = dicom_slice(
            plane, (*ORIGIN[:2], z), f"{series}.{index + 1}", series, InstanceNumber=99 - index, **tags
        )
        change(index, dataset)
        paths.append(folder / f"IM{index * 7 % 101}-{series.replace('.', '')}")
        dataset.save_as(paths[-1], enforce_file_format=True)
    return paths


def square(low, high):
    return [(low, low), (low, high), (high, high), (high, low)]


def roi(points, index, series="1.2.3", inclusion=True, sop=None):
    edges = "".join(f"<edgeMap><xCoord>{column}</xCoord><yCoord>{row}</yCoord></edgeMap>" for row, column in points)
    return (
        f"<roi><imageZposition>{ORIGIN[2] + SPACING[2] * index}</imageZposition>"
        f"<imageSOP_UID>{sop or f'{series}.{index + 1}'}</imageSOP_UID>"
        f"<inclusion>{str(inclusion).upper()}</inclusion>{edges}</roi>"
    )


def mark(*rois, rating=4):
    ratings = (
        ""
        if rating is None
        else f"<characteristics><margin>2</margin><malignancy>{rating}</malignancy></characteristics>"
    )
    return f"<unblindedReadNodule><noduleID>n</noduleID>{ratings}{''.join(rois)}</unblindedReadNodule>"


def save_xml(path, *readings, series="1.2.3"):
    sessions = "".join(
        f"<readingSession><servicingRadiologistID>{number}</servicingRadiologistID>{marks}</readingSession>"
        for number, marks in enumerate(readings)
    )
    header = f"<ResponseHeader><SeriesInstanceUid>{series}</SeriesInstanceUid></ResponseHeader>"
    path.write_text(f'<LidcReadMessage xmlns="http://www.nih.gov">{header}{sessions}</LidcReadMessage>')
    return path


def table_cohort(folder, rows, coordinates="lps"):
    """Rows are labelled, and of one patient, unless they say otherwise."""
    pd.DataFrame([{"patient_id": "P1", "label": 1} | row for row in rows]).to_csv(folder / "nodules.csv", index=False)
    return read_cohort(folder / "nodules.csv", {"format": "table", "coordinates": coordinates})


def cropped(cohort, size_px=8, spacing_mm=None, view="axial"):
    return cut_all(cohort.locations, Crop.model_construct(size_px=size_px, spacing_mm=spacing_mm, view=view))


def crops_of(images, masks=None, spacing_mm=1.0):
    images = np.asarray(images, np.int16)
    images = images[:, None] if images.ndim == 3 else images
    votes = np.zeros(images.shape, np.uint8) if masks is None else np.asarray(masks, np.uint8).reshape(images.shape)
    count = len(images)
    return Crops(np.arange(count).astype(str), images, votes, np.full((count, 3), spacing_mm), np.zeros(count, bool))


def save_patches(folder, patients=40, seed=0, prefix="P"):
    """Two discs per patient. Larger and brighter ones are rated higher."""
    rng = np.random.default_rng(seed)
    count = 2 * patients
    radius, brightness = rng.uniform(2.5, 9, count), rng.uniform(-400, 100, count)
    masks = np.hypot(*np.indices((32, 32)) - 16) <= radius[:, None, None]
    images = np.where(masks, brightness[:, None, None], -850) + rng.normal(0, 40, masks.shape)
    rating = 3.3 + 0.45 * (radius - 5.75) + (brightness + 150) / 250
    ratings = np.clip(np.rint(rating[:, None] + rng.normal(0, 0.7, (count, 3))), 1, 5).astype(int)
    table = pd.DataFrame(
        {
            "nodule_id": [f"{prefix}n{number}" for number in range(count)],
            "patient_id": [f"{prefix}{number // 2}" for number in range(count)],
            "spacing_mm": 0.8,
            "ratings": [" ".join(map(str, row)) for row in ratings],
            "age": rng.integers(40, 80, count),
            "smoking": rng.choice(["never", "Former", "current"], count),
        }
    )
    write_patches(folder, table, images, masks)
    return table


def write_patches(folder, table, images, masks=None):
    folder.mkdir(parents=True, exist_ok=True)
    arrays = {"nodule_id": table["nodule_id"].to_numpy(str), "image": np.asarray(images).astype(np.int16)}
    np.savez(folder / "patches.npz", **arrays, **({} if masks is None else {"mask": masks.astype(np.uint8)}))
    table.to_csv(folder / "nodules.csv", index=False)


def host_variables():
    return os.environ | {"PATH": f"{HOST}{os.pathsep}{os.environ['PATH']}"}


def execute(folder, *command, succeeds=True, environment=None):
    """What a command prints."""
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    environment = environment or host_variables()
    done = subprocess.run(list(map(str, command)), cwd=folder, env=environment, text=True, check=False, **output)
    assert (done.returncode == 0) == succeeds, done.stdout[-6000:]
    return done.stdout


def launch(folder, *arguments, succeeds=True):
    return execute(folder, "nodulelab", *arguments, succeeds=succeeds)


def snakemake(folder, *arguments, succeeds=True):
    return execute(folder, "snakemake", *arguments, "--cores", "all", "--use-conda", succeeds=succeeds)


def planned(folder, *arguments):
    """How many jobs of each rule a run would start."""
    rules = re.findall(r"^(?:local)?rule (\w+):", snakemake(folder, *arguments, "--dry-run"), re.MULTILINE)
    return Counter(rule for rule in rules if rule != "all")


def write_config(folder, cohorts, *studies):
    (folder / "config.yaml").write_text(yaml.safe_dump({"cohorts": cohorts, "studies": list(studies)}, sort_keys=False))


def small_study(folder):
    """Every kind of job once or twice."""
    save_patches(folder / "discs", 40)
    study = {
        "name": "s",
        "cohort": "discs",
        "crop": {"size_px": 32},
        "split": {"scheme": "holdout"},
        "features": {"glcm": {"kind": "glcm"}},
        "networks": {"cnn": {"architecture": "three_block", "maps": 8, "hidden": 1024, "epochs": 4, "batch_size": 16}},
        "models": {"joined": {"classifier": "logistic", "features": ["cnn", "glcm"], "C": 0.01}},
    }
    write_config(folder, {"discs": {"format": "patches", "path": "discs"}}, study)
    return folder


def assert_same_results(folder, reference):
    for name in ("predictions", "metrics"):
        tables = (pd.read_parquet(each / f"results/studies/s/{name}.parquet") for each in (folder, reference))
        pd.testing.assert_frame_equal(*tables, check_exact=True)
    weights = "results/studies/s/models/joined/cnn-r0f0.safetensors"
    assert (folder / weights).read_bytes() == (reference / weights).read_bytes()
    assert Model.load(folder / "results/studies/s/models/joined").manifest.model == "joined"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def commands(page):
    """The shell commands of a page of the manual, as lists of words."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def write_examples(page, folder):
    """Saves each block of a page whose first line is a comment that names a file."""
    for block in blocks(page, "python") + blocks(page, "yaml"):
        if name := re.match(r"# (\w+\.\w+)\n", block):
            (folder / name[1]).write_text(block)
    return folder


def feature_sheet(patients=60, noise=5, seed=0, prefix="P"):
    """One nodule each. The column `good` has a true AUC of 0.92, and the others none."""
    rng = np.random.default_rng(seed)
    labels = np.arange(patients) % 2
    columns = {f"noise{number}": rng.normal(size=patients) for number in range(noise)}
    ids = [f"{prefix}{number}" for number in range(patients)]
    return pd.DataFrame({"patient_id": ids, "label": labels, "good": rng.normal(2 * labels), **columns})


def needs_of(**changes):
    nothing = {"columns": [], "withheld": [], "batches": [], "keep": {}, "scores": {}, "labels": {}, "masks": None}
    return Needs(**nothing | dict.fromkeys(["all_columns", "size", "pairwise"], False) | changes)
