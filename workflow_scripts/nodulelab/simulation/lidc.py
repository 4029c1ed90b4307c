"""Writes simulated scans and readings as LIDC-IDRI's DICOM and XML files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pydicom
from lxml import etree
from lxml.builder import ElementMaker
from pydicom.dataset import Dataset, FileMetaDataset
from scipy.ndimage import binary_dilation
from skimage.measure import find_contours

from nodulelab.simulation.chest import Chest, Nodule, simulate_chest, uid

READERS = 4
INTERCEPT = -1024
E = ElementMaker(namespace="http://www.nih.gov", nsmap={None: "http://www.nih.gov"})


def _write_series(folder: Path, chest: Chest, patient_id: str, series_uid: str, sop_uids: Sequence[str]) -> None:
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    dataset.SOPClassUID, dataset.Modality = pydicom.uid.CTImageStorage, "CT"
    dataset.ImageType, dataset.Manufacturer = ["DERIVED", "SECONDARY", "AXIAL"], "Simulated"
    dataset.PatientID, dataset.SeriesInstanceUID = patient_id, series_uid
    dataset.StudyInstanceUID, dataset.FrameOfReferenceUID = f"{series_uid}.1", f"{series_uid}.2"
    dataset.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
    dataset.SliceThickness, dataset.PixelSpacing = float(chest.spacing_mm[0]), chest.spacing_mm[1:].tolist()
    dataset.RescaleSlope, dataset.RescaleIntercept = 1, INTERCEPT
    for index, (plane, sop_uid) in enumerate(zip(chest.image, sop_uids, strict=True)):
        dataset.SOPInstanceUID, dataset.InstanceNumber = sop_uid, len(sop_uids) - index
        dataset.ImagePositionPatient = chest.point_mm(np.array([index, 0, 0])).round(3).tolist()
        dataset.set_pixel_data(plane - np.int16(INTERCEPT), "MONOCHROME2", 16, generate_instance_uid=False)
        dataset.save_as(folder / f"1-{dataset.InstanceNumber:03d}.dcm", enforce_file_format=True)


def _mark(chest: Chest, nodule: Nodule, name: str, sop_uids: Sequence[str], rng: np.random.Generator) -> etree._Element:
    scores = {
        "subtlety": 2 + nodule.diameter_mm / 6,
        "internalStructure": 1,
        "calcification": 3 if nodule.density_hu > 200 else 6,
        "sphericity": 4.5 - nodule.spiculation,
        "margin": 5 - 2 * nodule.spiculation,
        "lobulation": 1 + 2 * nodule.spiculation,
        "spiculation": 1 + 4 * nodule.spiculation,
        "texture": 1.5 if nodule.density_hu < -300 else 5,
        "malignancy": nodule.suspicion,
    }
    ratings = [
        E(
            tag,
            str(
                value
                if tag in ("internalStructure", "calcification")
                else int(np.clip(round(rng.normal(value, 0.8)), 1, 5))
            ),
        )
        for tag, value in scores.items()
    ]
    mark = E.unblindedReadNodule(E.noduleID(name), E.characteristics(*ratings))
    for offset, plane in enumerate(nodule.depth > rng.normal(0, 0.3)):
        if plane.any():
            # The outline runs through the pixels just outside the nodule.
            contour = max(find_contours(binary_dilation(np.pad(plane, 2)), 0.99), key=len)
            points = np.clip(contour.round().astype(int) - 2 + nodule.start[1:], 0, np.array(chest.image.shape[1:]) - 1)
            index = nodule.start[0] + offset
            z_mm = chest.point_mm(np.array([index, 0, 0]))[2]
            edges = [E.edgeMap(E.xCoord(str(column)), E.yCoord(str(row))) for row, column in points]
            mark.append(
                E.roi(E.imageZposition(f"{z_mm:.3f}"), E.imageSOP_UID(sop_uids[index]), E.inclusion("TRUE"), *edges)
            )
    return mark


def write_cohort(folder: Path, patients: int, seed: int) -> None:
    for number in range(patients):
        rng = np.random.default_rng([seed, 1018, number])
        chest, series_uid = simulate_chest(rng), uid(seed, 1018, number)
        patient_id = f"SIM-{seed}-R{number:04d}"
        sop_uids = [f"{series_uid}.3.{index + 1}" for index in range(len(chest.image))]
        series_folder = folder / patient_id / series_uid
        series_folder.mkdir(parents=True)
        _write_series(series_folder, chest, patient_id, series_uid, sop_uids)

        message = E.LidcReadMessage(E.ResponseHeader(E.SeriesInstanceUid(series_uid)))
        for reader in range(READERS):
            # Readers overlook small nodules more often.
            seen = [(n, nodule) for n, nodule in enumerate(chest.nodules) if rng.random() > 1.2 / nodule.diameter_mm]
            marks = [_mark(chest, nodule, f"Nodule {n + 1:03d}", sop_uids, rng) for n, nodule in seen]
            message.append(E.readingSession(E.servicingRadiologistID(f"simulated-{reader}"), *marks))
        etree.ElementTree(message).write(series_folder / "reads.xml", encoding="UTF-8", xml_declaration=True)
