"""Writes simulated scans and candidates as LUNA16's .mhd, .raw and CSV files."""

from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk

from nodulelab.simulation.chest import simulate_chest, uid

FLIPPED_EVERY = 7
POINT = ["seriesuid", "coordX", "coordY", "coordZ"]


def write_cohort(folder: Path, patients: int, seed: int) -> None:
    candidates, annotations, excluded, series = [], [], [], []
    for number in range(patients):
        rng = np.random.default_rng([seed, 16, number])
        chest, series_uid = simulate_chest(rng), uid(seed, 16, number)
        image = sitk.GetImageFromArray(chest.image)
        image.SetSpacing(chest.spacing_mm[::-1].tolist())
        image.SetOrigin(chest.origin_mm.tolist())
        if number % FLIPPED_EVERY == 1:
            image = sitk.DICOMOrient(image, "RAS")
        subset = folder / f"subset{number % 10}"
        subset.mkdir(parents=True, exist_ok=True)
        sitk.WriteImage(image, subset / f"{series_uid}.mhd")

        series.append([series_uid, f"SIM-{seed}-C{number:04d}"])
        for nodule in chest.nodules:
            point = chest.point_mm(nodule.centre)
            annotations.append([series_uid, *point, nodule.diameter_mm])
            candidates.append([series_uid, *point + rng.normal(0, 0.5, 3), 1])
        negatives = [[series_uid, *chest.point_mm(index)] for index in rng.permutation(chest.lookalikes)]
        candidates += [[*row, 0] for row in negatives]
        excluded += [[*row, -1] for row in negatives[:1]]

    for name, rows, columns in (
        ("candidates", candidates, [*POINT, "class"]),
        ("annotations", annotations, [*POINT, "diameter_mm"]),
        ("annotations_excluded", excluded, [*POINT, "diameter_mm"]),
        ("patients", series, ["seriesuid", "patient_id"]),
    ):
        pd.DataFrame(rows, columns=columns).round(3).to_csv(folder / f"{name}.csv", index=False)
