"""Writes the record by which the shipped models' training patients are recognised."""

import re
import zlib
from pathlib import Path

import numpy as np
import pandas as pd

from nodulelab.builtin.patients import SERIES, grain
from nodulelab.builtin.settings import PATIENTS
from nodulelab.imaging.cutting import visit
from training.data import read_patches, read_stacks

COPIES = 3
# Their whole series are what outlines are tested on, so no copy of the outlining network learns from them.
WHOLE_SERIES = ("LIDC-IDRI-0001", "LIDC-IDRI-0012")


def spared_by(patient_id: str) -> int:
    """The copy of the outlining network that does not learn from a patient, or -1 for all."""
    return -1 if patient_id in WHOLE_SERIES else zlib.crc32(patient_id.encode()) % COPIES


def patients(data: Path, scratch: Path) -> None:
    patch_sets, stacks = [read_patches(data, task) for task in ("ratings", "candidates")], read_stacks(data, scratch)
    nodules = pd.concat([cohort.nodules for cohort in patch_sets], ignore_index=True)
    ids = pd.Index(sorted({*nodules["patient_id"], *stacks.nodules["patient_id"]}))
    series = nodules.drop_duplicates("scan_id")
    grains = [
        each for cohort in patch_sets for each in visit(cohort.locations, lambda _, site: grain(site).ravel()).values()
    ]
    np.savez_compressed(
        PATIENTS,
        ids=ids.to_numpy(str),
        spared_by=np.array([spared_by(name) for name in ids], np.int8),
        series=np.array([re.findall(SERIES, uid)[0] for uid in series["scan_id"]]),
        series_patient=ids.get_indexer(series["patient_id"]).astype(np.int16),
        prints=np.packbits(np.array(grains) > 0, axis=1),
        print_patient=ids.get_indexer(nodules["patient_id"]).astype(np.int16),
        print_spacing_mm=nodules["spacing_mm"].to_numpy(np.float32),
    )
